"""One distribution, a prior beside its posterior, and a mixture over its data."""

from collections.abc import Iterable
from typing import cast

import numpy as np
from toolz import concat, unique

from bayesfold.arrays.lazy import Numbers, subset
from bayesfold.core.build import empirical
from bayesfold.core.dist import Dist, grid_flaw, require_finite
from bayesfold.core.distribution import Distribution
from bayesfold.core.intervals import credible_interval
from bayesfold.data.columns import sequence_of
from bayesfold.data.observations import as_measurements
from bayesfold.errors import not_a
from bayesfold.families.histogram import histogram
from bayesfold.families.mixture import Mixture
from bayesfold.plot.canvas import PLAIN, Artist, Axes, axes, captions, legend
from bayesfold.plot.shapes import Shape, as_table, on_numbers, shape_of
from bayesfold.typevars import C, T

_ROWS = 25
_GREY = "0.72"


def distribution(d: Distribution[T], *, ax: Axes | None = None) -> Axes:
    """Bars or a curve, as suits the outcomes. Of very many categories, the likeliest are shown.

    >>> from bayesfold import normal
    >>> distribution(normal(0, 1)).get_ylabel()
    'density'
    """
    return _drawn([as_table(d)], [None], ax)[0]


def update(
    prior: Distribution[T], posterior: Distribution[T], *, mass: float = 0.9, ax: Axes | None = None
) -> Axes:
    """The prior beside the posterior, with a central credible interval where one can be given.

    >>> from bayesfold import beta
    >>> [text.get_text() for text in update(beta(1, 1), beta(7, 5)).get_legend().get_texts()]
    ['prior', 'posterior', '90%: 0.35 to 0.8']
    """
    after = as_table(posterior)
    ax, marks = _drawn([as_table(prior), after], [_GREY, "C0"], ax)
    entries = list(zip(marks, ["prior", "posterior"]))
    if not isinstance(after, Dist) or (on_numbers(after.outcomes) and not grid_flaw(after)):
        low, high = map(float, credible_interval(cast("Distribution[float]", posterior), mass))
        digits = next((n for n in range(3, 16) if f"{low:.{n - 1}g}" != f"{high:.{n - 1}g}"), 6)
        band = ax.axvspan(low, high, color="C0", alpha=0.12, zorder=0)
        entries.append(
            (band, f"{100 * mass:g}%: {_figure(low, digits)} to {_figure(high, digits)}")
        )
    legend(ax, entries)
    return ax


def mixture_fit(model: Mixture[T, C], data: Iterable[T], *, ax: Axes | None = None) -> Axes:
    """A mixture and its weighted components, over the histogram of its data.

    >>> from bayesfold import mixture, poisson
    >>> len(mixture_fit(mixture([(1, poisson(1)), (1, poisson(9))]), [0, 1, 8, 11]).lines)
    3
    """
    if not isinstance(model, Mixture):
        raise not_a("a mixture of densities, or a fitted one", model)
    seen, table = sequence_of(data), as_table(model)
    if isinstance(table, Dist) and not on_numbers(table.outcomes):
        ax, marks = _drawn([empirical(seen), table], [_GREY, "C0"], ax)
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


def _drawn(
    laws: list[Distribution[T]], colours: list[str | None], ax: Axes | None
) -> tuple[Axes, list[Artist]]:
    if any(isinstance(d, Dist) and not on_numbers(d.outcomes) for d in laws):
        return _categories(list(map(require_finite, laws)), colours, ax)
    ax, shapes = axes(ax), [shape_of(d) for d in laws]
    gaps = np.diff(np.unique(np.concatenate([s.xs if s.bars else s.xs[:0] for s in shapes])))
    width = 0.8 * (gaps.min() if len(gaps) else 1) / len(shapes)
    offsets = width * (np.arange(len(shapes)) - (len(shapes) - 1) / 2)
    marks = [_on_line(ax, *each, width) for each in zip(shapes, colours, offsets.tolist())]
    if all(shape.bars and not (shape.xs % 1).any() for shape in shapes):
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(ylabel=shapes[-1].meaning, ylim=(0, None))
    return ax, marks


def _on_line(ax: Axes, shape: Shape, colour: str | None, offset: float, width: float) -> Artist:
    if shape.bars:
        bar = ax.bar(shape.xs + offset, shape.heights, width, color=colour)
        for patch in bar:  # an outline keeps the thinnest bar in sight
            patch.set(edgecolor=patch.get_facecolor(), linewidth=0.8)
        return cast("Artist", bar[0])
    (line,) = ax.plot(shape.xs, shape.heights, color=colour)
    ax.fill_between(shape.xs, shape.heights, color=line.get_color(), alpha=0.2, linewidth=0)
    return line


def _categories(
    dists: list[Dist[T]], colours: list[str | None], ax: Axes | None
) -> tuple[Axes, list[Artist]]:
    """Bars that lie on their sides, so that long labels never collide."""
    size = max(len(d.outcomes) for d in dists)
    shown = list(unique(concat(d.outcomes for d in dists))) if size <= _ROWS else []
    if not shown or len(shown) > _ROWS:
        top = np.argsort(-dists[-1].weights.probs(), kind="stable")[:_ROWS]
        shown = list(subset(dists[-1].outcomes, top))
    ax = axes(ax, (6.4, 1.2 + 0.26 * len(shown)))
    rows, height = np.arange(len(shown)), 0.8 / len(dists)
    marks = [
        ax.barh(rows - 0.4 + (i + 0.5) * height, list(map(d, shown)), height, color=colour)[0]
        for i, (d, colour) in enumerate(zip(dists, colours))
    ]
    ax.set_yticks(rows, captions(shown), **PLAIN)
    note = f" (the {len(shown)} likeliest of {size:,})" if size > len(shown) else ""
    ax.set(xlabel="probability" + note, ylim=(len(shown) - 0.4, -0.6))
    return ax, marks


def _figure(x: float, digits: int) -> str:
    return f"{float(f'{x:.{digits}g}'):.15g}"
