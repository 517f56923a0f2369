"""Where a Markov process ends, by removing its states one at a time.

Nothing is ever subtracted (the method of Grassmann, Taksar and Heyman), so even the faintest
ending keeps its digits.
"""

from collections import defaultdict
from decimal import Decimal
from fractions import Fraction
from heapq import heapify, heappop, heappush
from typing import TypeVar, cast

import numpy as np

from bayesfold.arrays.logspace import Reals

P = TypeVar("P", Fraction, Decimal)
START = -1


def absorbed(moves: dict[int, dict[int, P]]) -> dict[int, P]:
    """The chance of each ending from `START`. An ending has no moves. This uses `moves` up."""
    sources: dict[int, set[int]] = defaultdict(set)
    for state, row in moves.items():
        for target in row:
            sources[target].add(state)

    def cost(state: int) -> int:
        return (len(sources[state]) - 1) * len(moves[state])

    queue = [(cost(state), state) for state in moves if state != START]
    heapify(queue)
    try_floats = True
    while queue:
        price, state = heappop(queue)
        if state not in moves or price != cost(state):
            continue
        if try_floats and price > 100 + len(moves) ** 2 / 400:
            try_floats = False
            if endings := _absorbed_in_floats(moves):
                return endings
        for neighbour in _bypass(state, moves, sources) - {START}:
            if neighbour in moves:
                heappush(queue, (cost(neighbour), neighbour))
    return moves[START]


def _bypass(state: int, moves: dict[int, dict[int, P]], sources: dict[int, set[int]]) -> set[int]:
    """Send every move into the state straight on to where it leads. Gives the states touched."""
    row, before = moves.pop(state), sources.pop(state) - {state}
    row.pop(state, None)
    leaving = sum(row.values())
    for source in before:
        onward = moves[source]
        share = onward.pop(state) / leaving
        for target, p in row.items():
            onward[target] = onward.get(target, 0) + share * p
    for target in row:
        sources[target].discard(state)
        sources[target] |= before
    return before | row.keys()


def bypass_first(matrix: Reals, count: int) -> None:
    """`_bypass` for the first states of a dense matrix, in place.

    Each one's column is left as the visits that it gets for one visit to a later state.
    """
    for i in range(count):
        matrix[i + 1 :, i] /= matrix[i, i + 1 :].sum()
        sources = i + 1 + np.flatnonzero(matrix[i + 1 :, i])
        matrix[sources, i + 1 :] += matrix[sources, i, None] * matrix[i, i + 1 :]


def _absorbed_in_floats(moves: dict[int, dict[int, P]]) -> dict[int, P] | None:
    """The same removals on a dense matrix; None where fractions or an underflow rule that out."""
    states: list[int] = [state for state in moves if state != START]
    endings = sorted({target for row in moves.values() for target in row} - moves.keys())
    least = min(min(row.values()) for row in moves.values())
    if isinstance(least, Fraction) or least < 1e-300 or len(states) * len(endings) > 1e7:
        return None
    column = {state: i for i, state in enumerate(states + endings)}
    matrix = np.zeros((len(moves), len(column)))
    for line, state in zip(matrix, [*states, START]):
        line[[column[target] for target in moves[state]]] = list(map(float, moves[state].values()))
    try:
        with np.errstate(under="raise"):
            bypass_first(matrix, len(states))
    except FloatingPointError:
        return None
    return cast("dict[int, P]", dict(zip(endings, matrix[-1, len(states) :].tolist())))
