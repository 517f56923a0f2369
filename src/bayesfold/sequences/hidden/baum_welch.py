"""Expectation-maximisation for a hidden Markov model: its starts and its steps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import inf
from typing import Generic, cast

import numpy as np

from bayesfold.arrays.logspace import Reals, exps_of, logs_of
from bayesfold.core.distribution import Distribution
from bayesfold.core.models import Table
from bayesfold.core.normalising import from_logs
from bayesfold.data.sequences import listed
from bayesfold.errors import InvalidInput, within_limit
from bayesfold.families.laws import is_family
from bayesfold.learning.components import checked_kind, member_of
from bayesfold.learning.em import Em, checked_k
from bayesfold.learning.fit import Step, faint_and_gaining
from bayesfold.learning.refitting import twins
from bayesfold.learning.seeding import Seeder
from bayesfold.learning.smoothing import smoothed_rows
from bayesfold.sequences.hidden.gaps import timelines
from bayesfold.sequences.hidden.model import MAX_STATES, HiddenMarkov, require_hidden_markov
from bayesfold.sequences.hidden.reading import as_seen
from bayesfold.sequences.hidden.trellis import Numbered, Trellis
from bayesfold.typevars import S, X

_LEAST = 1e-50


class BaumWelch(Em[X, Numbered[X], HiddenMarkov[S, X]], Generic[S, X]):
    """The data and the settings of one fit, once they are checked."""

    def __init__(
        self, start: object, data: object, k: int | None, tolerance: float, limit: float
    ) -> None:
        sequences = cast("Iterable[Iterable[X | None]]", data)
        if isinstance(start, HiddenMarkov) == (k is not None):
            if not (isinstance(start, Distribution) or is_family(start)):
                require_hidden_markov(cast("HiddenMarkov[S, X]", start))
            raise InvalidInput("give a starting model, or else one emission law and k=")
        self.skips_unseen = isinstance(start, HiddenMarkov) and start.skips_unseen
        self.limit = limit
        if isinstance(start, HiddenMarkov):
            self.states, given = start.states, start.arrays
            parts = listed(sequences) if self.skips_unseen else sequences
            read, bounds = timelines(parts, given.witnesses)
            self.data, laws = as_seen(given, read, parts, self.skips_unseen), given.laws
        else:
            kind: Distribution[X] = checked_kind(start)
            self.data, bounds = timelines(sequences, [kind])
            given, laws = None, [member_of(kind, self.data)]
            self.states = cast("Sequence[S]", tuple(range(checked_k(k, self.data))))
            within_limit("the model", len(self.states), "states", MAX_STATES, "Use fewer.")
        super().__init__(laws, self.data, given, len(self.states), tolerance, ordered=True)
        self.bounds = np.unique(bounds)

    def drawn(self, turn: int, seeder: Seeder[X], rng: np.random.Generator) -> Numbered[X]:
        """States may differ in where their values lie, or only in the stretches that they fill."""
        k = self.size
        shares = self._stretches(rng) if turn % 3 == 1 else seeder.shares(turn - turn // 3, rng)
        # Two starts in three stay in a state for a while, and the third seldom does.
        stays = np.eye(k) * (4 * k if turn % 3 < 2 else -0.8)
        moves = smoothed_rows((1 + stays) * rng.gamma(5, size=(k, k)), 0, 0)
        return Numbered(np.full(k, -np.log(k)), np.log(moves), seeder.fitted(shares)[1])

    def step(self, model: Numbered[X]) -> Step[Numbered[X]]:
        trellis = Trellis(model, self.data, self.bounds, self.limit)
        found = trellis.posterior(smoothing=True, counting=True)
        states = found.states.probs()
        start = smoothed_rows(states[self.bounds[:-1]].sum(axis=0), 0, 0)
        earlier = exps_of(model.log_moves)
        moves = smoothed_rows(found.moves, 0, earlier)
        sizes, laws = self.refit(model.laws, trellis.by_value(states))
        self.failed = self.refit.collapsed + (self.given is None and min(sizes) < 1e-6)
        return Step(
            found.log_prob,
            Numbered(_logs_in_reach(start), _logs_in_reach(moves), laws),
            still_moving=faint_and_gaining(earlier, moves),
        )

    def laws_of(self, model: Numbered[X]) -> Sequence[Distribution[X]]:
        return model.laws

    def twins(self, model: Numbered[X]) -> set[int]:
        return twins(model.laws, self.data, exps_of(model.log_moves))

    def own_parameters(self, start: Numbered[X]) -> int:
        possible = np.count_nonzero(np.vstack([start.log_start, start.log_moves]) > -inf)
        return int(possible) - 1 - self.size

    def shown(
        self, model: Numbered[X], order: list[int], laws: Sequence[Distribution[X]]
    ) -> HiddenMarkov[S, X]:
        states, moves = self.states, model.log_moves[np.ix_(order, order)]
        rows = {state: from_logs(states, row.copy()) for state, row in zip(states, moves)}
        start = from_logs(states, model.log_start[order])
        return HiddenMarkov(start, Table(rows), dict(zip(states, laws)), self.skips_unseen)

    def _stretches(self, rng: np.random.Generator) -> Reals:
        """[state, value]: what was seen in a stretch of time, and a little of all the rest."""
        places, size = self.data.places, len(self.data)
        least = 10 * getattr(self.laws[0], "dimensions", 2)
        length = min(int(least * 4 ** rng.random()), max(len(places) // self.size, 1))
        starts = rng.integers(len(places) - length + 1, size=self.size).tolist()
        counts = [np.bincount(places[t : t + length], minlength=size + 1)[:size] for t in starts]
        little = 1e-3 if self.laws[0].continuous else 0.3
        return np.asarray(counts + self.data.weights * (little * length / len(places)))


def _logs_in_reach(probs: Reals) -> Reals:
    """A chance on its way to zero stops where later passes need no logarithms. Zero stays zero."""
    return logs_of(np.maximum(probs, _LEAST * (probs > 0)))
