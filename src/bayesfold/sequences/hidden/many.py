"""Smoothing many sequences in one call."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from bayesfold.arrays.lazy import Lazy
from bayesfold.arrays.logspace import Array, Chances, Codes, Reals, exps_of
from bayesfold.core.rows import DistRows
from bayesfold.errors import InvalidInput
from bayesfold.sequences.hidden.batches import each_smoothed
from bayesfold.sequences.hidden.model import HiddenMarkov, require_hidden_markov
from bayesfold.sequences.hidden.reading import Sequences, read_many
from bayesfold.sequences.hidden.trellis import MAX_CELLS, Trellis
from bayesfold.typevars import S, X


def smoothed_each(
    hmm: HiddenMarkov[S, X], sequences: Sequences[X], *, limit: float = MAX_CELLS
) -> Sequence[DistRows[S]]:
    """`smoothed` for each sequence. If they are equally long, `numpy.asarray` stacks them.

    >>> from bayesfold import bernoulli, certainly, uniform
    >>> from bayesfold.sequences import hidden_markov
    >>> coins = hidden_markov(uniform([0.5, 1]), certainly, bernoulli)
    >>> [rows.modes() for rows in smoothed_each(coins, [[True, False], [True] * 3])]
    [(0.5, 0.5), (1, 1, 1)]
    """
    model = require_hidden_markov(hmm).arrays
    data, bounds = read_many(model, sequences, hmm.skips_unseen)
    _, values, logged = each_smoothed(Trellis(model, data, bounds, limit))
    return _Each(hmm.states, values, bounds, logged)


class _Each(Lazy[DistRows[S]]):
    """Rows of one array, cut at some bounds. The parts that are `logged` hold logarithms."""

    def __init__(
        self, states: Sequence[S], values: Reals, bounds: Codes, logged: NDArray[np.bool_]
    ) -> None:
        self._states, self._values, self._bounds, self._logged = states, values, bounds, logged

    def __len__(self) -> int:
        return len(self._logged)

    def at(self, positions: Codes) -> Iterable[DistRows[S]]:
        starts, stops = self._bounds[positions].tolist(), self._bounds[positions + 1].tolist()
        return (
            DistRows(self._states, Chances(self._values[start:stop], logged))
            for start, stop, logged in zip(starts, stops, self._logged[positions].tolist())
        )

    def to_array(self) -> Array:
        lengths = np.diff(self._bounds)
        if len(self) and lengths.min() < lengths.max():
            raise InvalidInput("the sequences differ in length; make an array of each")
        array = self._values.reshape(len(self), lengths.max(initial=0), len(self._states)).copy()
        for i in np.flatnonzero(self._logged):
            array[i] = exps_of(array[i])
        return array
