"""Refitting laws to weighted observations: the M step of mixtures and hidden Markov models."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from math import log
from typing import Generic, cast

import numpy as np

from bayesfold.arrays.logspace import FAINT, Reals
from bayesfold.arrays.moments import Moments
from bayesfold.arrays.special import LOG_TWO_PI
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Distribution
from bayesfold.core.normalising import from_weights
from bayesfold.data.observations import Observations
from bayesfold.errors import InvalidDistribution, InvalidInput
from bayesfold.families.family import Family
from bayesfold.typevars import T


class Refitter(Generic[T]):
    """Fits laws to one set of data, under whatever weights each step gives them."""

    def __init__(self, seen: Observations[T]) -> None:
        self.seen = seen

    def __call__(
        self, laws: Sequence[Distribution[T]], parts: Iterable[tuple[slice, Reals]]
    ) -> tuple[list[float], tuple[Distribution[T], ...]]:
        """The total weight on each law, and the law of its family that fits that weight best.

        Each part is a slice of the values, and a row of weights on it for each law.
        """
        families = [law for law in laws if isinstance(law, Family) and law.fits_by_moments]
        if len(families) == len(laws):  # then no weights need be kept
            pieces = (Moments.of(self.seen.numbers[cut], weights) for cut, weights in parts)
            moments = reduce(Moments.pooled, pieces)
            sizes, means, variances = np.array(
                [moments.size, moments.mean, moments.variance]
            ).tolist()
            return sizes, tuple(map(self._by_moments, families, sizes, means, variances))
        table = np.empty((len(laws), len(self.seen)))
        for cut, weights in parts:
            table[:, cut] = weights
        sizes = table.sum(axis=1).tolist()
        return sizes, tuple(map(self._by_weights, laws, sizes, table))

    def _by_moments(
        self, law: Family[T], size: float, mean: float, variance: float
    ) -> Distribution[T]:
        if size < FAINT:  # nothing is left to learn from
            return law
        if not (law.continuous and self._collapsed(variance)):
            return law.find_moment_fit(mean, variance)
        return self._no_narrower(law, mean, lambda: law.find_moment_fit(mean, self._floor))

    def _by_weights(self, law: Distribution[T], size: float, weights: Reals) -> Distribution[T]:
        if size < FAINT:
            return law
        if type(law) is Dist:
            return from_weights(self.seen.values, weights.tolist())
        seen = self.seen.reweighted(weights)
        if isinstance(law, Family) and law.fits_by_moments:
            return self._by_moments(law, size, seen.mean, seen.variance)
        if law.continuous and seen.rows.ndim == 1 and self._collapsed(seen.variance):
            return self._no_narrower(law, seen.mean, lambda: _fitted(law, seen))
        return _fitted(law, seen)

    def _collapsed(self, variance: float) -> bool:
        return variance <= 1e-9 * self.seen.variance and variance < self._floor

    def _no_narrower(
        self, law: Distribution[T], at: float, fit: Callable[[], Distribution[T]]
    ) -> Distribution[T]:
        """The fit to weight on one point, unless it is narrower than the floor or scores less."""
        with suppress(InvalidDistribution):
            fitted, point = fit(), cast("T", at)
            highest = 1e-6 - (LOG_TWO_PI + log(self._floor)) / 2
            if law.log_prob(point) <= fitted.log_prob(point) <= highest:
                return fitted
        return law

    @cached_property
    def _floor(self) -> float:
        """The least variance of a fitted law: far below the data's spread and its finest gap."""
        gaps, spread = np.diff(np.unique(self.seen.numbers)), self.seen.variance
        if not len(gaps):
            return 1e-9 * (self.seen.mean**2 or 1.0)
        return max(float(np.clip(gaps.min() ** 2 / 100, 1e-24 * spread, 1e-9 * spread)), 1e-300)


def _fitted(law: Distribution[T], seen: Observations[T]) -> Distribution[T]:
    try:
        fitted = law.find_fit(seen)
    except InvalidDistribution:  # too few points are left to it, as for a covariance
        return law
    if fitted is None:
        raise InvalidInput(f"{law!r:.80} has no parameters to fit; see maximum_likelihood")
    return fitted
