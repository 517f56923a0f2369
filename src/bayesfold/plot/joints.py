"""A joint of pairs as a heat map."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesfold.arrays.lazy import as_reals, subset
from bayesfold.arrays.logspace import Codes, Reals
from bayesfold.core.dist import Dist
from bayesfold.core.drawn import is_drawn
from bayesfold.core.joints import joint_axes
from bayesfold.errors import InvalidInput
from bayesfold.plot.canvas import PLAIN, Axes, axes, captions
from bayesfold.plot.shapes import BARS, bins_for, on_numbers
from bayesfold.typevars import A, B

_NAMED, _CELLS = 24, 400


class _Axis(NamedTuple):
    cells: Codes  # each outcome's place along it; past the last edge if it is left out
    edges: Reals
    names: list[str] | None
    widths: Reals  # how many values each cell holds


def heatmap(j: Dist[tuple[A, B]], *, ax: Axes | None = None) -> Axes:
    """The first of each pair runs across and the second upwards.

    >>> from bayesfold import product, uniform
    >>> [t.get_text() for t in heatmap(product(uniform("ab"), uniform("xy"))).get_xticklabels()]
    ['a', 'b']
    """
    if len(found := joint_axes(j)) != 2:
        raise InvalidInput(f"a heat map needs a joint of pairs, not of {j.outcomes[0]!r}")
    ax, probs = axes(ax, (6.4, 4.8)), j.weights.probs()
    across, up = (_axis(values, at, probs, is_drawn(j)) for values, at in found)
    shape = len(up.edges), len(across.edges)
    sums = np.bincount(up.cells * shape[1] + across.cells, probs, shape[0] * shape[1]).reshape(
        shape
    )
    heights = sums[:-1, :-1] / np.outer(up.widths, across.widths)
    mesh = ax.pcolormesh(across.edges, up.edges, heights, cmap="Blues", vmin=0, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="probability")
    if across.names:
        crowded = len(across.names) * (max(map(len, across.names)) + 2) > 45
        ax.set_xticks(range(len(across.names)), across.names, rotation=90 * crowded, **PLAIN)
    else:
        ax.locator_params(axis="x", nbins=6)
    if up.names:
        ax.set_yticks(range(len(up.names)), up.names, **PLAIN)
    return ax


def _axis(values: Sequence[object], at: Codes, probs: Reals, drawn: bool) -> _Axis:
    place = np.full(len(values), min(len(values), _NAMED))
    if drawn and on_numbers(values) and len(values) > BARS:
        xs = as_reals(values, "an axis")[at]
        edges = bins_for(xs, probs)
        cells = (np.searchsorted(edges, xs, "right") - 1) % len(edges)
        return _Axis(cells, edges, None, np.ones(len(edges) - 1))
    if on_numbers(values) and len(values) > 12:
        xs = as_reals(values, "an axis")
        order, step = np.argsort(xs), -(-len(values) // _CELLS)
        place[order], xs = np.arange(len(xs)) // step, xs[order]
        edges = np.concatenate(
            [[1.5 * xs[0] - xs[1] / 2], (xs[:-1] + xs[1:]) / 2, [1.5 * xs[-1] - xs[-2] / 2]]
        )
        return _Axis(
            place[at], np.append(edges[:-1:step], edges[-1]), None, np.bincount(place).astype(float)
        )
    if on_numbers(values):
        shown = np.argsort(as_reals(values, "an axis"))
    else:
        shown = np.sort(np.argsort(-np.bincount(at, probs), kind="stable")[:_NAMED])
    place[shown] = np.arange(len(shown))
    edges = np.arange(-0.5, len(shown), dtype=float)
    return _Axis(place[at], edges, captions(subset(values, shown), 18), np.ones(len(shown)))
