"""What a belief remembers of the grid that it lies on, so as to refuse what that cannot answer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bayesfold.arrays.lazy import columns_of
from bayesfold.arrays.logspace import Reals
from bayesfold.core.weights import Weights
from bayesfold.data.labels import label

# The most belief that one point may hold: a bell a point and a half wide. An end may hold more.
_MOST, _MOST_AT_AN_END = 0.27, 0.5
# An open end is too near once the belief there is this share of its peak, as at 1.8 deviations.
_AT_THE_EDGE = 0.2


class LastEvidence(Protocol):
    """The likelihood that a belief was last weighed by."""

    def reaches(self, hypothesis: object) -> bool: ...

    @property
    def checks_hypotheses(self) -> bool: ...


class Axis(NamedTuple):
    """Ascending points that stand for a continuous quantity."""

    points: Reals
    # For each end: True if the quantity stops there, False if it goes on, or None if unknown.
    stops: tuple[bool | None, bool | None] = None, None


class Grid(NamedTuple):
    """The axes under a belief: one, or for a joint of tuples, one or None for each place."""

    axes: tuple[Axis | None, ...]
    evidence: LastEvidence | None = None
    flaw: str = ""  # of the belief that this one was worked out from

    def settled(self, outcomes: Sequence[object], weights: Weights) -> Grid:
        """The same without the evidence, which has been asked whether the crowded ends stop."""
        if self.evidence is None:
            return self
        axes, best = list(self.axes), outcomes[weights.argmax()]
        for place, axis, masses in _marginals(self.axes, outcomes, weights):
            stops = list(axis.stops)
            for end in _crowded_ends(axis, masses):
                inner = axis.points[1 if end == 0 else -2]
                beyond = float(axis.points[end] + 2 * (axis.points[end] - inner))
                probe = (
                    (*best[:place], beyond, *best[place + 1 :])
                    if isinstance(best, tuple)
                    else beyond
                )
                # A bare formula works on past 0, or past 1, where its quantity seldom does.
                usual = axis.points[0] >= 0 and (beyond <= 0 or axis.points[-1] <= 1 <= beyond)
                usual = usual and not self.evidence.checks_hypotheses
                stops[end] = bool(stops[end] or usual or not self.evidence.reaches(probe))
            axes[place] = Axis(axis.points, (stops[0], stops[1]))
        return Grid(tuple(axes), None, self.flaw)

    def find_flaw(self, outcomes: Sequence[object], weights: Weights, most: float = _MOST) -> str:
        """Why the grid cannot show the belief's spread; nothing, if it can."""
        for _, axis, masses in _marginals(self.settled(outcomes, weights).axes, outcomes, weights):
            for end in _crowded_ends(axis, masses):
                if axis.stops[end] is False:
                    return f"too narrow: the belief runs into its end at {label(axis.points[end])}"
            shares = masses / most
            shares[[0, -1]] = masses[[0, -1]] / max(most, _MOST_AT_AN_END)
            if shares[i := int(shares.argmax())] > 1 and len(masses) > 1:
                return f"too coarse: {label(axis.points[i])} holds {masses[i]:.0%} of the belief"
        return self.flaw


def _crowded_ends(axis: Axis, masses: Reals) -> list[int]:
    """The ends, 0 and -1, at which the density is high. A nearly flat belief favours neither."""
    if len(masses) < 3:
        return []
    heights = masses / np.gradient(axis.points)
    if heights.min() > heights.max() / 2:
        return []
    return [end for end in (0, -1) if heights[end] > _AT_THE_EDGE * heights.max()]


def _marginals(
    axes: Sequence[Axis | None], outcomes: Sequence[object], weights: Weights
) -> Iterator[tuple[int, Axis, Reals]]:
    columns = columns_of(outcomes) if axes else []
    for place, (axis, column) in enumerate(zip(axes, columns)):
        if axis:
            at = np.searchsorted(axis.points, np.asarray(column, float))
            yield place, axis, np.asarray(np.bincount(at, weights.probs(), len(axis.points)), float)
