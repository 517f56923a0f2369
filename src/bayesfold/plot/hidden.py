"""A series, shaded by its hidden states."""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import numpy as np

from bayesfold.arrays.logspace import Codes, Reals
from bayesfold.data.columns import encode
from bayesfold.data.labels import is_quantity
from bayesfold.data.matching import is_missing
from bayesfold.data.observations import Data
from bayesfold.data.tables import Column
from bayesfold.errors import InvalidInput
from bayesfold.plot.canvas import PLAIN, Axes, axes, captions, chosen, legend, palette, time_axis
from bayesfold.plot.columns import columns_for
from bayesfold.plot.shapes import POINTS, edges_around
from bayesfold.sequences.hidden.model import HiddenMarkov, viterbi
from bayesfold.typevars import S, X

_SHADES, _SYMBOLS, _STRIPS = 10, 20, 600


def hidden_states(
    hmm: HiddenMarkov[S, X],
    xs: Data[X | None],
    *,
    column: str | None = None,
    times: Iterable[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The observations over the likeliest path of states, with a break at each gap.

    Of rows, it draws the first column or the named one. `times` are numbers or dates.

    >>> from bayesfold import certainly, poisson, uniform
    >>> from bayesfold.sequences import hidden_markov
    >>> ax = hidden_states(hidden_markov(uniform([1, 9]), certainly, poisson), [8, None, 11])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['9']
    """
    series = cast("Iterable[X | None]", list(xs) if isinstance(xs, Iterator) else xs)
    states, path = encode(viterbi(hmm, series).values)
    if not len(path):
        raise InvalidInput("there are no observations to draw")
    columns = columns_for(hmm.emission(states[0]), series)
    (name,) = chosen(list(columns)[:1] if column is None else [column], list(columns))
    heights, symbols = _heights(columns[name])
    ax = axes(ax, (9, 3.4))
    at = time_axis(ax, times, len(path))
    _shade(ax, hmm.states, states, path, edges_around(at))
    _series(ax, at, heights, joined=not symbols)
    if symbols:
        ax.set_yticks(range(len(symbols)), symbols, **PLAIN)
        ax.set_ylim(-0.5, len(symbols) - 0.5)
    ax.set_ylabel(captions([name])[0], **PLAIN)
    return ax


def _heights(column: Column) -> tuple[Reals, list[str]]:
    """The cells as heights, with NaN for a gap; and the heights' names, if they are symbols."""
    if column.array is not None and column.array.dtype != bool:
        return column.numbers(), []
    symbols, codes = column.coded()
    counts = np.bincount(codes, minlength=len(symbols))
    used = [i for i, x in enumerate(symbols) if counts[i] and not _is_gap(x)]
    places = np.full(len(symbols), np.nan)
    if all(is_quantity(symbols[i]) for i in used):
        places[used] = [symbols[i] for i in used]
        return places[codes], []
    shown = sorted(sorted(used, key=lambda i: -counts[i])[:_SYMBOLS], key=lambda i: str(symbols[i]))
    places[used], places[shown] = len(shown), range(len(shown))
    rest = [f"{len(used) - len(shown):,} more"] if len(used) > len(shown) else []
    return places[codes], captions(symbols[i] for i in shown) + rest


def _is_gap(x: object) -> bool:
    return x == "" if isinstance(x, str) else x is np.ma.masked or is_missing(x)


def _shade(ax: Axes, every: Sequence[S], visited: Sequence[S], path: Codes, edges: Reals) -> None:
    """Upright strips, each shared among the states by the time that the path spends in them."""
    starts = np.flatnonzero(np.diff(path, prepend=-1))
    if len(starts) > _STRIPS:  # the runs are too thin to see, so each strip sums up several
        starts = np.linspace(0, len(path), _STRIPS, endpoint=False).astype(np.intp)
    cuts = np.append(starts, len(path))
    common = {visited[i]: i for i in np.argsort(-np.bincount(path), kind="stable")[:_SHADES]}
    shown = [state for state in every if state in common]
    counts = [np.add.reduceat(path == common[state], starts, dtype=float) for state in shown]
    # A state keeps its colour from one series to the next, where there are colours enough.
    among = every if len(every) <= _SHADES else shown
    colours = dict(zip(among, palette(len(among))))
    bands = ax.stackplot(
        edges[cuts],
        np.pad(counts / np.diff(cuts), [(0, 0), (0, 1)], "edge"),
        colors=[colours[state] for state in shown],
        step="post",
        alpha=0.3,
        linewidth=0,
        transform=ax.get_xaxis_transform(),
    )
    for band in bands:  # or the series' axis would stop at 0
        band.sticky_edges.y.clear()
    ax.set_xlim(edges[0], edges[-1])
    title = "state" if len(shown) == len(visited) else f"{len(shown)} of {len(visited):,} states"
    legend(ax, list(zip(bands, captions(shown))), title)


def _series(ax: Axes, at: Reals, heights: Reals, *, joined: bool) -> None:
    if joined and len(at) > 2 * POINTS:  # a stroke from least to greatest looks the same
        starts = np.linspace(0, len(at), POINTS, endpoint=False).astype(np.intp)
        ends = [extreme.reduceat(heights, starts) for extreme in (np.fmin, np.fmax)]
        at, heights = at[starts].repeat(2), np.ravel(ends, "F")
    # Between two gaps there is no line, so a point there needs a dot.
    gaps = np.pad(np.isnan(heights), 1, constant_values=True)
    dots = (gaps[:-2] & gaps[2:]) | (not joined or len(at) <= 120)
    (line,) = ax.plot(at, heights, ".-" if joined else ".", markevery=np.flatnonzero(dots))
    line.set(color="0.15", markersize=4, linewidth=0.8, rasterized=len(at) > 2 * POINTS)
    line.set_alpha(0.45 if len(at) > POINTS else 1)  # the shades must show through a solid band
