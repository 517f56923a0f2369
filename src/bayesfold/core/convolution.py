"""The weights of a sum of two independent whole numbers, right far into the tails."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from bayesfold.arrays.lazy import Numbers, compact, integers
from bayesfold.arrays.logspace import Reals, logs_of
from bayesfold.core.weights import Weights, proportional_to_counts, proportional_to_logs
from bayesfold.errors import within_limit

# The product of two weights that each lie within this many nats of their band's top is a float.
_BAND = 300.0
_FEW_PAIRS = 10_000


class Steps(NamedTuple):
    """Distinct whole numbers, of which the least is 0, with their weights."""

    values: Sequence[int]
    weights: Weights

    @property
    def span(self) -> int:
        return max(self.values)

    @property
    def sparse(self) -> bool:
        """Whether an array with a place for each number would be mostly empty."""
        return self.span > 64 * len(self.values)

    def laid_out(self, weights: Reals, elsewhere: float) -> Reals:
        """That array."""
        array = np.full(self.span + 1, elsewhere, float)
        array[np.asarray(self.values)] = weights
        return array


def convolved(a: Steps, b: Steps) -> Steps:
    """The sum of one draw from each."""
    advice = "Round the outcomes, or use fewer."
    if a.sparse or b.sparse or len(a.values) * len(b.values) <= _FEW_PAIRS:
        return paired(a, b, 10_000_000 + max(len(a.values), len(b.values)), advice)
    sums = integers(a.span + b.span + 1)
    if a.weights.exact and b.weights.exact:
        slot = slot_for(a.weights.total * b.weights.total)
        within_limit("the exact sum", len(sums) * slot, "bytes", 1e7, "Use floats.")
        counts = packed(a.values, a.weights.counts, slot) * packed(b.values, b.weights.counts, slot)
        return Steps(*proportional_to_counts(sums, unpacked(counts, slot)))
    within_limit("the sum", a.span * b.span, "pairs of outcomes", 1e11, advice)
    logs = convolve_logs(a.laid_out(a.weights.logs(), -inf), b.laid_out(b.weights.logs(), -inf))
    return Steps(*proportional_to_logs(sums, logs))


def paired(a: Steps, b: Steps, limit: float, advice: str) -> Steps:
    """`convolved`, by adding each value to each."""
    within_limit("the sum", len(a.values) * len(b.values), "pairs of outcomes", limit, advice)
    kind = np.int64 if a.span + b.span < 2**62 else object
    pairs = np.add.outer(np.array(a.values, kind), np.array(b.values, kind))
    sums, codes = np.unique(pairs.ravel(), return_inverse=True)
    values = tuple(sums.tolist()) if kind is object else compact(Numbers[int](sums))
    return Steps(values, a.weights.cross(b.weights).merge(codes, len(sums)))


def slot_for(count: int) -> int:
    """How many bytes hold any count up to this one."""
    return count.bit_length() // 8 + 1


def packed(powers: Sequence[int], counts: Sequence[int], slot: int) -> int:
    """A polynomial as one integer, with so many bytes for each coefficient."""
    terms = dict(zip(powers, counts))
    slots = (terms.get(power, 0).to_bytes(slot, "little") for power in range(max(powers) + 1))
    return int.from_bytes(b"".join(slots), "little")


def unpacked(polynomial: int, slot: int) -> list[int]:
    """Its coefficients, from the constant to the last that is not zero."""
    slots = polynomial.to_bytes(-(-polynomial.bit_length() // 8), "little")
    return [int.from_bytes(slots[i : i + slot], "little") for i in range(0, len(slots), slot)]


def convolve_logs(a: Reals, b: Reals) -> Reals:
    """Convolve band by band. An FFT's rounding would drown the tails."""
    result = np.full(len(a) + len(b) - 1, -inf)
    bands = _bands(b)
    for start, top, values in _bands(a):
        for other_start, other_top, others in bands:
            logs = logs_of(np.convolve(values, others)) + (top + other_top)
            window = result[start + other_start :][: len(logs)]
            np.logaddexp(window, logs, out=window)
    return result


def _bands(logs: Reals) -> list[tuple[int, float, Reals]]:
    """Stretches of weights of like size: where each starts, its top, and its scaled values."""
    levels = np.floor(-logs / _BAND)
    bands = []
    for level in np.unique(levels[levels < inf]):
        members = np.flatnonzero(levels == level)
        for run in np.split(members, np.flatnonzero(np.diff(members) > 64) + 1):
            top, values = logs[run].max(), np.zeros(run[-1] - run[0] + 1)
            values[run - run[0]] = np.exp(logs[run] - top)
            bands.append((int(run[0]), float(top), values))
    return bands
