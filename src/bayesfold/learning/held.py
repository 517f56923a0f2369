"""Laws as a fit holds them from one step to the next: in arrays, and scored all at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from bayesfold.arrays.gaussians import Gaussians
from bayesfold.arrays.lazy import Lazy, as_items
from bayesfold.arrays.logspace import Codes, Reals, logs_of
from bayesfold.core.distribution import Distribution
from bayesfold.core.normalising import from_weights
from bayesfold.data.observations import Observations
from bayesfold.families.laws import Laws
from bayesfold.families.multivariate import Point
from bayesfold.families.multivariate_normal import multivariate_normal
from bayesfold.families.record import Fields, record, rows_scored
from bayesfold.typevars import T


class Held(Laws[T], Lazy[Distribution[T]]):
    """Each law is made only when it is asked for."""

    size: int

    def __len__(self) -> int:
        return self.size

    @cached_property
    def members(self) -> Iterable[Distribution[T]]:  # type: ignore[override]  # made on demand
        return tuple(self)


class Normals(Held[Point]):
    """Several `multivariate_normal`s."""

    def __init__(self, arrays: Gaussians) -> None:
        self.arrays, self.size = arrays, len(arrays.means)

    def at(self, positions: Codes) -> Iterable[Distribution[Point]]:
        for i in positions.tolist():
            one = self.arrays.members(slice(i, i + 1))
            mean, covariance = one.means.ravel().tolist(), as_items(one.covariances[0])
            given = {"mean": tuple(mean), "covariance": tuple(covariance)}
            yield multivariate_normal.unchecked({**given, "_factored": one})

    def log_probs(self, seen: Observations[Point]) -> Reals:
        return self.arrays.log_probs(seen.rows.reshape(len(seen), -1))


class Tables(Held[T]):
    """Several plain `Dist`s over the values that were seen."""

    def __init__(self, values: Sequence[T], weights: Reals) -> None:
        self.values, self.weights, self.size = values, weights, len(weights)

    def at(self, positions: Codes) -> Iterable[Distribution[T]]:
        return (from_weights(self.values, row) for row in self.weights[positions].tolist())

    def log_probs(self, seen: Observations[T]) -> Reals:
        if seen.values is not self.values:
            return super().log_probs(seen)
        return np.asarray(logs_of(self.weights) - np.log(self.weights.sum(axis=1, keepdims=True)))


class Records(Held[Fields]):
    """Several `record`s, field by field. They read rows as `like` does."""

    def __init__(
        self, like: record[object], columns: Mapping[str, Sequence[Distribution[object]]]
    ) -> None:
        self.like, self.columns, self.size = like, columns, len(next(iter(columns.values())))

    def at(self, positions: Codes) -> Iterable[Distribution[Fields]]:
        for i in positions.tolist():
            yield record({name: laws[i] for name, laws in self.columns.items()})

    def log_probs(self, seen: Observations[Fields]) -> Reals:
        return rows_scored(self.like.read(seen), self.columns)
