"""The bell in several dimensions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from bayesfold.arrays.logspace import Array, Floating, Mask, Reals
from bayesfold.arrays.special import LOG_TWO_PI
from bayesfold.core.distribution import Distribution
from bayesfold.data.observations import Observations
from bayesfold.families.continuous import normal
from bayesfold.families.domains import Domain
from bayesfold.families.multivariate import Multivariate, Point, Vector


class multivariate_normal(Multivariate[Point]):
    """The bell in several dimensions.

    >>> round(multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])((0, 0)), 4)
    0.1838
    """

    mean: Annotated[Vector, Domain(ndim=1)]
    covariance: Annotated[Sequence[Sequence[float]] | Reals, Domain(ndim=2)]
    continuous = True

    @property
    def dimensions(self) -> int:
        return len(self.mean)

    def constraints(self) -> Mapping[str, Mask]:
        if np.shape(self.covariance) != (self.dimensions, self.dimensions):
            return {
                f"a covariance of {self.dimensions} by {self.dimensions}, to match the mean": False
            }
        return {"a symmetric, positive definite covariance": bool(self._root.size)}

    def log_probs(self, xs: Reals) -> Reals:
        scaled = (xs - self.mean) @ self._whitening
        return np.asarray(self._log_peak - np.einsum("ij,ij->i", scaled, scaled) / 2)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        return np.asarray(rng.standard_normal((n, self.dimensions)) @ self._root.T + self.mean)

    def in_parts(self, draw: Callable[[Distribution[float]], float]) -> Point:
        point, scores = [], np.zeros(self.dimensions)
        for i, (mean, row) in enumerate(zip(self.mean, self._root)):
            centre = mean + float(row @ scores)
            point.append(draw(normal(centre, row.item(i))))
            scores[i] = (point[i] - centre) / row[i]
        return tuple(point)

    def find_mean(self) -> Floating:
        return np.array(self.mean)

    def find_variance(self) -> Floating:
        return np.diag(self.covariance).astype(float)

    def find_mode(self) -> Point:
        return tuple(self.mean)

    def find_entropy(self) -> float:
        return self.dimensions / 2 - self._log_peak

    def find_divergence(self, q: Distribution[Point]) -> float | None:
        if not (isinstance(q, multivariate_normal) and q.dimensions == self.dimensions):
            return None
        spread = float(((self._root.T @ q._whitening) ** 2).sum())  # noqa: SLF001  # its own kind
        return spread / 2 - q.log_prob(tuple(self.mean)) - self.find_entropy()

    def find_fit(self, seen: Observations[Point]) -> Self:
        shares = seen.weights / seen.size
        gaps = seen.rows - (mean := shares @ seen.rows)
        return type(self)(mean, (gaps.T * shares) @ gaps)

    @cached_property
    def _root(self) -> Reals:
        """The covariance's Cholesky factor; empty if it has none, or only by rounding."""
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            sds = np.sqrt(np.diag(self.covariance))
            correlation = self.covariance / sds / sds[:, None]
            root = np.linalg.cholesky(correlation)
            if np.abs(correlation - correlation.T).max() < 1e-8 and root.diagonal().min() > 3e-7:
                return np.asarray(root * sds[:, None])
        return np.empty(0)

    @cached_property
    def _whitening(self) -> Reals:
        sds = np.sqrt(np.diag(self.covariance))  # taken out, since the units may differ vastly
        return np.asarray(np.linalg.inv(self._root / sds[:, None]).T / sds[:, None])

    @property
    def _log_peak(self) -> float:
        return float(-np.log(self._root.diagonal()).sum() - self.dimensions * LOG_TWO_PI / 2)
