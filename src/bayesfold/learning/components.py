"""The laws that a mixture or a hidden model is fitted from, checked against the data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol, TypeVar, cast

import numpy as np

from bayesfold.arrays.lazy import Numbers
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Distribution
from bayesfold.data.observations import Observations
from bayesfold.errors import InvalidDistribution, InvalidInput, UnknownName, WrongType, not_a
from bayesfold.families.coordinates import from_line, limits
from bayesfold.families.each import Each
from bayesfold.families.laws import is_family
from bayesfold.families.multivariate_normal import multivariate_normal
from bayesfold.families.record import Fields, record, states_of
from bayesfold.learning.refitting import parameter_count

T = TypeVar("T")
C_co = TypeVar("C_co", covariant=True)


class Law(Protocol[T, C_co]):
    """A distribution, as a type that tells both its outcomes and its own class."""

    @property
    def for_summaries(self) -> Distribution[T]: ...

    def __copy__(self) -> C_co: ...


def checked_kind(law: object) -> Distribution[T]:
    """The argument: a law, or else a family's class, which reads data as its members do."""
    if not (isinstance(law, Distribution) or is_family(law)):
        raise not_a("laws to fit, which must be distributions such as poisson(10)", law)
    return cast("Distribution[T]", law)


def member_of(kind: Distribution[T], seen: Observations[T]) -> Distribution[T]:
    """The law; or for a family's class, any member that suits the data."""
    if not is_family(family := cast("object", kind)):
        return kind
    if family is multivariate_normal:
        width = seen.rows[:1].size or 1
        return cast("Distribution[T]", multivariate_normal(np.zeros(width), np.eye(width)))
    if not any(domain.whole or domain.ndim for domain in family.domains.values()):
        domains = enumerate(family.domains.items())
        with suppress(InvalidDistribution):
            return family(
                **{n: float(from_line(np.array(i + 0.0), *limits(d))) for i, (n, d) in domains}
            )
    raise InvalidInput(f"give one member of {family.__name__}, since a fit cannot guess all of it")


def require_suited(laws: Sequence[Distribution[T]], seen: Observations[T]) -> None:
    """Refuse laws that a refit would quietly turn into laws on something else."""
    first = laws[0]
    if not len(seen):
        raise InvalidInput("there are no data to fit: no observations were given")
    if isinstance(first, record):
        records = [law for law in laws if isinstance(law, record)]
        if len(records) < len(laws):
            raise InvalidInput("records cannot be fitted beside laws of another kind")
        for name, field in first.read(cast("Observations[Fields]", seen)).items():
            _require_suited_field(name, [law.laws[name] for law in records], field.seen)
    elif type(first) is not Dist:
        vectors = hasattr(first, "dimensions")
        few = Observations[T](Numbers(seen.rows[:1]) if vectors else seen.values[:1])
        few.columns = seen.columns
        for law in laws if vectors else [first]:
            law.log_probs(few)
        if isinstance(first, Each) and first.continuous:
            columns = seen.rows.reshape(len(seen), -1)
            for i in np.flatnonzero(columns.min(axis=0) == columns.max(axis=0)).tolist():
                _require_no_spread(seen.columns[i] if seen.columns else i, first.laws[i])
    elif isinstance(seen[0], (tuple, Mapping)) and not isinstance(first.outcomes[0], type(seen[0])):
        raise WrongType(
            f"{first!r:.60} is a law on single values, and the data are rows such as "
            f"{seen[0]!r:.60}; for several columns, use a record"
        )


def _require_suited_field(
    name: str, laws: Sequence[Distribution[object]], seen: Observations[object]
) -> None:
    if not len(seen):
        return
    if all(states := list(map(states_of, laws))):
        # A stray mark, such as "?" for a gap, must not be learned as one more category.
        known = frozenset[object]().union(*filter(None, states))
        if strays := [x for x in seen if x not in known]:
            raise UnknownName(
                f"column {name!r} holds {strays[0]!r:.60}, which is no outcome of {laws[0]!r:.80}; "
                "list it there, or make it a gap"
            )
    elif laws[0].continuous and not np.ptp(seen.rows):
        _require_no_spread(name, laws[0])


def _require_no_spread(column: object, law: Distribution[T]) -> None:
    """Refuse, for a constant column, a law that could narrow on it without end."""
    if parameter_count(law) > 1:
        raise InvalidInput(
            f"column {column!r} is constant, so {law!r:.60} cannot be fitted; drop it"
        )
