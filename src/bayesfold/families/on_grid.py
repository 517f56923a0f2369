"""Making a `Dist` of a continuous law, by the mass of the cell around each point."""

from collections.abc import Iterable
from math import inf

import numpy as np

from bayesfold.arrays.indexing import chunks
from bayesfold.arrays.lazy import Numbers, compact
from bayesfold.arrays.logspace import FAINT, Reals, log_sum, logs_of
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Density
from bayesfold.core.normalising import from_logs
from bayesfold.core.weights import Floats
from bayesfold.data.columns import sequence_of
from bayesfold.data.observations import measurements
from bayesfold.errors import InvalidInput, not_a
from bayesfold.families.numeric import Numeric


def on_grid(d: Density[float], points: Iterable[float] | Dist[float]) -> Dist[float]:
    """A continuous law as a `Dist`: each point gets the mass that lies nearest to it.

    The outermost points take the tails. A `Dist`, such as a `grid`, stands for its support.

    >>> from bayesfold import continuous_uniform
    >>> on_grid(continuous_uniform(0, 4), [0, 2, 4])
    weighted({0.0: 0.25, 2.0: 0.5, 4.0: 0.25})
    """
    if not (isinstance(d, Numeric) and d._is_continuous()):
        raise not_a("a continuous law (weighted_by cuts one on counts)", d)
    xs = np.unique(
        measurements(points.outcomes if isinstance(points, Dist) else sequence_of(points))
    )
    if not len(xs) or not np.isfinite(xs).all():
        raise InvalidInput("on_grid needs at least one point, and every point finite")
    edges = np.concatenate([[-inf], xs[:-1] / 2 + xs[1:] / 2, [inf]])
    # Each cell is a difference of the nearer tail, which keeps its digits.
    middle = min(max(int(np.searchsorted(edges, d._quantile(0.5))), 1), len(xs))
    below, above = d._cdf(edges[:middle]), d._sf(edges[middle:])
    masses = np.concatenate([np.diff(below), [1 - below[-1] - above[0]], -np.diff(above)])
    support = compact(Numbers[float](xs))
    # On a plateau between two humps, even that difference is mostly rounding.
    tails = np.concatenate([below[1:], [1], above[:-1]])
    faint = np.flatnonzero(masses < np.maximum(FAINT, 1e-9 * tails))
    if not len(faint):
        return Dist(support, Floats.of(masses))
    logs = logs_of(np.maximum(masses, 0))
    logs[faint] = _log_integrals(d, edges[faint], edges[faint + 1])
    return from_logs(support, logs)


def _log_integrals(d: Numeric[float], low: Reals, high: Reals) -> Reals:
    """The log mass of cells so far out that the tails underflow, from the log density."""
    first, last = d._range()
    low, high = np.maximum(low, first), np.minimum(high, last)
    logs = np.full(len(low), -inf)
    for part in chunks(len(low), 1024):
        live = part.start + np.flatnonzero(low[part] < high[part])
        logs[live] = _tanh_sinh(d, low[live, None], high[live, None])
    return logs


def _tanh_sinh(d: Numeric[float], low: Reals, high: Reals) -> Reals:
    """A rule whose nodes crowd towards both ends, where a steep tail keeps all of its mass."""
    steps = np.arange(-40, 41) / 13
    logits = np.pi * np.sinh(steps)
    shares = 1 / (1 + np.exp(-logits))
    log_weights = np.log(np.pi / 13 * np.cosh(steps) * shares * shares[::-1])
    # An endless cell is cut where the density has fallen by 60 nats or more.
    for end, anchor, sign in ((low, high, -1), (high, low, 1)):
        for i in np.flatnonzero(np.isinf(end)):
            reach = anchor[i, 0] + sign * 2.0 ** np.arange(-1000, 1000)
            fallen = d._log_probs(Numbers(reach)) <= d.log_prob(anchor[i, 0]) - 60
            end[i] = reach[np.argmax(fallen) if fallen.any() else -1]
    nodes = np.where(logits < 0, low + (high - low) * shares, high - (high - low) * shares[::-1])
    # A node that rounds onto an edge would see the density of the next cell.
    nodes = np.clip(nodes, np.nextafter(low, high), np.nextafter(high, low))
    densities = d._log_probs(Numbers(nodes.ravel())).reshape(nodes.shape)
    return log_sum(densities + log_weights, axis=1) + logs_of(high - low)[:, 0]
