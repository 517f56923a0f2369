"""Independent laws with names: a law on the rows of a table."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from operator import iadd
from typing import Generic, Self, TypeAlias, TypeVar, cast

import numpy as np

from bayesfold.arrays.frozen import Frozen
from bayesfold.arrays.logspace import Reals
from bayesfold.core.density import Density
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Distribution
from bayesfold.core.draws import sample
from bayesfold.core.models import require_one_kind
from bayesfold.core.summaries import entropy, kl_divergence, mode
from bayesfold.data.fields import Field, FieldReader
from bayesfold.data.observations import Data, Observations, as_observations
from bayesfold.data.rows import Rows
from bayesfold.errors import InvalidDistribution, WrongType, not_a
from bayesfold.families.finite import bernoulli
from bayesfold.families.laws import Laws
from bayesfold.typevars import T

Fields: TypeAlias = Mapping[str, object]
L_co = TypeVar("L_co", covariant=True)


class record(Distribution[Fields], Generic[L_co]):
    """Independent named fields. An outcome is a mapping, and a missing field says nothing.

    >>> from bayesfold import poisson, weighted
    >>> pet = record({"kind": weighted({"cat": 1, "dog": 3}), "walks": poisson(2)})
    >>> round(pet({"kind": "dog", "walks": 0}), 4), round(pet({"kind": "dog"}), 4)
    (0.1015, 0.75)
    """

    fields: Mapping[str, L_co]
    laws: Mapping[str, Distribution[object]]  # the same, as the library asks them
    outcomes_are_keyed = True

    def __init__(self, fields: Mapping[str, L_co]) -> None:
        if not isinstance(fields, Mapping) or not fields:
            raise WrongType(f"a record maps each name to a distribution, unlike {fields!r:.80}")
        for name, law in fields.items():
            if not isinstance(name, str):
                raise not_a("a string as a field's name", name)
            if not isinstance(law, Distribution):
                raise not_a(f"a distribution for the field {name!r}, such as normal(0, 1)", law)
            if None in (states_of(law) or ()):
                raise InvalidDistribution(
                    f"in a record None is a gap, so it cannot be an outcome of {name!r}; leave it "
                    "out of that law, or rename it if it is a real answer"
                )
        self.__dict__["fields"] = self.__dict__["laws"] = Frozen(fields)
        self.__dict__["column_names"] = tuple(fields)

    @property
    def continuous(self) -> bool:
        return any(law.continuous for law in self.laws.values())

    @cached_property
    def measure(self) -> Hashable:
        return frozenset((name, law.measure) for name, law in self.laws.items())

    @property
    def dimensions(self) -> int:
        return len(self.laws)

    def for_columns(self, names: tuple[str, ...]) -> Self:
        return self  # its fields name its columns

    def log_probs(self, xs: Data[Fields]) -> Reals:
        fields = self.read(as_observations(cast("Iterable[Fields]", xs)))
        return np.asarray(rows_scored(fields, {name: [law] for name, law in self.laws.items()})[0])

    def read(self, seen: Observations[Fields]) -> dict[str, Field]:
        """Each field's cells, as its law scores them. They are read once for all records alike."""
        return {reader.name: seen.derived(reader) for reader in self._readers}

    def draw(self, n: int, rng: np.random.Generator) -> Sequence[Fields]:
        return Rows({name: sample(law, n, rng) for name, law in self.laws.items()}, n, keyed=True)

    def in_parts(self, draw: Callable[[Distribution[object]], object]) -> Fields:
        """An outcome, from a draw of each field."""
        return Frozen({name: draw(law) for name, law in self.laws.items()})

    def find_mode(self) -> Fields:
        return self.in_parts(mode)

    def find_entropy(self) -> float:
        return math.fsum(entropy(law, base=math.e) for law in self.laws.values())

    def find_divergence(self, q: Distribution[Fields]) -> float | None:
        require_one_kind([self, q])
        if not isinstance(q, record):
            return None
        return math.fsum(kl_divergence(p, q.laws[n], base=math.e) for n, p in self.laws.items())

    def __eq__(self, other: object) -> bool:
        return self.laws == other.laws if isinstance(other, record) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.laws)

    def __reduce__(self) -> tuple[object, ...]:
        return record, (self.fields,)

    def __repr__(self) -> str:
        return f"record({self.fields!r})"

    @cached_property
    def _readers(self) -> list[FieldReader]:
        names = tuple(self.laws)
        return [
            FieldReader(
                names, name, law.continuous, states_of(law), isinstance(law, (Density, Dist))
            )
            for name, law in self.laws.items()
        ]


@np.errstate(invalid="ignore")
def rows_scored(
    fields: Mapping[str, Field], columns: Mapping[str, Sequence[Distribution[object]]]
) -> Reals:
    """[record, row]: the log probabilities, given each field's law in every record."""

    def scored(field: Field, laws: Sequence[Distribution[object]]) -> Reals:
        if not len(field.seen):
            return np.zeros((len(laws), len(field.places)))
        return field.by_row((laws if isinstance(laws, Laws) else Laws(laws)).log_probs(field.seen))

    logs = reduce(iadd, (scored(field, columns[name]) for name, field in fields.items()))
    return np.asarray(np.fmax(logs, -math.inf))  # zero beats an infinite density


def states_of(law: Distribution[T]) -> frozenset[object] | None:
    """The categories that a law lists, if it is a law on categories."""
    if isinstance(law, bernoulli):
        return frozenset(law.possible())
    return frozenset(law.outcomes) if type(law) is Dist else None
