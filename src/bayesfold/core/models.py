"""Ways to build a model: from a table, or from a function of several arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Generic, TypeVar, TypeVarTuple

from bayesfold.arrays.logspace import Weight
from bayesfold.core.build import weighted
from bayesfold.core.dist import Dist
from bayesfold.errors import InvalidDistribution, UnknownName, nearest

T = TypeVar("T")
H = TypeVar("H")
R = TypeVar("R")
Ts = TypeVarTuple("Ts")

# How far from 1 a row of probabilities may sum and still be taken as rounded.
ROUNDING = 0.02 + 1e-12


@dataclass(frozen=True, repr=False)
class Table(Generic[H, T]):
    """The model that `table` builds.

    >>> table({"fair": {"heads": 0.5, "tails": 0.5}}).rows["fair"]
    weighted({'heads': 0.5, 'tails': 0.5})
    """

    _rows: dict[H, Dist[T]]

    @property
    def rows(self) -> Mapping[H, Dist[T]]:
        """The distribution for each hypothesis."""
        return MappingProxyType(self._rows)

    def __call__(self, hypothesis: H, /) -> Dist[T]:
        try:
            return self._rows[hypothesis]
        except KeyError:
            near = nearest(hypothesis, self._rows)
            raise UnknownName(f"the table has no row {hypothesis!r:.80}; {near}") from None

    def __hash__(self) -> int:
        return hash(frozenset(self._rows.items()))

    def __repr__(self) -> str:
        size = len(self._rows)
        return f"table({self._rows!r})" if size <= 20 else f"table({{... {size:,} rows}})"


def table(rows: Mapping[H, Mapping[T, Weight] | Dist[T]]) -> Table[H, T]:
    """A model written out: for each hypothesis, the probability of each observation.

    A row within .02 of 1 is renormalised, and one further off is an error.

    >>> coin = table({"fair": {"H": 0.5, "T": 0.5}, "bent": {"H": 0.9, "T": 0.1}})
    >>> coin("bent")("H")
    0.9
    """

    def row(hypothesis: H, probabilities: Mapping[T, Weight] | Dist[T]) -> Dist[T]:
        if isinstance(probabilities, Dist):
            return probabilities
        try:
            d = weighted(probabilities)
        except InvalidDistribution as error:
            raise InvalidDistribution(f"in the row for {hypothesis!r}, {error}") from None
        total = sum(float(p) for _, p in probabilities.items())
        if abs(total - 1) > ROUNDING:
            raise InvalidDistribution(f"the row for {hypothesis!r} sums to {total:.6g}, not 1")
        return d

    return Table({hypothesis: row(hypothesis, given) for hypothesis, given in rows.items()})


@dataclass(frozen=True)
class Star(Generic[*Ts, R]):
    """What `star` builds: a value and not a closure, so that it pickles and can be recognised."""

    function: Callable[[*Ts], R]

    def __call__(self, arguments: tuple[*Ts], /) -> R:
        return self.function(*arguments)


def star(f: Callable[[*Ts], R]) -> Callable[[tuple[*Ts]], R]:
    """`f` as a function of one tuple, to serve as the model for a `product` of priors.

    >>> star(pow)((2, 3))
    8
    """
    return Star(f)
