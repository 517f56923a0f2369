"""Any of SciPy's distributions on numbers, as a `Density`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bayesfold.arrays.logspace import Array, Reals
from bayesfold.core.density import Density
from bayesfold.data.observations import as_measurements
from bayesfold.errors import InvalidDistribution, InvalidInput, WrongType


class _SciPy(Protocol):
    def support(self) -> object: ...


@dataclass(frozen=True, repr=False)
class from_scipy(Density[float]):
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
        if not self.continuous and ((np.append(points, self._ask("ppf icdf", 0.5)) % 1) > 0).any():
            raise InvalidInput(f"{self!r} is discrete but not on whole numbers; use weighted")

    def __repr__(self) -> str:
        name = getattr(getattr(self.frozen, "dist", None), "name", None)
        given = [*map(repr, getattr(self.frozen, "args", ()))]
        given += [f"{key}={value!r}" for key, value in getattr(self.frozen, "kwds", {}).items()]
        return f"from_scipy({name}({', '.join(given)}))" if name else f"from_scipy({self.frozen!r})"

    def _ask(self, names: str, *arguments: object) -> Reals:
        """Call a method by whichever of its names it has in SciPy's two interfaces."""
        name = next((name for name in names.split() if hasattr(self.frozen, name)), names)
        with np.errstate(all="ignore"):
            return np.asarray(getattr(self.frozen, name)(*arguments), float)

    @cached_property
    def continuous(self) -> bool:
        kinds = {kind.__name__ for kind in type(getattr(self.frozen, "dist", self.frozen)).__mro__}
        return not kinds & {"rv_discrete", "DiscreteDistribution"}

    def log_probs(self, xs: Iterable[float]) -> Reals:
        logs = self._ask("logpdf" if self.continuous else "logpmf", as_measurements(xs))
        return np.where(np.isnan(logs), -np.inf, logs)  # SciPy's answer at some infinite points

    @cached_property
    def bounds(self) -> tuple[float, float]:
        low, high = self._ask("support").tolist()
        return low, high

    def find_log_cdf(self, x: Reals) -> Reals:
        return np.log(self._ask("cdf", x)) if self._has_tails else super().find_log_cdf(x)

    def find_log_sf(self, x: Reals) -> Reals:
        return np.log(self._ask("sf ccdf", x)) if self._has_tails else super().find_log_sf(x)

    def find_quantile(self, q: float) -> float:
        return float(self._ask("ppf icdf", q)) if self._has_tails else super().find_quantile(q)

    @cached_property
    def _has_tails(self) -> bool:
        """False where SciPy would sum every count up to `x`, however far that is."""
        law = type(getattr(self.frozen, "dist", self.frozen))
        owners = [kind.__name__ for kind in law.__mro__ if "_cdf" in vars(kind)]
        return owners[:1] != ["rv_discrete"]

    def find_mean(self) -> float:
        return float(self._ask("mean"))

    def find_variance(self) -> float:
        return float(self._ask("variance var"))

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        name, seed = ("rvs", "random_state") if hasattr(self.frozen, "rvs") else ("sample", "rng")
        given = {"size" if name == "rvs" else "shape": n, seed: rng}
        return np.asarray(getattr(self.frozen, name)(**given))
