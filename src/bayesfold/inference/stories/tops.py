"""Finding where a story's posterior lies, by climbing from draws of the prior."""

from __future__ import annotations

from itertools import islice
from math import inf

import numpy as np

from bayesfold.arrays.bells import Bell, Cells
from bayesfold.arrays.hills import ascent_from, no_valley, principal_frame, rescaled
from bayesfold.arrays.logspace import Reals
from bayesfold.arrays.special import special
from bayesfold.core.dist import Dist
from bayesfold.inference.stories.placing import (
    SMALL_TABLE,
    cell_middles,
    cell_shares,
    cell_width,
    is_small_table,
)
from bayesfold.inference.stories.starts import Top, from_prior, promising
from bayesfold.inference.stories.target import Target, Telling

_MOST_TOPS = 40
_NEGLIGIBLE = 15  # the log mass, below the greatest, of a top that is not worth drawing from
_LADDER = 2.0 ** np.arange(-10, 3)


class Search:
    """The tops that have been found so far."""

    def __init__(self, target: Target, size: int, rng: np.random.Generator) -> None:
        self.target, self.size, self.rng = target, size, rng
        self.needed = size  # more, if another discrete choice goes on to more draws
        self.tops: list[Top] = []
        self._branched: set[tuple[int, ...]] = set()

    def explore(self, first: Telling, effort: int, budget: int) -> None:
        """Climb from a run, and from draws of the prior for as long as that finds new hills."""
        self.consider(first)
        # Among few coordinates, a close look for narrow hills is cheap.
        draws = (1024 if self.size < 3 else 192) * effort
        for rounds in range(1, 7):
            known, misses = self.heavy(), 0
            starts = from_prior(self.target, min(draws, 4096), self.size, self.rng)
            for start in islice(promising(starts, known[0]), 18 * rounds * effort):
                if (found := self.consider(start)) is not None:
                    misses = 0 if found else misses + 1
                if misses >= 2 * (effort + min(len(self.tops) - 1, 8)) or self.target.runs > budget:
                    break
            self._branch(budget)
            settled = rounds > 1 and list(map(id, known)) == list(map(id, self.heavy()))
            if settled or len(self.tops) == 1 or self.target.runs > budget:
                return
            draws = max(draws, 256 * 2**rounds)

    def consider(self, start: Telling) -> bool | None:
        """Climb, unless the run is on a known hill. True if that finds a new one that counts."""
        if start.log == -inf or self._on_known_hill(start.point, start.log):
            return None
        for _ in range(8):
            if not (climbed := self._climb(start, self.tops)):
                return False
            top, frame = climbed
            if (start := self._chosen(top)).log < top.log + 1:
                break
        return not self._on_known_hill(top.point, top.log) and self._add(top, frame)

    def heavy(self) -> list[Top]:
        """The tops that hold any mass to speak of, heaviest first."""
        tops = sorted(self.tops, key=lambda top: -top.log_mass)[:_MOST_TOPS]
        return [top for top in tops if top.log_mass > tops[0].log_mass - _NEGLIGIBLE]

    def hill_at(self, run: Telling, frame: Reals) -> Top:
        """The hill around a run, given a frame for its smooth coordinates."""
        tables = {at: law for at, (_, law) in run.choices.items() if is_small_table(law)}
        wide = [at for at in run.choices if at not in tables]
        steps = rescaled(self.target, run.point, run.log, axes := np.eye(self.size)[:, wide])
        # A step is at least half as long as the stretch of scores that gives this one outcome.
        least = [cell_width(*run.choices[at], run.point[at]) / 2 for at in wide]
        frame = np.hstack([frame, np.maximum(steps, axes * least)])
        bell = Bell.at(run.point, frame, tuple(self._cells(run, *pair) for pair in tables.items()))
        return Top(run, bell, run.log - bell.log_density(run.point[None]).item())

    def measured(self, run: Telling) -> Top:
        """The same, from the curvature there."""
        frame = rescaled(self.target, run.point, run.log, run.smooth_axes)
        return self.hill_at(run, principal_frame(self.target, run.point, run.log, frame))

    def _cells(self, run: Telling, at: int, table: Dist[object]) -> Cells:
        shares, logs = np.array(cell_shares(table)), np.full(len(table.outcomes), -inf)
        for other in (run, *self._others(run, at)):
            logs[other.choices[at][0]] = other.log + other.point[at] ** 2 / 2
        return Cells(at, shares, shares).with_weights(shares * np.exp(logs - logs.max()))

    def _on_known_hill(self, point: Reals, height: float) -> bool:
        tops = sorted(self.tops, key=lambda top: np.linalg.norm(top.run.point - point))
        return any(
            no_valley(self.target, point, height, top.run.point, top.run.log) for top in tops[:2]
        )

    def _climb(self, run: Telling, known: list[Top]) -> tuple[Telling, Reals] | None:
        """The top that the smooth coordinates lead to, and its frame; None if it is a known one."""
        ascent = islice(ascent_from(self.target, run.point, run.smooth_axes), 100 + 10 * self.size)
        for steps, (point, height, frame) in enumerate(ascent, 1):  # noqa: B007  # the last counts
            if any(_is_within(top, point, height) for top in known) or (
                known and not steps % 6 and self._on_known_hill(point, height)
            ):
                return None
        top = self.target.run(point)
        return top, frame if top.choices.keys() == run.choices.keys() else top.smooth_axes

    def _add(self, run: Telling, frame: Reals) -> bool:
        """Keep a top. True if it holds any mass to speak of."""
        top = self.hill_at(run, principal_frame(self.target, run.point, run.log, frame))
        self.tops.append(top)
        return any(top is other for other in self.heavy())

    def _chosen(self, run: Telling) -> Telling:
        """The run after each discrete draw in turn has been given its best outcome."""
        for at in list(run.choices):
            run = max([run, *self._others(run, at)], key=lambda run: run.log)
        return run

    def _others(self, run: Telling, at: int) -> list[Telling]:
        """The runs with other outcomes of one discrete draw, nearest first."""
        if at not in run.choices:
            return []
        law, z = run.choices[at][1], run.point[at]
        if small := is_small_table(law):
            scores = cell_middles(cell_shares(law))
        else:
            scores = np.concatenate([z + _LADDER, z - _LADDER, special.ndtri(self.rng.random(24))])
        others = {run.choices[at][0]: run}
        for score in sorted(scores, key=lambda score: abs(score - z)):
            other = self.target.run(np.where(np.arange(self.size) == at, score, run.point))
            self.needed = max(self.needed, other.parameters * small)
            if other.log > -inf and at in other.choices:
                others.setdefault(other.choices[at][0], other)
        return list(others.values())[1:]

    def _branch(self, budget: int) -> None:
        """Climb under other discrete choices too: each may be a model with a hill of its own."""
        while fresh := [top for top in self.heavy() if _choices(top.run) not in self._branched]:
            run = fresh[0].run
            self._branched.add(_choices(run))
            for at in run.choices if len(run.choices) < self.size else ():
                for other in self._others(run, at)[:SMALL_TABLE]:
                    if self.target.runs > budget:
                        return
                    if all(_choices(top.run) != _choices(other) for top in self.tops):
                        climbed = self._climb(other, [])
                        if climbed and climbed[0].log > other.log + 2.5:
                            self._add(*climbed)


def _is_within(top: Top, point: Reals, height: float) -> bool:
    """Whether a point lies where the top's bell says that one of this height would."""
    fall = top.run.log - height
    return 0 < fall < 3 + len(point) and (top.bell.whitened(point) ** 2).sum() < 3 * fall + 1


def _choices(run: Telling) -> tuple[int, ...]:
    return tuple(choice for choice, _ in run.choices.values())
