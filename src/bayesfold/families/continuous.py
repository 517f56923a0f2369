"""Families on the real line."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from math import inf, log1p, sqrt
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bayesfold.arrays.logspace import Array, Reals
from bayesfold.arrays.special import LOG_TWO_PI, gamma_tail, log_binomial, log_poisson, special
from bayesfold.families.family import Family, Mask, Pool, is_positive
from bayesfold.families.numeric import Numeric

# Past this shape the textbook formulas cancel badly, and the saddle-point ones take over.
_VAST = 1e4


def _none(mask: Mask) -> bool:
    return not (mask if isinstance(mask, bool) else mask.any())


class Continuous(Family[float], Numeric[float]):
    """A family with a density."""

    def _is_continuous(self) -> bool:
        return True

    def _allows(self, x: Reals) -> Mask:
        low, high = self._range()
        return (low <= x) & (x <= high) & (x < inf)

    def _interior(self, xs: Reals) -> NDArray[np.bool_]:
        low, high = self._range()
        return (low < xs) & (xs < high)


@dataclass(frozen=True, repr=False)
class normal(Continuous):
    """The bell curve.

    >>> round(normal(100, 15).between(85, 115), 4)
    0.6827
    """

    mean: float
    sd: float
    _needs = "a finite mean and a finite sd > 0"

    def _valid(self) -> Mask:
        return (abs(self.mean) < inf) & (self.sd > 1e-308) & (self.sd < inf)

    def _range(self) -> tuple[float, float]:
        return -inf, inf

    def _allows(self, x: Reals) -> Mask:
        return True

    def _formula(self, x: Reals) -> Reals:
        scaled = (x - self.mean) * (sqrt(0.5) / self.sd)
        scaled *= scaled
        return np.asarray(-(np.log(self.sd) + LOG_TWO_PI / 2) - scaled)

    def _interior(self, xs: Reals) -> NDArray[np.bool_]:
        sizes = np.abs(xs)  # pooling squares them, which must stay within the floats
        return np.asarray((sizes < 1e140) & (sizes.max() > 1e-130))

    def _entropy(self) -> float:
        return float(np.log(self.sd) + (LOG_TWO_PI + 1) / 2)

    def _pooled(self, pool: Pool) -> Reals:
        spread = pool.scatter / 2 + pool.residual * (pool.mean - self.mean)
        return super()._pooled(pool) - spread / self.sd / self.sd

    def _cdf(self, x: Reals) -> Reals:
        return special.ndtr((x - self.mean) / self.sd)

    def _sf(self, x: Reals) -> Reals:
        return special.ndtr((self.mean - x) / self.sd)

    def _inverse(self, q: float) -> float:
        return self.mean + self.sd * float(special.ndtri(q))

    def _mean(self) -> float:
        return self.mean

    def _variance(self) -> float:
        return self.sd * self.sd

    def _mode(self) -> float:
        return float(self.mean)

    def _hdi(self, mass: float) -> tuple[float, float]:
        return self._quantile((1 - mass) / 2), self._quantile((1 + mass) / 2)

    def _random(self, n: int, rng: np.random.Generator) -> Array:
        return rng.normal(self.mean, self.sd, n)

    def _refit(self, mean: float, variance: float, floor: float) -> Self:
        return type(self)(mean, sqrt(max(variance, min(floor, self._variance()))))


@dataclass(frozen=True, repr=False)
class continuous_uniform(Continuous):
    """Equal density from `low` to `high`.

    >>> continuous_uniform(0, 4).between(1, 2)
    0.25
    """

    low: float
    high: float
    _needs = "finite ends with low < high"

    def _valid(self) -> Mask:
        return is_positive(self.high - self.low)

    def _range(self) -> tuple[float, float]:
        return self.low, self.high

    def _formula(self, x: Reals) -> Reals:
        return np.asarray(np.zeros_like(x) - np.log(self.high - self.low))

    def _interior(self, xs: Reals) -> NDArray[np.bool_]:
        return np.isfinite(xs)

    def _pooled(self, pool: Pool) -> Reals:
        inside = (self.low <= pool.least) & (pool.most <= self.high)
        return np.where(inside, super()._pooled(pool), -inf)

    def _cdf(self, x: Reals) -> Reals:
        return np.clip((x - self.low) / (self.high - self.low), 0, 1)

    def _sf(self, x: Reals) -> Reals:
        return np.clip((self.high - x) / (self.high - self.low), 0, 1)

    def _inverse(self, q: float) -> float:
        return self.low + q * (self.high - self.low)

    def _mean(self) -> float:
        return self.low / 2 + self.high / 2

    def _variance(self) -> float:
        return (self.high - self.low) ** 2 / 12

    def _mode(self) -> float:
        return float(self.low)

    def _random(self, n: int, rng: np.random.Generator) -> Array:
        return rng.uniform(self.low, self.high, n)


@dataclass(frozen=True, repr=False)
class exponential(Continuous):
    """The wait for an event that comes at a steady rate.

    >>> round(exponential(2).between(0, 1), 4)
    0.8647
    """

    rate: float
    _needs = "a finite rate > 0"

    def _valid(self) -> Mask:
        return is_positive(self.rate)

    def _range(self) -> tuple[float, float]:
        return 0, inf

    def _formula(self, x: Reals) -> Reals:
        return np.asarray(np.log(self.rate) - self.rate * x)

    def _cdf(self, x: Reals) -> Reals:
        return -np.expm1(-self.rate * np.maximum(x, 0))

    def _sf(self, x: Reals) -> Reals:
        return np.exp(-self.rate * np.maximum(x, 0))

    def _inverse(self, q: float) -> float:
        return -log1p(-q) / self.rate

    def _mean(self) -> float:
        return 1 / self.rate

    def _variance(self) -> float:
        return 1 / self.rate / self.rate

    def _mode(self) -> float:
        return 0.0

    def _random(self, n: int, rng: np.random.Generator) -> Array:
        return rng.exponential(1 / self.rate, n)

    def _refit(self, mean: float, variance: float, floor: float) -> Self:
        return type(self)(1 / max(mean, min(sqrt(floor), 1 / self.rate)))


@dataclass(frozen=True, repr=False)
class gamma(Continuous):
    """The wait for `shape` events. The rate is named, so that it cannot be taken for a scale.

    >>> from bayesfold import mean
    >>> mean(gamma(3, rate=2))
    1.5
    """

    shape: float
    _: KW_ONLY
    rate: float
    _needs = "a finite shape > 0 and a finite rate > 0"

    def _valid(self) -> Mask:
        return is_positive(self.shape) & is_positive(self.rate)

    def _range(self) -> tuple[float, float]:
        return 0, inf

    def _formula(self, x: Reals) -> Reals:
        scale = self.shape * np.log(self.rate) - special.gammaln(self.shape)
        logs = np.asarray(special.xlogy(self.shape - 1, x) - self.rate * x + scale)
        if _none(vast := self.shape > _VAST):
            return logs
        return np.where(vast, log_poisson(self.shape - 1, self.rate * x) + np.log(self.rate), logs)

    def _pooled(self, pool: Pool) -> Reals:
        return super()._pooled(pool) + (self.shape - 1) * pool.log_ratio

    def _cdf(self, x: Reals) -> Reals:
        return gamma_tail(self.shape, self.rate * np.maximum(x, 0), upper=False)

    def _sf(self, x: Reals) -> Reals:
        return gamma_tail(self.shape, self.rate * np.maximum(x, 0), upper=True)

    def _inverse(self, q: float) -> float:
        if self.shape > _VAST:
            return super()._inverse(q)
        return float(special.gammaincinv(self.shape, q)) / self.rate

    def _entropy(self) -> float:
        if self.shape > _VAST:
            return super()._entropy()
        shape = special.gammaln(self.shape) + (1 - self.shape) * special.digamma(self.shape)
        return float(self.shape - np.log(self.rate) + shape)

    def _mean(self) -> float:
        return self.shape / self.rate

    def _variance(self) -> float:
        return self.shape / self.rate / self.rate

    def _mode(self) -> float:
        return max(self.shape - 1, 0) / self.rate

    def _random(self, n: int, rng: np.random.Generator) -> Array:
        return rng.gamma(self.shape, 1 / self.rate, n)


@dataclass(frozen=True, repr=False)
class beta(Continuous):
    """Belief about a probability, as if after `a - 1` successes and `b - 1` failures.

    >>> round(beta(2, 2)(0.5), 9)
    1.5
    """

    a: float
    b: float
    _needs = "finite a > 0 and b > 0"

    def _valid(self) -> Mask:
        return is_positive(self.a) & is_positive(self.b)

    def _range(self) -> tuple[float, float]:
        return 0, 1

    def _formula(self, x: Reals) -> Reals:
        shape = special.xlogy(self.a - 1, x) + special.xlog1py(self.b - 1, -x)
        logs, trials = shape - special.betaln(self.a, self.b), self.a + self.b - 2
        if _none(vast := (self.a > _VAST) & (self.b > _VAST)):
            return logs
        return np.where(vast, log_binomial(self.a - 1, trials, x) + np.log(trials + 1), logs)

    def _pooled(self, pool: Pool) -> Reals:
        spread = (self.a - 1) * pool.log_ratio + (self.b - 1) * pool.log_complement_ratio
        return super()._pooled(pool) + spread

    def _cdf(self, x: Reals) -> Reals:
        return special.betainc(self.a, self.b, np.clip(x, 0, 1))

    def _sf(self, x: Reals) -> Reals:
        return special.betaincc(self.a, self.b, np.clip(x, 0, 1))

    def _inverse(self, q: float) -> float:
        return float(special.betaincinv(self.a, self.b, q))

    def _entropy(self) -> float:
        if max(self.a, self.b) > _VAST and min(self.a, self.b) > 1:
            return super()._entropy()
        whole = special.digamma(self.a + self.b)
        shapes = sum((n - 1) * (special.digamma(n) - whole) for n in (self.a, self.b))
        return float(special.betaln(self.a, self.b) - shapes)

    def _mean(self) -> float:
        return self.a / (self.a + self.b)

    def _variance(self) -> float:
        return self._mean() * self.b / (self.a + self.b) / (self.a + self.b + 1)

    def _mode(self) -> float:
        if self.a > 1 and self.b > 1:
            return (self.a - 1) / (self.a + self.b - 2)
        return float(self.a > self.b)

    def _random(self, n: int, rng: np.random.Generator) -> Array:
        return rng.beta(self.a, self.b, n)
