"""What the named families share.

A family's methods are arithmetic on its parameters. So an instance whose parameters are arrays
is a whole batch of laws, and the same lines score one hypothesis or a million.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import fields
from fractions import Fraction
from functools import cached_property
from math import inf
from numbers import Real
from typing import ClassVar, Self, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from bayesfold.arrays.indexing import CHUNK, chunks
from bayesfold.arrays.lazy import Numbers
from bayesfold.arrays.logspace import Array, Reals, log_times, unboxed
from bayesfold.arrays.special import log_poisson
from bayesfold.core.distribution import Formula
from bayesfold.data.observations import Tally, measurements
from bayesfold.errors import InvalidDistribution, InvalidInput

T = TypeVar("T")
_NAMES: dict[type, tuple[str, ...]] = {}
Mask: TypeAlias = NDArray[np.bool_] | bool


class Pool:
    """Observations in the interior of a family's range, with their sufficient statistics."""

    def __init__(self, xs: Reals, counts: Reals) -> None:
        self.xs, self.counts = xs, counts
        self.size, self.least, self.most = counts.sum(), xs.min(), xs.max()
        self.mean: Reals = np.clip(counts @ xs / self.size, self.least, self.most)

    @cached_property
    def residual(self) -> float:
        """The sum of the distances from `mean`: zero, but for its rounding."""
        return float(self.counts @ (self.xs - self.mean))

    @cached_property
    def scatter(self) -> float:
        return float(self.counts @ (self.xs - self.mean) ** 2)

    @cached_property
    def poisson_fit(self) -> float:
        return float(self.counts @ log_poisson(self.xs, self.mean))

    @cached_property
    def log_ratio(self) -> float:
        return float(self.counts @ np.log(self.xs / self.mean))

    @cached_property
    def log_complement_ratio(self) -> float:
        return float(self.counts @ np.log((1 - self.xs) / (1 - self.mean)))


class Family(Formula[T]):
    """A frozen dataclass of parameters, and a formula in them."""

    _needs: ClassVar[str]  # `_valid`, in words
    _keeps_fractions: ClassVar[bool] = False

    # What each family says

    @abstractmethod
    def _valid(self) -> Mask:
        """Whether the parameters are in range. NaN must fail."""

    @abstractmethod
    def _allows(self, x: Reals) -> Mask:
        """Whether `_formula` applies at `x`. Elsewhere the probability is zero."""

    @abstractmethod
    def _formula(self, x: Reals) -> Reals:
        """The log probability or log density."""

    @abstractmethod
    def _random(self, n: int, rng: np.random.Generator) -> Array: ...

    def _interior(self, xs: Reals) -> NDArray[np.bool_]:
        """Which observations `_pooled` can score, whatever the parameters."""
        return np.zeros(len(xs), bool)

    def _pooled(self, pool: Pool) -> Reals:
        """The total of `_formula` over a pool, from the formula at its mean."""
        return np.asarray(pool.size * self._formula(pool.mean))

    def _refit(self, mean: float, variance: float, floor: float) -> Self:
        """The likeliest member for weighted data with these moments.

        A density's variance does not shrink below `floor`, or its likelihood would be infinite.
        """
        raise InvalidInput(f"{self!r} has no closed-form fit; use maximum_likelihood")

    # What follows from it

    def __post_init__(self) -> None:
        given = self.__dict__
        for name, value in given.items():
            if type(value) is not float and type(value) is not int:
                given[name] = self._number(name, value)
        if not self._valid():
            raise InvalidDistribution(f"{self!r} needs {self._needs}")

    def log_prob(self, x: T) -> float:
        if (type(x) is float or type(x) is int) and x == x:
            return float(self._log_density(cast("Reals", np.float64(cast("float", x)))))
        return float(self._log_density(measurements([x])[0]))

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self._parameters().items())
        return f"{type(self).__name__}({shown})"

    def __reduce__(self) -> tuple[object, ...]:
        return self._unchecked, (self._parameters(),)

    @classmethod
    def _unchecked(cls, parameters: dict[str, object]) -> Self:
        """An instance without validation, which is how a batch is made."""
        law = cls.__new__(cls)
        law.__dict__.update(parameters)
        return law

    def _parameters(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in parameter_names(type(self))}

    def _number(self, name: str, value: object) -> object:
        if not isinstance(value, (Real, np.bool_)):
            kind = type(self).__name__
            raise InvalidDistribution(f"the {name} of {kind} must be a number, not {value!r:.80}")
        if isinstance(value, Fraction):
            return value if self._keeps_fractions else float(value)
        return unboxed(value)

    def _draw(self, n: int, rng: np.random.Generator) -> Sequence[T]:
        return Numbers(self._random(n, rng))

    def _log_density(self, x: Reals) -> Reals:
        with np.errstate(all="ignore"):
            allowed, logs = self._allows(x), self._formula(x)
            everywhere = allowed.all() if isinstance(allowed, np.ndarray) else allowed
            return logs if everywhere else np.where(allowed, logs, -inf)

    def _log_probs(self, xs: Sequence[T]) -> Reals:
        numbers = measurements(xs)
        if len(numbers) <= CHUNK:
            return self._log_density(numbers)
        logs = np.empty(len(numbers))
        for part in chunks(len(numbers)):
            logs[part] = self._log_density(numbers[part])
        return logs

    def _log_likelihood(self, seen: Tally[T]) -> float:
        return float(self._log_likelihoods(seen))

    def _log_likelihoods(self, seen: Tally[T]) -> Reals:
        """The log probability of all the observations, under each law of a batch."""
        pool, rest = self._split(seen)
        total = None
        if pool:
            with np.errstate(all="ignore"):
                total = self._pooled(pool)
        for x, count in rest:
            logs = self._log_density(x) if count == 1 else count * self._log_density(x)
            total = logs if total is None else log_times(total, logs)
            if len(rest) > 8 and total.max() == -inf:
                break
        return np.zeros(()) if total is None else total

    def _split(self, seen: Tally[T]) -> tuple[Pool | None, list[tuple[Reals, float]]]:
        """The observations that can be pooled, and the rest with their counts."""
        if type(self) not in seen.summaries:
            xs, pool = seen.numbers, None
            rest: Iterable[tuple[object, object]] = zip(xs, seen.pairs.mapping.values())
            if len(xs) > 2 and (inside := self._interior(xs)).any():
                pool = Pool(xs[inside], seen.weights[inside])
                rest = zip(xs[~inside], seen.weights[~inside])
            seen.summaries[type(self)] = pool, list(rest)
        return cast("tuple[Pool | None, list[tuple[Reals, float]]]", seen.summaries[type(self)])


def parameter_names(family: type) -> tuple[str, ...]:
    """A family's parameters, in the order of its call."""
    if family not in _NAMES:
        _NAMES[family] = tuple(field.name for field in fields(family))
    return _NAMES[family]


def is_count(x: Reals | float) -> Mask:
    """Whether it is a whole number, zero or more."""
    if isinstance(x, np.ndarray):
        return cast("Mask", (x >= 0) & (x < inf) & (np.floor(x) == x))
    return 0 <= x < inf and x % 1 == 0


def is_positive(x: float) -> Mask:
    """Whether it is above zero and finite."""
    return (x > 0) & (x < inf)
