"""The sum of many independent draws, right far into the tails."""

from collections.abc import Callable
from fractions import Fraction
from math import inf, log2
from typing import Any, TypeVar, overload

import numpy as np

from bayesfold.arrays.lazy import integers
from bayesfold.arrays.logspace import LOG_FAINT
from bayesfold.core.build import RAISE_LIMIT
from bayesfold.core.convolution import Steps, convolve_logs, paired
from bayesfold.core.dist import Dist, derived, merged, require_finite
from bayesfold.core.lattice import in_steps
from bayesfold.core.normalising import from_logs, from_probs
from bayesfold.core.weights import Exact, proportional_to_counts
from bayesfold.errors import InvalidInput, checked_limit, whole_number, within_limit
from bayesfold.processes.pools import sum_of_kept
from bayesfold.typevars import T

N = TypeVar("N", bound=float | Fraction)


# fmt: off
@overload
def sum_of(d: Dist[bool], n: int, *, highest: int | None = ..., lowest: int | None = ...,
           limit: float = ...) -> Dist[int]: ...
@overload
def sum_of(d: Dist[N], n: int, *, highest: int | None = ..., lowest: int | None = ...,
           limit: float = ...) -> Dist[N]: ...
# fmt: on
def sum_of(
    d: Dist[Any],
    n: int,
    *,
    highest: int | None = None,
    lowest: int | None = None,
    limit: float = 1_000_000,
) -> object:
    """The sum of `n` independent draws, or of only the highest or the lowest so many.

    `limit` bounds the number of outcomes.

    >>> from bayesfold import uniform
    >>> die = uniform(range(1, 7), exact=True)
    >>> sum_of(die, 2).fraction(7), sum_of(die, 4, highest=3).fraction(18)
    (Fraction(1, 6), Fraction(7, 432))
    """
    n = whole_number("the number of draws", n)
    kept = _number_kept(n, highest, lowest)
    lattice, (values,) = in_steps(require_finite(d).outcomes)
    steps = Steps(values, d.weights)
    if not kept:
        total = Steps((0,), Exact([1]))
    elif kept < n:
        total = sum_of_kept(steps, n, kept, lowest is None, checked_limit(limit))
    else:
        total = (_sum_of_sparse if steps.sparse else _sum_of_dense)(steps, n, checked_limit(limit))
    sums = lattice._replace(origin=kept * lattice.origin).numbers(total.values)
    return derived((merged if lattice.kind is float else Dist)(sums, total.weights), d)


def power_by_doubling(x: T, n: int, times: Callable[[T, T], T]) -> T:
    """`x` combined with itself `n` times, by doubling."""
    result = x
    for bit in bin(n)[3:]:
        result = times(result, result)
        if bit == "1":
            result = times(result, x)
    return result


def _number_kept(n: int, highest: int | None, lowest: int | None) -> int:
    if highest is not None and lowest is not None:
        raise InvalidInput("keep the highest draws or the lowest, not both")
    kept = highest if highest is not None else lowest if lowest is not None else n
    if whole_number("the number of draws to keep", kept) > n:
        raise InvalidInput(f"{kept} draws cannot be kept out of {n}")
    return int(kept)


def _sum_of_dense(d: Steps, n: int, limit: float) -> Steps:
    within_limit("the sum", n * d.span + 1, "outcomes", limit, RAISE_LIMIT)
    sums = integers(n * d.span + 1)
    if d.weights.exact:
        size = len(sums) * n * log2(d.weights.total) / 8
        advice = "Use floats, or a larger limit=."
        within_limit("the exact sum", size, "bytes", 1500 * limit, advice)
        counts = _polynomial_power(dict(zip(d.values, d.weights.counts)), n)
        return Steps(*proportional_to_counts(sums, counts))
    if n * (logs := d.weights.logs()).min() < LOG_FAINT:
        total = from_logs(sums, power_by_doubling(d.laid_out(logs, -inf), n, convolve_logs))
    else:
        probs = d.laid_out(d.weights.probs(), 0)
        total = from_probs(
            sums, power_by_doubling(probs, n, lambda a, b: np.asarray(np.convolve(a, b), float))
        )
    return Steps(total.outcomes, total.weights)


def _sum_of_sparse(d: Steps, n: int, limit: float) -> Steps:
    """One draw at a time. Doubling would pair every outcome so far with every other."""
    size, total = len(d.values), Steps((0,), Exact([1]))
    within_limit("the sum", n * (size - 1) + 1, "or more outcomes", limit, RAISE_LIMIT)
    for left in range(n, 0, -1):
        work = left * len(total.values) * size
        within_limit("the sum", work, "or more steps", 1000 * limit, RAISE_LIMIT)
        total = paired(total, d, 10 * limit, RAISE_LIMIT)
        within_limit("the sum", len(total.values), "or more outcomes", limit, RAISE_LIMIT)
    return total


def _polynomial_power(terms: dict[int, int], n: int) -> list[int]:
    """The coefficients of a polynomial's power, by J. C. P. Miller's recurrence."""
    rest = sorted(terms.items())[1:]
    counts = [terms[0] ** n]
    for k in range(1, n * max(terms) + 1):
        total = sum(((n + 1) * j - k) * a * counts[k - j] for j, a in rest if j <= k)
        counts.append(total // (k * terms[0]))
    return counts
