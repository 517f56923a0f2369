"""Seeing through a float's rounding to the number that was meant."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from bayesfold.arrays.lazy import to_array
from bayesfold.core.build import as_typed
from bayesfold.core.dist import Dist, merged
from bayesfold.typevars import T

_EPSILON = 2.0**-52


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
        gap, noise = np.diff(np.sort(floats)).min(), 4 * _EPSILON * max(-low, high)
        if gap > max(1e3 * noise, (high - low) / 1e7):
            size = round((high - low) / gap)
            steps = np.round((floats - low) / (high - low) * size)
            if np.abs(low + steps * ((high - low) / size) - floats).max() <= noise:
                first, last = as_meant(low), as_meant(high)
                return [first + (last - first) * Fraction(int(k), size) for k in steps.tolist()]
    return list(map(as_meant, xs))


def without_rounding(d: Dist[T]) -> Dist[T]:
    """The `Dist` in which floats that differ only by rounding are one: the shortest to write."""
    if (d.grid and d.grid.axes) or len(d.outcomes) < 3 or not isinstance(d.outcomes[0], float):
        return d
    xs = to_array(d.outcomes)
    if xs.dtype != float or not np.isfinite(xs).all():
        return d
    order = np.argsort(xs)
    ascending = np.asarray(xs[order], float)
    gaps, sizes = np.diff(ascending), np.abs(ascending)
    noise = np.minimum(1e-9 * np.minimum(sizes[1:], np.ptp(ascending)), 1e-4 * gaps.max())
    # A difference that should be zero misses it by the rounding of the largest numbers.
    dust = sizes <= 8 * _EPSILON * sizes.max()
    alone = (sizes == 0).any() and sizes[~dust].min() > 1e6 * sizes[dust].max()
    close = (gaps <= noise) | (dust[1:] & dust[:-1] & alone)
    if not close.any():
        return d
    groups = np.split(order, np.flatnonzero(~close) + 1)
    names = list(d.outcomes)
    for group in (group.tolist() for group in groups if len(group) > 1):
        shortest = min((names[i] for i in group), key=lambda x: len(repr(x)))
        for i in group:
            names[i] = shortest
    return merged(names, d.weights)
