"""Laws as a fit holds them from one step to the next: in arrays, and scored all at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from bayesfold.arrays.gaussians import Gaussians
from bayesfold.arrays.indexing import CHUNK, chunks
from bayesfold.arrays.lazy import Lazy, as_items
from bayesfold.arrays.logspace import Codes, Reals, logs_of
from bayesfold.arrays.special import LOG_TWO_PI
from bayesfold.core.distribution import Distribution
from bayesfold.core.normalising import from_weights
from bayesfold.data.observations import Observations
from bayesfold.families.continuous import normal
from bayesfold.families.each import Each, each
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


class Diagonals(Held[Reals]):
    """Several `each(normal, means, sds)`. Their squares are expanded, so that BLAS can sum them."""

    def __init__(self, origin: Reals, means: Reals, variances: Reals) -> None:
        """The means, [law, column], are measured from the origin."""
        self.origin, self.means, self.variances, self.size = origin, means, variances, len(means)

    @staticmethod
    @np.errstate(all="ignore")
    def fitted(seen: Observations[T], weights: Reals) -> Diagonals | None:
        """None where a law is so narrow, for where it lies, that expanding would cost digits."""
        origin, sums = seen.derived(_centre), np.zeros((2, len(weights), seen.rows.shape[1]))
        for cut, powers in _powers(seen.rows, origin):
            sums += weights[:, cut] @ powers
        means, squares = sums / weights.sum(axis=1)[:, None]
        variances = squares - means**2
        sound = (variances > 1e-4 * squares) & (variances > (1e-9 * origin) ** 2 + 1e-200)
        return Diagonals(origin, means, variances) if sound.all() else None

    def at(self, positions: Codes) -> Iterable[Distribution[Reals]]:
        means, sds = self.means[positions] + self.origin, np.sqrt(self.variances[positions])
        return (each(normal, mean, sd) for mean, sd in zip(means, sds))

    def log_probs(self, seen: Observations[Reals]) -> Reals:
        logs, precisions = np.empty((self.size, len(seen))), 1 / self.variances
        factors = np.array([self.means * precisions, -precisions / 2])
        for cut, powers in _powers(seen.rows, self.origin):
            logs[:, cut] = (factors @ powers.mT).sum(axis=0)
        at_origin = self.means**2 * precisions + np.log(self.variances) + LOG_TWO_PI
        return np.asarray(logs - at_origin.sum(axis=1, keepdims=True) / 2)


def is_diagonal(law: object) -> bool:
    """Whether `Diagonals` can hold it."""
    return isinstance(law, Each) and len(law.shape) == 1 and set(map(type, law.laws)) == {normal}


def _centre(seen: Observations[T]) -> Reals:
    return np.asarray(seen.rows.mean(axis=0))


def _powers(rows: Reals, origin: Reals) -> Iterator[tuple[slice, Reals]]:
    """The rows less the origin, and the squares of those, a part at a time."""
    for cut in chunks(len(rows), max(64, CHUNK // len(origin))):
        powers = np.empty((2, *rows[cut].shape))
        np.square(np.subtract(rows[cut], origin, out=powers[0]), out=powers[1])
        yield cut, powers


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
