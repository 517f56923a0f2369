"""Passes over many sequences, a batch at a time: within the cache, and on every core."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np

from bayesfold.arrays.kernels import cores, in_threads
from bayesfold.arrays.logspace import Reals
from bayesfold.errors import ImpossibleEvidence
from bayesfold.sequences.hidden.sweeps import FEW_STATES
from bayesfold.sequences.hidden.trellis import EachPosterior, Flags, Trellis
from bayesfold.typevars import R, X

_CELLS, _LEAST_TIMES = 1 << 17, 1 << 13  # in a batch; cells are times by states


def each_log_prob(whole: Trellis[X]) -> Reals:
    """The log probability of each sequence."""
    if not (cuts := _cuts(whole)):
        return whole.log_probs()
    return np.concatenate(list(_over(whole, cuts, lambda _, batch: batch.log_probs())))


def each_smoothed(whole: Trellis[X]) -> EachPosterior:
    """The posterior of each sequence, given all of it."""
    if cuts := _cuts(whole):
        states = np.empty(whole.shape(len(whole.codes)))

        def smooth(times: slice, batch: Trellis[X]) -> tuple[Reals, Flags]:
            totals, states[times], logged = batch.each_posterior(smoothing=True)
            return totals, logged

        with suppress(ImpossibleEvidence):  # only the whole can say which sequence it is
            totals, logged = zip(*_over(whole, cuts, smooth))
            return EachPosterior(np.concatenate(totals), states, np.concatenate(logged))
    return whole.each_posterior(smoothing=True)


def _cuts(whole: Trellis[X]) -> list[int]:
    """The first sequence of each batch, and then the number of them; nothing, if one will do."""
    data, size = whole.data, len(whole.model.laws)
    step = max(_CELLS // size, _LEAST_TIMES)
    # Scoring is the part that threads share badly, and each batch scores every symbol again.
    mostly_scoring = size <= FEW_STATES if data.codes is None else len(data) > step // 64
    if len(whole.codes) <= 2 * step or mostly_scoring:
        return []
    firsts = whole.bounds.searchsorted(np.arange(0, len(whole.codes), step))
    cuts = sorted({*firsts.tolist(), len(whole.bounds) - 1})
    return cuts if len(cuts) > 2 else []


def _over(whole: Trellis[X], cuts: list[int], job: Callable[[slice, Trellis[X]], R]) -> Iterator[R]:
    def run(ends: tuple[int, int]) -> R:
        bounds = whole.bounds[ends[0] : ends[1] + 1]
        times = slice(bounds[0], bounds[-1])
        return job(
            times, Trellis(whole.model, whole.data.during(times), bounds - bounds[0], whole.limit)
        )

    return in_threads(run, pairwise(cuts), cores())
