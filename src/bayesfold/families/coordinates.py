"""A law's parameters as coordinates that a search may move through freely."""

from collections.abc import Mapping
from math import inf

import numpy as np

from bayesfold.arrays.logspace import Reals, logs_of
from bayesfold.families.domains import Domain


class Coordinates:
    """One vector without bounds, for all of a law's parameters but the whole numbers."""

    def __init__(self, domains: Mapping[str, Domain], given: Mapping[str, object]) -> None:
        self._given = given
        self._free = {name: domain for name, domain in domains.items() if not domain.whole}
        parts = [
            to_line(np.array(given[name], float), *limits(d)) for name, d in self._free.items()
        ]
        self._shapes, self._ends = [z.shape for z in parts], np.cumsum([z.size for z in parts])
        self.start: Reals = np.concatenate([np.empty(0), *parts], axis=None)

    def parameters(self, point: Reals) -> dict[str, object]:
        """All the parameters, at a point."""
        parts = zip(self._free.items(), self._shapes, np.split(point, self._ends))
        found = {
            name: from_line(z.reshape(shape), *limits(d)).tolist() for (name, d), shape, z in parts
        }
        return {**self._given, **found}


def to_line(x: Reals, low: float, high: float) -> Reals:
    """Numbers between two bounds, as points of the whole line."""
    if (low, high) == (-inf, inf):
        return x
    up, down = (logs_of(gap) if np.isfinite(gap).all() else 0 for gap in (x - low, high - x))
    return np.asarray(np.nan_to_num(up - down, posinf=30, neginf=-30))  # an end is out of reach


def from_line(z: Reals, low: float, high: float) -> Reals:
    """The inverse of `to_line`."""
    with np.errstate(over="ignore"):
        if high == inf:
            return z if low == -inf else low + np.exp(z)
        return high - np.exp(-z) if low == -inf else low + (high - low) / (1 + np.exp(-z))


def limits(domain: Domain) -> tuple[float, float]:
    """The ends of the domain, whether or not it holds them."""
    return max(domain.above, domain.at_least), min(domain.below, domain.at_most)
