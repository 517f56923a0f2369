"""Choosing coordinates in which a story's posterior is nearly one bell."""

from itertools import islice
from math import inf, nan

import numpy as np

from bayesfold.arrays.hills import ascent_from, rescaled
from bayesfold.arrays.logspace import Reals
from bayesfold.inference.stories.anchors import Anchors
from bayesfold.inference.stories.target import Target, Telling


def centred(target: Target, run: Telling) -> Telling:
    """Anchor the draws whose laws depend on others. Gives the best run that this came to."""
    for _ in range(3):
        if not len(_dependent(target, run)):
            break
        *_, (point, _, _) = islice(ascent_from(target, run.point, run.smooth_axes), 25)
        target.anchors = _anchors_at(target, run := target.run(point))
        run = target.run(run.scores, as_scores=True)
    return run


def _anchors_at(target: Target, run: Telling) -> Anchors:
    """From a step to each side of the run, along each axis."""
    anchors, axes = Anchors(*np.zeros((4, len(run.point)))), np.eye(len(run.point))
    for at in _dependent(target, run):
        step = rescaled(target, run.point, run.log, axes[:, [at]])[:, 0]
        below, above = target.run(run.point - step), target.run(run.point + step)
        low, here, high = (one.log + one.scores[at] ** 2 / 2 for one in (below, run, above))
        if min(low, high) > -inf:
            anchors.low[at], anchors.high[at] = _values(below)[at], _values(above)[at]
            anchors.slope[at] = slope = (high - low) / 2
            anchors.curvature[at] = max(2 * here - low - high, slope * slope / 16)
    return anchors


def _dependent(target: Target, run: Telling) -> list[int]:
    """The coordinates whose values move with the score of another."""
    here, moved = _values(run), np.zeros(len(run.point), bool)
    for axis in run.smooth_axes.T:
        there = _values(target.run(run.scores + axis / 1024, as_scores=True))
        moved |= (np.abs(there - here) > 0) & (axis == 0)
    return np.flatnonzero(moved).tolist()


def _values(run: Telling) -> Reals:
    values = np.full(len(run.point), nan)
    for at, value in run.values:
        values[at] = value
    return values
