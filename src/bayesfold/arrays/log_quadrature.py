"""Integrals and sums of a positive function, in logarithms, however small they are.

Each interval is cut into pieces until two nested Clenshaw-Curtis rules agree on every piece that
matters. Their nodes include the ends, so a steep tail always shows as a disagreement.
"""

from collections.abc import Callable
from functools import cache
from math import inf, log, pi
from typing import TypeAlias

import numpy as np

from bayesfold.arrays.indexing import chunks
from bayesfold.arrays.logspace import Codes, Reals, log_sum_by
from bayesfold.errors import within_limit

# The function's logarithm at `x[piece, node]`, given the interval that each piece belongs to.
LogFunctionAt: TypeAlias = Callable[[Reals, Codes], Reals]

_NODES = (1 - np.cos(np.linspace(0, pi, 33))) / 2
_LOG_TOLERANCE = log(1e-11)
_MAX_PIECES = 2_000_000


def log_integrals(log_f: LogFunctionAt, low: Reals, high: Reals, *, whole: bool) -> Reals:
    """Each integral from `low` to `high`; or if `whole`, each sum from `low + 1` to `high`."""
    ends = np.array([low, high], float)
    with np.errstate(all="ignore"):
        # An endless interval is cut so far out that little but a formula's overflow lies beyond.
        reach = np.minimum(1e150 * np.maximum(np.abs(ends).min(axis=0), 1), 8e307)
        ends = np.where(np.isinf(ends), np.sign(ends) * reach, ends)
        parts = [
            _refined(log_f, ends[:, part], part.start, whole) for part in chunks(len(low), 512)
        ]
    return np.concatenate([np.empty(0), *parts])


def rank_of(x: Reals) -> Codes:
    """Each float's place in the order of all floats."""
    return np.abs(x).view(np.int64) * np.where(x < 0, -1, 1)


def float_at(rank: Codes) -> Reals:
    """The inverse of `rank_of`."""
    return np.asarray(np.abs(rank).view(float) * np.where(rank < 0, -1, 1))


def _refined(log_f: LogFunctionAt, ends: Reals, first: int, whole: bool) -> Reals:
    size = ends.shape[1]
    # A piece is a column: its two ends, its interval, its log integral, and the log of its error.
    new, pieces = np.vstack([ends, np.arange(size)]), np.empty((5, 0))
    while True:
        new = new[:, new[0] < new[1]]
        found = [_measured(log_f, new[:, cut], first, whole) for cut in chunks(len(new[0]), 2048)]
        pieces = np.hstack([pieces, *found])
        owners = pieces[2].astype(np.intp)
        totals = log_sum_by(owners, pieces[3], size)
        rough = pieces[4] > totals[owners] + _LOG_TOLERANCE
        if not rough.any():
            return totals
        new, pieces = _split(pieces[:, rough], whole), pieces[:, ~rough]
        advice = "The law is too wide or too rough; give it find_log_cdf and find_log_sf."
        within_limit("the integral", len(new[0]) + len(pieces[0]), "pieces", _MAX_PIECES, advice)


def _measured(log_f: LogFunctionAt, pieces: Reals, first: int, whole: bool) -> Reals:
    low, high, owners = pieces[:, :, None]
    width = high - low
    x, short = low + width * _NODES, np.zeros(len(low), bool)
    if whole:
        short, steps = width[:, 0] <= len(_NODES), np.arange(1, len(_NODES) + 1)
        x = np.clip(np.where(short[:, None], low + steps, np.ceil(x)), low + 1, high)
    else:  # a node on an end would see a pole, or the next bin of a histogram
        x = np.clip(x, np.nextafter(low, high), np.nextafter(high, low))
    logs = np.fmax(log_f(x, first + owners.astype(np.intp)), -inf)  # NaN is an overflow far out
    top = logs.max(axis=1, initial=-1e308)
    values = np.exp(logs - top[:, None])
    fine, coarse = values @ _weights(32), values[:, ::2] @ _weights(16)
    if whole:
        fine[short] = coarse[short] = (values * (steps <= width) / width)[short].sum(axis=1)
    # No cut can help with what comes from rounding the nodes, or their logarithms.
    noise = 32 * np.spacing(np.maximum(-low, high)[:, 0]) / width[:, 0] + 4e-15 * np.abs(top)
    error = np.where(np.abs(fine - coarse) > noise * fine, np.abs(fine - coarse), 0)
    return np.vstack([pieces, np.log([fine, error]) + (top + np.log(width[:, 0]))])


def _split(pieces: Reals, whole: bool) -> Reals:
    """Cut in quarters both by length and by order of magnitude, which soon finds any scale."""
    (low, high, owners), quarters = pieces[:3], np.arange(1, 4)[:, None]
    by_rank = float_at(rank_of(low) // 4 * (4 - quarters) + rank_of(high) // 4 * quarters)
    cuts = np.sort([low, *(low + (high - low) / 4 * quarters), *by_rank, high], axis=0)
    cuts = np.clip(np.floor(cuts) if whole else cuts, low, high)
    return np.array([cuts[:-1].ravel(), cuts[1:].ravel(), np.tile(owners, len(cuts) - 1)])


@cache
def _weights(gaps: int) -> Reals:
    waves = np.arange(1, gaps // 2 + 1)[:, None]
    terms = np.cos(2 * pi * waves * np.arange(gaps + 1) / gaps) / (4 * waves**2 - 1)
    weights: Reals = (1 - 2 * terms.sum(axis=0) + terms[-1]) / gaps
    weights[[0, -1]] /= 2
    return weights
