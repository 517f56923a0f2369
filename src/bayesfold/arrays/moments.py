"""Weighted means and spreads."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayesfold.arrays.logspace import Codes, Reals


class Moments(NamedTuple):
    """The count, mean and squared spread of each of several groups, safe far from the origin."""

    size: Reals
    mean: Reals
    scatter: Reals

    @staticmethod
    def of(xs: Reals, weights: Reals) -> Moments:
        """From values, and a row of weights on them for each group."""
        size = weights.sum(axis=1)
        mean = weights @ xs / (size + (size == 0))
        squares = xs - mean[:, None]
        squares *= squares
        return Moments(size, mean, np.einsum("ij,ij->i", weights, squares))

    @staticmethod
    def of_vectors(rows: Reals, weights: Reals) -> Moments:
        """The same for vectors. Each group's size is 1 by 1, and its mean is a column."""
        size = weights.sum(axis=1)[:, None, None]
        mean = (weights @ rows)[:, :, None] / (size + (size == 0))
        gaps = np.ascontiguousarray(rows.T) - mean
        gaps *= np.sqrt(weights)[:, None]
        return Moments(size, mean, gaps @ gaps.mT)

    @staticmethod
    def of_runs(xs: Reals, sizes: Codes) -> Moments:
        """From the values of each group in turn. They are used up."""
        means, scatters = np.zeros((2, len(sizes)))
        if len(xs):
            starts, filled = (np.cumsum(sizes) - sizes)[sizes > 0], sizes > 0
            origin = xs[0]  # taken off first, so that equal values have no scatter at all
            xs -= origin
            means[filled] = np.add.reduceat(xs, starts) / sizes[filled]
            xs -= np.repeat(means, sizes)
            scatters[filled] = np.add.reduceat(np.square(xs, out=xs), starts)
            means += origin
        return Moments(sizes.astype(float), means, scatters)

    def pooled(self, other: Moments) -> Moments:
        """The moments of both parts together (Chan, Golub and LeVeque)."""
        size = self.size + other.size
        share = other.size / (size + (size == 0))
        gap = other.mean - self.mean
        between = (
            (gap * share) * (gap * self.size)
            if np.ndim(gap) < 3
            else gap * gap.mT * (share * self.size)
        )
        return Moments(
            size,
            np.where(self.size > 0, self.mean + gap * share, other.mean),
            self.scatter + other.scatter + between,
        )

    @property
    def variance(self) -> Reals:
        """The scatter over the count, or 0 for an empty group."""
        return np.asarray(self.scatter / (self.size + (self.size == 0)))
