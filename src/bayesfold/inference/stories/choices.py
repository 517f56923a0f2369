"""What else a discrete draw might have been, with the rest of a run held still."""

from math import inf
from typing import cast

import numpy as np

from bayesfold.arrays.bells import Cells
from bayesfold.arrays.hills import bends_along
from bayesfold.arrays.logspace import Reals
from bayesfold.arrays.special import special
from bayesfold.core.dist import Dist
from bayesfold.inference.stories.placing import cell_middles, cell_shares, is_small_table
from bayesfold.inference.stories.target import Target, Telling

_LADDER = 2.0 ** np.arange(-10, 3)


def other_choices(target: Target, run: Telling, at: int, rng: np.random.Generator) -> list[Telling]:
    """The runs with other outcomes there, nearest first: all of a small table's, or else some."""
    if at not in run.choices:
        return []
    law, z = run.choices[at][1], run.point[at]
    if is_small_table(law):
        scores = cell_middles(cell_shares(law))
    else:
        scores = np.concatenate([z + _LADDER, z - _LADDER, special.ndtri(rng.random(24))])
    others = {run.choices[at][0]: run}
    for score in sorted(scores, key=lambda score: abs(score - z)):
        other = target.run(np.where(np.arange(len(run.point)) == at, score, run.point))
        if other.log > -inf and at in other.choices:
            others.setdefault(other.choices[at][0], other)
    return list(others.values())[1:]


def best_choices(target: Target, run: Telling, rng: np.random.Generator) -> Telling:
    """The run after each discrete draw in turn has been given its best outcome."""
    for at in list(run.choices):
        run = max([run, *other_choices(target, run, at, rng)], key=lambda run: run.log)
    return run


def cells_of(run: Telling, at: int, others: list[Telling]) -> Cells:
    """For a small table: each outcome's chance, to judge by these runs alone."""
    shares = np.array(cell_shares(cast("Dist[object]", run.choices[at][1])))
    logs = np.full(len(shares), -inf)
    for other in (run, *others):
        logs[other.choices[at][0]] = other.log + other.point[at] ** 2 / 2
    return Cells(at, shares, shares).with_weights(shares * np.exp(logs - logs.max()))


def is_reshaped(target: Target, other: Telling, frame: Reals, bends: Reals) -> bool:
    """Whether the density is much wider or narrower there than on a hill with these bends."""
    ratios = bends_along(target, other.point, other.log, frame) / bends
    return bool(((ratios < 0.3) | (ratios > 3.3) & (ratios < inf)).any())


def pattern(run: Telling) -> tuple[int, ...]:
    """The outcomes of its discrete draws."""
    return tuple(choice for choice, _ in run.choices.values())
