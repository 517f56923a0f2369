"""The loops over time in a hidden Markov model: kernels that Numba can also compile.

Positive chances are lifted to `FLOOR`, so no product underflows and a zero is a true zero. That
is invisible in any value that is at least `TRUSTED`. A sweep that meets a smaller one gives up,
and is done again in logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesfold.compiled import Kernel
from bayesfold.dist.logspace import Codes, Reals

FLOOR, TRUSTED = 1e-100, 1e-80


class Seen(NamedTuple):
    """Sequences of observations, end to end."""

    chances: Reals  # [value, state]: the chance of each distinct observation, or its logarithm
    codes: Codes  # which value was seen at each time
    bounds: Codes  # where each sequence starts, and then where the last one stops


def sweep(
    seen: Seen, first: Reals, moves: Reals, backwards: bool, kept: Reals
) -> tuple[float, int]:
    """Weigh by what was seen, move, and rescale. Gives the log probability and where it failed.

    Row t of `kept`, if it has rows, gets the weights before the observation at t. So a forward
    sweep keeps predictions, and one over the transposed moves keeps the backward messages.
    The log probability is NaN where the sweep gave up.
    """
    size, total, product = len(first), 0.0, 1.0
    here, ahead = np.empty(size), np.empty(size)
    for s in range(len(seen.bounds) - 1):
        start, stop = seen.bounds[s], seen.bounds[s + 1]
        for i in range(size):
            here[i] = first[i]
        for step in range(stop - start):
            t = np.uintp(stop - 1 - step if backwards else start + step)
            code, mass = np.uintp(seen.codes[t]), 0.0
            for i in range(size if len(kept) else 0):
                kept[t, i] = here[i]
            for j in range(size):
                ahead[j] = 0.0
            for i in range(size):
                weight = here[i] * seen.chances[code, i]
                mass += weight
                for j in range(size):
                    ahead[j] += weight * moves[i, j]
            if mass == 0:
                return -math.inf, int(t)
            faint, scale = mass < TRUSTED, 1 / mass
            for j in range(size):
                faint |= (ahead[j] > 0) & (ahead[j] < TRUSTED)
                here[j] = ahead[j] * scale
            if faint:
                return math.nan, int(t)
            product *= mass
            if product < 1e-200:  # one logarithm serves hundreds of steps
                total, product = total + math.log(product), 1.0
    return total + math.log(product), -1


def sweep_logs(
    seen: Seen, first: Reals, moves: Reals, backwards: bool, kept: Reals
) -> tuple[float, int]:
    """`sweep`, with every number a logarithm."""
    size, total = len(first), 0.0
    here, weights, terms = np.empty(size), np.empty(size), np.empty(size)
    for s in range(len(seen.bounds) - 1):
        start, stop = seen.bounds[s], seen.bounds[s + 1]
        for i in range(size):
            here[i] = first[i]
        for step in range(stop - start):
            t = stop - 1 - step if backwards else start + step
            for i in range(size):
                weights[i] = here[i] + seen.chances[seen.codes[t], i]
                if len(kept):
                    kept[t, i] = here[i]
            mass = _log_sum(weights)
            if mass == -math.inf:
                return mass, t
            total += mass
            for j in range(size):
                for i in range(size):
                    terms[i] = weights[i] + moves[i, j]
                here[j] = _log_sum(terms) - mass
    return total, -1


def _log_sum(logs: Reals) -> float:
    top, total = -math.inf, 0.0
    for log in logs:
        top = max(top, log)
    for log in logs:
        if log > top - 40:  # anything smaller is lost in rounding
            total += math.exp(log - top) if log < top else 1.0
    return top + math.log(total) if total > 1 else top


def combine(seen: Seen, before: Reals, after: Reals, pairs: Reals) -> tuple[float, float]:
    """Turn `before` into each state's posterior. Gives the least total, and least positive term.

    `after` has no rows when filtering. If `pairs` has rows, then `pairs * moves` ends as the
    expected count of each move.
    """
    size, least_total, least = before.shape[1], 1.0, 1.0
    earlier, now, onward = np.zeros(size), np.empty(size), np.empty(size)
    for s in range(len(seen.bounds) - 1):
        for t in range(np.uintp(seen.bounds[s]), np.uintp(seen.bounds[s + 1])):
            code, mass, total = np.uintp(seen.codes[t]), 0.0, 0.0
            for i in range(size):
                onward[i] = seen.chances[code, i] * (after[t, i] if len(after) else 1.0)
                now[i] = before[t, i] * seen.chances[code, i]
                term = before[t, i] * onward[i]
                mass, total = mass + now[i], total + term
                least = term if 0 < term < least else least
            least_total, scale = min(least_total, total), 1 / total
            for i in range(size):
                before[t, i] *= onward[i] * scale
            if len(pairs):
                for i in range(size if t > seen.bounds[s] else 0):
                    weight = earlier[i] * scale
                    for j in range(size):
                        pairs[i, j] += weight * onward[j]
                for i in range(size):
                    earlier[i] = now[i] / mass
    return least_total, least


def best_path(seen: Seen, first: Reals, moves: Reals, scores: Reals, path: Codes) -> float:
    """Viterbi's algorithm, in logarithms. Only maxima are kept, so the hot loop has no branch."""
    size, steps = len(first), len(path)
    best = first.copy()
    for t in range(steps):
        code = np.uintp(seen.codes[t])
        for i in range(size):
            scores[t, i] = best[i] + seen.chances[code, i]
            best[i] = -math.inf
        for i in range(size):
            score = scores[t, i]
            for j in range(size):
                candidate = score + moves[i, j]
                best[j] = candidate if candidate > best[j] else best[j]
    total, state = 0.0, 0
    for t in range(steps - 1, -1, -1):
        top, later = -math.inf, np.uintp(state)
        for i in range(size):
            candidate = scores[t, i] + (moves[i, later] if t < steps - 1 else 0.0)
            state, top = (i, candidate) if candidate > top else (state, top)
        path[t], total = state, top if t == steps - 1 else total
    return total


def add_rows(rows: Reals, codes: Codes, sums: Reals) -> None:
    """Add each row to the sum for its code."""
    for t in range(len(codes)):
        code = np.uintp(codes[t])
        for i in range(rows.shape[1]):
            sums[code, i] += rows[t, i]


def walk(ends: Reals, uniforms: Reals, path: Codes) -> None:
    """Random states. Each row of `ends` is a state's cumulative moves, and the last the start's."""
    state = len(ends) - 1
    for t in range(len(path)):
        following = 0
        while ends[state, following] <= uniforms[t]:
            following += 1
        path[t] = state = following


SWEEP, SWEEP_LOGS, COMBINE = Kernel(sweep), Kernel(sweep_logs), Kernel(combine)
BEST_PATH, ADD_ROWS, WALK = Kernel(best_path), Kernel(add_rows), Kernel(walk)
