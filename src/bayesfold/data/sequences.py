"""Many sequences as one array of codes."""

from collections.abc import Collection, Iterable, Mapping, Sequence, Set, Sized
from itertools import islice
from typing import cast

import numpy as np
from numpy.typing import NDArray
from toolz import concat

from bayesfold.arrays.codes import encode_text
from bayesfold.arrays.indexing import ascends
from bayesfold.arrays.lazy import Numbers
from bayesfold.arrays.logspace import Codes
from bayesfold.data.columns import data_items, encode, numeric_array
from bayesfold.data.matching import loose_spelling
from bayesfold.errors import UnknownName, WrongType, nearest, within_limit
from bayesfold.typevars import T

_LONGEST_ITERATOR = 30_000_000


def encode_sequences(
    sequences: Iterable[Iterable[T]],
) -> tuple[Sequence[T], NDArray[np.integer], Codes]:
    """The symbols in order of first appearance, all their codes, and each sequence's bounds."""
    flat, bounds = end_to_end(sequences)
    symbols, codes = encode_text(flat) if isinstance(flat, str) else encode(flat)
    return cast("Sequence[T]", symbols), codes, bounds


def end_to_end(sequences: Iterable[Iterable[T]]) -> tuple[Iterable[T], Codes]:
    """All the items, and the bounds of the sequences. A bare string is one sequence."""
    parts = [sequences] if isinstance(sequences, (str, bytes)) else _listed(sequences)
    sized = [one_sequence(cast("Iterable[T]", part)) for part in parts]
    bounds = np.cumsum([0, *map(len, sized)])
    if len(sized) == 1:
        return sized[0], bounds
    if bounds[-1] == len(sized) >= 10 and ascends(bounds):
        raise WrongType("every sequence has one item; for one sequence among many, write [xs]")
    if len(texts := [part for part in sized if isinstance(part, str)]) == len(sized):
        return cast("Iterable[T]", "".join(texts)), bounds
    found = [] if isinstance(sized[0], list) else map(numeric_array, sized)
    arrays = [array for array in found if array is not None]
    if len(arrays) == len(sized) and len({array.dtype for array in arrays}) == 1:
        return Numbers(np.concatenate(arrays)), bounds
    return list(concat(map(data_items, sized))), bounds


def one_sequence(xs: Iterable[T]) -> Collection[T]:
    """The items, in something that has a length."""
    if type(xs) is list or type(xs) is str:
        return xs
    if isinstance(xs, (Set, Mapping)) or not isinstance(xs, Iterable):
        raise WrongType(
            f"expected a sequence, not {xs!r:.60}; for one sequence among many, write [xs]"
        )
    if isinstance(xs, np.ndarray) and xs.shape[1:] == (1,):
        return np.asarray(xs)[:, 0]  # a column, as scikit-learn's users keep it
    if isinstance(xs, Sized):
        return cast("Collection[T]", xs)
    items = list(islice(xs, _LONGEST_ITERATOR + 1))
    advice = "Pass a list or an array; for an endless stream, see filtered_stream."
    within_limit("the iterator", len(items), "or more items", _LONGEST_ITERATOR, advice)
    return items


def require_no_slip(symbols: Iterable[T], known: Collection[T]) -> None:
    """Refuse a symbol that is impossible only because of how it was passed."""
    alike = {loose_spelling(x): x for x in known}
    for x in symbols:
        if x not in known and loose_spelling(x) in alike:
            raise UnknownName(
                f"{x!r:.60} is not a symbol; {nearest(x, [alike[loose_spelling(x)]])}"
            )
        if x not in known and isinstance(x, str) and len(x) > 8 and all(c in known for c in x[:99]):
            raise WrongType(f"expected one sequence, not several; {x!r:.40} is no single symbol")


def _listed(sequences: Iterable[Iterable[T]]) -> list[Iterable[T]]:
    return list(sequences if isinstance(sequences, np.ndarray) else data_items(sequences))
