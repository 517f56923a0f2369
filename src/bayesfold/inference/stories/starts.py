"""Runs from the prior, and which of them to climb from."""

from collections.abc import Iterator
from itertools import chain, combinations_with_replacement, repeat
from math import inf
from typing import NamedTuple, cast

import numpy as np
from toolz import concat, unique

from bayesfold.arrays.bells import Bell
from bayesfold.arrays.indexing import chunks
from bayesfold.arrays.logspace import Reals
from bayesfold.arrays.special import special
from bayesfold.errors import ImpossibleEvidence, NotConverged, within_limit
from bayesfold.inference.stories.target import Target, Telling

# Vague priors are often right near their middle, and a rare condition holds in their tails.
_SCALES = (1, 0.1, 1, 0.01, 2, 0.3, 1, 4)
_FIRST_RUNS, _MOST_RUNS = 32, 60_000


class NeverHeld(NotConverged, ImpossibleEvidence):
    """Evidence that no run met, which may be impossible or only rare."""


class Top(NamedTuple):
    """A hill: the run at its top, the bell that fits there, and about how much it holds."""

    run: Telling
    bell: Bell
    log_mass: float
    frame: Reals  # of the smooth coordinates


def first_runs(target: Target, limit: int, rng: np.random.Generator) -> list[Telling]:
    """Runs that meet the evidence, at points as long as the limit."""
    advice = "Sum out what you can, as a mixture or a predictive does, or pass a larger limit=."
    runs: list[Telling] = []
    for tried in range(16, _MOST_RUNS + 1, 16):
        some = from_prior(target, 16, limit, rng)
        runs += [run for run in some if run.log > -inf]
        fewest = min(run.parameters for run in runs or some)
        within_limit("the story", fewest, "parameters", limit, advice)
        if tried > 500 and not runs and all(run.failure for run in some):
            raise cast("Exception", some[0].failure)
        if tried >= _FIRST_RUNS and len(runs) >= 8:
            break
    if not runs:
        way_out = ". In place of requiring a rare event, draw from a truncated law, or observe it."
        raise NeverHeld(
            f"the evidence held in none of {tried:,} runs: it is impossible, or too rare"
            + (some[0].obstacle() or way_out)
        )
    return runs


def from_prior(target: Target, n: int, size: int, rng: np.random.Generator) -> list[Telling]:
    """At each of the scales in turn, spread evenly along every coordinate."""
    layers = -(-n // len(_SCALES))
    levels = rng.permuted(
        np.broadcast_to(np.arange(layers)[:, None], (layers, len(_SCALES) * size)), axis=0
    )
    scores = special.ndtri((levels + rng.random(levels.shape)) / layers).reshape(layers, -1, size)
    points = (scores * np.array(_SCALES)[:, None]).reshape(-1, size)
    return [target.run(point, as_scores=True) for point in points]


def promising(runs: list[Telling], top: Top) -> Iterator[Telling]:
    """By turns: the highest runs, those above their neighbours, and those above the top's bell."""
    runs = sorted((run for run in runs if run.log > -inf), key=lambda run: -run.log)
    points = np.array([run.point for run in runs]).reshape(len(runs), len(top.run.point))
    squares, near = (points * points).sum(axis=1), min(points.shape[1] + 3, len(runs) - 1)
    peaks = []
    for part in chunks(len(runs), 128):
        nearest = np.argpartition(squares - 2 * points[part] @ points.T, near)[:, : near + 1]
        peaks += [i for i, best in enumerate(nearest.min(axis=1), part.start) if i == best]
    falls = top.run.log - np.array([run.log for run in runs]) + 1
    surprising = np.argsort(falls / ((top.bell.whitened(points) ** 2).sum(axis=1) / 2 + 1))
    turns = zip(chain(peaks, repeat(0)), surprising.tolist(), range(len(runs)))
    return (runs[i] for i in unique(concat(turns)))


def mirrored(target: Target, top: Telling, rng: np.random.Generator) -> list[Telling]:
    """Runs with two scores swapped or one negated, least alike first. Hills often have twins."""
    pairs = list(combinations_with_replacement(range(len(top.point)), 2))
    runs = []
    for i, j in rng.permutation(pairs)[:64].tolist():
        scores = top.scores.copy()
        scores[[i, j]] = -scores[i] if i == j else scores[[j, i]]
        runs.append(target.run(scores, as_scores=True))
    return sorted(runs, key=lambda run: run.log)
