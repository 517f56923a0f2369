"""A read-only mapping that, unlike `MappingProxyType`, pickles and hashes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from bayesfold.typevars import K

V = TypeVar("V")


class Frozen(Mapping[K, V]):
    """A copy of some pairs that nothing can change."""

    __slots__ = ("_pairs",)

    def __init__(self, pairs: Mapping[K, V] | Iterable[tuple[K, V]]) -> None:
        self._pairs = dict(pairs)

    def __getitem__(self, key: K) -> V:
        return self._pairs[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._pairs)

    def __len__(self) -> int:
        return len(self._pairs)

    def __hash__(self) -> int:
        return hash(frozenset(self._pairs.items()))

    def __repr__(self) -> str:
        return repr(self._pairs)
