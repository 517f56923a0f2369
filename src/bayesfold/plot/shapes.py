"""A distribution on numbers as a few thousand points at most, however many outcomes it has."""

from collections.abc import Iterable
from itertools import pairwise
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from bayesfold.arrays.lazy import Numbers, as_reals
from bayesfold.arrays.logspace import Reals
from bayesfold.core.density import Density
from bayesfold.core.dist import require_finite
from bayesfold.core.distribution import Distribution
from bayesfold.core.drawn import is_drawn
from bayesfold.data.labels import is_quantity
from bayesfold.typevars import T

BARS = 60
_POINTS = 2000


class Shape(NamedTuple):
    """Heights over ascending points."""

    xs: Reals
    heights: Reals
    meaning: str  # "probability" or "density"
    bars: bool


def on_numbers(outcomes: Iterable[object]) -> bool:
    """Whether these outcomes belong on a number line."""
    if isinstance(outcomes, Numbers):
        return True
    return all(is_quantity(x) and isfinite(x) for x in outcomes)


def as_table(d: Distribution[T]) -> Distribution[T]:
    """A discrete density as the table of its bulk. Anything else is unchanged."""
    return d.bulk() if isinstance(d, Density) and not d.continuous else d


def bins_for(xs: Reals, probs: Reals) -> Reals:
    """Even edges across some draws. A heavy tail is cut where it would dwarf the rest."""
    levels = [1e-3, 0.1, 0.9, 1 - 1e-3]
    first, low, high, last = np.quantile(xs, levels, method="inverted_cdf", weights=probs)
    reach = high - low or inf
    return np.histogram_bin_edges(xs, 25, (max(first, low - reach), min(last, high + reach)))


def shape_of(d: Distribution[T]) -> Shape:
    """Bars for a few outcomes, and a curve for many."""
    if isinstance(d, Density):
        # Points crowd where the mass is, and a heavy tail is cut where it would dwarf the rest.
        marks = np.array(
            [d.point_at(q) for q in [5e-4, *np.linspace(0.02, 0.98, 9).tolist(), 1 - 5e-4]]
        )
        reach = (marks[-2] - marks[1]) / 2
        marks = np.clip(marks, marks[1] - reach, marks[-2] + reach)
        xs = np.unique([np.linspace(a, b, 60) for a, b in pairwise(marks)])
        return Shape(xs, np.exp(d.log_probs(Numbers(xs))), "density", bars=False)
    table = require_finite(d)
    xs = as_reals(table.outcomes, "a curve")
    order = np.argsort(xs, kind="stable")
    xs, probs = xs[order], table.weights.probs()[order]
    if len(xs) <= BARS:
        return Shape(xs, probs, "probability", bars=True)
    if is_drawn(table):
        masses, edges = np.histogram(xs, bins_for(xs, probs), weights=probs)
        return Shape(
            edges[:-1] + np.diff(edges) / 2, masses / np.diff(edges), "density", bars=False
        )
    whole, gaps = not (xs % 1).any(), np.diff(xs)
    # Far tails would squeeze all that can be seen into a sliver.
    low, high = np.searchsorted(np.cumsum(probs), [1e-5, 1 - 1e-5]).tolist()
    part = slice(max(low - 1, 0), high + 2)
    if whole and np.ptp(xs[part]) <= _POINTS:
        steps = (xs[part] - xs[part][0]).astype(int)
        unit = max(int(np.gcd.reduce(steps)), 1)
        heights = np.asarray(np.bincount(steps // unit, probs[part]), float)
        points = xs[part][0] + unit * np.arange(len(heights))
        return Shape(points, heights, "probability", bars=len(points) <= BARS)
    if gaps.min() > 0 and np.abs(np.diff(np.log(gaps))).max() < 0.5:  # a grid, even or not
        edges = np.concatenate([[xs[0] - gaps[0] / 2], xs[:-1] + gaps / 2, [xs[-1] + gaps[-1] / 2]])
        cuts = np.unique(np.linspace(part.start, min(part.stop, len(xs)), _POINTS).astype(int))
        edges, masses = edges[cuts], np.add.reduceat(probs[: cuts[-1]], cuts[:-1])
    else:
        bins = int(np.clip(2 * len(xs) ** (1 / 3), 10, 200))
        masses, edges = np.histogram(xs[part], bins, weights=probs[part])
    return Shape(edges[:-1] + np.diff(edges) / 2, masses / np.diff(edges), "density", bars=False)
