"""Refitting laws to weighted observations: the M step of mixtures and hidden Markov models."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from itertools import compress, pairwise
from math import log
from typing import Generic, cast

import numpy as np
from toolz import concat

from bayesfold.arrays.lazy import subset
from bayesfold.arrays.logspace import FAINT, Reals, exps_of
from bayesfold.arrays.moments import Moments
from bayesfold.arrays.special import LOG_TWO_PI
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Distribution
from bayesfold.core.normalising import from_weights
from bayesfold.data.observations import Observations
from bayesfold.errors import InvalidDistribution, InvalidInput, within_limit
from bayesfold.families.family import Family
from bayesfold.families.laws import Laws
from bayesfold.typevars import T

MAX_WEIGHTS = 250_000_000


class Refitter(Generic[T]):
    """Fits laws to one set of data, under whatever weights each step gives them."""

    def __init__(self, seen: Observations[T]) -> None:
        self.seen = seen
        self.collapsed = 0  # how many laws of the last call had all their weight on one point

    def __call__(
        self, laws: Sequence[Distribution[T]], parts: Iterable[tuple[slice, Reals]]
    ) -> tuple[list[float], tuple[Distribution[T], ...]]:
        """The total weight on each law, and the law of its family that fits that weight best.

        Each part is a slice of the values, and a row of weights on it for each law.
        """
        self.collapsed = 0
        families = [law for law in laws if isinstance(law, Family) and law.fits_by_moments]
        if len(families) == len(laws):  # then no weights need be kept
            pieces = (Moments.of(self.seen.numbers[cut], weights) for cut, weights in parts)
            moments = reduce(Moments.pooled, pieces)
            sizes, means, variances = np.array(
                [moments.size, moments.mean, moments.variance]
            ).tolist()
            return sizes, tuple(map(self._by_moments, families, sizes, means, variances))
        size, advice = len(laws) * len(self.seen), "Use fewer laws, or a sample of the data."
        within_limit("the fit", size, "weights (laws by distinct values)", MAX_WEIGHTS, advice)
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
        if not (law.continuous and self._on_one_point(variance)):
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
        if law.continuous and seen.rows.ndim == 1 and self._on_one_point(seen.variance):
            return self._no_narrower(law, seen.mean, lambda: _fitted(law, seen))
        with suppress(InvalidDistribution):  # as where too few points are left for a covariance
            if not (law.continuous and seen.rows.ndim > 1 and _has_constant_column(seen)):
                return _fitted(law, seen)
        self.collapsed += 1
        return law

    def _on_one_point(self, variance: float) -> bool:
        return variance <= 1e-9 * self.seen.variance and variance < self._floor

    def _no_narrower(
        self, law: Distribution[T], at: float, fit: Callable[[], Distribution[T]]
    ) -> Distribution[T]:
        """The fit to weight on one point, unless it is narrower than the floor or scores less."""
        self.collapsed += 1
        with suppress(InvalidDistribution):
            fitted, point = fit(), cast("T", at)
            highest = 1e-6 - (LOG_TWO_PI + log(self._floor)) / 2
            if law.log_prob(point) - 1e-9 <= fitted.log_prob(point) <= highest:
                self.collapsed -= (
                    fitted.log_prob(point) < highest - 1
                )  # some families cannot narrow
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
    if (fitted := law.find_fit(seen)) is None:
        raise InvalidInput(f"{law!r:.80} has no parameters to fit; see maximum_likelihood")
    return fitted


def _has_constant_column(seen: Observations[T]) -> bool:
    rows, shares = seen.rows.reshape(len(seen), -1), seen.weights / seen.size
    means = shares @ rows
    return bool((shares @ (rows - means) ** 2 <= (1e-12 * means) ** 2).any())


def twins(
    laws: Sequence[Distribution[T]], seen: Observations[T], moves: Reals | None = None
) -> set[int]:
    """The positions of laws that the data can hardly tell from another, and EM may never part.

    With a chain's `moves`, what follows the two must be alike as well.
    """
    some = Observations(subset(seen.values, np.arange(0, len(seen), len(seen) // 64 + 1)))
    ahead = [np.maximum(Laws(laws).log_probs(some), -1e6)]
    while moves is not None and len(ahead) <= min(len(laws), 32):
        top = ahead[-1].max(axis=0)
        ahead.append(np.log(moves @ exps_of(ahead[-1] - top) + 1e-300) + top)
    logs = np.array(ahead)
    order = np.argsort(logs.sum(axis=0) @ np.sqrt(np.arange(1, len(some) + 1))).tolist()
    alike = np.abs(np.diff(logs[:, order], axis=1)).mean(axis=2).max(axis=0) < 1e-2
    return set(concat(compress(pairwise(order), alike)))
