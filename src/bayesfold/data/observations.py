"""Observations as a law scores them: each value once, with how often it was seen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, TypeVar, cast

import numpy as np

from bayesfold.arrays.lazy import Numbers, reals
from bayesfold.arrays.logspace import Reals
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


class Measured(Numbers[T]):
    """Floats that `measurements` has already passed."""

    __slots__ = ()


def measurements(values: Sequence[T]) -> Reals:
    """The values as floats, none of them NaN. Do not write to the result."""
    if len(values) == 1 and type(x := values[0]) in (bool, int, float) and x == x:
        return np.array([x], float)
    if type(values) is Measured:
        return cast("Reals", values.array)
    numbers = reals(values, "a law on numbers")
    if np.isnan(numbers).any():
        raise InvalidInput("the data hold NaN; drop the missing values first")
    return numbers
