"""What any density can work out from its two tails: intervals, quantiles and averages."""

from __future__ import annotations

import struct
from abc import abstractmethod
from collections.abc import Callable
from itertools import pairwise
from math import inf
from typing import TypeVar, cast

import numpy as np

from bayesfold.dist.build import MAX_OUTCOMES, from_logs
from bayesfold.dist.core import Dist
from bayesfold.dist.distribution import Density
from bayesfold.dist.logspace import Reals
from bayesfold.dist.order import hdi
from bayesfold.dist.outcomes import Numbers
from bayesfold.dist.summaries import mode
from bayesfold.errors import InvalidInput, within_limit

T = TypeVar("T")
_TAILS = (1e-15, 1e-12, 1e-9, 1e-6, 1e-4, 0.003, 0.03, 0.15, 0.3)


class Numeric(Density[T]):
    """A density on numbers. A subclass overrides whatever it has a closed form for."""

    @abstractmethod
    def _range(self) -> tuple[float, float]:
        """The ends of the support."""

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

    def _mode(self) -> float:
        if not self._is_continuous():
            return cast("float", mode(self._bulk()))
        points = {*self._breaks(), *map(self._quantile, np.linspace(0, 1, 65).tolist())}
        return _least(lambda x: -self.log_prob(cast("T", x)), sorted(points - {-inf, inf}))

    def _hdi(self, mass: float) -> tuple[float, float]:
        if mass == 1:
            return self._quantile(0), self._quantile(1)
        if not self._is_continuous():
            return hdi(cast("Dist[float]", self._bulk()), mass)

        def ends(tail: float) -> tuple[float, float]:
            return self._quantile(tail), self._quantile(min(tail + mass, 1.0))

        def width(tail: float) -> float:
            low, high = ends(tail)
            return high - low if high > low else 0 if abs(low) < inf else inf

        return ends(_least(width, np.linspace(0, 1 - mass, 33).tolist()))

    def _expectation(self, f: Callable[[float], float]) -> float:
        return self._integral(f) if self._is_continuous() else self._series(f)

    def _bulk(self) -> Dist[T]:
        counts = _counts(self._quantile(1e-15), self._quantile(1 - 1e-15))
        return from_logs(cast("Numbers[T]", counts), self._log_probs(cast("Numbers[T]", counts)))

    def _integral(self, f: Callable[[float], float]) -> float:
        from scipy.integrate import quad

        def integrate(g: Callable[[float], float]) -> Reals:
            """[value or error, piece]"""

            def term(x: float) -> float:
                density = self(cast("T", x))
                return g(x) * density if 0 < density < inf else 0

            pieces = [quad(term, a, b, epsabs=0, epsrel=1e-10, full_output=1)[:2] for a, b in spans]
            return np.array(pieces).T

        spans = list(pairwise(self._breaks()))
        values, errors = integrate(f)
        if np.isinf(values).any() and not np.isnan(total := sum(values.tolist())):
            return float(total)
        # Trust it only if the pieces hold all of the mass, and endless tails add next to nothing.
        sizes, mass = np.abs(values), integrate(lambda _: 1)[0].sum()
        low = self._quantile(1e-12) if spans[0][0] == -inf else -inf
        high = self._quantile(1 - 1e-12) if spans[-1][1] == inf else inf
        doubt = errors.sum() + sizes[[b <= low or a >= high for a, b in spans]].sum() / 10
        if not (doubt <= 1e-5 * sizes.sum() + 1e-11 and abs(mass - 1) < 1e-6):
            raise InvalidInput(f"the average under {self!r} does not converge; try on_grid")
        return float(values.sum())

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
            _counts(low - step, high + step)
            parts.append(np.append(terms(low - step, low - 1), terms(high + 1, high + step)))
            low, high = low - step, high + step
            if not np.abs(parts[-1]).sum() > 1e-15 * sum(np.abs(part).sum() for part in parts):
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


def _counts(low: float, high: float) -> Numbers[float]:
    advice = "The law is too wide to sum over."
    within_limit("the sum", high - low, "terms", MAX_OUTCOMES, advice)
    return Numbers(np.arange(int(low), int(high) + 1))


def _rank(x: float) -> int:
    """A float's place in the order of all floats."""
    rank: int = struct.unpack("<q", struct.pack("<d", abs(x)))[0]
    return -rank if x < 0 else rank


def _float_of(rank: int) -> float:
    x: float = struct.unpack("<d", struct.pack("<q", abs(rank)))[0]
    return -x if rank < 0 else x
