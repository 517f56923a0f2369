"""The sum of many independent draws, right far into the tails."""

from collections.abc import Callable
from fractions import Fraction
from math import gcd, inf, isfinite, lcm, log2
from typing import Any, TypeVar, overload

import numpy as np

from bayesfold.arrays.lazy import Numbers, integers
from bayesfold.arrays.logspace import LOG_FAINT
from bayesfold.core.build import RAISE_LIMIT, certainly
from bayesfold.core.convolution import convolve_logs
from bayesfold.core.dist import Dist, derived, require_finite
from bayesfold.core.lattice import on_one_lattice
from bayesfold.core.normalising import from_logs, from_probs
from bayesfold.core.weights import proportional_to_counts
from bayesfold.errors import WrongType, checked_limit, whole_number, within_limit
from bayesfold.typevars import T

N = TypeVar("N", bound=float | Fraction)


@overload
def sum_of(d: Dist[bool], n: int, *, limit: float = ...) -> Dist[int]: ...
@overload
def sum_of(d: Dist[N], n: int, *, limit: float = ...) -> Dist[N]: ...
def sum_of(d: Dist[Any], n: int, *, limit: float = 1_000_000) -> object:
    """The sum of `n` independent draws. `limit` bounds the number of outcomes.

    >>> from bayesfold import uniform
    >>> sum_of(uniform(range(1, 7), exact=True), 2).fraction(7)
    Fraction(1, 6)
    """
    n = whole_number("the number of draws", n)
    support = require_finite(d).outcomes
    if not all(isinstance(x, (int, Fraction)) or _is_finite_float(x) for x in support):
        raise WrongType(f"sum_of needs finite numbers as outcomes, not those of {d!r:.80}")
    # Outcomes become whole steps on a lattice, where sums are exact: .1 + .2 meets .3.
    values = on_one_lattice(support)
    scale = lcm(*(x.denominator for x in values))
    whole = [int(x.numerator) * (scale // int(x.denominator)) for x in values]
    low = min(whole)
    unit = gcd(*(x - low for x in whole)) or 1
    steps = Dist(tuple((x - low) // unit for x in whole), d.weights)
    total = _sum_of_steps(steps, n, limit) if n else certainly(0)
    if any(isinstance(x, (float, np.floating)) for x in support):
        return derived(total.map(lambda k: (n * low + k * unit) / scale), d)
    if any(isinstance(x, Fraction) for x in support):
        return total.map(lambda k: Fraction(n * low + k * unit, scale))
    if isinstance(total.outcomes, Numbers) and n * max(map(abs, whole)) < 2**61:
        return Dist(Numbers(np.asarray(total.outcomes) * unit + n * low), total.weights)
    return total.map(lambda k: n * low + k * unit)


def power_by_doubling(x: T, n: int, times: Callable[[T, T], T]) -> T:
    """`x` combined with itself `n` times, by doubling."""
    result = x
    for bit in bin(n)[3:]:
        result = times(result, result)
        if bit == "1":
            result = times(result, x)
    return result


def _is_finite_float(x: object) -> bool:
    return isinstance(x, (float, np.floating, np.integer)) and isfinite(x)


def _sum_of_steps(d: Dist[int], n: int, limit: float) -> Dist[int]:
    span = max(d.outcomes)
    if span > 64 * len(d.outcomes):  # too sparse for arrays
        return _sum_of_sparse(d, n, limit)
    within_limit("the sum", n * span + 1, "outcomes", limit, RAISE_LIMIT)
    sums = integers(n * span + 1)
    if d.weights.exact:
        size = len(sums) * n * log2(d.weights.total) / 8
        within_limit(
            "the exact sum",
            size,
            "bytes",
            1500 * checked_limit(limit),
            "Use floats, or a larger limit=.",
        )
        counts = _polynomial_power(dict(zip(d.outcomes, d.weights.counts)), n)
        return Dist(*proportional_to_counts(sums, counts))
    probs, logs = np.zeros(span + 1), np.full(span + 1, -inf)
    probs[list(d.outcomes)], logs[list(d.outcomes)] = d.weights.probs(), d.weights.logs()
    if n * logs[logs > -inf].min() < LOG_FAINT:
        return from_logs(sums, power_by_doubling(logs, n, convolve_logs))
    return from_probs(
        sums, power_by_doubling(probs, n, lambda a, b: np.asarray(np.convolve(a, b), float))
    )


def _sum_of_sparse(d: Dist[int], n: int, limit: float) -> Dist[int]:
    """One draw at a time. Doubling would pair every outcome so far with every other."""
    steps = np.array(d.outcomes, np.int64 if n * max(d.outcomes) < 2**62 else object)
    sums, weights = steps, d.weights
    within_limit("the sum", n * (len(steps) - 1) + 1, "or more outcomes", limit, RAISE_LIMIT)
    for left in range(n - 1, 0, -1):
        within_limit(
            "the sum", left * len(sums) * len(steps), "or more steps", 1000 * limit, RAISE_LIMIT
        )
        within_limit(
            "the sum",
            len(sums) * len(steps),
            "pairs of outcomes",
            10 * checked_limit(limit),
            RAISE_LIMIT,
        )
        sums, codes = np.unique(np.add.outer(sums, steps).ravel(), return_inverse=True)
        within_limit("the sum", len(sums), "or more outcomes", limit, RAISE_LIMIT)
        weights = weights.cross(d.weights).merge(codes, len(sums))
    return Dist(tuple(sums.tolist()), weights)


def _polynomial_power(terms: dict[int, int], n: int) -> list[int]:
    """The coefficients of a polynomial's power, by J. C. P. Miller's recurrence."""
    rest = sorted(terms.items())[1:]
    counts = [terms[0] ** n]
    for k in range(1, n * max(terms) + 1):
        total = sum(((n + 1) * j - k) * a * counts[k - j] for j, a in rest if j <= k)
        counts.append(total // (k * terms[0]))
    return counts
