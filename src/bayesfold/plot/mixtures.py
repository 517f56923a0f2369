"""A mixture over its data."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import cast

import numpy as np

from bayesfold.arrays.lazy import Numbers
from bayesfold.arrays.logspace import Reals
from bayesfold.core.build import empirical
from bayesfold.core.density import Density
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Distribution
from bayesfold.core.summaries import mean, variance
from bayesfold.data.columns import sequence_of
from bayesfold.data.observations import Data, as_measurements
from bayesfold.errors import BayesfoldError, InvalidInput, WrongType, not_a
from bayesfold.families.histogram import histogram
from bayesfold.families.mixture import Mixture
from bayesfold.families.multivariate import Multivariate
from bayesfold.families.multivariate_normal import multivariate_normal
from bayesfold.families.record import record
from bayesfold.plot.canvas import PLAIN, Artist, Axes, axes, captions, chosen, legend, palette
from bayesfold.plot.columns import columns_for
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
    if isinstance(model.laws[0], (record, Multivariate)):
        raise WrongType("mixture_fit draws one column; for a mixture of rows, use clusters")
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


def clusters(
    model: Distribution[T],
    data: Data[T],
    *,
    columns: Iterable[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows, coloured by their likeliest component, and each component's two-deviation ellipse.

    The components are `multivariate_normal`s or `record`s. It draws the first two columns of
    numbers, or the two that are named; places in an array or a tuple are "[0]", "[1]" and so on.

    >>> from bayesfold import mixture, normal, record
    >>> blobs = mixture([(1, record({"x": normal(m, 1), "y": normal(m, 2)})) for m in (0, 9)])
    >>> ax = clusters(blobs, {"x": [0.2, 8.1, 9.5], "y": [-1.0, 7.7, 11.0]})
    >>> ax.get_xlabel(), [len(points.get_xdata()) for points in ax.lines[:2]]
    ('x', [1, 2])
    """
    from matplotlib.patheffects import withStroke

    on_rows = record, multivariate_normal
    if not (isinstance(model, Mixture) and all(isinstance(law, on_rows) for law in model.laws)):
        raise not_a("a mixture of multivariate_normals or of records, or a fitted one", model)
    rows = cast("Iterable[T]", list(data) if isinstance(data, Iterator) else data)
    labels = np.asarray(model.component_rows(rows)).argmax(axis=1)
    if not len(labels):
        raise InvalidInput("there are no rows to draw")
    found, first = columns_for(model.laws[0], rows), model.laws[0]
    numeric = [n for n in found if not isinstance(first, record) or _is_number(first.laws[n])]
    names = chosen(numeric[:2] if columns is None else columns, numeric)
    if len(names) != 2 or names[0] == names[1]:
        raise InvalidInput(f"clusters are drawn on two columns of numbers, not on {names}")
    xs, ys = (found[name].numbers() for name in names)
    ax, colours, entries = axes(ax, (7.4, 4.8)), palette(len(model.laws)), []
    size, faint = (6, 0.7) if len(xs) < 2000 else (2, 0.3)
    for i, colour in enumerate(colours):
        mine = labels == i
        ax.plot(xs[mine], ys[mine], ".", color=colour, ms=size, alpha=faint, mew=0, rasterized=True)
    for i, (law, weight, colour) in enumerate(zip(model.laws, model.weights, colours)):
        (line,) = ax.plot(*_ellipse(law, [*found], names), color=colour, linewidth=2)
        line.set_path_effects([withStroke(linewidth=4, foreground="white")])  # clear of the points
        entries.append((line, f"component {i} ({weight:.0%})"))
    ax.set_xlabel(captions(names)[0], **PLAIN)
    ax.set_ylabel(captions(names)[1], **PLAIN)
    hidden = int(np.isnan(xs + ys).sum())
    legend(ax, entries[:28], f"{hidden:,} with gaps not drawn" if hidden else "")
    return ax


def _is_number(law: Distribution[T]) -> bool:
    return isinstance(law, (Dist, Density)) and not has_categories(law)


def _ellipse(law: Distribution[T], every: list[str], names: Sequence[str]) -> Reals:
    """[across or up, point], two standard deviations from the mean. Empty, if it has none."""
    turn = np.linspace(0, 2 * np.pi, 101)
    circle = 2 * np.array([np.cos(turn), np.sin(turn)])
    if isinstance(law, multivariate_normal):
        at = list(map(every.index, names))
        root = np.linalg.cholesky(np.array(law.covariance)[np.ix_(at, at)])
        return np.asarray(np.take(law.mean, at)[:, None] + root @ circle)
    fields = [cast("record[Distribution[float]]", law).fields[name] for name in names]
    with suppress(BayesfoldError), np.errstate(invalid="ignore"):  # a heavy tail has no variance
        return np.array([mean(d) + variance(d) ** 0.5 * part for d, part in zip(fields, circle)])
    return np.empty((2, 0))
