"""The two kinds of weights that a `Dist` is written over: `Exact` and `Floats`.

Both hold positive probabilities that sum to 1, and both offer the same few operations:
`take` conditions, `merge` adds, and `chain` and `cross` multiply.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from fractions import Fraction
from math import exp, gcd, lcm, log
from operator import add, mul
from typing import TypeAlias, TypeVar

import numpy as np

from bayesfold.arrays.lazy import FEW, Positions
from bayesfold.arrays.logspace import FAINT, Reals, decimal_of, exps_of, log_sum_by

Vector: TypeAlias = list[float] | Reals
# What a likelihood says of each hypothesis: a tuple of exact values, or a vector of logarithms.
Scores: TypeAlias = tuple[Fraction, ...] | Vector
_Number = TypeVar("_Number", int, float)


class Exact:
    """Whole numbers over their total, in lowest terms."""

    __slots__ = ("counts", "total")

    def __init__(self, counts: list[int]) -> None:
        common = gcd(*counts)
        self.counts = counts if common == 1 else [count // common for count in counts]
        self.total = sum(self.counts)

    def __len__(self) -> int:
        return len(self.counts)

    def prob(self, i: int) -> float:
        return self.counts[i] / self.total

    def log(self, i: int) -> float:
        p = self.counts[i] / self.total
        return log(p) if p > FAINT else log(self.counts[i]) - log(self.total)

    def floats(self) -> Floats:
        probs = [count / self.total for count in self.counts]
        return Floats.of(probs, lambda: [self.log(i) for i in range(len(self))])

    def scalars(self) -> list[Fraction]:
        return [Fraction(count, self.total) for count in self.counts]

    def keys(self) -> Sequence[Hashable]:
        return self.scalars()

    def take(self, keep: Positions) -> Exact:
        return Exact([self.counts[i] for i in keep])

    def merge(self, codes: Positions, groups: int) -> Exact:
        return Exact(_sum_by(codes, self.counts, [0] * groups))

    def chain(self, inners: Sequence[Weights]) -> Weights:
        exact = [inner for inner in inners if isinstance(inner, Exact)]
        if len(exact) < len(inners):
            return self.floats().chain(inners)
        common = lcm(*{inner.total for inner in exact})
        scales = [count * (common // inner.total) for count, inner in zip(self.counts, exact)]
        return Exact([scale * n for scale, inner in zip(scales, exact) for n in inner.counts])

    def cross(self, other: Weights) -> Weights:
        if isinstance(other, Floats):
            return self.floats().cross(other)
        return Exact([m * n for m in self.counts for n in other.counts])


class Floats:
    """Plain probabilities, with their logarithms beside them whenever one is faint."""

    __slots__ = ("faint_logs", "probs")

    def __init__(self, probs: Vector, faint_logs: Vector | None = None) -> None:
        self.probs = probs
        self.faint_logs = faint_logs

    @staticmethod
    def of(probs: Vector, logs: Callable[[], Vector]) -> Floats:
        """From weights whose sum is a float. `logs` is called only if one is faint."""
        probs = _fitted(probs)
        if isinstance(probs, list):
            least, most, total = min(probs), max(probs), sum(probs)
        else:
            least, most, total = probs.min(), probs.max(), probs.sum()
        # Dividing only on real drift keeps typed weights as typed, and the monad's laws exact.
        if abs(total - 1) > 1e-14 or most > 1 or len(probs) == 1:
            probs = [p / total for p in probs] if isinstance(probs, list) else probs / total
        return Floats(probs, _fitted(logs()) if least < FAINT * max(total, 1) else None)

    @staticmethod
    def from_logs(logs: Vector) -> Floats:
        """From finite logarithms of weights on any scale."""
        logs = _fitted(logs)
        if isinstance(logs, list):
            top = max(logs)
            scaled = [exp(x - top) for x in logs]
            total = sum(scaled)
            few = [p / total for p in scaled]
            return Floats(few, [x - top - log(total) for x in logs] if min(few) < FAINT else None)
        return Floats.from_spare_logs(logs.copy(), logs.min(), logs.max())

    @staticmethod
    def from_spare_logs(logs: Reals, least: float, top: float) -> Floats:
        """`from_logs` for a long array that may be overwritten, given its extremes."""
        logs -= top
        probs = np.exp(logs) if least - top > -700 else exps_of(logs)
        total = probs.sum()
        probs /= total
        if exp(least - top) / total > 2 * FAINT:
            return Floats(probs)
        logs -= log(total)
        return Floats(probs, logs)

    def __len__(self) -> int:
        return len(self.probs)

    def prob(self, i: int) -> float:
        return float(self.probs[i])

    def log(self, i: int) -> float:
        return log(self.probs[i]) if self.faint_logs is None else float(self.faint_logs[i])

    def logs(self) -> Vector:
        if self.faint_logs is not None:
            return self.faint_logs
        return list(map(log, self.probs)) if isinstance(self.probs, list) else np.log(self.probs)

    def floats(self) -> Floats:
        return self

    def scalars(self) -> list[Decimal]:
        probs = enumerate(listed(self.probs))
        return [Decimal(p) if p >= FAINT else decimal_of(self.log(i)) for i, p in probs]

    def keys(self) -> Sequence[Hashable]:
        # A faint weight's logarithm is negative, so it never equals a probability.
        return [p if p >= FAINT else self.log(i) for i, p in enumerate(listed(self.probs))]

    def take(self, keep: Positions) -> Floats:
        if self.faint_logs is not None:
            return Floats.from_logs(taken(self.faint_logs, keep))
        return Floats.of(taken(self.probs, keep), list)

    def merge(self, codes: Positions, groups: int) -> Floats:
        sums: Vector
        if isinstance(self.probs, list):
            sums = _sum_by(codes, self.probs, [0.0] * groups)
        else:
            sums = np.asarray(np.bincount(codes, self.probs, groups), float)
        return Floats.of(
            sums, lambda: log_sum_by(np.asarray(codes), np.asarray(self.logs()), groups)
        )

    def chain(self, inners: Sequence[Weights]) -> Floats:
        parts = [inner.floats() for inner in inners]
        return Floats.of(
            _spread(mul, self.probs, [part.probs for part in parts]),
            lambda: _spread(add, self.logs(), [part.logs() for part in parts]),
        )

    def cross(self, other: Weights) -> Floats:
        part = other.floats()
        return Floats.of(
            np.multiply.outer(self.probs, part.probs).ravel(),
            lambda: np.add.outer(self.logs(), part.logs()).ravel(),
        )


Weights: TypeAlias = Exact | Floats


def over_common_denominator(weights: Sequence[Fraction | int]) -> list[int]:
    """Whole numbers in the same proportions."""
    common = lcm(*{weight.denominator for weight in weights})
    return [weight.numerator * (common // weight.denominator) for weight in weights]


def prob_array(weights: Weights) -> Reals:
    """The probabilities, as an array that must not be written to."""
    return np.asarray(weights.floats().probs)


def log_array(weights: Weights) -> Reals:
    """Their logarithms, as an array that must not be written to."""
    return np.asarray(weights.floats().logs())


def listed(vector: Vector) -> list[float]:
    """The vector as Python floats."""
    return vector if isinstance(vector, list) else vector.tolist()


def taken(vector: Vector, keep: Positions) -> Vector:
    """The entries at these positions."""
    return [vector[i] for i in keep] if isinstance(vector, list) else vector[keep]


def _fitted(vector: Vector) -> Vector:
    return listed(vector) if len(vector) <= FEW else np.asarray(vector, float)


def _sum_by(codes: Positions, terms: list[_Number], sums: list[_Number]) -> list[_Number]:
    for code, term in zip(codes, terms):
        sums[code] += term
    return sums


def _spread(op: Callable[[float, float], float], outer: Vector, inners: list[Vector]) -> Vector:
    """Combine each outer entry with every entry of its own inner vector."""
    if all(type(inner) is list for inner in inners):
        return [op(p, q) for p, inner in zip(listed(outer), inners) for q in inner]
    repeated = np.repeat(outer, list(map(len, inners)))
    (np.multiply if op is mul else np.add)(repeated, np.concatenate(inners), out=repeated)
    return repeated
