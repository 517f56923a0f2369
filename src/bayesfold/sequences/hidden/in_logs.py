"""The passes along a hidden Markov model in logarithms: slow, and right at any size."""

from math import inf, log
from typing import NamedTuple

import numpy as np

from bayesfold.arrays.indexing import CHUNK, chunks
from bayesfold.arrays.kernels import kernel
from bayesfold.arrays.logspace import Floating, Reals, exps_of, log_sum, logs_of
from bayesfold.sequences.hidden.sweeps import FLOOR, Seen, sweep_logs


class InLogs(NamedTuple):
    """A model over some observations, with every number a logarithm."""

    start: Reals
    moves: Reals
    seen: Seen
    work: float

    def sweep(self, kept: Reals, *, backwards: bool = False) -> tuple[Reals, int]:
        """Each sequence's log probability, and the time of the last failure."""
        totals, first, moves = np.empty(len(self.seen.bounds) - 1), self.start, self.moves
        if backwards:
            first, moves = np.zeros(len(first)), moves.T.copy()
        arguments = self.seen, first, moves, backwards, kept, totals
        return totals, kernel(sweep_logs, len(self.seen.unrolled)).run(self.work, *arguments)

    def after(self) -> Reals:
        """[time, state]: the chance of what is seen later, on some scale."""
        after = np.empty((len(self.seen.codes), len(self.start)))
        self.sweep(after, backwards=True)
        return after

    def join(self, before: Reals, after: Floating) -> None:
        """Turn what a forward sweep kept into each state's posterior."""
        before += self.seen.chances[self.seen.codes]
        before += after
        before -= log_sum(before, axis=1)[:, None]

    def counts(self, before: Reals, after: Reals) -> Reals:
        """The expected count of each move, as a plain number."""
        logs, codes, counts = self.seen.chances, self.seen.codes, np.zeros(self.moves.shape)
        later = np.delete(np.arange(len(codes) + 1), self.seen.bounds)
        for part in chunks(len(later), max(1, 2**17 // counts.size)):
            t = later[part]
            earlier, onward = before[t - 1] + logs[codes[t - 1]], logs[codes[t]] + after[t]
            pairs = earlier[:, :, None] + self.moves + onward[:, None, :]
            pairs -= log_sum(pairs.reshape(len(t), -1), axis=1)[:, None, None]
            counts += exps_of(pairs).sum(axis=0)
        return counts

    def unlift(self, states: Reals) -> None:
        """Turn plain posteriors into logarithms, less what each one's own chance was lifted by."""
        for part in chunks(len(states), 1 + CHUNK // states.shape[1]):
            rows, lacking = states[part], self.seen.chances.take(self.seen.codes[part], axis=0)
            lacking -= log(FLOOR)
            np.add(logs_of(rows), lacking.clip(-inf, 0, out=lacking), out=rows)
        starts = np.unique(self.seen.bounds)[:-1]
        states[starts] += np.minimum(self.start - log(FLOOR), 0)
