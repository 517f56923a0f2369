"""Numbers as they were meant, and as whole steps, in which sums are exact: .1 + .2 meets .3."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from bayesfold.core.weights import EPSILON


def as_typed(x: float | Fraction) -> Fraction:
    """The number that was meant: 0.1 is a tenth."""
    return Fraction(str(x)) if isinstance(x, (float, np.floating)) else Fraction(x)


def as_meant(x: float | Fraction) -> Fraction:
    """The simplest reading of a number: 0.1 is a tenth, and 0.3333333333333333 a third."""
    typed = as_typed(x)
    if isinstance(x, (float, np.floating)) and typed.denominator > 10**12:
        simple = typed.limit_denominator(10**6)
        return simple if float(simple) == x else typed
    return typed


def on_one_lattice(xs: Sequence[float | Fraction]) -> list[Fraction]:
    """The numbers as they were meant. Floats that are evenly spaced but for rounding become so."""
    if len(xs) > 2 and all(isinstance(x, float) for x in xs):
        floats = np.array(xs)
        low, high = float(floats.min()), float(floats.max())
        gap, noise = np.diff(np.sort(floats)).min(), 4 * EPSILON * max(-low, high)
        if gap > max(1e3 * noise, (high - low) / 1e7):
            size = round((high - low) / gap)
            steps = np.round((floats - low) / (high - low) * size)
            if np.abs(low + steps * ((high - low) / size) - floats).max() <= noise:
                first, last = as_meant(low), as_meant(high)
                return [first + (last - first) * Fraction(int(k), size) for k in steps.tolist()]
    return list(map(as_meant, xs))
