"""Integration that says so when it cannot be trusted."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import inf, nan

import numpy as np


def integral(
    f: Callable[[float], float], breaks: Sequence[float], low: float, high: float
) -> float:
    """The integral from the first break to the last, or NaN if it does not settle.

    Whatever lies outside `low` to `high` must add next to nothing, or it may be endless. A step in
    `f` can hide beside a cut, so the cuts are moved until two answers agree.
    """
    from scipy.integrate import quad

    answers: list[float] = []
    for parts in (2, 3, 7, 19):
        shares = np.append([0, 1e-3, 1 - 1e-3], (np.arange(parts) + 0.382) / parts)
        inner = [a + (b - a) * shares for a, b in pairwise(breaks) if b - a < inf]
        spans = list(pairwise(np.unique(np.concatenate([breaks, *inner])).tolist()))
        found = [quad(f, a, b, epsabs=0, epsrel=1e-10, full_output=1)[:2] for a, b in spans]
        values, errors = np.array(found).T
        total, sizes = float(sum(values.tolist())), np.abs(values)
        if not abs(total) < inf:
            return total
        doubt = errors.sum() + sizes[[b <= low or a >= high for a, b in spans]].sum() / 10
        if not doubt <= 1e-5 * sizes.sum() + 1e-11:
            return nan
        if any(abs(total - earlier) <= 1e-8 * sizes.sum() + 1e-13 for earlier in answers):
            return total
        answers.append(total)
    return nan
