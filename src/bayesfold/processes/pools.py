"""The sum of the highest or the lowest of many draws, as in a pool of dice.

Sums are polynomials, in which the coefficient of x ** s counts the ways to make s.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from math import comb, inf
from operator import mul
from typing import TypeVar

import numpy as np

from bayesfold.arrays.lazy import integers
from bayesfold.arrays.logspace import Reals, log_of
from bayesfold.core.build import RAISE_LIMIT
from bayesfold.core.convolution import Steps, slot_for, unpacked
from bayesfold.core.weights import Exact, proportional_to_counts, proportional_to_logs, whole_ratios
from bayesfold.errors import within_limit

P = TypeVar("P", int, "_Terms", "_Logs")


class _Terms(dict[int, int]):
    """A polynomial that is too sparse to pack into one integer, with the same arithmetic."""

    def __add__(self, other: _Terms) -> _Terms:
        return _Terms(self | {power: self.get(power, 0) + n for power, n in other.items()})

    def __mul__(self, factor: int) -> _Terms:
        return _Terms({power: n * factor for power, n in self.items()})

    def __lshift__(self, step: int) -> _Terms:
        return _Terms({power + step: n for power, n in self.items()})


@dataclass
class _Logs:
    """A polynomial by the logarithms of its coefficients, for weights too long to pack."""

    logs: Reals
    lowest: int = 0  # the power that the first belongs to

    def __add__(self, other: _Logs) -> _Logs:
        total = np.full(max(len(self.logs), other.lowest + len(other.logs)), -inf)
        total[: len(self.logs)] = self.logs
        window = total[other.lowest :][: len(other.logs)]
        np.logaddexp(window, other.logs, out=window)
        return _Logs(total)

    def __mul__(self, factor: int) -> _Logs:
        return _Logs(self.logs + log_of(factor))

    def __lshift__(self, step: int) -> _Logs:
        return _Logs(self.logs, step)


def sum_of_kept(d: Steps, n: int, kept: int, highest: bool, limit: float) -> Steps:
    """Of `n` draws, the sum of those that are kept."""
    weights = d.weights
    if not weights.exact:
        within_limit("each count", -n * weights.logs().min(), "or more bits", limit, RAISE_LIMIT)
    whole = weights if weights.exact else Exact(whole_ratios([*map(Fraction, weights.scalars())]))
    faces, bits = sorted(zip(d.values, whole.counts), reverse=highest), n * whole.total.bit_length()
    size = min(kept * d.span + 1, comb(len(faces) + kept - 1, min(kept, len(faces) - 1, 64)))
    within_limit("the sum", size, "outcomes", limit, RAISE_LIMIT)
    within_limit("each count", bits, "bits", limit, RAISE_LIMIT)
    in_logs = not (weights.exact or d.sparse)
    each_term = bits / 30 if d.sparse else 1 if in_logs else bits / 300
    work = len(faces) * kept * kept * (size * each_term + bits / 10)
    within_limit("the sum", work, "steps", 2000 * limit, RAISE_LIMIT)
    if in_logs:
        logs = _ways(faces, n, kept, _Logs(np.empty(0)), _Logs(np.zeros(1))).logs
        return Steps(*proportional_to_logs(integers(len(logs)), logs))
    if d.sparse:
        terms = _ways(faces, n, kept, _Terms(), _Terms({0: 1}))
        sums: Sequence[int] = tuple(sorted(terms))
        exact = Exact([terms[x] for x in sums])
    else:
        slot = slot_for(whole.total**n)
        ways = unpacked(_ways([(8 * slot * x, w) for x, w in faces], n, kept, 0, 1), slot)
        sums, exact = proportional_to_counts(integers(len(ways)), ways)
    return Steps(sums, exact if weights.exact else exact.floats())


def _ways(faces: list[tuple[int, int]], n: int, kept: int, zero: P, one: P) -> P:
    """Deal the draws out to the faces, best first, until as many are dealt as are kept.

    A face is a value and a whole weight, so that nothing cancels in the subtraction.
    """
    dealt, done, worse = [one] + [zero] * (kept - 1), zero, sum(weight for _, weight in faces)
    for value, weight in faces:
        worse -= weight
        powers = list(accumulate([worse] * kept, mul, initial=worse ** (n - kept)))
        for j in reversed(range(kept)):
            so_far, enough = dealt[j], (weight + worse) ** (n - j)
            for m in range(kept - j):  # too few on this face to fill the places left
                ways = comb(n - j, m) * weight**m
                enough -= ways * powers[kept - j - m]
                if m:
                    dealt[j + m] += (so_far * ways) << m * value
            done += (so_far * enough) << (kept - j) * value
    return done
