"""Observations as a law scores them: each value once, with how often it was seen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from bayesfold.dist.logspace import Codes, Reals
from bayesfold.dist.outcomes import reals
from bayesfold.errors import InvalidInput

T = TypeVar("T")


class Tally(Generic[T]):
    """Values and their counts. What is derived from them is kept, since every hypothesis asks."""

    __slots__ = ("_numbers", "_weights", "pairs", "summaries")

    def __init__(self, counts: dict[T, float]) -> None:
        self.pairs = counts.items()
        self.summaries: dict[type, object] = {}  # by family
        self._numbers: Reals | None = None
        self._weights: Reals | None = None

    @property
    def values(self) -> Sequence[T]:
        """Each distinct observation."""
        return tuple(self.pairs.mapping)

    @property
    def numbers(self) -> Reals:
        """The values as floats."""
        if self._numbers is None:
            self._numbers = measurements(self.values)
        return self._numbers

    @property
    def weights(self) -> Reals:
        """The counts as floats."""
        if self._weights is None:
            self._weights = np.fromiter(self.pairs.mapping.values(), float, len(self.pairs))
        return self._weights


class Moments(NamedTuple):
    """The count, mean and squared spread of each of several groups, safe far from the origin."""

    size: Reals
    mean: Reals
    scatter: Reals

    @staticmethod
    def of(xs: Reals, weights: Reals) -> Moments:
        """From values, and a row of weights on them for each group."""
        size = weights.sum(axis=1)
        mean = weights @ xs / np.where(size > 0, size, 1)
        squares = xs - mean[:, None]
        squares *= squares
        return Moments(size, mean, np.einsum("ij,ij->i", weights, squares))

    @staticmethod
    def by(groups: Codes, xs: Reals, count: int) -> Moments:
        """From values that each belong to one of `count` groups."""
        origin = xs[0] if len(xs) else 0.0  # so that equal values have no scatter at all
        offsets = xs - origin
        size = np.bincount(groups, minlength=count).astype(float)
        mean = np.bincount(groups, offsets, count) / np.maximum(size, 1)
        offsets -= mean.take(groups)
        offsets *= offsets
        return Moments(size, mean + origin, np.asarray(np.bincount(groups, offsets, count), float))

    def pooled(self, other: Moments) -> Moments:
        """The moments of both parts together (Chan, Golub and LeVeque)."""
        size = self.size + other.size
        share = other.size / np.where(size > 0, size, 1)
        gap = other.mean - self.mean
        between = (gap * share) * (gap * self.size)
        return Moments(
            size,
            np.where(self.size > 0, self.mean + gap * share, other.mean),
            self.scatter + other.scatter + between,
        )

    @property
    def variance(self) -> Reals:
        """The scatter over the count, or 0 for an empty group."""
        return self.scatter / np.where(self.size > 0, self.size, 1)


def measurements(values: Sequence[T]) -> Reals:
    """The values as floats, none of them NaN. Do not write to the result."""
    if len(values) == 1 and type(x := values[0]) in (bool, int, float) and x == x:
        return np.array([x], float)
    numbers = reals(values, "a law on numbers")
    if np.isnan(numbers).any():
        raise InvalidInput("the data hold NaN; drop the missing values first")
    return numbers
