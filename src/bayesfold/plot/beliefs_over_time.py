"""How a belief changes as the observations come."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import cast

import numpy as np
from toolz import concat, unique

from bayesfold.arrays.logspace import Reals
from bayesfold.core.density import Density
from bayesfold.core.dist import Dist, require_finite
from bayesfold.core.distribution import Distribution
from bayesfold.core.intervals import credible_interval, quantile
from bayesfold.core.rows import DistRows
from bayesfold.errors import InvalidInput, within_limit
from bayesfold.plot.canvas import Axes, axes, captions, legend, time_axis
from bayesfold.plot.shapes import likeliest, on_numbers
from bayesfold.typevars import T

_LINES, _BANDS, _LONGEST = 8, 500, 100_000


def over_time(
    beliefs: Iterable[Distribution[T]],
    *,
    mass: float = 0.9,
    times: Iterable[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A line for each outcome; or, for many numbers, the median in its credible interval.

    It takes what `beliefs`, `filtered` and `smoothed` give. `times` are numbers or dates.

    >>> from bayesfold import beliefs, bernoulli, uniform
    >>> len(over_time(beliefs(uniform([0.2, 0.8]), bernoulli, [True, False])).lines)
    2
    """
    steps: Sequence[Distribution[T]]
    if isinstance(beliefs, DistRows):
        steps, outcomes = beliefs, beliefs.outcomes
    else:
        kept = islice(beliefs, _LONGEST + 1)
        steps = [d if isinstance(d, Density) else require_finite(d) for d in kept]
        within_limit(
            "the picture", len(steps), "or more beliefs", _LONGEST, "Cut the stream with islice."
        )
        supports = {id(d.outcomes): d.outcomes for d in steps if isinstance(d, Dist)}.values()
        outcomes = tuple(unique(concat(supports)))
    if not steps:
        raise InvalidInput("there are no beliefs to draw")
    ax = axes(ax, (7.4, 3.6))
    at = time_axis(ax, times, len(steps))
    if not outcomes or (len(outcomes) > _LINES and on_numbers(outcomes)):
        _bands(ax, at, cast("Sequence[Distribution[float]]", steps), mass)
    else:
        probs = (
            np.asarray(steps)
            if isinstance(steps, DistRows)
            else np.array([[d(x) for x in outcomes] for d in steps])
        )
        shown = likeliest(probs.mean(axis=0), _LINES).tolist()
        lines = ax.plot(at, probs[:, shown], marker="." if len(steps) < 30 else "")
        title = f"{len(shown)} of {len(outcomes):,}" if len(shown) < len(outcomes) else ""
        legend(ax, list(zip(lines, captions(outcomes[i] for i in shown))), title)
        ax.set(ylabel="probability", ylim=(-0.02, 1.02))
    return ax


def _bands(ax: Axes, at: Reals, steps: Sequence[Distribution[float]], mass: float) -> None:
    picks = np.unique(np.linspace(0, len(steps) - 1, _BANDS).astype(int))
    # The picture is of the points as they are, however well they stand for the quantity.
    shown = (steps[i] for i in picks.tolist())
    some = [Dist(d.outcomes, d.weights) if isinstance(d, Dist) else d for d in shown]
    low, high = np.array([credible_interval(d, mass) for d in some], float).T
    (line,) = ax.plot(at[picks], [quantile(d, 0.5) for d in some])
    band = ax.fill_between(at[picks], low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    legend(ax, [(line, "median"), (band, f"{100 * mass:g}% interval")])
