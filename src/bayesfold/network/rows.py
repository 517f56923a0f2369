"""Many rows of evidence at once, as one more axis of every table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from math import inf
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from bayesfold.arrays.codes import positions_by_code
from bayesfold.arrays.indexing import chunks
from bayesfold.arrays.logspace import Chances, Codes, log_sum, logs_of
from bayesfold.core.rows import DistRows
from bayesfold.data.matching import UNKNOWN, Matcher, by_name
from bayesfold.data.tables import MAX_CELLS, Column, TableLike, read_table
from bayesfold.errors import ImpossibleEvidence, UnknownName, checked_limit, nearest, within_limit
from bayesfold.network.engine.plan import CONDITIONAL, KEPT, OBSERVED, RISKY, Plan, Roles
from bayesfold.network.engine.solve import MAX_ENTRIES, Engine, Factor
from bayesfold.network.networks import Network, require_network
from bayesfold.network.nodes import Node, UnknownState, Variable
from bayesfold.network.variables import RV
from bayesfold.typevars import S, T

_PLANNED_ROWS = 64
_PLANNING = 1000  # what a plan costs for each variable, in multiplications
_SENSOR_ENTRIES = 1_000_000
_IN_CACHE = 1 << 18  # entries


class RowGroup(NamedTuple):
    """Rows that share a plan."""

    rows: Codes
    roles: Roles
    plan: Plan
    variables: Codes  # the observed ones
    codes: Codes  # [observed variable, row]

    def parts(self, limit: float) -> Iterator[tuple[Codes, Codes]]:
        """A few rows at a time, with their `states` for the engine."""
        fixed, per_row = self.plan.fixed, max(self.plan.per_row, 1)
        wanted = max(max(_IN_CACHE, 4 * fixed) // (per_row + len(self.roles)), 16)
        step = int(max(1, min(wanted, 4096, (checked_limit(limit) / 2 - fixed) // per_row)))
        for part in chunks(len(self.rows), step):
            states = np.zeros((len(self.roles), part.stop - part.start), np.intp)
            states[self.variables] = self.codes[:, part]
            yield self.rows[part], states


@overload
def query_rows(
    net: Network[S], target: RV[T], table: TableLike, *, limit: float = ...
) -> DistRows[T]: ...
@overload
def query_rows(
    net: Network[S], target: str, table: TableLike, *, limit: float = ...
) -> DistRows[S]: ...
def query_rows(
    net: Network[S], target: str | Variable, table: TableLike, *, limit: float = MAX_ENTRIES
) -> object:
    """The target's posterior for each row. Every other column is evidence, and may have gaps.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import network, rv
    >>> rain = rv(bernoulli(0.5), name="rain")
    >>> wet = rv(lambda r: bernoulli(0.75 if r else 0.25), rain, name="wet")
    >>> query_rows(network(wet), rain, {"wet": [True, None]}).column(True)
    array([0.75, 0.5 ])
    """
    x, graph, given = require_network(net).node(target), net.graph, read_table(table)
    found = by_name(net, given)
    for name in given.keys() - {column.name for column in found.values()}:
        raise UnknownName(f"the column {name!r} is no variable; {nearest(name, net)}")
    found = {name: column for name, column in found.items() if net.node(name) is not x}
    size, advice = given.rows * len(x.states), "Query a part of the rows at a time."
    within_limit("the answer", size, "probabilities", MAX_CELLS, advice)
    codes = np.empty((len(found), given.rows), np.intp)
    for row, (name, column) in zip(codes, found.items()):
        _encode_into(row, net.node(name), column)
    variables = [graph.numbers[net.node(name).serial] for name in found]
    kept = graph.numbers[x.serial]
    engine, _, groups = planned_rows(graph.engine, variables, codes, CONDITIONAL, limit, kept)
    weights, faint = np.empty((len(x.states), codes.shape[1])), np.zeros(codes.shape[1], bool)
    for group in groups:
        for rows, states in group.parts(limit):
            result, faint[rows] = engine.sums(group.plan, group.roles, states, limit)
            weights[:, rows] = result.reshape(len(weights), -1)
    logged = bool(faint.any())
    if logged:
        weights[:, ~faint] = logs_of(weights[:, ~faint])
    totals = log_sum(weights) if logged else weights.sum(axis=0)
    if len(rows := np.flatnonzero(totals == (-inf if logged else 0))):
        raise ImpossibleEvidence(f"the evidence in row {rows[0]} has probability zero")
    return DistRows(x.states, Chances((weights - totals if logged else weights / totals).T, logged))


def planned_rows(
    engine: Engine, variables: Sequence[int], codes: Codes, goal: int, limit: float, kept: int = -1
) -> tuple[Engine, Codes, list[RowGroup]]:
    """For `codes[variable, row]`, with -1 for a gap: an engine, its sensed variables, and plans.

    A variable with gaps is seen through a sensor: a child with one more state, for "missing".
    Where that makes the shared plan dear, rows with the same gaps get a plan of their own.
    """
    observed, size = np.array(variables, np.intp), codes.shape[1]
    gaps = codes.min(axis=1, initial=0) < 0

    def planned(
        sensed: NDArray[np.bool_], members: list[Codes]
    ) -> tuple[Engine, Codes, list[RowGroup]]:
        whole, groups = with_sensors(engine, observed[sensed]), []
        seen = np.where(sensed, engine.size + np.cumsum(sensed) - 1, observed)
        states = (
            np.where(codes < 0, engine.net.sizes[observed, None], codes) if gaps.any() else codes
        )
        seen_as = np.array(
            [_role(whole.seen_roles(v), row) for v, row in zip(seen.tolist(), states)]
        )
        for rows in members:
            present, width = sensed | (codes[:, rows[0]] >= 0), min(len(rows), _PLANNED_ROWS)
            roles = np.zeros(whole.size, np.uint8)
            roles[seen[present]] = seen_as[present]
            if kept >= 0:
                roles[kept] = KEPT
            plan = whole.plan(roles, goal, width, len(rows) / width)
            own = states if len(members) == 1 and present.all() else states[np.ix_(present, rows)]
            groups.append(RowGroup(rows, roles, plan, seen[present], own))
        return whole, observed[sensed], groups

    @cache
    def patterns() -> Codes:
        return distinct_columns(codes < 0)[1]

    if (engine.net.sizes[observed[gaps]] ** 2).sum() <= _SENSOR_ENTRIES:
        shared = planned(gaps, [np.arange(size)] if size else [])
        if not gaps.any():
            return shared
        plan, price = shared[2][0].plan, _PLANNING * (50 + engine.size)
        fits = 2 * (plan.fixed + plan.per_row) <= limit
        work = plan.work * size / min(size, _PLANNED_ROWS) if fits else inf
        if work < 20 * price or work < price * patterns().max():
            return shared
    members = np.split(positions_by_code(patterns()), np.cumsum(np.bincount(patterns()))[:-1])
    return planned(np.zeros_like(gaps), members)


def _role(seen_roles: list[int], codes: Codes) -> int:
    risky = RISKY in seen_roles and RISKY in np.array(seen_roles, np.uint8).take(codes, mode="clip")
    return RISKY if risky else OBSERVED


def with_sensors(engine: Engine, variables: Codes) -> Engine:
    """The engine with a sensor below each of the variables."""
    tables = [np.hstack([np.eye(n), np.ones((n, 1))]) for n in engine.net.sizes[variables]]
    return (
        Engine([[v] for v in variables.tolist()], list(map(Factor, tables)), engine)
        if tables
        else engine
    )


def distinct_columns(array: NDArray[np.generic]) -> tuple[Codes, Codes]:
    """Where each distinct column first stands, and which of them each column is."""
    rows = np.ascontiguousarray(array.T)
    whole = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize))).ravel()
    _, first, which = np.unique(whole, return_index=True, return_inverse=True)
    return first, which


def _encode_into(out: Codes, x: Node, column: Column) -> None:
    symbols, codes = column.coded()
    try:
        places = Matcher(column.name, x.states, x.locate).places(symbols, codes, drawn=column.drawn)
    except UnknownName as error:
        raise UnknownState(str(error)) from None
    places.take(codes, out=out, mode="wrap")
    if places.min(initial=0) == UNKNOWN and out.min(initial=0) == UNKNOWN:
        row = int(out.argmin())
        raise x.unknown(symbols[codes[row]], f"in row {row}, ")
