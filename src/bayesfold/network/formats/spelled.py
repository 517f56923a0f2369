"""A network as the strings that a file will hold."""

import re
from enum import Enum
from math import inf
from typing import NamedTuple

import numpy as np

from bayesfold.arrays.logspace import FAINT, decimal_of
from bayesfold.errors import FormatError
from bayesfold.network.engine.solve import Factor
from bayesfold.network.formats.state_types import types_of
from bayesfold.network.formats.views import family_table
from bayesfold.network.networks import Network
from bayesfold.network.nodes import require_whole_tables
from bayesfold.typevars import S

_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class Spelled(NamedTuple):
    """One variable. Its rows run through the parents' states, with the first parent slowest."""

    name: str
    states: list[str]
    types: str  # see `state_types`
    parents: list[str]
    rows: list[list[str]]


def spelled(net: Network[S]) -> list[Spelled]:
    """Each variable, with enum members by name and other states as `str` gives them."""
    variables, names = [], {x.node: name for name, x in net.items()}
    require_whole_tables(net.nodes)
    for name, x in net.items():
        states = [str(state.name if isinstance(state, Enum) else state) for state in x.states]
        if len(set(states)) < len(states):
            raise FormatError(f"two states of {name!r} would be written alike: {states!r:.200}")
        if text := next(filter(_UNWRITABLE.search, [name, *states]), None):
            raise FormatError(f"a network file cannot hold the control character in {text!r}")
        parents, table = family_table(x, names)
        variables.append(
            Spelled(name, states, types_of(x.states), [names[p] for p in parents], _rows(table))
        )
    return variables


def _rows(factor: Factor) -> list[list[str]]:
    rows = [list(map(repr, row)) for row in factor.probs.tolist()]
    if (logs := factor.faint_logs) is not None:
        for i, j in np.argwhere((factor.probs < FAINT) & (logs > -inf)).tolist():
            rows[i][j] = f"{decimal_of(logs.item(i, j)):.15e}"
    return rows
