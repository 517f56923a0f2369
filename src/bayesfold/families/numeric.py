"""What any density can work out from its two tails: intervals, quantiles and averages."""

from __future__ import annotations

import struct
from abc import abstractmethod
from collections.abc import Callable
from math import inf
from typing import TypeVar, cast

import numpy as np

from bayesfold.arrays.lazy import Numbers
from bayesfold.arrays.logspace import Reals
from bayesfold.arrays.quadrature import integral
from bayesfold.core.build import MAX_OUTCOMES
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Density
from bayesfold.core.intervals import hdi
from bayesfold.core.normalising import from_logs
from bayesfold.core.summaries import mode
from bayesfold.errors import InvalidInput, within_limit

T = TypeVar("T")
_TAILS = (1e-15, 1e-12, 1e-9, 1e-6, 1e-4, 0.003, 0.03, 0.15, 0.3)


class Numeric(Density[T]):
    """A density on numbers. A subclass overrides whatever it has a closed form for."""

    @abstractmethod
    def _cdf(self, x: Reals) -> Reals:
        """P(X <= x), for any real or infinite x."""

    @abstractmethod
    def _sf(self, x: Reals) -> Reals:
        """P(X > x), which keeps its digits where `_cdf` is near 1."""

    def _between(self, low: Reals, high: Reals) -> Reals:
        if not self._is_continuous():
            low = np.ceil(low) - 1
        below = self._cdf(low)
        mass = np.where(below < 0.5, self._cdf(high) - below, self._sf(low) - self._sf(high))
        return np.asarray(np.maximum(mass, 0))

    def _quantile(self, q: float) -> float:
        x = self._inverse(q) if 0 < q < 1 else self._range()[int(q)]
        return float(x) if self._is_continuous() or not abs(x) < inf or x % 1 else int(x)

    def _inverse(self, q: float) -> float:
        slack = 0 if self._is_continuous() else 1e-14  # a step can land on q, give or take rounding

        def reaches(x: float) -> bool:
            if q <= 0.5:
                return bool(self._cdf(np.asarray(x)) >= q * (1 - slack))
            return bool(self._sf(np.asarray(x)) <= (1 - q) * (1 + slack) + slack / 200)

        # Bisect the floats themselves, which takes 64 steps at any scale.
        low, high = (_rank(float(np.clip(end, -1e300, 1e300))) for end in self._range())
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if reaches(_float_of(middle)) else (middle + 1, high)
        return _float_of(low)

    def _breaks(self) -> list[float]:
        """Points between which the density is tame enough to integrate or search."""
        levels = [0, *_TAILS, 0.5, *(1 - tail for tail in _TAILS), 1]
        return sorted({self._quantile(q) for q in levels})

    def _peaks(self) -> list[float]:
        """Narrow peaks that a search between the breaks might miss."""
        return []

    def _mode(self) -> float:
        if not self._is_continuous():
            # The mode is as likely as the median or more, so it is in no tail lighter than that.
            return cast(
                "float", mode(self._bulk(max(self(cast("T", self._quantile(0.5))) / 2, 1e-15)))
            )
        points = {
            *self._breaks(),
            *self._peaks(),
            *map(self._quantile, np.linspace(0, 1, 65).tolist()),
        }
        return _least(lambda x: -self.log_prob(cast("T", x)), sorted(points - {-inf, inf}))

    def _hdi(self, mass: float) -> tuple[float, float]:
        if mass == 1:
            return self._quantile(0), self._quantile(1)
        if not self._is_continuous():
            return hdi(cast("Dist[float]", self._bulk()), mass)

        def ends(tail: float) -> tuple[float, float]:
            # Each end leans inwards, so that it stops short of any stretch without mass.
            low, high = tail + 1e-13 * (tail > 0), tail + mass - 1e-13 * (tail + mass < 1 - 1e-14)
            return self._quantile(min(low, 1.0)), self._quantile(min(max(high, low), 1.0))

        def width(tail: float) -> float:
            low, high = ends(tail)
            return high - low if high > low else 0 if abs(low) < inf else inf

        # The best interval often has an end at a break, where the density jumps.
        breaks = self._cdf(np.array(self._breaks()))
        tails = np.concatenate([np.linspace(0, 1 - mass, 33), breaks, breaks - mass])
        return ends(_least(width, np.unique(np.clip(tails, 0, 1 - mass).round(14)).tolist()))

    def _expectation(self, f: Callable[[float], float]) -> float:
        return self._integral(f) if self._is_continuous() else self._series(f)

    def _bulk(self, tail: float = 1e-15) -> Dist[T]:
        counts = _counts(self._quantile(tail), self._quantile(1 - tail))
        return from_logs(cast("Numbers[T]", counts), self._log_probs(cast("Numbers[T]", counts)))

    def _integral(self, f: Callable[[float], float]) -> float:
        """Integrate between the breaks; over the quantiles if the density has a pole."""
        low, high = self._range()
        if any(abs(end) < inf and self(cast("T", end)) == inf for end in (low, high)):
            breaks = [0, *_TAILS[1:], 0.5, *(1 - t for t in _TAILS[:0:-1]), 1]
            low, high = 1e-12, 1 - 1e-12
            found = integral(lambda q: f(self._quantile(q)) if 0 < q < 1 else 0, breaks, low, high)
        else:
            low = self._quantile(1e-12) if low == -inf else -inf
            high = self._quantile(1 - 1e-12) if high == inf else inf

            def term(x: float) -> float:
                return f(x) * density if (density := self(cast("T", x))) else 0

            found = integral(term, self._breaks(), low, high)
        if found != found:
            raise InvalidInput(f"the average under {self!r} does not converge; try on_grid")
        return found

    def _series(self, f: Callable[[float], float]) -> float:
        """Sum over the bulk, and then outwards until the terms no longer count."""

        def terms(low: float, high: float) -> Reals:
            counts = _counts(max(low, first), min(high, last))
            probs = np.exp(self._log_probs(cast("Numbers[T]", counts))).tolist()
            return np.array([p * f(x) for x, p in zip(counts, probs) if p])

        first, last = self._range()
        low, high = self._quantile(1e-15), self._quantile(1 - 1e-15)
        parts = [terms(low, high)]
        while True:
            step = (high - low) // 4 + 8
            _require_summable(low - step, high + step)
            parts.append(np.append(terms(low - step, low - 1), terms(high + 1, high + step)))
            low, high = low - step, high + step
            size = sum(np.abs(part).sum() for part in parts)
            if not len(parts[-1]) or (size and not np.abs(parts[-1]).sum() > 1e-15 * size):
                return float(sum(part.sum() for part in parts))


def _least(f: Callable[[float], float], points: list[float]) -> float:
    """Where `f` is least: the best of the points, refined between its neighbours."""
    from scipy.optimize import minimize_scalar

    i = int(np.argmin([f(x) for x in points]))
    low, high = points[max(i - 1, 0)], points[min(i + 1, len(points) - 1)]
    with np.errstate(all="ignore"):
        found = minimize_scalar(
            lambda t: f(low + t * (high - low)), bounds=(0, 1), options={"xatol": 1e-10}
        )
    return min(points[i], low + float(found.x) * (high - low), key=f)


def _require_summable(low: float, high: float) -> None:
    within_limit("the sum", high - low, "terms", MAX_OUTCOMES, "The law is too wide to sum over.")


def _counts(low: float, high: float) -> Numbers[float]:
    _require_summable(low, high)
    return Numbers(np.arange(int(low), int(high) + 1))


def _rank(x: float) -> int:
    """A float's place in the order of all floats."""
    rank: int = struct.unpack("<q", struct.pack("<d", abs(x)))[0]
    return -rank if x < 0 else rank


def _float_of(rank: int) -> float:
    x: float = struct.unpack("<d", struct.pack("<q", abs(rank)))[0]
    return -x if rank < 0 else x
