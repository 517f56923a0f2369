"""Pickling variables flat, so that a deep network needs no recursion, and with their identity.

Each gets a token when it is first pickled. Unpickling a token that is alive in the process gives
that same variable, so evidence and a network that travel apart still meet.
"""

from collections.abc import Sequence
from threading import Lock
from typing import NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

from bayesfold.arrays.logspace import Codes
from bayesfold.network.engine.solve import Factor
from bayesfold.network.variables import RV, Crossing, Variable, ancestry

_ALIVE: WeakValueDictionary[int, Variable] = WeakValueDictionary()
_LOCK = Lock()


class Record(NamedTuple):
    token: int
    name: str | None
    parents: list[int]  # their tokens
    states: Sequence[object]
    table: Factor | Codes | None
    crossing: Crossing | None


def flattened(variables: Sequence[Variable]) -> tuple[list[Record], list[int]]:
    """A record for each ancestor, parents first, and the tokens of the given variables."""
    with _LOCK:
        return list(map(_record, ancestry(variables))), [_record(x).token for x in variables]


def restored(records: list[Record], tokens: list[int]) -> list[Variable]:
    """The inverse of `flattened`."""
    found: dict[int, Variable] = {}
    with _LOCK:
        for record in records:
            token, name, parents, states, table, crossing = record
            if (x := _ALIVE.get(token)) is None:
                x = _ALIVE[token] = RV(
                    name, tuple(found[t] for t in parents), states, table, crossing
                )
                x.__dict__["_record"] = record
            found[token] = x
    return [found[token] for token in tokens]


def _record(x: Variable) -> Record:
    """Made once, so that a pickle of many variables holds each ancestor once."""
    if "_record" not in x.__dict__:
        token, parents = uuid4().int, [_record(parent).token for parent in x.parents]
        crossing = x._remake if isinstance(x._remake, Crossing) else None
        x.__dict__["_record"] = Record(
            token, x.name, parents, x._states, x._table or x._codes, crossing
        )
        _ALIVE[token] = x
    record: Record = x.__dict__["_record"]
    return record


def reduced(x: Variable) -> tuple[object, ...]:
    """`x.__reduce__()`."""
    return _one, flattened([x])


def _one(records: list[Record], tokens: list[int]) -> Variable:
    return restored(records, tokens)[0]
