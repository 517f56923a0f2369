"""The chance of an interval under a law on numbers: from its tails, or else by integration."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from math import inf, log, nan, prod

import numpy as np
from numpy.typing import ArrayLike

from bayesfold.arrays.lazy import Numbers
from bayesfold.arrays.logspace import Array, Codes, Reals, exp_of, log_sum
from bayesfold.arrays.quadrature import log_integrals
from bayesfold.core.distribution import Distribution
from bayesfold.data.observations import as_measurements
from bayesfold.errors import InvalidDistribution
from bayesfold.typevars import T

_LOG_HALF = log(0.5)


class Numeric(Distribution[T], abstract=True):
    """A law given by a formula, on the real line or on whole numbers."""

    @property
    def one_peak(self) -> bool:
        """Whether it is known only to rise and then fall, so that a wide one can be searched."""
        return False

    def find_log_cdf(self, x: Reals) -> Reals:
        """The logarithm of P(X <= x), for `x` within the bounds and, if discrete, whole."""
        knots, below, _ = self.knots
        at = np.searchsorted(knots, x, "right") - 1
        return np.asarray(np.logaddexp(below[at], self._log_integrals(knots[at], x)))

    def find_log_sf(self, x: Reals) -> Reals:
        """The logarithm of P(X > x), which keeps its digits where P(X <= x) is near 1."""
        knots, _, above = self.knots
        at = np.searchsorted(knots, x)
        return np.asarray(np.logaddexp(above[at], self._log_integrals(x, knots[at])))

    def log_tail(self, x: Reals, upper: bool) -> Reals:
        low, high = self.bounds
        with np.errstate(all="ignore"):
            inside = np.minimum(np.maximum(x if self.continuous else np.floor(x), low), high)
            logs = self.find_log_sf(inside) if upper else self.find_log_cdf(inside)
        none, everything = (0, -inf) if upper else (-inf, 0)
        return np.where(x >= high, everything, np.where((x < low) | (x == -inf), none, logs))

    def log_masses(self, low: Reals, high: Reals) -> Reals:
        low, high = self._open_below(low, high)
        below, up_to = self.log_tail(low, False), self.log_tail(high, False)
        # The difference is taken within the nearer tail, which keeps its digits.
        lower = below < _LOG_HALF
        larger = np.where(lower, up_to, self.log_tail(low, True))
        with np.errstate(all="ignore"):
            gap = larger - np.where(lower, below, self.log_tail(high, True))
            logs = np.where(low < high, larger + np.log(-np.expm1(-gap)), -inf)
        # Unless the two nearly cancel, or come from a formula that underflows around 1e-308.
        doubtful = (low < high) & (~(gap > 1e-3) | (np.abs(larger + 690) < 60))
        if doubtful.any():
            logs[doubtful] = self._log_integrals(low, high, doubtful)
        return logs

    def log_masses_by_thirds(self, low: Reals, high: Reals, laws: int) -> Reals:
        """`log_masses` of a stack with no tails. NaN unless it and the rest add up to 1."""
        (first, last), (low, high) = self._open_below(-inf, inf), self._open_below(low, high)
        cuts = [first, np.minimum(low, last), np.clip(high, low, last), last]
        cuts = [np.broadcast_to(cut, laws) for cut in cuts]
        logs = np.array([self._log_integrals(a, b) for a, b in pairwise(cuts)])
        return np.where(np.abs(log_sum(logs)) < 1e-9, logs[1], nan)

    @cached_property
    def knots(self) -> tuple[Reals, Reals, Reals]:
        """Points that its own draws mark out, with the log mass up to each, and beyond each."""
        draws = as_measurements(self.draw(2000, np.random.default_rng(0)))
        ends = self._open_below(-inf, inf)
        knots, below, above = self.sums_between(np.unique(np.clip(np.append(draws, ends), *ends)))
        if not abs(below[-1]) < 1e-7:
            raise InvalidDistribution(
                f"the probabilities of {self!r} add up to {exp_of(below[-1]):.7g}, not 1; check "
                "its log_probs and its bounds, or give it find_log_cdf and find_log_sf"
            )
        return knots, below, above

    def sums_between(self, knots: Reals) -> tuple[Reals, Reals, Reals]:
        """`knots`, for ascending points that span the law."""
        logs = np.array([-inf, *self._log_integrals(knots[:-1], knots[1:]), -inf])
        below, above = np.logaddexp.accumulate(logs[:-1]), np.logaddexp.accumulate(logs[:0:-1])
        return knots, below, above[::-1]

    def _integrand(self, x: Reals, places: Codes) -> Reals:
        """The log density at points within the bounds, for the intervals at these flat places."""
        return self.log_probs(Numbers(x.ravel())).reshape(x.shape)

    def _log_integrals(self, low: Reals, high: Reals, chosen: Array | None = None) -> Reals:
        shape = np.broadcast(low, high).shape if chosen is None else chosen.shape
        places = np.arange(prod(shape)) if chosen is None else np.flatnonzero(chosen)
        low, high = (np.broadcast_to(end, shape).ravel()[places] for end in (low, high))
        logs = log_integrals(
            lambda x, i: (self._integrand(x, places[i]), 1), low, high, whole=not self.continuous
        )
        return logs.reshape(shape) if chosen is None else logs

    def _open_below(self, low: ArrayLike, high: ArrayLike) -> tuple[Reals, Reals]:
        """The ends a and b of the same interval within the bounds, written as a < x <= b."""
        first, last = self.bounds
        a, b = np.maximum(np.asarray(low, float), first), np.minimum(np.asarray(high, float), last)
        return (a, b) if self.continuous else (np.ceil(a) - 1, np.floor(b))
