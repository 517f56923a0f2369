"""From variables to the engine's arrays, which are kept so that the next question finds them."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from weakref import ref

from toolz import frequencies

from bayesfold.errors import InvalidInput
from bayesfold.network.engine.solve import Engine
from bayesfold.network.variables import Variable, ancestry


class Graph:
    """Variables numbered for an engine. It does not keep them alive."""

    def __init__(self, variables: Sequence[Variable], base: Graph | None = None) -> None:
        numbers = {x._serial: i for i, x in enumerate(variables, base.engine.size if base else 0)}
        self.numbers: Mapping[int, int] = ChainMap(numbers, base.own) if base else numbers
        self.own: dict[int, int] = numbers
        self.names = {x.name for x in variables if x.name is not None}
        self.members = list(map(ref, variables))
        parents = [[self.numbers[p._serial] for p in x._inputs] for x in variables]
        self.engine: Engine = Engine(
            parents, [x._factor() for x in variables], base.engine if base else None
        )

    def holds(self, variables: Sequence[Variable]) -> bool:
        """Whether it has a number for each of them."""
        return not [x for x in variables if x._serial not in self.numbers]

    def lacking(self, variables: Sequence[Variable]) -> list[Variable]:
        """What must be added for it to hold these variables, parents first."""
        found = ancestry(variables, lambda x: x._serial in self.numbers)
        return [x for x in found if not x._is_view]

    def adopt(self, variables: Sequence[Variable]) -> Graph:
        """Become the graph that questions about these variables start from."""
        for x in variables:
            x.__dict__["_graph"] = self
        return self


def graph_of(variables: Sequence[Variable]) -> Graph:
    """A graph that holds these variables, none of them a view, and perhaps others."""
    tried = None
    for x in variables:
        if (graph := x._graph) and graph is not tried and (tried := graph).holds(variables):
            return graph
    nearby = [p._graph for x in variables for p in (x, *x._inputs) if p._graph]
    if nearby:
        # Variables made for one question are appended for that question alone.
        largest = max(nearby, key=lambda graph: graph.engine.size)
        extra = largest.lacking(variables)
        if not any(x._graph or x.name in largest.names for x in extra):
            require_distinct_names(extra)
            largest.adopt(extra)
            return Graph(extra, largest) if extra else largest
    needed = [x for x in ancestry(variables) if not x._is_view]
    require_distinct_names(needed)
    # Those that come up again are merged with what is known, so that later questions find all.
    known = {x._graph for x in needed if x._graph}
    if sum(graph.engine.size for graph in known) < 16 * len(needed) + 2000:
        living = [y for graph in known for member in graph.members if (y := member()) is not None]
        merged = [x for x in ancestry(living + needed) if not x._is_view]
        needed = needed if _repeated_name(merged) else merged
    return Graph(needed).adopt(needed)


def require_distinct_names(variables: Sequence[Variable]) -> None:
    """Two variables with one name are nearly always one variable, defined twice by mistake."""
    if name := _repeated_name(variables):
        raise InvalidInput(
            f"two different variables are named {name[0]!r}; "
            "take all of them from one definition, or from one reading of the file"
        )


def _repeated_name(variables: Sequence[Variable]) -> list[str]:
    counts = frequencies(x.name for x in variables if x.name is not None)
    return [name for name, count in counts.items() if count > 1]
