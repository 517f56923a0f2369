"""Random walks through a chain's levels."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain

import numpy as np

from bayesfold.arrays.indexing import chunks
from bayesfold.errors import BayesfoldError
from bayesfold.sequences.markov.levels import Levels

# The symbols, where each one's count ends along a line, what is spared after them, and the total.
_Line = tuple[list[int], list[float], float, float]
_Context = tuple[int, ...]


def walker(
    levels: Levels, unseen: Callable[[Sequence[int]], BayesfoldError]
) -> Callable[[_Context, Iterable[float]], Iterator[int]]:
    """A function that gives the codes after a context, one for each uniform number."""
    by_length = {level.contexts.length: level for level in levels.levels}
    order = levels.order

    @cache
    def lines(context: _Context) -> list[_Line]:
        """One for each level, from the top down."""
        if len(context) not in by_length:
            return []
        codes, kept, spared, total = by_length[len(context)].row(context)
        if not (spared or len(codes)):
            raise unseen(context)
        below = lines(context[1:]) if context else []
        return [(codes.tolist(), kept.cumsum().tolist() or [0], spared, total), *below]

    def walk(context: _Context, numbers: Iterable[float]) -> Iterator[int]:
        for u in numbers:
            for codes, ends, spared, total in lines(context):
                if (point := u * total) < ends[-1]:
                    code = codes[bisect_right(ends, point)]
                    break
                u = (point - ends[-1]) / spared
            else:
                code = min(int(u * levels.base), levels.base - 1)
            yield code
            context = (*context, code)[len(context) == order :]

    return walk


def uniforms(rng: np.random.Generator, n: int) -> Iterator[float]:
    """`n` uniform numbers, drawn only as they are needed."""
    return chain.from_iterable(rng.random(c.stop - c.start).tolist() for c in chunks(n, 1024))
