"""What a likelihood says of each hypothesis: exact fractions, or else logarithms."""

from collections.abc import Sequence
from fractions import Fraction
from operator import mul
from typing import TypeAlias

import numpy as np

from bayesfold.arrays.logspace import Reals, log_of, log_times


class Fractions(tuple[Fraction, ...]):
    """Scores that no float went into."""

    __slots__ = ()


Logs: TypeAlias = Sequence[float] | Reals
Scores: TypeAlias = Fractions | Logs


def in_logs(scores: Scores) -> Logs:
    """The scores as logarithms."""
    return list(map(log_of, scores)) if isinstance(scores, Fractions) else scores


def multiplied(a: Scores, b: Scores) -> Scores:
    """The product, hypothesis by hypothesis."""
    if isinstance(a, Fractions) and isinstance(b, Fractions):
        return Fractions(map(mul, a, b))
    return log_times(in_logs(a), in_logs(b))


def raised(scores: Scores, power: float) -> Scores:
    """Each score to a positive power."""
    if power == 1:
        return scores
    if isinstance(scores, Fractions) and not power % 1:
        return Fractions(score ** int(power) for score in scores)
    return np.multiply(in_logs(scores), float(power))
