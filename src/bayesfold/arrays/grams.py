"""Counting the runs of a given length, in memory that follows those seen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesfold.arrays.indexing import chunks, unravelled
from bayesfold.arrays.logspace import Codes

# A run as one sortable value: a number in base `base` where that fits, and else a byte string.
Keys: TypeAlias = NDArray[np.generic]
Letters: TypeAlias = Sequence[NDArray[np.integer]]  # one array for each place in the run


class Grams(NamedTuple):
    """How often each run of `length` symbols occurs."""

    base: int
    length: int
    keys: Keys  # ascending
    counts: Codes

    @staticmethod
    def summed(base: int, length: int, keys: Keys, counts: Codes) -> Grams:
        """From keys that may repeat."""
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        firsts = np.flatnonzero(np.append(len(keys) > 0, keys[1:] != keys[:-1]))
        sums = np.add.reduceat(counts[order], firsts) if len(keys) else counts
        return Grams(base, length, keys[firsts], sums)

    def letters(self) -> list[Codes]:
        """The symbol at each place of each run."""
        if self.keys.dtype.kind == "S":
            return list(self.keys.view(">u4").reshape(-1, self.length).T.astype(np.intp))
        return unravelled(np.asarray(self.keys, np.intp), [self.base] * self.length)

    def lookup(self, keys: Keys) -> Codes:
        """The count of each run; zero if it was never seen."""
        if not len(self.keys):
            return np.zeros(len(keys), np.intp)
        at = self.keys.searchsorted(keys)
        return np.asarray(
            self.counts.take(at, mode="clip") * (self.keys.take(at, mode="clip") == keys)
        )

    def starting_with(self, prefix: Sequence[int]) -> Grams:
        """The runs that start so."""
        rest = self.length - len(prefix)
        ends = np.array([[*prefix, *[fill] * rest] for fill in (0, self.base - 1)], np.intp)
        low, high = pack_keys(list(ends.T), self.base, 2)
        part = slice(self.keys.searchsorted(low), self.keys.searchsorted(high, "right"))
        return Grams(self.base, self.length, self.keys[part], self.counts[part])

    def shortened(self) -> Grams:
        """The counts of the runs without their last symbol."""
        keys = pack_keys(self.letters()[:-1], self.base, len(self.keys))
        return Grams.summed(self.base, self.length - 1, keys, self.counts)

    def recoded(self, codes: Codes, base: int) -> Grams:
        """The same runs in another alphabet."""
        keys = pack_keys([codes[place] for place in self.letters()], base, len(self.keys))
        return Grams.summed(base, self.length, keys, self.counts)

    def matches(self, other: Grams) -> bool:
        """Whether the two hold the same counts."""
        return np.array_equal(self.keys, other.keys) and np.array_equal(self.counts, other.counts)

    def plus(self, other: Grams) -> Grams:
        """The counts of both."""
        keys, counts = np.append(self.keys, other.keys), np.append(self.counts, other.counts)
        return Grams.summed(self.base, self.length, keys, counts)


def pack_keys(letters: Letters, base: int, size: int) -> Keys:
    """The keys of `size` runs, in the narrowest type that holds them."""
    possible = base ** len(letters)
    if possible >= 2**62:
        return np.stack(letters, axis=1).astype(">u4").view(f"S{4 * len(letters)}").ravel()
    kind = _key_type(possible)
    keys = letters[0].astype(kind) if len(letters) else np.zeros(size, kind)
    for place in letters[1:]:
        np.multiply(keys, base, out=keys)
        np.add(keys, place, out=keys, casting="unsafe")
    return keys


def _key_type(possible: int) -> type[np.integer]:
    return np.uint16 if possible < 2**16 else np.uint32 if possible < 2**32 else np.int64


def windows(codes: NDArray[np.integer], length: int) -> Letters:
    """Every run of `length` codes."""
    size = max(len(codes) - length + 1, 0)
    return [codes[i : i + size] for i in range(length)]


def count_grams(
    codes: NDArray[np.integer], bounds: Codes, base: int, length: int, skip: int = 0
) -> Grams:
    """The runs within each sequence, leaving out the first `skip` of each."""
    size = max(len(codes) - length + 1, 0)
    # Each sequence's last few runs would cross into the next one.
    unwanted = (bounds[:, None] + np.arange(1 - length, skip)).ravel()
    unwanted = np.sort(unwanted[(unwanted >= 0) & (unwanted < size)])
    possible = base**length
    if not 0 < possible <= 2 * size:
        keys, counts = np.unique(
            np.delete(pack_keys(windows(codes, length), base, size), unwanted), return_counts=True
        )
        return Grams(base, length, keys, counts)
    dense = np.zeros(possible + 1, np.intp)  # the last cell takes the unwanted
    for part in chunks(size, 1 << 17):
        stretch = codes[part.start : part.stop + length - 1].astype(_key_type(possible))
        some = pack_keys(windows(stretch, length), base, 0)
        some[unwanted[slice(*unwanted.searchsorted([part.start, part.stop]))] - part.start] = (
            possible
        )
        np.add.at(dense, np.asarray(some), 1)
    seen = np.flatnonzero(dense[:-1])
    return Grams(base, length, seen.astype(some.dtype), dense[seen])


def at_positions(codes: NDArray[np.integer], starts: Codes, base: int, length: int) -> Grams:
    """The runs that begin at these positions."""
    keys = pack_keys([codes[starts + i] for i in range(length)], base, len(starts))
    return Grams.summed(base, length, keys, np.ones(len(starts), np.intp))
