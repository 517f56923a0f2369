"""Observations as a law scores them: each value once, with how often it was seen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np

from bayesfold.dist.logspace import Codes, Reals
from bayesfold.dist.outcomes import Numbers, reals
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

    def __reduce__(self) -> tuple[object, ...]:
        return Tally, (dict(self.pairs),)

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
        mean = weights @ xs / (size + (size == 0))
        squares = xs - mean[:, None]
        squares *= squares
        return Moments(size, mean, np.einsum("ij,ij->i", weights, squares))

    @staticmethod
    def of_runs(xs: Reals, sizes: Codes) -> Moments:
        """From the values of each group in turn. They are used up."""
        means, scatters = np.zeros((2, len(sizes)))
        if len(xs):
            starts, filled = (np.cumsum(sizes) - sizes)[sizes > 0], sizes > 0
            origin = xs[0]  # taken off first, so that equal values have no scatter at all
            xs -= origin
            means[filled] = np.add.reduceat(xs, starts) / sizes[filled]
            xs -= np.repeat(means, sizes)
            scatters[filled] = np.add.reduceat(np.square(xs, out=xs), starts)
            means += origin
        return Moments(sizes.astype(float), means, scatters)

    def pooled(self, other: Moments) -> Moments:
        """The moments of both parts together (Chan, Golub and LeVeque)."""
        size = self.size + other.size
        share = other.size / (size + (size == 0))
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
        return np.asarray(self.scatter / (self.size + (self.size == 0)))


class Measured(Numbers[T]):
    """Floats that `measurements` has already passed."""

    __slots__ = ()


def measurements(values: Sequence[T]) -> Reals:
    """The values as floats, none of them NaN. Do not write to the result."""
    if len(values) == 1 and type(x := values[0]) in (bool, int, float) and x == x:
        return np.array([x], float)
    if type(values) is Measured:
        return cast("Reals", values._values)
    numbers = reals(values, "a law on numbers")
    if np.isnan(numbers).any():
        raise InvalidInput("the data hold NaN; drop the missing values first")
    return numbers
