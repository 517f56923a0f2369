"""Families with finitely many outcomes. Each is a `Dist`, whose table is built on first need."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from math import inf
from typing import Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from bayesfold.arrays.lazy import integers
from bayesfold.arrays.logspace import FAINT, Array, Reals, log_times
from bayesfold.arrays.special import log_binomial
from bayesfold.core.build import MAX_OUTCOMES
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Distribution
from bayesfold.core.normalising import from_logs, from_weights
from bayesfold.core.weights import Exact, Floats, Weights
from bayesfold.data.observations import Tally
from bayesfold.errors import within_limit
from bayesfold.families.family import Family, Mask, Pool, is_count

T = TypeVar("T")
_FALSE_TRUE = (False, True)


class FiniteFamily(Family[T], Dist[T]):
    """A family on a bounded range of counts."""

    @abstractmethod
    def _range(self) -> tuple[float, float]:
        """The least and the greatest count."""

    @cached_property
    def outcomes(self) -> Sequence[T]:  # type: ignore[override]  # a plain Dist is given its table
        return self._tabulated.outcomes

    @cached_property
    def weights(self) -> Weights:  # type: ignore[override]  # a plain Dist is given its table
        return self._tabulated.weights

    @cached_property
    def _tabulated(self) -> Dist[T]:
        return self._tabulate()

    def _tabulate(self) -> Dist[T]:
        counts = self._counts()
        return from_logs(counts, self._log_probs(counts))

    def _counts(self) -> Sequence[T]:
        """Every outcome of this law, or of any law in a batch."""
        least, most = self._range()
        low, high = int(np.min(least)), int(np.max(most))
        advice = "Its probabilities, moments and draws need no table."
        within_limit(
            f"the table of {type(self).__name__}", high - low, "rows", MAX_OUTCOMES, advice
        )
        return cast("Sequence[T]", integers(high + 1, low))

    def _is_exact(self) -> bool:
        return isinstance(self.__dict__.get("p"), Fraction)

    def __call__(self, x: T) -> float:
        return Dist.__call__(self, x) if self._is_exact() else Distribution.__call__(self, x)

    def log_prob(self, x: T) -> float:
        return Dist.log_prob(self, x) if self._is_exact() else Family.log_prob(self, x)

    def _log_probs(self, xs: Sequence[T]) -> Reals:
        return Dist._log_probs(self, xs) if self._is_exact() else Family._log_probs(self, xs)

    def _log_likelihood(self, seen: Tally[T]) -> float:
        return (Dist if self._is_exact() else Family)._log_likelihood(self, seen)


@dataclass(frozen=True, eq=False, repr=False)
class bernoulli(FiniteFamily[bool]):
    """A coin that shows `True` with probability `p`.

    >>> bernoulli(0.25)(False)
    0.75
    """

    p: float | Fraction
    _needs = "0 <= p <= 1"
    _keeps_fractions = True

    def __post_init__(self) -> None:
        p = self.p
        if type(p) is float and FAINT < p < 1:  # two cells cost less than putting them off
            Dist.__init__(self, _FALSE_TRUE, Floats((1 - p, p)))
        else:
            super().__post_init__()

    def __call__(self, x: bool) -> float:
        return Dist.__call__(self, x)

    def log_prob(self, x: bool) -> float:
        return Dist.log_prob(self, x)

    def _log_likelihood(self, seen: Tally[bool]) -> float:
        log = Dist._log_likelihood(self, seen)
        return log if log > -inf else Family._log_likelihood(self, seen)  # which refuses NaN

    def _tabulate(self) -> Dist[bool]:
        return from_weights(_FALSE_TRUE, [1 - self.p, self.p])

    def _counts(self) -> Sequence[bool]:
        return _FALSE_TRUE

    def _range(self) -> tuple[float, float]:
        return 0, 1

    def _valid(self) -> Mask:
        return (self.p >= 0) & (self.p <= 1)

    def _allows(self, x: Reals) -> Mask:
        return np.equal(x, 0) | np.equal(x, 1) if x.ndim else x in (0, 1)

    def _formula(self, x: Reals) -> Reals:
        p = _rounded(self.p)
        return np.asarray(np.log(np.where(x == 1, p, 1 - p) if x.ndim else p if x else 1 - p))

    def _mean(self) -> float:
        return _rounded(self.p)

    def _variance(self) -> float:
        return _rounded(self.p * (1 - self.p))

    def _random(self, n: int, rng: np.random.Generator) -> Array:
        return rng.random(n) < _rounded(self.p)

    def _refit(self, mean: float, variance: float, floor: float) -> Self:
        return type(self)(min(max(mean, 0.0), 1.0))


@dataclass(frozen=True, eq=False, repr=False)
class binomial(FiniteFamily[int]):
    """The number of successes in `n` trials.

    >>> round(binomial(10, 0.6)(6), 9)
    0.250822656
    """

    n: int
    p: float | Fraction
    _needs = "a whole n >= 0, and 0 <= p <= 1"
    _keeps_fractions = True

    def _tabulate(self) -> Dist[int]:
        if not isinstance(self.p, Fraction):
            return super()._tabulate()
        n, wins, losses = int(self.n), self.p.numerator, self.p.denominator - self.p.numerator
        if not wins or not losses:
            return Dist((n if wins else 0,), Exact([1]))
        bits = n * n * self.p.denominator.bit_length()
        within_limit("the exact table", bits / 8, "bytes", 1e9, "Give p as a float.")
        terms = accumulate(
            range(n), lambda term, k: term * (n - k) * wins // ((k + 1) * losses), initial=losses**n
        )
        return Dist(self._counts(), Exact(list(terms)))

    def _range(self) -> tuple[float, float]:
        return 0, self.n

    def _valid(self) -> Mask:
        return is_count(self.n) & (self.p >= 0) & (self.p <= 1)

    def _allows(self, x: Reals) -> Mask:
        return is_count(x) & (x <= self.n)

    def _formula(self, x: Reals) -> Reals:
        return log_binomial(x, self.n, _rounded(self.p))

    def _interior(self, xs: Reals) -> NDArray[np.bool_]:
        return np.asarray(is_count(xs))

    def _pooled(self, pool: Pool) -> Reals:
        # Score the data under the best p for each distinct n; any other p differs through the mean.
        sizes, which = np.unique(self.n, return_inverse=True)
        best = (self._unchecked({"n": n, "p": min(pool.mean / n, 1) if n else 0}) for n in sizes)
        fits = [
            law._log_density(pool.xs) @ pool.counts - pool.size * law._formula(pool.mean)
            for law in best
        ]
        return log_times(np.array(fits)[which], pool.size * self._formula(pool.mean))

    def _mean(self) -> float:
        return _rounded(self.n * self.p)

    def _variance(self) -> float:
        return _rounded(self.n * self.p * (1 - self.p))

    def _random(self, n: int, rng: np.random.Generator) -> Array:
        return rng.binomial(np.asarray(self.n, np.int64), _rounded(self.p), n)

    def _refit(self, mean: float, variance: float, floor: float) -> Self:
        return type(self)(self.n, min(max(mean / self.n, 0.0), 1.0)) if self.n else self


@dataclass(frozen=True, eq=False, repr=False)
class hypergeometric(FiniteFamily[int]):
    """How many marked items turn up in draws without replacement.

    >>> round(hypergeometric(52, 4, 5)(0), 4)  # no ace in a poker hand
    0.6588
    """

    total: int
    marked: int
    draws: int
    _needs = "whole numbers, with marked <= total and draws <= total"

    def _range(self) -> tuple[float, float]:
        unmarked = self.total - self.marked
        return np.maximum(0, self.draws - unmarked), np.minimum(self.marked, self.draws)

    def _valid(self) -> Mask:
        whole = is_count(self.total) & is_count(self.marked) & is_count(self.draws)
        return whole & (self.marked <= self.total) & (self.draws <= self.total)

    def _allows(self, x: Reals) -> Mask:
        least, most = self._range()
        return is_count(x) & (least <= x) & (x <= most)

    def _formula(self, x: Reals) -> Reals:
        p = self.draws / np.maximum(self.total, 1)
        unmarked = log_binomial(self.draws - x, self.total - self.marked, p)
        return log_binomial(x, self.marked, p) + unmarked - log_binomial(self.draws, self.total, p)

    def _mean(self) -> float:
        return self.draws * (self.marked / _at_least_one(self.total))

    def _variance(self) -> float:
        unmarked = (self.total - self.marked) / _at_least_one(self.total)
        return self._mean() * unmarked * (self.total - self.draws) / _at_least_one(self.total - 1)

    def _random(self, n: int, rng: np.random.Generator) -> Array:
        sizes = (self.marked, self.total - self.marked, self.draws)
        within_limit("the draw", max(map(np.max, sizes)), "items", 1e9 - 1, "Use binomial.")
        good, bad, draws = (np.asarray(size, np.int64) for size in sizes)
        return rng.hypergeometric(good, bad, draws, n)


def _rounded(p: float | Fraction) -> float:
    return float(p) if isinstance(p, Fraction) else p


def _at_least_one(n: int) -> int:
    return n + (n < 1) * (1 - n)
