"""Many distributions over the same outcomes, held as one array."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bayesfold.arrays.lazy import Brief, Coded, Lazy
from bayesfold.arrays.logspace import Codes, Reals, exps_of
from bayesfold.core.display import html_table
from bayesfold.core.dist import Dist
from bayesfold.core.normalising import from_logs, from_probs
from bayesfold.data.labels import abridged, label
from bayesfold.errors import UnknownName, nearest

T = TypeVar("T")


class DistRows(Lazy[Dist[T]]):
    """One `Dist` for each row or time, made on access. `numpy.asarray` gives rows by outcomes.

    >>> from bayesfold.learning import fit_naive_bayes
    >>> model = fit_naive_bayes({"sky": ["sun", "rain"]}, ["out", "in"], smoothing=0)
    >>> rows = model.predict_rows({"sky": ["rain", None]})
    >>> rows.outcomes, np.asarray(rows).tolist(), rows[0]
    (('out', 'in'), [[0.0, 1.0], [0.5, 0.5]], weighted({'in': 1.0}))
    """

    __slots__ = ("_labels", "_logged", "_values")

    def __init__(self, outcomes: Sequence[T], values: Reals, *, logged: bool) -> None:
        self._labels = Brief(outcomes)
        self._values = values  # [row, outcome]: probabilities, or their logarithms if `logged`
        self._logged = logged

    @property
    def outcomes(self) -> Sequence[T]:
        """The label of each column."""
        return self._labels

    def column(self, outcome: T) -> NDArray[np.float64]:
        """One outcome's probability in every row, as a new array."""
        if outcome not in self.outcomes:
            raise UnknownName(f"no outcome is {outcome!r}; {nearest(outcome, self.outcomes)}")
        return self._probs(self._values[:, self.outcomes.index(outcome)])

    def modes(self) -> Sequence[T]:
        """The likeliest outcome of each row."""
        return Coded(self.outcomes, self._values.argmax(axis=1))

    def __len__(self) -> int:
        return len(self._values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Reals:
        return np.asarray(self._probs(self._values), dtype)

    def __repr__(self) -> str:
        shown = abridged(self.outcomes, 10)
        return f"<{len(self):,} distributions over {shown}>"

    def _repr_html_(self) -> str:
        rows = [[f"{p:.4g}" for p in row] for row in self._probs(self._values[:10, :10])]
        return html_table(list(map(label, self.outcomes[:10])), rows, caption=repr(self)[1:-1])

    def _probs(self, values: Reals) -> Reals:
        return exps_of(values) if self._logged else values.copy()

    def at(self, positions: Codes) -> Iterable[Dist[T]]:
        build = from_logs if self._logged else from_probs
        return (build(self.outcomes, row.copy()) for row in self._values[positions])

    def take(self, positions: Codes | slice) -> Sequence[Dist[T]]:
        return DistRows(self.outcomes, self._values[positions], logged=self._logged)
