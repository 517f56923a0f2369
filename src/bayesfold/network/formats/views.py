"""Tables over a variable's own parents.

The engine looks through crosses and large maps, so it keeps a child's table over what is behind
them. A file must hold the graph as it was defined, or an intervention would miss the child.
"""

from collections.abc import Container, Iterator
from math import inf, prod

import numpy as np

from bayesfold.arrays.indexing import ravelled
from bayesfold.arrays.logspace import exps_of
from bayesfold.core.build import MAX_OUTCOMES, uniform
from bayesfold.errors import FormatError, within_limit
from bayesfold.network.defining import rv
from bayesfold.network.engine.solve import Factor
from bayesfold.network.nodes import Node, Variable, every_world


def family_table(x: Variable, members: Container[Node]) -> tuple[tuple[Node, ...], Factor]:
    """The variable's nearest ancestors among the members, and its table over them."""
    node, parents = x.node, tuple(dict.fromkeys(_parents(x, members)))
    table = node.factor()
    if parents == node.inputs:
        return parents, table
    sizes = [len(y.states) for y in parents]
    entries = prod(sizes) * len(node.states)
    within_limit(f"the table of {x!r}", entries, "entries", MAX_OUTCOMES, "Give it fewer parents.")
    worlds = every_world(node.inputs)
    rows = np.full(prod(sizes), -1)
    rows[ravelled([y.codes_in(worlds) for y in parents], sizes)] = np.arange(len(table.probs))
    probs, logs = table.take(rows)
    if (unknown := rows < 0).any():
        # Some states of the parents meet only under an intervention, so the model is asked again.
        roots: dict[Node, Variable] = {y: rv(uniform(list(y.states))) for y in parents}
        free = _on_free_parents(x, roots).node
        columns = [node.locate(state) for state in free.states]
        if None in columns or free.inputs != tuple(y.node for y in roots.values()):
            raise FormatError(f"{x!r} takes other values once its parents are set freely")
        logs = Factor(probs, logs).logs()
        logs[unknown] = -inf
        logs[np.ix_(unknown, np.array(columns))] = free.factor().logs()[unknown]
        probs[unknown] = exps_of(logs[unknown])
    return parents, Factor(probs, logs)


def _parents(x: Variable, members: Container[Node]) -> Iterator[Node]:
    for parent in x.parents:
        yield from [parent.node] if parent.node in members else _parents(parent, members)


def _on_free_parents(x: Variable, free: dict[Node, Variable]) -> Variable:
    if x.remake is None:
        raise FormatError(f"{x!r} has lost its model, which must give the rest of its table")
    return x.remake(
        *(free[y.node] if y.node in free else _on_free_parents(y, free) for y in x.parents)
    )
