"""Multiplying a belief by a likelihood: the arithmetic under Bayes' rule."""

from math import inf
from typing import TypeVar

import numpy as np

from bayesfold.arrays.lazy import FEW, compact, subset
from bayesfold.arrays.logspace import log_of, log_sum
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Weighing
from bayesfold.core.normalising import from_logs
from bayesfold.core.weights import Exact, Floats, Scores, Vector, log_array
from bayesfold.core.weights import over_common_denominator as whole
from bayesfold.errors import InvalidDistribution

H = TypeVar("H")


def reweighed(prior: Dist[H], lik: Weighing) -> Dist[H] | None:
    """The prior times the likelihood, normalised; None if nothing is left."""
    support, weights = compact(prior._outcomes), prior._weights
    scores = lik._scores(support, exact=isinstance(weights, Exact))
    if isinstance(scores, tuple) and isinstance(weights, Exact):
        counts = [count * score for count, score in zip(weights.counts, whole(scores))]
        if not all(counts):
            support = subset(support, [i for i, count in enumerate(counts) if count])
        return Dist(support, Exact([count for count in counts if count])) if support else None
    logs, before = log_scores(scores), weights.floats().logs()
    # The likelihood's top comes off first, or a vast one would round the prior away.
    if isinstance(logs, list) and len(logs) <= FEW and -inf < min(logs) <= (top := max(logs)) < inf:
        return Dist(support, Floats.from_logs([p + (log - top) for p, log in zip(before, logs)]))
    array = np.asarray(logs)
    if (top := array.max()) == inf:
        culprit = support[int(array.argmax())]
        raise InvalidDistribution(
            f"the likelihood of {culprit!r} is infinite; move it off the edge"
        )
    if top == -inf:
        return None
    array = array - top
    array += before
    return from_logs(support, array)


def log_total(prior: Dist[H], lik: Weighing) -> float:
    """The logarithm of the sum of the prior times the likelihood."""
    logs = log_scores(lik._scores(prior._outcomes, exact=False))
    return float(log_sum(log_array(prior._weights) + logs))


def log_scores(scores: Scores) -> Vector:
    """The scores as logarithms."""
    return [log_of(score) for score in scores] if isinstance(scores, tuple) else scores
