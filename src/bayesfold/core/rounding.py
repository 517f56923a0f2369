"""Seeing through a float's rounding to the number that was meant."""

import numpy as np

from bayesfold.arrays.lazy import to_array
from bayesfold.core.dist import Dist, merged
from bayesfold.core.weights import EPSILON
from bayesfold.typevars import T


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
    dust = sizes <= 8 * EPSILON * sizes.max()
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
