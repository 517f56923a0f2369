"""Slices and positions in arrays."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from bayesfold.arrays.logspace import Array, Codes, Mask

D = TypeVar("D", bound=np.generic)
# Rows per pass: enough to hide Python's overhead, and few enough to stay in the cache.
CHUNK = 1 << 15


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


def ascends(array: Array) -> bool:
    """Whether each number is above the one before, which also rules out NaN."""
    return bool(np.greater(array[1:], array[:-1]).all())


def read_only(array: NDArray[D]) -> NDArray[D]:
    """A view that cannot be written to."""
    view = array.view()
    view.setflags(write=False)
    return view


def any_of(mask: Mask) -> bool:
    """`numpy.any`, which is slow on few values."""
    return bool(np.count_nonzero(mask) if type(mask) is np.ndarray else mask)
