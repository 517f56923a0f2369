"""Families on unbounded counts."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil, inf
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bayesfold.arrays.logspace import Array, Reals
from bayesfold.arrays.special import gamma_tail, log_poisson, special
from bayesfold.errors import within_limit
from bayesfold.families.family import Family, Mask, Pool, is_count
from bayesfold.families.numeric import Numeric


@dataclass(frozen=True, repr=False)
class poisson(Family[int], Numeric[int]):
    """The number of events, when `rate` of them are expected.

    >>> round(poisson(2)(0), 4)
    0.1353
    """

    rate: float
    _needs = "a finite rate >= 0"

    def _valid(self) -> Mask:
        return (self.rate >= 0) & (self.rate < inf)

    def _range(self) -> tuple[float, float]:
        return 0, inf if np.any(self.rate) else 0

    def _allows(self, x: Reals) -> Mask:
        return is_count(x)

    def _formula(self, x: Reals) -> Reals:
        return log_poisson(x, self.rate)

    def _interior(self, xs: Reals) -> NDArray[np.bool_]:
        return np.asarray(is_count(xs))

    def _pooled(self, pool: Pool) -> Reals:
        # Score the data under the best rate; any other rate differs only through the mean.
        shortfall = self._formula(pool.mean) - log_poisson(pool.mean, pool.mean)
        return np.asarray(pool.poisson_fit + pool.size * shortfall)

    def _cdf(self, x: Reals) -> Reals:
        return np.where(x < 0, 0, gamma_tail(_past(x), self.rate, upper=True))

    def _sf(self, x: Reals) -> Reals:
        return np.where(x < 0, 1, gamma_tail(_past(x), self.rate, upper=False))

    def _mean(self) -> float:
        return self.rate

    def _variance(self) -> float:
        return self.rate

    def _mode(self) -> float:
        return max(ceil(self.rate) - 1, 0)

    def _random(self, n: int, rng: np.random.Generator) -> Array:
        _require_drawable(self.rate)
        return rng.poisson(self.rate, n)

    def _refit(self, mean: float, variance: float, floor: float) -> Self:
        return type(self)(max(mean, 0.0))


@dataclass(frozen=True, repr=False)
class geometric(Family[int], Numeric[int]):
    """The number of trials up to and including the first success.

    >>> round(geometric(0.5)(3), 9)
    0.125
    """

    p: float
    _needs = "0 < p <= 1"

    def _valid(self) -> Mask:
        return (self.p > 0) & (self.p <= 1)

    def _range(self) -> tuple[float, float]:
        return 1, inf if np.any(self.p < 1) else 1

    def _allows(self, x: Reals) -> Mask:
        return is_count(x - 1)

    def _formula(self, x: Reals) -> Reals:
        return np.asarray(special.xlog1py(x - 1, -self.p) + np.log(self.p))

    def _interior(self, xs: Reals) -> NDArray[np.bool_]:
        return np.asarray(self._allows(xs))

    def _log_sf(self, x: Reals) -> Reals:
        return special.xlog1py(np.floor(np.maximum(x, 0)), -self.p)

    def _cdf(self, x: Reals) -> Reals:
        return -np.expm1(self._log_sf(x))

    def _sf(self, x: Reals) -> Reals:
        return np.exp(self._log_sf(x))

    def _mean(self) -> float:
        return 1 / self.p

    def _variance(self) -> float:
        return (1 - self.p) / self.p / self.p

    def _mode(self) -> float:
        return 1

    def _random(self, n: int, rng: np.random.Generator) -> Array:
        _require_drawable(1 / self.p)
        return rng.geometric(self.p, n)

    def _refit(self, mean: float, variance: float, floor: float) -> Self:
        return type(self)(1 / max(mean, 1.0))


def _past(x: Reals) -> Reals:
    """The first count above `x`."""
    return np.asarray(np.floor(np.clip(x, 0, 1e300)) + 1)


def _require_drawable(mean: float) -> None:
    within_limit("a draw", np.max(mean), "events", 1e17, "Its count could pass 64 bits.")
