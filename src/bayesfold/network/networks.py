"""`Network`: variables by name, and results that can be looked up the same way."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Generic, TypeVar, cast, overload

from bayesfold.core.display import html_table
from bayesfold.core.dist import Dist
from bayesfold.data.labels import abridged, label
from bayesfold.errors import InvalidInput, UnknownName, nearest, not_a
from bayesfold.network.graph import Graph, require_distinct_names
from bayesfold.network.pickling import Record, flattened, restored
from bayesfold.network.variables import RV, Variable, ancestry, variable

S = TypeVar("S")
T = TypeVar("T")
V = TypeVar("V")


class Network(Mapping[str, RV[S]]):
    """Variables by name. It comes from `network`, `read_network` or `fit_network`.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import rv
    >>> network(rv(bernoulli(0.2), name="rain"))["rain"]
    <RV rain: False, True>
    """

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        self._variables = cast("dict[str, RV[S]]", dict(variables))
        # Parents first, which is how the engine numbers them.
        self._ordered = sorted(variables.values(), key=lambda x: x._serial)
        # With the graph in place, a query on any member finds it. A view's table may be vast.
        if not any(x._is_view for x in self._ordered):
            self._graph.adopt(self._ordered)

    def __getitem__(self, name: str) -> RV[S]:
        if name not in self._variables:
            raise UnknownName(f"no variable is named {name!r}; {nearest(name, self._variables)}")
        return self._variables[name]

    def __contains__(self, name: object) -> bool:
        return name in self._variables

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __hash__(self) -> int:
        return hash(frozenset(self._variables.items()))

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickled, (list(self), *flattened(list(self.values())))

    def __repr__(self) -> str:
        shown = abridged(list(self), 8)
        return f"<Network of {len(self):,} variables: {shown}>"

    def _repr_html_(self) -> str:
        rows = [
            (name, ", ".join(map(label, x.states[:12])), ", ".join(self._parents(x)))
            for name, x in self.items()
        ]
        return html_table(["variable", "states", "parents"], rows, caption="a network")

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self._ordered)

    @cached_property
    def _names(self) -> dict[Variable, str]:
        return {x: name for name, x in self.items()}

    def _parents(self, x: Variable) -> list[str]:
        return [self._names[parent] for parent in x._inputs]

    def _member(self, key: str | Variable) -> Variable:
        if not isinstance(key, Variable):
            return self[key]
        if key not in self._names:
            twin = "; it holds another of that name" * (key.name in self)
            raise UnknownName(f"{key!r} is not in this network{twin}")
        return key


def network(*variables: Variable) -> Network[object]:
    """The variables and all their ancestors. Unnamed ones are called v1, v2 and so on.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import rv
    >>> network(rv(bernoulli(0.2)).map(int, name="drops"))
    <Network of 2 variables: v1, drops>
    """
    if not variables:
        raise InvalidInput("a network needs at least one variable")
    listed = set(map(variable, variables))
    members = [x for x in ancestry(listed) if not x._is_view or x.name is not None or x in listed]
    require_distinct_names(members)
    taken = {x.name for x in members}
    spare = (name for n in count(1) if (name := f"v{n}") not in taken)
    return Network({next(spare) if x.name is None else x.name: x for x in members})


def a_network(net: Network[S]) -> Network[S]:
    """The argument, which must be a network."""
    if not isinstance(net, Network):
        raise not_a("a Network, as network(...) makes", net)
    return net


class _ByVariable(Mapping[str, V], Generic[S, V]):
    """A result for each variable of a network, made on access."""

    def __init__(self, net: Network[S], result: Callable[[Variable], object]) -> None:
        self._net, self._result = net, result

    def __iter__(self) -> Iterator[str]:
        return iter(self._net)

    def __len__(self) -> int:
        return len(self._net)

    def __contains__(self, key: object) -> bool:
        return key in (self._net._names if isinstance(key, Variable) else self._net)

    def __hash__(self) -> int:
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[object, ...]:
        results = {x: self._result(x) for x in self._net.values()}
        return _by_position, (type(self), self._net, list(results.values()))

    def __repr__(self) -> str:
        return "{" + abridged(list(self), 8, lambda name: f"{name!r}: {self[name]!r}") + "}"

    def _get(self, key: str | Variable) -> object:
        return self._result(self._net._member(key))


class Posteriors(_ByVariable[S, Dist[S]]):
    """Each variable's posterior, by name or by the variable itself.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import posteriors, rv
    >>> rain = rv(bernoulli(0.25), name="rain")
    >>> result = posteriors(network(rain))
    >>> result[rain](True), result["rain"](True)
    (0.25, 0.25)
    """

    @overload
    def __getitem__(self, key: RV[T]) -> Dist[T]: ...
    @overload
    def __getitem__(self, key: str) -> Dist[S]: ...
    def __getitem__(self, key: str | Variable) -> object:
        return self._get(key)


class Assignment(_ByVariable[S, S]):
    """Each variable's value, by name or by the variable itself.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import most_probable, rv
    >>> most_probable(network(rv(bernoulli(0.25), name="rain"))).values
    {'rain': False}
    """

    @overload
    def __getitem__(self, key: RV[T]) -> T: ...
    @overload
    def __getitem__(self, key: str) -> S: ...
    def __getitem__(self, key: str | Variable) -> object:
        return self._get(key)


class Worlds(_ByVariable[S, Sequence[S]]):
    """Each variable's simulated column, by name or by the variable itself. It is a table.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import rv, simulate
    >>> simulate(network(rv(bernoulli(1), name="rain")), 2, rng=0)
    {'rain': (True, True)}
    """

    @overload
    def __getitem__(self, key: RV[T]) -> Sequence[T]: ...
    @overload
    def __getitem__(self, key: str) -> Sequence[S]: ...
    def __getitem__(self, key: str | Variable) -> object:
        return self._get(key)


def _unpickled(names: list[str], records: list[Record], tokens: list[int]) -> Network[object]:
    return Network(dict(zip(names, restored(records, tokens))))


def _by_position(
    kind: Callable[[Network[S], Callable[[Variable], object]], V],
    net: Network[S],
    results: list[object],
) -> V:
    by_variable: dict[Variable, object] = dict(zip(net.values(), results))
    return kind(net, by_variable.__getitem__)
