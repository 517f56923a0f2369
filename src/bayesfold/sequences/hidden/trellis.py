"""A hidden Markov model laid over some observations, and the passes along it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import inf, isnan, log
from typing import Generic, NamedTuple

import numpy as np

from bayesfold.arrays.indexing import chunks
from bayesfold.arrays.kernels import F, Kernel, kernel
from bayesfold.arrays.logspace import Chances, Codes, Reals, exps_of, log_sum, logs_of
from bayesfold.core.distribution import Distribution
from bayesfold.errors import ImpossibleEvidence, InvalidDistribution, within_limit
from bayesfold.sequences.hidden.gaps import Timeline
from bayesfold.sequences.hidden.sweeps import (
    FEW_STATES,
    FLOOR,
    TRUSTED,
    Seen,
    add_rows,
    best_path,
    combine,
    sweep,
    sweep_logs,
)
from bayesfold.typevars import X

MAX_CELLS = 100_000_000  # times by states; a pass holds up to four such arrays
_UNROLLED = 32
_NO_ROWS = np.empty((0, 0))


class Numbered(NamedTuple, Generic[X]):
    """A model whose states are numbers."""

    log_start: Reals
    log_moves: Reals  # [from, to]
    laws: Sequence[Distribution[X]]


class Posterior(NamedTuple):
    """What the passes give."""

    log_prob: float
    states: Chances  # [time, state]
    moves: Reals  # the expected count of each move, if it was asked for


class _Scaled(NamedTuple):
    """The observations' chances, and the logarithm of all that they were divided by."""

    seen: Seen
    log_scale: float


class Trellis(Generic[X]):
    """Each pass runs on plain chances if it can, and else on logarithms."""

    def __init__(self, model: Numbered[X], data: Timeline[X], bounds: Codes, limit: float) -> None:
        self.model, self.data, self.bounds, self.limit = model, data, bounds, limit
        size = len(model.laws)
        self.codes = data.places
        self.unrolled = (0,) * size if size <= _UNROLLED else ()
        self.work = len(self.codes) * size * (size + 6) / 3

    def log_prob(self) -> float:
        """The log probability of the observations."""
        return self._sweep(False, _NO_ROWS)[0]

    def posterior(self, *, smoothing: bool, counting: bool = False) -> Posterior:
        """Each state's probability at each time, given the past or else everything."""
        before = np.empty(self._shape(len(self.codes)))
        log_prob, failed, logged = self._sweep(False, before)
        if log_prob == -inf:
            raise self._impossible(failed)
        after = np.empty(before.shape) if smoothing else _NO_ROWS
        logged_after = smoothing and self._sweep(True, after)[2]
        if not (logged or logged_after):
            pairs = np.zeros(self.model.log_moves.shape) if counting else _NO_ROWS
            trusted = self._kernel(combine).run(self.work, self._chances.seen, before, after, pairs)
            moves = pairs * np.exp(self.model.log_moves) if counting else pairs
            # A state is refitted to its own weights, however faint, so those must be real too.
            visits = moves.sum(axis=0) + before[self.bounds[:-1]].sum(axis=0) if counting else moves
            if trusted and not ((visits > 0) & (visits < 1e10 * TRUSTED)).any():
                return Posterior(log_prob, Chances(before, False), moves)
            self._sweep(False, before)
        before = before if logged else logs_of(before)
        after = after if logged_after else logs_of(after)
        return Posterior(log_prob, *self._combine_logs(before, after, counting))

    def best_path(self) -> tuple[Codes, float]:
        """The likeliest states, and the log probability of them with the observations."""
        path, (start, moves, _) = np.empty(len(self.codes), np.intp), self.model
        kept = np.empty(self._shape(len(path)), np.int8 if len(start) <= FEW_STATES else float)
        score = self._kernel(best_path).run(self.work, self._logs.seen, start, moves, kept, path)
        if score == -inf:
            raise self._impossible(self._sweep(False, _NO_ROWS)[1])
        return path, score + self._logs.log_scale

    def by_value(self, states: Reals) -> Iterator[tuple[slice, Reals]]:
        """The weight of each state on each distinct value, a part of the values at a time."""
        if self.data.codes is None:
            states = states if self.data.present is None else states[self.data.present]
            return ((part, states[part].T.copy()) for part in chunks(len(states), 8192))
        sums = np.zeros((len(self.data) + 1, states.shape[1]))  # the last row takes the gaps
        self._kernel(add_rows).run(self.work, self._chances.seen, states, sums)
        return iter([(slice(None), sums[:-1].T)])

    @cached_property
    def _chances(self) -> _Scaled:
        return self._scaled(lift=True)

    @cached_property
    def _logs(self) -> _Scaled:
        return self._scaled(lift=False)

    def _scaled(self, lift: bool) -> _Scaled:
        data, log_scale = self.data, 0.0
        table = np.empty(self._shape(len(data) + (data.present is not None))[::-1])
        table[:, len(data) :] = 1.0 if lift else 0.0  # a gap is certain, in every state
        for part, values in data.parts(1 << 14) if len(data) else ():
            logs = table[:, : len(data)][:, part]
            for row, law in zip(logs, self.model.laws):
                row[:] = law.log_probs(values)
            # Logarithms need scaling only around an outlier, which would round all else away.
            if lift or not -1e4 < logs.min() <= logs.max() < inf:
                tops = logs.max(axis=0, initial=-1e290)
                if tops.max() == inf:
                    culprit = values[int(tops.argmax())]
                    raise InvalidDistribution(f"an emission's density is infinite at {culprit!r}")
                logs -= tops
                log_scale += values.sum(tops)
            if lift:
                _lift(logs)
        return _Scaled(Seen(table, self.codes, self.bounds, self.unrolled), log_scale)

    def _kernel(self, function: F) -> Kernel[F]:
        return kernel(function, len(self.unrolled))

    def _sweep(self, backwards: bool, kept: Reals) -> tuple[float, int, bool]:
        first, moves, _ = self.model
        if backwards:
            first, moves = np.zeros(len(first)), moves.T.copy()
        if backwards or first[first > -inf].min() > log(TRUSTED):
            arguments = self._chances.seen, np.exp(first), _lift(moves.copy()), backwards, kept
            log_prob, failed = self._kernel(sweep).run(self.work, *arguments)
            if not isnan(log_prob):
                return float(log_prob) + self._chances.log_scale, int(failed), False
        arguments = self._logs.seen, first, moves, backwards, kept
        log_prob, failed = self._kernel(sweep_logs).run(self.work, *arguments)
        return float(log_prob) + self._logs.log_scale, int(failed), True

    def _combine_logs(self, before: Reals, after: Reals, counting: bool) -> tuple[Chances, Reals]:
        logs, moves = self._logs.seen.chances.T, self.model.log_moves
        codes, bounds = self.codes, self.bounds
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
        return Chances(states, True), counts

    def _shape(self, rows: int) -> tuple[int, int]:
        advice = "Pass a larger limit=, or use filtered_stream, which holds one time at once."
        within_limit("the pass", rows * len(self.model.laws), "cells", self.limit, advice)
        return rows, len(self.model.laws)

    def _impossible(self, t: int) -> ImpossibleEvidence:
        bounds = self.bounds
        sequence = int(bounds.searchsorted(t, "right")) - 1
        where = f"position {t - bounds[sequence]}"
        where += f" of sequence {sequence}" if len(bounds) > 2 else ""
        return ImpossibleEvidence(
            f"no path of states can produce {self.data.values[self.codes[t]]!r:.60} at {where}"
        )


def _lift(logs: Reals) -> Reals:
    """Turn logarithms into chances in place, with none between zero and the floor."""
    if logs.min() < log(FLOOR):
        np.maximum(logs, log(FLOOR), out=logs, where=logs > -inf)
    return np.exp(logs, out=logs)
