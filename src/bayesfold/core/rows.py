"""Many distributions over the same outcomes, held as one array."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from bayesfold.arrays.lazy import Coded, Lazy
from bayesfold.arrays.logspace import Array, Chances, Codes
from bayesfold.core.display import html_table
from bayesfold.core.dist import Dist
from bayesfold.core.normalising import from_chances
from bayesfold.data.labels import abridged, label
from bayesfold.errors import UnknownName, nearest
from bayesfold.typevars import T


class DistRows(Lazy[Dist[T]]):
    """One `Dist` for each row or time, made on access. `numpy.asarray` gives rows by outcomes.

    >>> from bayesfold.learning import fit_naive_bayes
    >>> model = fit_naive_bayes({"sky": ["sun", "rain"]}, ["out", "in"], smoothing=0)
    >>> rows = model.predict_rows({"sky": ["rain", None]})
    >>> rows.outcomes, np.asarray(rows).tolist(), rows[0]
    (('in', 'out'), [[1.0, 0.0], [0.5, 0.5]], weighted({'in': 1.0}))
    """

    __slots__ = ("_chances", "_outcomes")

    def __init__(self, outcomes: Sequence[T], chances: Chances) -> None:
        self._outcomes, self._chances = tuple(outcomes), chances  # [row, outcome]

    @property
    def outcomes(self) -> Sequence[T]:
        """The label of each column."""
        return self._outcomes

    def column(self, outcome: T) -> NDArray[np.float64]:
        """One outcome's probability in every row, as a new array."""
        if outcome not in self._outcomes:
            raise UnknownName(f"no outcome is {outcome!r}; {nearest(outcome, self._outcomes)}")
        return np.array(self._part((slice(None), self._outcomes.index(outcome))).probs())

    def modes(self) -> Sequence[T]:
        """The likeliest outcome of each row."""
        return Coded(self._outcomes, self._chances.values.argmax(axis=1))

    def __len__(self) -> int:
        return len(self._chances.values)

    def at(self, positions: Codes) -> Iterable[Dist[T]]:
        return (from_chances(self._outcomes, self._part(i)) for i in positions.tolist())

    def take(self, positions: Codes | slice) -> Sequence[Dist[T]]:
        return DistRows(self._outcomes, self._part(positions))

    def to_array(self) -> Array:
        return self._chances.probs() if self._chances.logged else self._chances.values.copy()

    def __repr__(self) -> str:
        return f"<{len(self):,} distributions over {abridged(self._outcomes, 10)}>"

    def _repr_html_(self) -> str:
        rows = [[f"{p:.4g}" for p in row] for row in self._part(np.s_[:10, :10]).probs()]
        return html_table(list(map(label, self._outcomes[:10])), rows, caption=repr(self)[1:-1])

    def _part(self, index: int | Codes | slice | tuple[slice, int | slice]) -> Chances:
        return Chances(self._chances.values[index], self._chances.logged)
