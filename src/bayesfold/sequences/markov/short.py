"""Scoring one short sequence in plain Python, where each call to NumPy would cost more."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from math import inf, log
from typing import TypeAlias

import numpy as np

from bayesfold.arrays.grams import Grams, key_of
from bayesfold.arrays.logspace import Reals, logs_of
from bayesfold.sequences.markov.levels import Levels
from bayesfold.sequences.markov.openings import Openings

_Lookup: TypeAlias = Callable[[int, float], float]  # as `dict.get`
# A dict is several times as quick as a search, but takes 100 bytes for each run.
_MOST_HASHED = 300_000


def short_scorer(
    levels: Levels, openings: Openings | None, ends: bool
) -> Callable[[list[int]], float]:
    """The log probability of a sequence's codes, as a function. Its runs must fit in numbers."""
    base, order = levels.base, levels.order
    span, even, unseen = base**order, -log(base), 0.0 if levels.smoothed else -inf
    tables = [
        (
            base**runs.length,
            _lookup(runs, np.log(levels.probs(runs.letters()))),
            _lookup(contexts, logs_of(spared / totals)),
        )
        for runs, _, contexts, spared, totals in reversed(levels.levels)
    ]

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

    key = partial(key_of, base=base)
    if ends:
        return lambda codes: steps(span - 1, [*codes, base - 1], tables)
    if openings:
        logs = openings.log_shares(np.append(openings.contexts.counts, 0), order)
        opening, never = _lookup(openings.contexts, logs), float(logs[-1])
        return lambda codes: (
            opening(first := key(codes[:order]), never) + steps(first, codes[order:], tables)
        )
    return lambda codes: (
        sum(steps(key(codes[:i]), codes[i : i + 1], tables[-1 - i :]) for i in range(order))
        + steps(key(codes[:order]), codes[order:], tables)
    )


def _lookup(runs: Grams, values: Reals) -> _Lookup:
    if len(runs.keys) <= _MOST_HASHED:
        return dict(zip(runs.keys.tolist(), values.tolist())).get
    keys, last = np.ascontiguousarray(runs.keys).data, len(runs.keys) - 1

    def search(key: int, default: float) -> float:
        at = bisect_left(keys, key, 0, last)
        return values.item(at) if keys[at] == key else default

    return search
