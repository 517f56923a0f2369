"""Special functions. SciPy takes longer to load than all the rest, so it loads on first need."""

from functools import lru_cache
from math import log, pi
from typing import TYPE_CHECKING

import numpy as np

from bayesfold.dist.logspace import Reals

if TYPE_CHECKING:
    from collections.abc import Callable

LOG_TWO_PI = log(2 * pi)


class _Special:
    """`scipy.special`, imported when one of its functions is first asked for."""

    def __getattr__(self, name: str) -> "Callable[..., Reals]":
        import scipy.special

        if name.startswith("_"):
            raise AttributeError(name)
        function: Callable[..., Reals] = getattr(scipy.special, name)
        setattr(self, name, function)
        return function


special = _Special()


def log_poisson(x: Reals | float, rate: Reals | float) -> Reals:
    """The Poisson log probability, extended to any real `x`, in Loader's saddle-point form.

    Subtracting log-factorials would lose seven digits at counts of ten million.
    """
    peak = _log_peak(x) if isinstance(x, np.ndarray) else _log_peak_of(x)
    return peak - (special.rel_entr(x, rate) - (x - rate))


def log_binomial(x: Reals | float, n: Reals | float, p: Reals | float) -> Reals:
    """The binomial log probability, as two Poisson counts given their total."""
    return log_poisson(x, n * p) + log_poisson(n - x, n * (1 - p)) - log_poisson(n, n)


def _log_peak(x: Reals) -> Reals:
    """`log_poisson(x, x)`: directly for small counts, and by Stirling's series for large ones."""
    peak = np.asarray(-0.5 * (LOG_TWO_PI + np.log(x)))
    inverse = 1 / (x * x)
    peak -= (1 / 12 - (1 / 360 - (1 / 1260 - inverse / 1680) * inverse) * inverse) / x
    small = x[x < 30]
    peak[x < 30] = special.xlogy(small, small) - small - special.gammaln(small + 1)
    return peak


@lru_cache(maxsize=4096)
def _log_peak_of(x: float) -> float:
    return float(_log_peak(np.array([x], float))[0])
