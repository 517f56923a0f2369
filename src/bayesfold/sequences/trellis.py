"""A hidden Markov model laid over some observations, and the passes along it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import inf, isnan
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from bayesfold.dist.distribution import Distribution
from bayesfold.dist.logspace import Codes, Reals, exps_of, log_sum, logs_of
from bayesfold.dist.outcomes import chunks
from bayesfold.errors import ImpossibleEvidence, InvalidDistribution, within_limit
from bayesfold.learning.reestimation import Data
from bayesfold.sequences.sweeps import BEST_PATH, COMBINE, FLOOR, SWEEP, SWEEP_LOGS, TRUSTED, Seen

X = TypeVar("X")

MAX_CELLS = 100_000_000  # times by states; a pass holds up to four such arrays
_NO_ROWS = np.empty((0, 0))


class Hidden(NamedTuple, Generic[X]):
    """A model's numbers."""

    log_start: Reals
    log_moves: Reals  # [from, to]
    laws: Sequence[Distribution[X]]


class Posterior(NamedTuple):
    """What the passes give."""

    log_prob: float
    states: Reals  # [time, state]
    logged: bool  # whether `states` holds logarithms
    moves: Reals  # the expected count of each move, if it was asked for


class Trellis(Generic[X]):
    """The chances of the observations, scaled so that the largest for each value is 1."""

    def __init__(self, model: Hidden[X], data: Data[X], bounds: Codes, limit: float) -> None:
        self.model, self.data, self.limit = model, data, limit
        size, values = len(model.laws), data.values
        self._require_room(len(values))
        logs, tops = np.empty((len(values), size)), np.empty(len(values))
        for part in chunks(len(values), max(2048, 32768 // size)):
            by_state = np.array([law._log_probs(values[part]) for law in model.laws])
            tops[part] = np.maximum(by_state.max(axis=0), -1e308)
            if tops[part].max() == inf:
                culprit = values[part][int(tops[part].argmax())]
                raise InvalidDistribution(f"an emission's density is infinite at {culprit!r}")
            logs[part] = (by_state - tops[part]).T
        codes = np.arange(len(values)) if data.codes is None else data.codes
        self.logs = Seen(logs, codes, bounds)
        with np.errstate(over="ignore"):
            self.log_scale = float((tops if data.codes is None else tops * data.counts).sum())
        self.work = len(codes) * size * (size + 6) / 3

    @cached_property
    def chances(self) -> Seen:
        return self.logs._replace(chances=_lifted(self.logs.chances))

    def log_prob(self) -> float:
        """The log probability of the observations."""
        return self._sweep(False, _NO_ROWS)[0] + self.log_scale

    def posterior(self, *, smoothing: bool, counting: bool = False) -> Posterior:
        """Each state's probability at each time, given the past or else everything."""
        before = self._cells()
        log_prob, failed, logged = self._sweep(False, before)
        if log_prob == -inf:
            raise self._impossible(failed)
        after = self._cells() if smoothing else _NO_ROWS
        logged_after = smoothing and self._sweep(True, after)[2]
        log_prob += self.log_scale
        if not (logged or logged_after):
            pairs = np.zeros(self.model.log_moves.shape) if counting else _NO_ROWS
            total, term = COMBINE.suited_to(self.work)(self.chances, before, after, pairs)
            # Counts are added to others, so their faintest terms need no care.
            if (total if counting else term) >= TRUSTED:
                moves = pairs * exps_of(self.model.log_moves) if counting else pairs
                return Posterior(log_prob, before, False, moves)
            self._sweep(False, before)
        before, after = (
            before if logged else logs_of(before),
            after if logged_after else logs_of(after),
        )
        return Posterior(log_prob, *self._combine_logs(before, after, counting))

    def best_path(self) -> tuple[Codes, float]:
        """The likeliest states, and the log probability of them with the observations."""
        path, (start, moves, _) = np.empty(len(self.logs.codes), np.intp), self.model
        score = BEST_PATH.suited_to(self.work)(self.logs, start, moves, self._cells(), path)
        if score == -inf:
            raise self._impossible(self._sweep(False, _NO_ROWS)[1])
        return path, float(score) + self.log_scale

    def _sweep(self, backwards: bool, kept: Reals) -> tuple[float, int, bool]:
        first, moves, _ = self.model
        if backwards:
            first, moves = np.zeros(len(first)), moves.T.copy()
        if first[first > -inf].min() > np.log(TRUSTED):
            kernel = SWEEP.suited_to(self.work)
            log_prob, failed = kernel(self.chances, np.exp(first), _lifted(moves), backwards, kept)
            if not isnan(log_prob):
                return float(log_prob), int(failed), False
        log_prob, failed = SWEEP_LOGS.suited_to(2 * self.work)(
            self.logs, first, moves, backwards, kept
        )
        return float(log_prob), int(failed), True

    def _combine_logs(
        self, before: Reals, after: Reals, counting: bool
    ) -> tuple[Reals, bool, Reals]:
        (logs, codes, bounds), moves = self.logs, self.model.log_moves
        before += logs[codes]
        states = before + after if len(after) else before
        states -= log_sum(states, axis=1)[:, None]
        counts = np.zeros(moves.shape)
        later = np.delete(np.arange(len(codes) + 1), bounds) if counting else np.arange(0)
        for part in chunks(len(later), max(1, 2**17 // moves.size)):
            t = later[part]
            pairs = before[t - 1, :, None] + moves + (logs[codes[t]] + after[t])[:, None, :]
            pairs -= log_sum(pairs.reshape(len(t), -1), axis=1)[:, None, None]
            counts += exps_of(pairs).sum(axis=0)
        return states, True, counts

    def _cells(self) -> Reals:
        self._require_room(len(self.logs.codes))
        return np.empty((len(self.logs.codes), len(self.model.laws)))

    def _require_room(self, times: int) -> None:
        advice = "Pass a larger limit=, or use filtered_stream, which holds one time at once."
        within_limit("the pass", times * len(self.model.laws), "cells", self.limit, advice)

    def _impossible(self, t: int) -> ImpossibleEvidence:
        bounds = self.logs.bounds
        sequence = int(bounds.searchsorted(t, "right")) - 1
        where = f"position {t - bounds[sequence]}" + f" of sequence {sequence}" * (len(bounds) > 2)
        return ImpossibleEvidence(f"no path of states can produce {self.data[t]!r} at {where}")


def _lifted(logs: Reals) -> Reals:
    chances = np.maximum(logs, np.log(FLOOR))
    np.exp(chances, out=chances)
    chances[logs == -inf] = 0
    return chances
