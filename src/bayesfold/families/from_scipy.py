"""Any of SciPy's distributions on numbers, as a `Density`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesfold.arrays.lazy import Numbers
from bayesfold.arrays.logspace import Reals
from bayesfold.data.observations import measurements
from bayesfold.errors import InvalidDistribution, InvalidInput, WrongType
from bayesfold.families.numeric import Numeric


class _SciPy(Protocol):
    def support(self) -> object: ...


@dataclass(frozen=True, repr=False)
class from_scipy(Numeric[float]):
    """A frozen SciPy distribution, such as `stats.t(3)` or `stats.Normal()`.

    >>> from scipy import stats
    >>> round(from_scipy(stats.t(3)).between(-1, 1), 3)
    0.609
    """

    frozen: _SciPy

    def __post_init__(self) -> None:
        try:
            ends = self._ask("support")
        except (AttributeError, TypeError):
            ends = np.empty(0)
        if ends.shape != (2,):
            raise WrongType(f"expected one frozen law on numbers, like stats.t(3): {self.frozen!r}")
        if np.isnan(ends).any():
            raise InvalidDistribution(f"the parameters of {self!r} are out of range")
        points = getattr(getattr(self.frozen, "dist", self.frozen), "xk", [0])
        if not self._is_continuous() and ((np.append(points, self._inverse(0.5)) % 1) > 0).any():
            raise InvalidInput(f"{self!r} is discrete but not on whole numbers; use weighted")

    def __repr__(self) -> str:
        name = getattr(getattr(self.frozen, "dist", None), "name", None)
        given = [*map(repr, getattr(self.frozen, "args", ()))]
        given += [f"{key}={value!r}" for key, value in getattr(self.frozen, "kwds", {}).items()]
        return f"from_scipy({name}({', '.join(given)}))" if name else f"from_scipy({self.frozen!r})"

    def log_prob(self, x: float) -> float:
        return float(self._log_probs([x])[0])

    def _ask(self, names: str, *arguments: object) -> Reals:
        """Call a method by whichever of its names it has in SciPy's two interfaces."""
        name = next((name for name in names.split() if hasattr(self.frozen, name)), names)
        with np.errstate(all="ignore"):
            return np.asarray(getattr(self.frozen, name)(*arguments), float)

    def _defined(self, names: str) -> float:
        if np.isnan(value := self._ask(names)):
            raise InvalidInput(f"{self!r} has no {names.split()[0]}")
        return float(value)

    def _is_continuous(self) -> bool:
        kinds = {kind.__name__ for kind in type(getattr(self.frozen, "dist", self.frozen)).__mro__}
        return not kinds & {"rv_discrete", "DiscreteDistribution"}

    def _log_probs(self, xs: Sequence[float]) -> Reals:
        logs = self._ask("logpdf" if self._is_continuous() else "logpmf", measurements(xs))
        return np.where(np.isnan(logs), -np.inf, logs)  # SciPy's answer at some infinite points

    def _range(self) -> tuple[float, float]:
        low, high = self._ask("support").tolist()
        return low, high

    def _cdf(self, x: Reals) -> Reals:
        return self._ask("cdf", x if self._is_continuous() else np.floor(x))

    def _sf(self, x: Reals) -> Reals:
        return self._ask("sf ccdf", x if self._is_continuous() else np.floor(x))

    def _inverse(self, q: float) -> float:
        return float(self._ask("ppf icdf", q))

    def _mean(self) -> float:
        return self._defined("mean")

    def _variance(self) -> float:
        return self._defined("variance var")

    def _draw(self, n: int, rng: np.random.Generator) -> Sequence[float]:
        name, seed = ("rvs", "random_state") if hasattr(self.frozen, "rvs") else ("sample", "rng")
        given = {"size" if name == "rvs" else "shape": n, seed: rng}
        return Numbers(np.asarray(getattr(self.frozen, name)(**given)))
