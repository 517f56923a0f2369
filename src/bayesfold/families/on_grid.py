"""Making a `Dist` of a continuous law, by the mass of the cell around each point."""

from collections.abc import Iterable
from math import inf

import numpy as np

from bayesfold.arrays.lazy import Numbers, compact
from bayesfold.arrays.logspace import FAINT, logs_of
from bayesfold.core.density import Density
from bayesfold.core.dist import Dist
from bayesfold.core.grids import Axis, Grid
from bayesfold.core.normalising import from_logs, from_probs
from bayesfold.data.observations import as_measurements
from bayesfold.errors import InvalidInput, not_a


def on_grid(d: Density[float], points: Iterable[float] | Dist[float]) -> Dist[float]:
    """A continuous law as a `Dist`: each point gets the mass that lies nearest to it.

    The tails past the end cells are cut off. A `Dist`, such as a `grid`, stands for its support.

    >>> from bayesfold import continuous_uniform
    >>> on_grid(continuous_uniform(0, 4), [0, 2, 4])
    weighted({0.0: 0.25, 2.0: 0.5, 4.0: 0.25})
    """
    if not (isinstance(d, Density) and d.continuous):
        raise not_a("a continuous law (weighted_by cuts one on counts)", d)
    xs = np.unique(as_measurements(points.outcomes if isinstance(points, Dist) else points))
    if not len(xs) or not np.isfinite(xs).all():
        raise InvalidInput("on_grid needs at least one point, and every point finite")
    middles = xs[:-1] / 2 + xs[1:] / 2
    outer = 2 * xs[[0, -1]] - middles[[0, -1]] if len(middles) else (-inf, inf)
    edges = np.concatenate([outer[:1], middles, outer[1:]])
    # Each cell is a difference of the nearer tail, which keeps its digits.
    middle = min(max(int(np.searchsorted(edges, d.point_at(0.5))), 1), len(xs))
    below = np.exp(d.log_tail(edges[:middle], upper=False))
    above = np.exp(d.log_tail(edges[middle:], upper=True))
    masses = np.concatenate([np.diff(below), [1 - below[-1] - above[0]], -np.diff(above)])
    # On a plateau between two humps, even that difference is mostly rounding.
    tails = np.concatenate([below[1:], [1], above[:-1]])
    faint = np.flatnonzero(masses < np.maximum(FAINT, 1e-9 * tails))
    logs = logs_of(np.maximum(masses, 0))
    if len(faint):
        logs[faint] = d.log_masses(edges[faint], edges[faint + 1])
    if logs.max() == -inf:
        raise InvalidInput(f"{d!r:.200} has no mass from {xs[0]:g} to {xs[-1]:g}")
    # The grid stops where the law does, or so near that less than two cells are cut off.
    gaps = np.diff(edges)[[0, -1]] * 2
    near = xs[0] - gaps[0] <= d.bounds[0], xs[-1] + gaps[1] >= d.bounds[1]
    # Where little is cut off, it is for the evidence to show whether that matters.
    first, last = (
        bool(n) or (None if cut < 0.01 else False) for n, cut in zip(near, (below[0], above[-1]))
    )
    support = compact(Numbers[float](xs))
    cells = from_logs(support, logs) if len(faint) else from_probs(support, masses)
    return Dist(cells.outcomes, cells.weights, Grid((Axis(xs, (first, last)),)))
