"""From raw weights to a `Dist`: check them, drop the zeros, and divide by the sum."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import compress
from math import fsum, inf
from numbers import Real
from typing import TypeVar, cast

import numpy as np

from bayesfold.arrays.lazy import FEW, Numbers, subset
from bayesfold.arrays.logspace import FAINT, Reals, Weight, log_of, unboxed
from bayesfold.core.dist import Dist
from bayesfold.core.weights import Exact, Floats, Vector, listed, over_common_denominator
from bayesfold.data.labels import abridged
from bayesfold.errors import InvalidDistribution

T = TypeVar("T")
_BUILT_IN = frozenset({float, int})


def from_weights(outcomes: Sequence[T], weights: Sequence[Weight]) -> Dist[T]:
    """The `Dist` with these weights, once they are checked and the zeros dropped."""
    if weights and _BUILT_IN.issuperset(map(type, weights)):
        numbers = cast("list[float]", weights)
        if (least := min(numbers)) > FAINT and max(numbers) < 1e200:
            total = fsum(numbers)
            if least > FAINT * total:  # the everyday case; NaN fails the test
                scale = 1.0 if abs(total - 1) < 1e-15 and max(numbers) < 1 else total
                probs = [weight / scale for weight in numbers]
                return Dist(outcomes, Floats(probs if len(probs) <= FEW else np.array(probs)))
    weights = list(map(unboxed, weights))
    for x, weight in zip(outcomes, weights):
        if not is_weight(weight):
            raise InvalidDistribution(
                f"the weight of {x!r} is {weight!r}; it must be a finite number, zero or more"
            )
    keep = [i for i, weight in enumerate(weights) if weight]
    if not keep:
        raise no_weight(outcomes)
    positive = [weights[i] for i in keep]
    support = outcomes if len(keep) == len(outcomes) else subset(outcomes, keep)
    if all(isinstance(w, (Fraction, int)) for w in positive) and Fraction in map(type, weights):
        return Dist(support, Exact(over_common_denominator(cast("list[Fraction]", positive))))
    return Dist(support, _normalised(positive))


def from_probs(outcomes: Sequence[T], probs: Vector) -> Dist[T]:
    """The `Dist` with weights that were computed here: none is faint, though some may be zero."""
    if len(probs) > FEW:
        live = np.flatnonzero(probs)
        support = outcomes if len(live) == len(probs) else subset(outcomes, live)
        return Dist(support, Floats.of(np.asarray(probs)[live], list))
    few = listed(probs)
    if 0.0 in few:
        outcomes, few = tuple(compress(outcomes, few)), list(filter(None, few))
    total = sum(few)
    return Dist(outcomes, Floats([p / total for p in few]))


def from_logs(outcomes: Sequence[T], logs: Reals) -> Dist[T]:
    """The `Dist` whose weights have these logarithms. The array is used up."""
    if not len(logs) or (top := logs.max()) == -inf:
        raise no_weight(outcomes)
    if not top < inf:
        x = outcomes[int(np.argmin(logs < inf))]
        raise InvalidDistribution(
            f"the weight of {x!r} is {top}; on_grid copes with a density that is infinite there"
        )
    if (least := logs.min()) == -inf:
        live = logs > -inf
        start, size = int(live.argmax()), np.count_nonzero(live)
        if isinstance(outcomes, Numbers) and size > FEW and live[start : start + size].all():
            # Often only a grid's ends are ruled out, and then nothing need be copied.
            outcomes, logs = outcomes[start : start + size], logs[start : start + size]
        else:
            outcomes, logs = subset(outcomes, np.flatnonzero(live)), logs[live]
        least = logs.min()
    if len(logs) <= FEW:
        return Dist(outcomes, Floats.from_logs(logs))
    return Dist(outcomes, Floats.from_spare_logs(logs, least, top))


def is_weight(weight: Weight) -> bool:
    """Whether it is a finite number, zero or more."""
    if isinstance(weight, Fraction):
        return weight.numerator >= 0
    numeric = isinstance(weight, (float, int, Real, Decimal, np.bool_))
    return numeric and weight == weight and 0 <= weight < inf


def _normalised(weights: list[Weight]) -> Floats:
    def logs() -> list[float]:
        return [log_of(weight) for weight in weights]

    if max(weights) < 1e200:
        numbers = [float(weight) for weight in weights]
        total = fsum(numbers)
        if total > 0.5 or min(numbers) > FAINT:
            return Floats.of(numbers, lambda: [log - log_of(total) for log in logs()])
    return Floats.from_logs(logs())


def no_weight(outcomes: Sequence[object]) -> InvalidDistribution:
    """The error for outcomes of which none has any weight."""
    if not outcomes:
        return InvalidDistribution("there are no outcomes; a distribution needs at least one")
    shown = abridged(outcomes, 5, repr)
    return InvalidDistribution(f"every weight is zero, for {shown}")
