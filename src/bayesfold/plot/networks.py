"""A network as a graph, with each variable's posterior in its box."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import nlargest
from typing import TypeVar
from unicodedata import east_asian_width

import numpy as np

from bayesfold.arrays.logspace import Reals
from bayesfold.core.dist import Dist
from bayesfold.errors import within_limit
from bayesfold.network.evidence import Evidence
from bayesfold.network.facts import list_of
from bayesfold.network.networks import Network, require_network
from bayesfold.network.queries import GIVEN, posteriors
from bayesfold.plot.canvas import PLAIN, Axes, axes, captions

S = TypeVar("S")

# Lengths are in points, at the picture's natural size.
_FONT, _LETTER, _LINE, _BAR, _GAP = 8.0, 4.9, 12.0, 34.0, 36.0
_STATES = 6


@dataclass
class _Box:
    """A variable's box. The layout reads `w` and `h`, and writes the centre to `xy`."""

    title: str
    rows: list[tuple[str, float]]
    seen: bool
    w: float
    h: float
    xy: tuple[float, float] = (0, 0)


def graph(
    net: Network[S], given: Iterable[Evidence] = (), *, ax: Axes | None = None, limit: float = 250
) -> Axes:
    """Parents stand above their children, and variables with evidence are orange.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import network, rv
    >>> [text.get_text() for text in graph(network(rv(bernoulli(0.2), name="rain"))).texts]
    ['rain', 'False', '80%', 'True', '20%']
    """
    advice = "Draw a part, network(net[name], ...), or pass a larger limit=."
    within_limit("the picture", len(require_network(net)), "variables", limit, advice)
    evidence = list_of(given, Evidence, GIVEN)
    result, seen = posteriors(net, evidence), {e.variable for e in evidence}
    for _ in range(len(net)):  # evidence on a function of members marks those members
        seen = {y for x in seen for y in ((x,) if net.holds(x) else x.parents)}
    boxes = {name: _box(name, x.states, result[x], x in seen) for name, x in net.items()}
    routes = _laid_out(boxes, [(parent, name) for name in net for parent in net.parent_names(name)])
    corners = np.array(
        [np.add(b.xy, (s * b.w / 2, s * b.h / 2)) for b in boxes.values() for s in (-1, 1)]
    )
    points = np.concatenate([corners, *routes])
    (left, top), (right, bottom) = points.min(axis=0) - 4, points.max(axis=0) + 4
    inches = np.array([right - left, bottom - top]) / 72
    ax = axes(ax, tuple(inches * min(1, 60 / inches.max()) + 0.1))
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    if (figure := ax.get_figure(root=True)) and figure.get_layout_engine():
        figure.draw_without_rendering()  # settles how large the axes really are
    scale = (np.array(ax.get_window_extent().size) / ax.figure.dpi / inches).min()
    for route in routes:
        _draw_arrow(ax, route, scale)
    for box in boxes.values():
        _draw_box(ax, box, scale)
    return ax


def _box(name: str, states: Sequence[S], d: Dist[S], seen: bool) -> _Box:
    shown = states if len(states) <= _STATES else nlargest(_STATES - 1, d.outcomes, key=d)
    rows = list(zip(captions(shown, 16), map(d, shown)))
    if len(shown) < len(states):
        rows.append((f"{len(states) - len(shown):,} more", max(1 - sum(p for _, p in rows), 0)))
    (title,) = captions([name], 26)
    width = max(_width(title) + 10, max(_width(text) for text, _ in rows) + _BAR + 44)
    return _Box(title, rows, seen, width, _LINE * (len(rows) + 1) + 6)


def _width(text: str) -> float:
    return _LETTER * sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def _laid_out(boxes: dict[str, _Box], arrows: list[tuple[str, str]]) -> list[Reals]:
    """Place the boxes in layers, one connected part beside the next. Gives each arrow's points."""
    from grandalf.graphs import Edge, Graph, Vertex
    from grandalf.layouts import SugiyamaLayout

    vertices = {name: Vertex(name) for name in boxes}
    for name, vertex in vertices.items():
        vertex.view = boxes[name]
    edges = [Edge(vertices[parent], vertices[child]) for parent, child in arrows]
    routes, edge_of_last = [], 0.0
    for part in Graph(list(vertices.values()), edges).C:
        layout = SugiyamaLayout(part)
        layout.xspace, layout.yspace, layout.dw = 14, _GAP, 2
        layout.init_all()
        layout.draw(4)
        views = [vertex.view for layer in layout.layers for vertex in layer]
        shift = edge_of_last - min((view.xy[0] - view.w / 2 for view in views), default=0)
        for view in views:
            view.xy = view.xy[0] + shift, view.xy[1]
        edge_of_last = max(view.xy[0] + view.w / 2 for view in views) + _GAP
        depths = [max(vertex.view.h for vertex in layer) / 2 + 7 for layer in layout.layers]
        for edge in part.sE:
            ranks = [layout.grx[vertex].rank for vertex in edge.v]
            stops = {**layout.ctrls.get(edge, {}), **dict(zip(ranks, edge.v))}
            # An arrow crosses each layer upright, so that it misses the boxes there.
            points = [
                (v.view.xy[0], v.view.xy[1] + s * depths[r])
                for r, v in sorted(stops.items())
                for s in (-1, 1)
            ]
            (start, end) = (vertex.view for vertex in edge.v)
            points[0], points[-1] = (
                (start.xy[0], start.xy[1] + start.h / 2),
                (end.xy[0], end.xy[1] - end.h / 2),
            )
            route = np.array(points)
            route[-2:, 0] += np.clip((route[-3, 0] - route[-1, 0]) / 5, -end.w / 3, end.w / 3)
            routes.append(route[np.append(True, np.abs(np.diff(route, axis=0)).sum(axis=1) > 1e-6)])
    return routes


def _draw_arrow(ax: Axes, route: Reals, scale: float) -> None:
    from matplotlib.patches import FancyArrowPatch
    from matplotlib.path import Path

    arrow = FancyArrowPatch(path=Path(route), arrowstyle="-|>", mutation_scale=9 * scale)
    arrow.set(color="0.4", linewidth=0.9 * scale, in_layout=False)
    ax.add_patch(arrow)


def _draw_box(ax: Axes, box: _Box, scale: float) -> None:
    from matplotlib.patches import Rectangle

    def write(x: float, y: float, words: str, align: str, weight: str = "normal") -> None:
        text = ax.text(x, y, words, ha=align, va="center", size=_FONT * scale, **PLAIN)
        text.set(family="monospace", weight=weight, in_layout=False)

    left, top, right = box.xy[0] - box.w / 2, box.xy[1] - box.h / 2, box.xy[0] + box.w / 2
    ink, paper = ("C1", "#fff3e3") if box.seen else ("C0", "white")
    ax.add_patch(Rectangle((left, top), box.w, box.h, fc=paper, ec=ink, lw=scale * (1 + box.seen)))
    write(box.xy[0], top + 2 + _LINE / 2, box.title, "center", "bold")
    for row, (words, p) in enumerate(box.rows, 1):
        y = top + 3 + _LINE * (row + 0.5)
        ax.add_patch(Rectangle((right - _BAR - 34, y - 3.5), _BAR * p, 7, fc=ink, lw=0))
        write(left + 4, y, words, "left")
        write(right - 3, y, _percent(p), "right")


def _percent(p: float) -> str:
    if 0 < p < 0.001 or 0.999 < p < 1:  # rounding must not make the possible look impossible
        return "<0.1%" if p < 0.5 else ">99.9%"
    return f"{round(100 * p, 1):g}%"
