"""Scoring one short sequence in plain Python, where each call to NumPy would cost more."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial
from math import inf, log
from typing import TypeAlias

import numpy as np

from bayesfold.arrays.grams import Grams, key_of
from bayesfold.arrays.logspace import Reals, logs_of
from bayesfold.sequences.markov.levels import Level, Levels
from bayesfold.sequences.markov.openings import Openings

_Lookup: TypeAlias = Callable[[int, float], float]  # as `dict.get`
# A dict is several times as quick as a search, but takes 100 bytes for each run.
_MOST_HASHED = 300_000
_RUNS_PER_SYMBOL = 500  # that are worked out together in the time of one alone


def short_scorer(
    levels: Levels, openings: Openings | None, ends: bool
) -> Callable[[list[int]], float]:
    """The log probability of a sequence's codes, as a function. Its runs must fit in numbers."""
    # Each run is worked out when asked for, until that has cost as much as working out them all.
    scorer = cache(partial(_scorer, levels, openings, ends))
    patience = len(levels.levels[-1].runs.keys) // _RUNS_PER_SYMBOL

    def score(codes: list[int]) -> float:
        nonlocal patience
        patience -= len(codes) + 1
        return scorer(patience < 0)(codes)

    return score


def _scorer(
    levels: Levels, openings: Openings | None, ends: bool, at_once: bool
) -> Callable[[list[int]], float]:
    base, order, lookup = levels.base, levels.order, partial(_lookup, at_once=at_once)
    span, even, unseen = base**order, -log(base), 0.0 if levels.smoothed else -inf

    def table(level: Level) -> tuple[int, _Lookup, _Lookup]:
        runs, _, contexts, spared, totals = level
        return (
            base**runs.length,
            lookup(runs, lambda part: np.log(levels.probs(runs.part(part).letters()))),
            lookup(contexts, lambda part: logs_of(spared[part] / totals[part])),
        )

    def steps(run: int, codes: list[int], asked: list[tuple[int, _Lookup, _Lookup]]) -> float:
        """The longest run that was seen, times what each longer context spared."""
        total = 0.0
        for code in codes:
            run = run % span * base + code
            for size, seen, spared in asked:
                if (found := seen(run % size, 1.0)) < 1.0:  # as every log probability is
                    total += found
                    break
                total += spared(run % size // base, unseen)
            else:
                total += even
        return total

    key, tables = partial(key_of, base=base), list(map(table, reversed(levels.levels)))
    if ends:
        return lambda codes: steps(span - 1, [*codes, base - 1], tables)
    if openings:
        seen, shares = openings.contexts, openings.log_shares
        opening = lookup(seen, lambda part: shares(seen.counts[part], order))
        never = shares(np.zeros(1, np.intp), order).item()
        return lambda codes: (
            opening(first := key(codes[:order]), never) + steps(first, codes[order:], tables)
        )
    return lambda codes: (
        sum(steps(key(codes[:i]), codes[i : i + 1], tables[-1 - i :]) for i in range(order))
        + steps(key(codes[:order]), codes[order:], tables)
    )


def _lookup(runs: Grams, values_of: Callable[[slice], Reals], at_once: bool) -> _Lookup:
    keys, last = np.ascontiguousarray(runs.keys).data, len(runs.keys) - 1
    values = values_of(slice(len(keys) if at_once else 0))
    if not keys or (at_once and len(keys) <= _MOST_HASHED):
        return dict(zip(keys.tolist(), values.tolist())).get
    value = values.item if at_once else lambda at: values_of(slice(at, at + 1)).item()

    def search(key: int, default: float) -> float:
        at = bisect_left(keys, key, 0, last)
        return value(at) if keys[at] == key else default

    return search
