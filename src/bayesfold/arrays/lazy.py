"""Read-only sequences over arrays, so that a million outcomes are not a million objects."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import prod
from numbers import Number
from operator import eq
from typing import TypeAlias, TypeVar, cast, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bayesfold.arrays.logspace import Codes, Reals
from bayesfold.errors import WrongType

T = TypeVar("T")
Array: TypeAlias = NDArray[np.generic]
# Rows per pass: enough to hide Python's overhead, and few enough to stay in the cache.
CHUNK = 1 << 15
# A list is quicker than an array up to about this length.
FEW = 40


Positions: TypeAlias = list[int] | Codes


class Lazy(Sequence[T]):
    """A frozen sequence that makes its items on demand. `numpy.asarray` reads it."""

    __slots__ = ()

    @abstractmethod
    def _items(self, positions: Codes) -> Iterable[T]: ...

    def _array(self) -> Array:
        """The items as an array that nothing else holds."""
        return to_array(tuple(self))

    @overload
    def __getitem__(self, i: int) -> T: ...
    @overload
    def __getitem__(self, i: slice) -> Sequence[T]: ...
    def __getitem__(self, i: int | slice) -> T | Sequence[T]:
        return self._slice(i) if isinstance(i, slice) else self._item(i)

    def _item(self, i: int) -> T:
        return next(iter(self._items(np.array([range(len(self))[i]]))))

    def _slice(self, part: slice) -> Sequence[T]:
        return subset(self, np.arange(*part.indices(len(self))))

    def __iter__(self) -> Iterator[T]:
        parts = (self._items(np.arange(part.start, part.stop)) for part in chunks(len(self)))
        return itertools.chain.from_iterable(parts)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (Lazy, tuple, list)):
            return NotImplemented
        return self is other or (len(self) == len(other) and all(map(eq, self, other)))

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self._array(), dtype)

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self._items(np.arange(min(len(self), 10)))))
        return f"({shown})" if len(self) <= 10 else f"({shown}, ... {len(self):,} in all)"


class Numbers(Lazy[T]):
    """The entries of an array, as Python numbers."""

    __slots__ = ("_values",)

    def __init__(self, values: Array) -> None:
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def _items(self, positions: Codes) -> Iterable[T]:
        return cast("list[T]", self._values[positions].tolist())

    def _item(self, i: int) -> T:
        return cast("T", self._values.item(i))

    def _slice(self, part: slice) -> Sequence[T]:
        return type(self)(self._values[part])

    def _array(self) -> Array:
        return self._values.copy()


class Coded(Lazy[T]):
    """Distinct symbols, picked out by an array of their positions."""

    __slots__ = ("_codes", "_symbols")

    def __init__(self, symbols: Sequence[T], codes: NDArray[np.integer]) -> None:
        self._symbols = symbols
        self._codes = codes

    def __len__(self) -> int:
        return len(self._codes)

    def _item(self, i: int) -> T:
        return self._symbols[self._codes.item(i)]

    def _slice(self, part: slice) -> Sequence[T]:
        return Coded(self._symbols, self._codes[part])

    def _items(self, positions: Codes) -> Iterable[T]:
        return _items_at(self._symbols, self._codes[positions].astype(np.intp))

    def _array(self) -> Array:
        symbols = to_array(self._symbols)
        array = np.empty((len(self), *symbols.shape[1:]), symbols.dtype)
        for part in chunks(len(self)):  # all at once, NumPy would first widen every code
            symbols.take(self._codes[part], axis=0, out=array[part], mode="wrap")
        return array


class Crossed(Lazy[T]):
    """Every tuple of one item from each axis, with the last axis varying fastest."""

    __slots__ = ("_axes", "_shape")

    def __init__(self, axes: Sequence[Sequence[object]]) -> None:
        self._axes = axes
        self._shape = [len(axis) for axis in axes]

    def __len__(self) -> int:
        return prod(self._shape)

    def _items(self, positions: Codes) -> Iterable[T]:
        return cast(
            "Iterable[T]", zip(*map(_items_at, self._axes, unravelled(positions, self._shape)))
        )

    def __iter__(self) -> Iterator[T]:
        return cast("Iterator[T]", itertools.product(*self._axes))


class Paired(Lazy[tuple[T, float]]):
    """Each item with its number."""

    __slots__ = ("_firsts", "_numbers")

    def __init__(self, firsts: Sequence[T], numbers: Reals) -> None:
        self._firsts, self._numbers = firsts, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def _items(self, positions: Codes) -> Iterable[tuple[T, float]]:
        return zip(_items_at(self._firsts, positions), self._numbers[positions].tolist())


def chunks(size: int, step: int = CHUNK) -> Iterator[slice]:
    """Slices that cover `range(size)`."""
    return (slice(start, min(start + step, size)) for start in range(0, size, step))


def unravelled(positions: Codes, shape: Sequence[int]) -> list[Codes]:
    """The place along each axis of these positions in a product. The last axis varies fastest."""
    places = []
    for size in reversed(shape):
        outer = positions // size
        places.append(positions - outer * size)
        positions = outer
    return places[::-1]


def ravelled(places: Sequence[NDArray[np.integer]], shape: Sequence[int]) -> Codes:
    """The inverse of `unravelled`, as a new array."""
    positions = places[0].astype(np.intp)
    for along, size in zip(places[1:], shape[1:]):
        positions *= size
        positions += along
    return positions


def counting(stop: int, start: int = 0) -> Sequence[int]:
    """`range(start, stop)` as a support."""
    return Numbers(np.arange(start, stop)) if stop - start > FEW else tuple(range(start, stop))


def subset(items: Sequence[T], keep: Positions) -> Sequence[T]:
    """The items at these positions."""
    if not isinstance(items, Lazy):
        return tuple(map(items.__getitem__, keep))
    positions = np.asarray(keep, np.intp)
    if len(keep) <= FEW:
        return tuple(items._items(positions))
    if isinstance(items, Numbers):
        return Numbers(items._values[positions])
    if isinstance(items, Coded):
        return Coded(items._symbols, items._codes[positions])
    return Coded(items, positions)


def locator(support: Sequence[T]) -> Callable[[T], int | None]:
    """A function from an outcome to its position. A lazy support ascends, so it is bisected."""
    if isinstance(support, Numbers):
        return lambda x: _bisect(support._values, x)
    if isinstance(support, Coded):
        in_whole = locator(support._symbols)
        return lambda x: _bisect(support._codes, in_whole(x))
    if not isinstance(support, Crossed):
        return dict(zip(support, itertools.count())).get
    along = [locator(axis) for axis in support._axes]

    def locate(x: object) -> int | None:
        if not isinstance(x, tuple) or len(x) != len(along):
            return None
        position = 0
        for part, find, size in zip(x, along, support._shape):
            if (place := find(part)) is None:
                return None
            position = position * size + place
        return position

    return locate


def axes_of(support: Sequence[T]) -> list[tuple[Sequence[object], Codes]] | None:
    """For points of a product: each axis, with every point's position along it."""
    whole = support._symbols if isinstance(support, Coded) else support
    if not isinstance(whole, Crossed):
        return None
    if isinstance(support, Coded):
        return list(zip(whole._axes, unravelled(np.asarray(support._codes, np.intp), whole._shape)))
    return list(zip(whole._axes, unravelled(np.arange(len(whole)), whole._shape)))


def columns_of(items: Sequence[T]) -> list[Array]:
    """One new array for each place in the items' tuples, or one in all for plain items."""
    if axes := axes_of(items):
        return [to_array(axis)[places] for axis, places in axes]
    if isinstance(items[0], tuple):
        rows = cast("Sequence[tuple[object, ...]]", items)
        return [to_array(column) for column in zip(*rows, strict=True)]
    return [to_array(items)]


def to_array(items: Sequence[T]) -> Array:
    """A new array: of numbers or strings where that changes no item, and of objects otherwise."""
    if isinstance(items, Lazy):
        return items._array()
    kinds = set(map(type, items))
    cells: Sequence[object] = items
    rows = cast("Sequence[tuple[object, ...]]", items)
    if kinds == {tuple} and len(set(map(len, rows))) == 1:
        cells = list(itertools.chain.from_iterable(rows))
        kinds = set(map(type, cells))
    if kinds == {str} or all(k in (bool, int, float) or issubclass(k, np.number) for k in kinds):
        array: Array = np.array(items)
        if kinds == {float} or array.ravel().tolist() == list(cells):
            return array
    return np.fromiter(items, object, len(items))


def reals(values: Sequence[T], purpose: str) -> Reals:
    """The values as floats, which they must be able to be without parsing text. Do not write."""
    array = values._values if isinstance(values, Numbers) else to_array(values)
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        for x in values:
            if not hasattr(x, "__float__") or isinstance(x, str):
                raise WrongType(f"{purpose} needs numbers, not {x!r}")
    return np.asarray(array, float)


def _items_at(items: Sequence[T], positions: Codes) -> Iterable[T]:
    if isinstance(items, Lazy):
        return items._items(positions)
    return map(items.__getitem__, positions.tolist())


def _bisect(ascending: Array, x: object) -> int | None:
    hash(x)  # an array or a list is a mistake, not an outcome of probability zero
    if not isinstance(x, (Number, np.bool_)) or isinstance(x, complex):
        return None
    i = bisect_left(range(len(ascending)), cast("float", x), key=ascending.item)
    return i if i < len(ascending) and ascending.item(i) == x else None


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
