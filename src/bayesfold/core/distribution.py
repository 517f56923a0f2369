"""What every distribution can do, and what one given by a formula adds."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Generic, NoReturn, Self, TypeVar, cast

import numpy as np
from returns.primitives.types import Immutable

from bayesfold.arrays.logspace import Reals, exp_of, log_product
from bayesfold.core.scores import Scores
from bayesfold.errors import InvalidDistribution, InvalidInput, WrongType, way_out

if TYPE_CHECKING:
    from bayesfold.core.dist import Dist
    from bayesfold.data.observations import Tally

T = TypeVar("T")
R = TypeVar("R")


class Weighing(Immutable):
    """A function that can give its values without underflow: a distribution or a likelihood."""

    __slots__ = ()

    @abstractmethod
    def _scores(self, xs: Sequence[object], *, exact: bool) -> Scores:
        """The value at each: as fractions if those are wanted and known, or else as logs."""


class Distribution(Weighing, Generic[T]):
    """A `Dist` or a `Density`: what a model gives for a hypothesis.

    >>> from bayesfold import normal, uniform
    >>> [isinstance(d, Distribution) for d in (uniform("ab"), normal(0, 1))]
    [True, True]
    """

    def __call__(self, x: T) -> float:
        """The probability of `x`, or the density there if the law is continuous."""
        return exp_of(self.log_prob(x))

    @abstractmethod
    def log_prob(self, x: T) -> float:
        """The natural logarithm of `self(x)`, right even where that rounds to zero.

        >>> from bayesfold import sum_of, uniform
        >>> round(sum_of(uniform(range(1, 7)), 1000).log_prob(1000), 3)
        -1791.759
        """

    def pipe(self, step: Callable[[Self], R]) -> R:
        """`step(self)`, so that a pipeline reads from left to right and keeps its types.

        >>> from bayesfold import mean, uniform
        >>> uniform([1, 2]).pipe(mean)
        1.5
        """
        return step(self)

    def __bool__(self) -> NoReturn:
        raise WrongType("a distribution is neither true nor false; ask for a probability: d(True)")

    def _is_continuous(self) -> bool:
        return False

    def _log_probs(self, xs: Sequence[T]) -> Reals:
        """`log_prob` of each."""
        return np.fromiter(map(self.log_prob, xs), float, len(xs))

    def _log_likelihood(self, seen: Tally[T]) -> float:
        """The log probability of all of these independent observations."""
        return log_product(self._log_probs(seen.values) * seen.weights)

    def _scores(self, xs: Sequence[object], *, exact: bool) -> Scores:
        return self._log_probs(cast("Sequence[T]", xs))


class Formula(Distribution[T]):
    """A law that needs no table for its moments or its draws."""

    @abstractmethod
    def _mean(self) -> float: ...

    @abstractmethod
    def _variance(self) -> float: ...

    @abstractmethod
    def _draw(self, n: int, rng: np.random.Generator) -> Sequence[T]: ...


class Density(Formula[T]):
    """A law on unbounded counts or on the real line, which no table could list.

    >>> from bayesfold import normal
    >>> round(normal(0, 1)(0), 4)
    0.3989
    """

    def between(self, low: float, high: float) -> float:
        """The probability that `low <= x <= high`.

        >>> from bayesfold import normal
        >>> round(normal(0, 1).between(-1.96, 1.96), 3)
        0.95
        """
        if not low <= high:
            raise InvalidInput(f"between needs low <= high, not {low!r} and {high!r}")
        return min(float(self._between(np.asarray(low, float), np.asarray(high, float))), 1.0)

    def _entropy(self) -> float:
        """In nats."""
        return self._expectation(lambda x: -self.log_prob(cast("T", x)))

    @abstractmethod
    def _range(self) -> tuple[float, float]:
        """The ends of the support."""

    @abstractmethod
    def _between(self, low: Reals, high: Reals) -> Reals: ...

    @abstractmethod
    def _quantile(self, q: float) -> float: ...

    @abstractmethod
    def _mode(self) -> float: ...

    @abstractmethod
    def _hdi(self, mass: float) -> tuple[float, float]: ...

    @abstractmethod
    def _expectation(self, f: Callable[[float], float]) -> float: ...

    @abstractmethod
    def _bulk(self) -> Dist[T]:
        """For a law on counts: a table of all but the farthest tails, for sums and pictures."""


def not_a_distribution(result: object, hypothesis: object) -> InvalidDistribution:
    """The error for a model that gave this result."""
    if isinstance(result, Density):
        why = "a Density, where a finite Dist is needed; see on_grid and posterior_predictive"
    else:
        plain = "; a chance goes in bernoulli, and a sure value in certainly"
        why = "not a distribution" + (way_out(result) or plain)
    return InvalidDistribution(f"for {hypothesis!r} the model gave {result!r:.80}, which is {why}")
