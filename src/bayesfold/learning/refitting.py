"""Refitting laws to weighted observations: the M step of mixtures and hidden Markov models."""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Generic, TypeVar, cast

import numpy as np

from bayesfold.arrays.codes import own_codes
from bayesfold.arrays.logspace import Codes, Reals
from bayesfold.arrays.moments import Moments
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Distribution
from bayesfold.core.normalising import from_weights
from bayesfold.data.columns import encode, numeric, sequence_of
from bayesfold.data.observations import Measured, measurements
from bayesfold.errors import InvalidInput, WrongType
from bayesfold.families.family import Family
from bayesfold.families.mixture import require_one_kind

T = TypeVar("T")


class Data(Generic[T]):
    """Observations, ready for the given laws to score: each distinct one once, if discrete."""

    values: Sequence[T]
    codes: Codes | None  # each observation's place among the values, unless that is its own place

    def __init__(
        self, xs: Iterable[T], laws: Sequence[Distribution[T]], *, kept: bool = True
    ) -> None:
        """Unless the data are to be `kept`, the caller's own array may be read in place."""
        require_one_kind(laws)
        array = None if kept else numeric(xs)
        if laws[0]._is_continuous():
            self.values, self.codes = (
                Measured(np.array(measurements(sequence_of(xs)), copy=kept or None)),
                None,
            )
        else:
            own = None if array is None else own_codes(array)
            self.values, self.codes = cast("tuple[Sequence[T], Codes] | None", own) or encode(xs)
            if any(isinstance(law, Family) for law in laws):
                measurements(self.values)

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def __getitem__(self, i: int) -> T:
        return self.values[i if self.codes is None else self.codes[i]]

    @cached_property
    def counts(self) -> Reals:
        """How often each value was seen."""
        return (
            np.ones(len(self))
            if self.codes is None
            else np.bincount(self.codes, minlength=len(self.values)).astype(float)
        )

    @cached_property
    def numbers(self) -> Reals:
        """The values as floats."""
        return measurements(self.values)

    @cached_property
    def floor(self) -> float:
        """The least variance of a fitted law: far below the data's spread and its finest gap."""
        gaps = np.diff(np.unique(self.numbers))
        if not len(gaps):
            return 1e-9 * (float(self.numbers[0]) ** 2 or 1.0)
        spread = float(self.numbers.var())
        return max(float(np.clip(gaps.min() ** 2 / 100, 1e-24 * spread, 1e-9 * spread)), 1e-300)


def refitted(
    laws: Sequence[Distribution[T]], data: Data[T], parts: Iterable[tuple[slice, Reals]]
) -> tuple[list[float], tuple[Distribution[T], ...]]:
    """The total weight on each law, and the law of its family that fits that weight best.

    Each part is a slice of `data.values` and a row of weights on it for each law.
    """
    families = [isinstance(law, Family) for law in laws]
    pieces = []
    table = np.zeros((len(laws), 0 if all(families) else len(data.values)))
    for part, weights in parts:
        if any(families):
            pieces.append(Moments.of(data.numbers[part], weights))
        if not all(families):
            table[:, part] = weights
    moments = reduce(
        Moments.pooled, pieces or [Moments(table.sum(axis=1), *np.zeros((2, len(laws))))]
    )
    sizes, means, variances = (
        moments.size.tolist(),
        moments.mean.tolist(),
        moments.variance.tolist(),
    )

    def refit(i: int, law: Distribution[T]) -> Distribution[T]:
        if sizes[i] < 1e-290:  # nothing is left to learn from
            return law
        if isinstance(law, Family):
            floor = data.floor if law._is_continuous() else 0.0
            return law._refit(means[i], variances[i], floor)
        if not isinstance(law, Dist):
            raise InvalidInput(f"{law!r:.80} has no closed-form fit; use maximum_likelihood")
        return from_weights(data.values, table[i].tolist())

    return sizes, tuple(refit(i, law) for i, law in enumerate(laws))


def distributions(laws: Iterable[Distribution[T]], what: str) -> tuple[Distribution[T], ...]:
    """The laws, of which there must be at least one."""
    given = tuple(laws) if isinstance(laws, Iterable) else (laws,)
    for law in given or [None]:
        if not isinstance(law, Distribution):
            raise WrongType(f"{what} must be distributions, such as poisson(10), not {law!r:.80}")
    return given
