"""Turning a column of any values into whole-number codes, wherever it comes from."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from bayesfold.dist.logspace import Codes
from bayesfold.dist.outcomes import Array, Coded, Numbers, subset
from bayesfold.dist.weights import FEW
from bayesfold.errors import WrongType

T = TypeVar("T")
# Below this length a dict is quicker than array passes.
_SHORT = 256
_NUMERIC = re.compile(r"u?int\d|float|double|bool", re.I)  # as pandas, Polars and Arrow say it


def plain(xs: Iterable[T]) -> Iterable[T]:
    """The items as Python values, where they come in an array or a data frame's column."""
    if isinstance(xs, (list, tuple)):
        return xs
    if isinstance(xs, np.ndarray):
        items = list(xs) if xs.dtype.kind in "mM" else xs.tolist()  # dates would become integers
        return cast("Iterable[T]", map(tuple, items) if xs.ndim == 2 else items)
    if hasattr(xs, "columns") and hasattr(xs, "shape"):
        raise WrongType("expected one column of values, not a whole data frame")
    if not isinstance(xs, Iterable):
        raise WrongType(f"expected many values, such as a list, not the single value {xs!r}")
    listing = getattr(xs, "to_list", None) or getattr(xs, "to_pylist", None)
    return listing() if listing else xs


def observations(xs: Iterable[T]) -> Iterable[T]:
    """`plain`, for data. Reading a mapping of counts would silently keep only its keys."""
    if type(xs) is not list and isinstance(xs, Mapping):
        raise WrongType("expected the observations, not a mapping; try Counter(...).elements()")
    return plain(xs)


def hashable(xs: Iterable[T]) -> Iterable[T]:
    """`observations`, refusing the usual slip of a list of lists."""
    items = observations(xs)
    if isinstance(items, (list, tuple)) and items and type(items[0]).__hash__ is None:
        raise WrongType(f"an observation must be one hashable value, not {items[0]!r:.80}")
    return items


def sequence_of(xs: Iterable[T]) -> Sequence[T]:
    """Observations that can be read twice. Numbers in an array stay there, so do not keep them."""
    array = numeric(xs)
    return tuple(observations(xs)) if array is None else Numbers(array)


def compact(support: Sequence[T]) -> Sequence[T]:
    """Many ascending floats, or ascending integers, as one array. Anything else is unchanged."""
    if len(support) <= FEW or type(support) is not tuple or type(support[0]) not in (int, float):
        return support
    array = np.array(support) if len(set(map(type, support))) == 1 else None
    alike = array is not None and array.dtype.kind == ("i" if type(support[0]) is int else "f")
    return Numbers(array) if array is not None and alike and ascends(array) else support


def ascends(array: Array) -> bool:
    """Whether each number is above the one before, which also rules out NaN."""
    return bool(np.greater(array[1:], array[:-1]).all())


def numeric(xs: Iterable[object], *, gaps: bool = False) -> Array | None:
    """The numbers of an array or a data frame's column, without a pass in Python. Do not write.

    Nulls come out as NaN and turn whole numbers into floats, so they give None unless `gaps`.
    """
    if isinstance(xs, Numbers):
        return xs._values
    dtype = getattr(xs, "dtype", getattr(xs, "type", None))
    if dtype is None or type(xs).__name__ == "MaskedArray":
        return None
    if not (dtype.kind in "biuf" if isinstance(dtype, np.dtype) else _NUMERIC.match(str(dtype))):
        return None
    array = np.asarray(xs)
    recast = array.dtype.kind == "f" and not isinstance(dtype, np.dtype)
    changed = recast and not gaps and bool(np.isnan(array).any())
    return array if array.ndim == 1 and array.dtype.kind in "biuf" and not changed else None


def encode(xs: Iterable[T]) -> tuple[Sequence[T], Codes]:
    """The distinct items in order of first appearance, and each item's position among them."""
    if isinstance(xs, Coded):
        used, codes = renumber(np.asarray(xs._codes, np.intp), len(xs._symbols))
        return tuple(subset(xs._symbols, used)), codes
    if isinstance(xs, str) and len(xs) > _SHORT:
        letters, narrow = encode_text(xs)
        return cast("Sequence[T]", letters), np.asarray(narrow, np.intp)
    if (array := numeric(xs)) is not None and len(array) > _SHORT:
        numbers, codes = _encode_numbers(array)
        return tuple(numbers.tolist()), codes
    if isinstance(xs, np.ndarray) and xs.dtype.kind == "U" and xs.ndim == 1 and len(xs) > _SHORT:
        words, codes = _encode_strings(xs)
        return tuple(words.tolist()), codes
    index: dict[T, int] = defaultdict(count().__next__)
    items = observations(xs)
    try:
        size = len(items) if isinstance(items, (list, tuple)) else -1
        codes = np.fromiter(map(index.__getitem__, items), np.intp, size)
    except TypeError as error:
        if "unhashable" not in str(error):  # it came from the caller's own generator
            raise
        raise WrongType(f"values must be hashable, as tuples are: {error}") from None
    return tuple(index), codes


def own_codes(array: Array) -> tuple[Sequence[int], Codes] | None:
    """Small whole numbers as their own codes, not to be written to. Some may be unused."""
    if array.dtype.kind not in "biu" or not len(array):
        return None
    codes = np.ascontiguousarray(array, np.intp)
    if (most := int(codes.view(np.uintp).max())) >= 256:
        return None
    return ((False, True) if array.dtype.kind == "b" else range(most + 1)), codes


def encode_text(text: str) -> tuple[Sequence[str], NDArray[np.integer]]:
    """`encode` for letters. ASCII gets codes of one byte each, at the speed of a copy."""
    if not text.isascii():
        points, codes = _encode_numbers(
            np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        )
        return tuple(map(chr, points.tolist())), codes
    raw, letters, new = text.encode(), b"", text[:4096].encode()
    while True:
        letters += bytes(dict.fromkeys(new))
        coded = raw.translate(bytes(letters.find(byte) % 256 for byte in range(256)))
        if 255 not in coded:
            return tuple(letters.decode()), np.frombuffer(coded, np.uint8)
        new = raw.translate(None, letters)[:65536]


def renumber(codes: Codes, size: int) -> tuple[Codes, Codes]:
    """The codes in use, in order of first appearance, and each code's position among them."""
    used = first_appearances(codes, size)
    position = np.empty(size, np.intp)
    position[used] = np.arange(len(used))
    return used, position.take(codes)


def grouped(codes: Codes) -> Codes:
    """The positions of each code in turn."""
    narrow = codes.astype(np.min_scalar_type(codes.max(initial=0)))  # which sorts by radix
    return np.argsort(narrow, kind="stable")


def first_appearances(codes: Codes, size: int) -> Codes:
    """The distinct codes, each below `size`, in order of first appearance."""
    first = np.full(size, len(codes))
    # Most often every code shows early, so look at ever longer stretches until all have.
    start, stop = 0, 64 * size
    while start < len(codes) and (not start or first.max() == len(codes)):
        stretch = codes[start:stop]
        np.minimum.at(first, stretch, np.arange(start, start + len(stretch)))
        start, stop = stop, stop + min(4 * stop, max(1 << 16, size))
    return np.argsort(first, kind="stable")[: np.count_nonzero(first < len(codes))]


def _encode_strings(array: Array) -> tuple[Array, Codes]:
    """Search among the strings that show early, which is far quicker than sorting them all."""
    known = np.unique(array[: len(array) // 64])
    at = np.minimum(np.searchsorted(known, array), len(known) - 1)
    late = np.flatnonzero(known[at] != array)
    extra, at[late] = np.unique(array[late], return_inverse=True)
    at[late] += len(known)
    used, codes = renumber(at, len(known) + len(extra))
    return np.append(known, extra)[used], codes


def _encode_numbers(array: Array) -> tuple[Array, Codes]:
    numbers = cast("Codes", array)
    if array.dtype.kind != "f":
        low, high = int(numbers.min()), int(numbers.max())
        if high - low <= len(array) and high < 2**63:
            used, codes = renumber(np.subtract(numbers, low, dtype=np.intp), high - low + 1)
            return (used + low).astype(array.dtype), codes
    distinct, inverse = np.unique(numbers, return_inverse=True)
    used, codes = renumber(inverse, len(distinct))
    return distinct[used], codes
