"""Many sequences as one array of codes."""

from collections.abc import Collection, Iterable, Mapping, Sequence, Set, Sized
from itertools import islice
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from toolz import concat

from bayesfold.arrays.codes import encode_text
from bayesfold.arrays.indexing import ascends
from bayesfold.arrays.lazy import Numbers
from bayesfold.arrays.logspace import Codes
from bayesfold.data.columns import encode, numeric, observations
from bayesfold.data.matching import folded
from bayesfold.errors import UnknownName, WrongType, nearest, within_limit

T = TypeVar("T")

_LONGEST_ITERATOR = 30_000_000


class Corpus(NamedTuple, Generic[T]):
    """Sequences end to end."""

    symbols: Sequence[T]
    codes: NDArray[np.integer]
    bounds: Codes  # where each sequence starts, and then where the last one stops


def corpus_of(sequences: Iterable[Iterable[T]]) -> Corpus[T]:
    """The sequences, with their symbols numbered in order of first appearance."""
    flat, bounds = joined(sequences)
    symbols, codes = encode_text(flat) if isinstance(flat, str) else encode(flat)
    return Corpus(cast("Sequence[T]", symbols), codes, bounds)


def joined(sequences: Iterable[Iterable[T]]) -> tuple[Iterable[T], Codes]:
    """All the items, and the bounds of the sequences. A bare string is one sequence."""
    parts = [sequences] if isinstance(sequences, (str, bytes)) else _listed(sequences)
    sized = cast("list[Sequence[T]]", [one_sequence(part) for part in parts])
    bounds = np.cumsum([0, *map(len, sized)])
    if len(sized) == 1:
        return sized[0], bounds
    if bounds[-1] == len(sized) >= 10 and ascends(bounds):
        raise WrongType("every sequence has one item; for one sequence among many, write [xs]")
    if all(isinstance(part, str) for part in sized):
        return cast("Iterable[T]", "".join(cast("list[str]", sized))), bounds
    arrays = [] if isinstance(sized[0], list) else [numeric(part) for part in sized]
    if (
        len({None if array is None else array.dtype for array in arrays}) == 1
        and arrays[0] is not None
    ):
        return Numbers(np.concatenate(cast("list[Codes]", arrays))), bounds
    return list(concat(map(observations, sized))), bounds


def one_sequence(xs: Iterable[T]) -> Iterable[T]:
    """The items, in something that has a length."""
    if type(xs) is list or type(xs) is str:
        return xs
    if isinstance(xs, (Set, Mapping)) or not isinstance(xs, Iterable):
        raise WrongType(
            f"expected a sequence, not {xs!r:.60}; for one sequence among many, write [xs]"
        )
    if isinstance(xs, np.ndarray) and xs.shape[1:] == (1,):
        return cast("Iterable[T]", xs[:, 0])  # a column, as scikit-learn's users keep it
    if isinstance(xs, Sized):
        return xs
    items = list(islice(xs, _LONGEST_ITERATOR + 1))
    advice = "Pass a list or an array; for an endless stream, see filtered_stream."
    within_limit("the iterator", len(items), "or more items", _LONGEST_ITERATOR, advice)
    return items


def require_no_slip(symbols: Iterable[T], known: Collection[T]) -> None:
    """Refuse a symbol that is impossible only because of how it was passed."""
    alike = {folded(x): x for x in known}
    for x in symbols:
        if x not in known and folded(x) in alike:
            raise UnknownName(f"{x!r:.60} is not a symbol; {nearest(x, [alike[folded(x)]])}")
        if x not in known and isinstance(x, str) and len(x) > 8 and all(c in known for c in x[:99]):
            raise WrongType(f"expected one sequence, not several; {x!r:.40} is no single symbol")


def _listed(sequences: Iterable[Iterable[T]]) -> list[Iterable[T]]:
    return list(sequences if isinstance(sequences, np.ndarray) else observations(sequences))
