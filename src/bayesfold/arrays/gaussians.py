"""The arithmetic of several normal laws on vectors, done for all of them at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayesfold.arrays.indexing import chunks
from bayesfold.arrays.logspace import Codes, Reals
from bayesfold.arrays.special import LOG_TWO_PI

# A covariance is singular, but for rounding, if a place keeps less of its deviation than this
# once the places before it are known.
_THINNEST = 3e-7


class Gaussians(NamedTuple):
    """Every array has the laws along its first axis."""

    means: Reals  # each is a column
    covariances: Reals
    roots: Reals  # Cholesky's factors
    whitenings: Reals  # their inverses
    log_peaks: Reals

    @staticmethod
    @np.errstate(all="ignore")
    def of(means: Reals, covariances: Reals) -> Gaussians | None:
        """None, unless every covariance is positive definite."""
        # The deviations are taken out, since the units may differ vastly.
        sds = np.sqrt(covariances.diagonal(0, 1, 2))[:, None]
        try:
            roots = np.linalg.cholesky(covariances / sds / sds.mT)
        except np.linalg.LinAlgError:
            return None
        if not roots.diagonal(0, 1, 2).min() > _THINNEST:
            return None
        whitenings = np.linalg.inv(roots) / sds
        logs = np.log(whitenings.diagonal(0, 1, 2)).sum(axis=1) - means.shape[1] * LOG_TWO_PI / 2
        return Gaussians(means, covariances, roots * sds.mT, whitenings, logs)

    def members(self, positions: Codes | slice) -> Gaussians:
        """The laws at these positions."""
        return Gaussians(*(array[positions] for array in self))

    @np.errstate(all="ignore")
    def log_probs(self, rows: Reals) -> Reals:
        """[law, row]. Each law takes its own mean off first, which keeps the digits."""
        logs = np.empty((len(self.means), len(rows)))
        for part in chunks(len(rows), rows_per_pass(self.means.size)):
            scaled = self.whitenings @ (np.ascontiguousarray(rows[part].T) - self.means)
            np.einsum("ijk,ijk->ik", scaled, scaled, out=logs[:, part])
        logs *= -0.5
        logs += self.log_peaks[:, None]
        return np.asarray(np.fmax(logs, -np.inf, out=logs))  # NaN comes only from infinities


def rows_per_pass(width: int) -> int:
    """How many rows to take at once, with so many numbers worked out for each.

    Staying in the cache is worth less than filling NumPy's buffer: it broadcasts short rows slowly.
    """
    return max(49152 // width, min(8192, 2**19 // width), 1024)
