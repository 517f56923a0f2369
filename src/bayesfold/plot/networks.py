"""A network as a graph, with each variable's posterior in its box."""

from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest
from typing import NamedTuple
from unicodedata import east_asian_width

import numpy as np

from bayesfold.arrays.logspace import Reals
from bayesfold.core.dist import Dist
from bayesfold.errors import not_a, within_limit
from bayesfold.network.evidence import Evidence, Intervention
from bayesfold.network.facts import DO, GIVEN, checked_list
from bayesfold.network.networks import Network, require_network
from bayesfold.network.nodes import Variable
from bayesfold.network.queries import posteriors, query, situated
from bayesfold.plot.canvas import PLAIN, Axes, axes, captions
from bayesfold.plot.layout import laid_out
from bayesfold.typevars import S

# Lengths are in points, at the picture's natural size.
_FONT, _LETTER, _LINE, _BAR = 8.0, 4.9, 12.0, 34.0
_STATES = 6


class _Box(NamedTuple):
    """A variable's box."""

    title: str
    rows: list[tuple[str, float]]
    seen: bool
    w: float
    h: float


def graph(
    net: Network[S],
    given: Iterable[Evidence] = (),
    do: Iterable[Intervention] = (),
    *,
    around: str | Variable | None = None,
    ax: Axes | None = None,
    limit: float = 250,
) -> Axes:
    """Parents stand above their children, and variables with evidence are orange.

    A variable that `do` sets is orange too, and no arrow leads to it.
    `around` shows one variable with its parents, its children and their other parents. The
    posteriors are still those of the whole network.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import network, rv
    >>> [text.get_text() for text in graph(network(rv(bernoulli(0.2), name="rain"))).texts]
    ['rain', 'False', '80%', 'True', '20%']
    """
    require_network(net)
    shown, way = (list(net), "around= or ") if around is None else (_blanket(net, around), "")
    advice = f"Draw a smaller part, with {way}network(net[name], ...), or pass a larger limit=."
    within_limit("the picture", len(shown), "variables", limit, advice)
    evidence, acts = checked_list(given, Evidence, GIVEN), checked_list(do, Intervention, DO)
    situated(net, evidence, acts)  # refuses evidence from another network
    result: Mapping[str, Dist[S]] = (
        posteriors(net, evidence, acts)
        if around is None
        else {name: query(net[name], evidence, acts) for name in shown}
    )
    seen = {e.variable for e in evidence}
    for _ in range(len(net)):  # evidence on a function of members marks those members
        seen = {y for x in seen for y in ((x,) if net.holds(x) else x.parents)}
    forced = {act.variable for act in acts}
    seen |= forced
    boxes = [_box(name, net[name].states, result[name], net[name] in seen) for name in shown]
    number, sizes = {name: i for i, name in enumerate(shown)}, np.array([(b.w, b.h) for b in boxes])
    caused = [name for name in shown if net[name] not in forced]
    arrows = [(number[p], number[x]) for x in caused for p in net.parent_names(x) if p in number]
    centres, routes = laid_out(sizes, arrows)
    points = np.concatenate([centres - sizes / 2, centres + sizes / 2, *routes])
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
    for box, centre in zip(boxes, centres):
        _draw_box(ax, box, centre, scale)
    return ax


def _blanket(net: Network[S], centre: str | Variable) -> list[str]:
    """The names in every family that the variable belongs to."""
    if not isinstance(centre, (str, Variable)):
        raise not_a("one variable, or its name, as around=", centre)
    x = net.node(centre)
    near = {z for y in net.nodes if y is x or x in y.inputs for z in (y, *y.inputs)}
    return [name for name in net if net.node(name) in near]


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


def _draw_arrow(ax: Axes, route: Reals, scale: float) -> None:
    from matplotlib.patches import FancyArrowPatch
    from matplotlib.path import Path

    arrow = FancyArrowPatch(path=Path(route), arrowstyle="-|>", mutation_scale=9 * scale)
    arrow.set(color="0.4", linewidth=0.9 * scale, in_layout=False)
    ax.add_patch(arrow)


def _draw_box(ax: Axes, box: _Box, centre: Reals, scale: float) -> None:
    from matplotlib.patches import Rectangle

    def write(x: float, y: float, words: str, align: str, weight: str = "normal") -> None:
        text = ax.text(x, y, words, ha=align, va="center", size=_FONT * scale, **PLAIN)
        text.set(family="monospace", weight=weight, in_layout=False)

    left, top, right = centre[0] - box.w / 2, centre[1] - box.h / 2, centre[0] + box.w / 2
    ink, paper = ("C1", "#fff3e3") if box.seen else ("C0", "white")
    ax.add_patch(Rectangle((left, top), box.w, box.h, fc=paper, ec=ink, lw=scale * (1 + box.seen)))
    write(centre[0], top + 2 + _LINE / 2, box.title, "center", "bold")
    for row, (words, p) in enumerate(box.rows, 1):
        y = top + 3 + _LINE * (row + 0.5)
        ax.add_patch(Rectangle((right - _BAR - 34, y - 3.5), _BAR * p, 7, fc=ink, lw=0))
        write(left + 4, y, words, "left")
        write(right - 3, y, _percent(p), "right")


def _percent(p: float) -> str:
    if 0 < p < 0.001 or 0.999 < p < 1:  # rounding must not make the possible look impossible
        return "<0.1%" if p < 0.5 else ">99.9%"
    return f"{round(100 * p, 1):g}%"
