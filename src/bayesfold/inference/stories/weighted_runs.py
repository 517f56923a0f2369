"""Runs with their importance weights, and what the weights say of them."""

from __future__ import annotations

from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np

from bayesfold.arrays.bells import Bells
from bayesfold.arrays.logspace import Reals, log_sum
from bayesfold.inference.stories.target import Target


class WeightedRuns(NamedTuple):
    """Runs at points from one proposal, less those that the evidence ruled out."""

    tried: int
    points: Reals
    scores: Reals
    log_priors: Reals
    logs: Reals  # of the weights
    results: list[object]
    failures: list[Exception]  # away from the prior's own draws

    @staticmethod
    def drawn(target: Target, proposal: Bells, n: int, rng: np.random.Generator) -> WeightedRuns:
        of_prior, points = proposal.draw(n, rng)
        points = np.vstack([rng.standard_normal((of_prior, points.shape[1])), points])
        kept, failures = [], []
        for i, (point, seed) in enumerate(zip(points, rng.integers(2**62, size=n).tolist())):
            run = target.run(point, as_scores=i < of_prior, seed=seed)
            if run.log > -inf:
                kept.append((run.point, run.scores, run.log_prior, run.log, run.result))
            elif run.failure and i >= of_prior:
                failures.append(run.failure)
        if not kept:
            return WeightedRuns(n, points[:0], points[:0], np.empty(0), np.empty(0), [], failures)
        *columns, results = zip(*kept)
        points, scores, log_priors, logs = map(np.array, columns)
        logs -= log_sum(proposal.joint_logs(points, log_priors))
        return WeightedRuns(n, points, scores, log_priors, logs, list(results), failures)

    def joined(self, other: WeightedRuns) -> WeightedRuns:
        points, scores, log_priors, logs = map(np.concatenate, zip(self[1:5], other[1:5]))
        lists = self.results + other.results, self.failures + other.failures
        return WeightedRuns(self.tried + other.tried, points, scores, log_priors, logs, *lists)

    @property
    def weights(self) -> Reals:
        weights = np.exp(self.logs - self.logs.max())
        return np.asarray(weights / weights.sum())

    @property
    def log_evidence(self) -> float:
        return float(log_sum(self.logs)) - log(self.tried)

    @property
    def moments(self) -> tuple[Reals, Reals]:
        """The mean and the deviation of each score."""
        mean = self.weights @ self.scores
        return mean, np.sqrt(self.weights @ (self.scores - mean) ** 2)

    @property
    def worth(self) -> float:
        """How many exact draws would do as well: overall, and for each score's mean and spread."""
        if (overall := effective_size(self.logs)) < 10:
            return overall
        mean, sd = self.moments
        squares, powers = np.minimum(((self.scores - mean) / sd) ** 2, 25), self.weights**2
        errors = powers @ squares / 1.3, powers @ (squares - 1) ** 2 / 4
        return min(overall, 1 / float(np.max(errors)))

    @property
    def tail(self) -> float:
        """Hill's estimate of the Pareto shape of the largest weights."""
        size = min(len(self.logs) / 5, 3 * sqrt(effective_size(self.logs)))
        largest = np.sort(self.logs)[-int(size) - 1 :]
        return float(np.mean(largest[1:] - largest[0])) if size > 10 else inf


def effective_size(logs: Reals) -> float:
    """How many exact draws are worth as much as draws with these log weights (Kish)."""
    weights = np.exp(logs - logs.max(initial=-inf))
    return float(weights.sum() ** 2 / (weights @ weights)) if len(logs) else 0.0
