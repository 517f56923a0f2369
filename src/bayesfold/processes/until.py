"""Repeating a step until the process stops."""

from collections.abc import Callable
from decimal import localcontext
from functools import cache
from sys import getsizeof

from bayesfold.arrays.logspace import WIDE
from bayesfold.core.build import RAISE_LIMIT
from bayesfold.core.dist import Dist, branches, merged, require_finite
from bayesfold.core.normalising import from_weights
from bayesfold.errors import InvalidDistribution, TooLarge, checked_limit, within_limit
from bayesfold.processes.absorption import START, absorbed
from bayesfold.typevars import S


def until(
    start: Dist[S],
    model: Callable[[S], Dist[S]],
    done: Callable[[S], object],
    *,
    limit: float = 500_000,
) -> Dist[S]:
    """The first state that is `done`, solved for and not iterated, so states may cycle.

    `limit` bounds the number of states.

    >>> from bayesfold import certainly, uniform
    >>> bet = lambda x: uniform([x - 1, x + 1], exact=True)
    >>> until(certainly(3), bet, lambda x: x in (0, 10)).fraction(10)
    Fraction(3, 10)
    """
    states, rows = _explore(require_finite(start), model, done, limit)
    _require_stopping(states, rows)
    exact = all(row.weights.exact for row in rows.values())
    scalars = cache(lambda weights: (weights if exact else weights.floats()).scalars())
    with localcontext(WIDE):
        moves = {i: dict(zip(row.outcomes, scalars(row.weights))) for i, row in rows.items()}
        ends = dict(sorted(absorbed(moves).items()))
    stopped = from_weights(tuple(ends), list(ends.values()))
    return merged([states[i] for i in stopped.outcomes], stopped.weights)


def _explore(
    start: Dist[S], model: Callable[[S], Dist[S]], done: Callable[[S], object], limit: float
) -> tuple[list[S], dict[int, Dist[int]]]:
    """Every state in reach, and the step from each that is not done. Row `START` leads in."""
    within_limit("the start", len(start.outcomes), "states", limit, RAISE_LIMIT)
    states: list[S] = []
    index: dict[S, int] = {}

    def number(state: S) -> int:
        if state not in index:
            index[state] = len(states)
            states.append(state)
        return index[state]

    rows = {START: Dist(tuple(map(number, start.outcomes)), start.weights)}
    bulk = 0
    for i, state in enumerate(states):  # the list grows as it is read
        bulk += getsizeof(state) // 256  # ever longer states must not fill memory first
        if len(states) + bulk > checked_limit(limit):
            raise TooLarge(
                f"the states may never end: {len(states):,} so far, such as {state!r:.60}, fill "
                f"the limit of {limit:,.0f}. Bound the states, use after, or pass a larger limit=."
            )
        if not done(state):
            (row,) = branches(model, [state])
            rows[i] = Dist(tuple(map(number, row.outcomes)), row.weights)
    return states, rows


def _require_stopping(states: list[S], rows: dict[int, Dist[int]]) -> None:
    sources: list[list[int]] = [[] for _ in states]
    for i, row in rows.items():
        for target in row.outcomes:
            sources[target].append(i)
    can_stop = [i for i in range(len(states)) if i not in rows]
    stuck = set(rows) - {START}
    for target in can_stop:  # the list grows as it is read
        freed = stuck.intersection(sources[target])
        stuck -= freed
        can_stop.extend(freed)
    if stuck:
        state = states[min(stuck)]
        raise InvalidDistribution(f"the process may never stop: from {state!r} no state is done")
