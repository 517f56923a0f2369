"""Pickling variables flat, so that a deep network needs no recursion, and with their identity.

Each gets a token when it is first pickled. Unpickling a token that is alive in the process gives
that same variable, so evidence and a network that travel apart still meet.
"""

from collections.abc import Sequence
from threading import Lock
from typing import NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

from bayesfold.dist.logspace import Codes
from bayesfold.network.engine.solve import Factor
from bayesfold.network.variables import RV, Crossing, Variable, ancestry

_ALIVE: WeakValueDictionary[int, Variable] = WeakValueDictionary()
_LOCK = Lock()


class Record(NamedTuple):
    token: int
    name: str | None
    parents: list[int]  # positions among the records
    states: Sequence[object]
    table: Factor | Codes | None
    crossing: Crossing | None


def flattened(variables: Sequence[Variable]) -> tuple[list[Record], list[int]]:
    """A record for each ancestor, and the positions of the given variables among them."""
    places = {x: i for i, x in enumerate(ancestry(variables))}
    records = []
    for x in places:
        token = x.__dict__.setdefault("_token", uuid4().int)
        _ALIVE[token] = x
        parents = [places[parent] for parent in x.parents]
        crossing = x._remake if isinstance(x._remake, Crossing) else None
        records.append(Record(token, x.name, parents, x._states, x._table or x._codes, crossing))
    return records, [places[x] for x in variables]


def restored(records: list[Record], places: list[int]) -> list[Variable]:
    """The inverse of `flattened`."""
    found: list[Variable] = []
    with _LOCK:
        for token, name, parents, states, table, crossing in records:
            if (x := _ALIVE.get(token)) is None:
                x = _ALIVE[token] = RV(
                    name, tuple(found[i] for i in parents), states, table, crossing
                )
                x.__dict__["_token"] = token
            found.append(x)
    return [found[i] for i in places]


def reduced(x: Variable) -> tuple[object, ...]:
    """`x.__reduce__()`."""
    return _one, flattened([x])


def _one(records: list[Record], places: list[int]) -> Variable:
    return restored(records, places)[0]
