"""A mixture over its data."""

from collections.abc import Iterable

import numpy as np

from bayesfold.arrays.lazy import Numbers
from bayesfold.core.build import empirical
from bayesfold.data.columns import sequence_of
from bayesfold.data.observations import as_measurements
from bayesfold.errors import not_a
from bayesfold.families.histogram import histogram
from bayesfold.families.mixture import Mixture
from bayesfold.plot.canvas import Artist, Axes, axes, legend
from bayesfold.plot.distributions import GREY, has_categories, on_categories
from bayesfold.plot.shapes import as_drawable
from bayesfold.typevars import C, T


def mixture_fit(model: Mixture[T, C], data: Iterable[T], *, ax: Axes | None = None) -> Axes:
    """A mixture and its weighted components, over the histogram of its data.

    >>> from bayesfold import mixture, poisson
    >>> len(mixture_fit(mixture([(1, poisson(1)), (1, poisson(9))]), [0, 1, 8, 11]).lines)
    3
    """
    if not isinstance(model, Mixture):
        raise not_a("a mixture of densities, or a fitted one", model)
    seen, table = sequence_of(data), as_drawable(model)
    if has_categories(table):
        ax, marks = on_categories([empirical(seen), table], [GREY, "C0"], ax)
        legend(ax, list(zip(marks, ["data", "mixture"])))
        return ax
    ax, xs, continuous = axes(ax, (7.4, 4)), as_measurements(seen), model.continuous
    bins = int(np.clip(3 * len(xs) ** (1 / 3), 8, 100))
    if continuous or not len(xs):
        fitted = histogram(xs, bins)
        points = np.linspace(fitted.edges[0], fitted.edges[-1], 500)
    else:  # whole counts need whole bins
        width = np.ceil((np.ptp(xs) + 1) / max(bins, 50))
        fitted = histogram(xs, np.arange(xs.min() - 0.5, xs.max() + width, width))
        points = np.unique(np.linspace(xs.min(), xs.max(), 500).round())
    heights = np.asarray(fitted.counts) / len(xs) / np.diff(fitted.edges)
    entries: list[tuple[Artist, str]] = [
        (ax.stairs(heights, fitted.edges, fill=True, color="0.85"), "data")
    ]
    for i, (weight, law) in enumerate(zip(model.weights, model.laws[:8])):
        (line,) = ax.plot(points, weight * np.exp(law.log_probs(Numbers(points))), f"C{i}--")
        entries.append((line, f"component {i} ({weight:.0%})"))
    (line,) = ax.plot(points, np.exp(model.log_probs(Numbers(points))), color="black")
    ax.set_ylabel("density" if continuous else "probability")
    legend(ax, [*entries, (line, "mixture")])
    return ax
