"""What a file says about each variable, and the one builder that checks it."""

from collections.abc import Sequence
from decimal import Decimal
from math import prod
from typing import NamedTuple

import numpy as np

from bayesfold.dist.build import ROUNDING
from bayesfold.dist.logspace import FAINT, Reals, log_of, logs_of
from bayesfold.dist.outcomes import Crossed
from bayesfold.errors import FormatError, InvalidInput, TooLarge, nearest
from bayesfold.network.building import assembled
from bayesfold.network.engine.solve import Factor
from bayesfold.network.networks import Network


class Oversized(FormatError, TooLarge):
    """A file, or the tables that it declares, past the limit."""


class Declared(NamedTuple):
    """One variable's table as the file spells it. The first parent varies slowest."""

    name: str
    parents: list[str]
    numbers: list[str]
    child_slowest: bool = False  # otherwise the child varies fastest
    # For tables given row by row: where each row stands in `numbers`, and where the default does.
    rows: dict[int, int] | None = None
    default: int | None = None


def states_by_name(variables: list[tuple[str, list[str]]]) -> dict[str, tuple[str, ...]]:
    """The declared states, once the names and states are known to be distinct."""
    states: dict[str, tuple[str, ...]] = {}
    for name, labels in variables:
        if name in states:
            raise FormatError(f"the variable {name!r} is declared twice")
        if not labels or len(set(labels)) < len(labels):
            raise FormatError(f"{name!r} needs states that all differ, not {labels!r:.200}")
        states[name] = tuple(labels)
    if not states:
        raise FormatError("it declares no variables")
    return states


def states_of(
    child: str, parents: Sequence[str], states: dict[str, tuple[str, ...]]
) -> list[tuple[str, ...]]:
    """The states of each parent and then of the child, all of which must be declared."""
    for name in (child, *parents):
        if name not in states:
            near = nearest(name, list(states)[:5000])
            raise FormatError(f"the table of {child!r} names the undeclared {name!r}; {near}")
    if len(parents) > 60:
        raise Oversized(f"{child!r} has {len(parents):,} parents, and the limit is 60")
    return [states[name] for name in (*parents, child)]


def build(states: dict[str, tuple[str, ...]], tables: list[Declared], limit: float) -> Network[str]:
    """The network, whose tables may hold `limit` entries in all."""
    factors: dict[str, Factor] = {}
    entries = 0
    for table in tables:
        *axes, own = states_of(table.name, table.parents, states)
        entries += prod(map(len, axes)) * len(own)
        if entries > limit:
            raise Oversized(
                f"with {table.name!r} the tables pass the limit of {limit:,.0f} entries; "
                "pass a larger limit= if there is memory for it"
            )
        if table.name in factors:
            raise FormatError(f"{table.name!r} has two tables")
        factors[table.name] = _factor(table, axes, len(own))
    for name in states:
        if name not in factors:
            raise FormatError(f"{name!r} has no table")
    try:
        return assembled({table.name: table.parents for table in tables}, states, factors)
    except InvalidInput as error:
        raise FormatError(str(error)) from None


def _factor(table: Declared, axes: list[tuple[str, ...]], width: int) -> Factor:
    height = prod(map(len, axes))

    def row_name(row: int) -> str:
        return f"the row ({', '.join(Crossed[tuple[str, ...]](axes)[row])})" if axes else "the row"

    def arranged(values: Reals) -> Reals:
        if table.rows is None:
            return (
                values.reshape(width, -1).T.copy()
                if table.child_slowest
                else values.reshape(-1, width)
            )
        picks = np.full(height, table.default or 0)
        picks[list(table.rows)] = list(table.rows.values())
        return values.reshape(-1, width).take(picks, axis=0)

    if table.rows is None and len(table.numbers) != height * width:
        found = len(table.numbers)
        raise FormatError(
            f"the table of {table.name!r} has {found:,} numbers, not {height * width:,}"
        )
    if table.rows is not None and table.default is None and len(table.rows) < height:
        missing = next(row for row in range(height) if row not in table.rows)
        raise FormatError(f"the table of {table.name!r} is missing {row_name(missing)}")
    try:
        values = np.array(table.numbers, float)
    except ValueError as error:
        raise FormatError(f"in the table of {table.name!r}: {error!s:.120}") from None
    least = values.min()
    if not (least >= 0 and values.max() < 2):
        wrong = table.numbers[int(np.argmin((values >= 0) & (values < 2)))]
        raise FormatError(f"the table of {table.name!r} holds {wrong:.40}, which is no probability")
    probs = arranged(values)
    sums = probs.sum(axis=1, keepdims=True)
    drift = np.abs(sums - 1)
    if (worst := drift.max()) > ROUNDING:
        row = int(drift.argmax())
        raise FormatError(f"{row_name(row)} of {table.name!r} sums to {sums[row, 0]:.6g}, not 1")
    if worst > 1e-15:
        probs /= np.where(drift > 1e-15, sums, 1)
    logs = _faint_logs(table, values) if least < FAINT else None
    return Factor(probs, None if logs is None else arranged(logs) - np.log(sums))


def _faint_logs(table: Declared, values: Reals) -> Reals | None:
    """The logarithms, if the file spells out a number that is too small for a float."""
    places = np.flatnonzero(values < FAINT).tolist()
    spelled = list(map(table.numbers.__getitem__, places))
    try:
        exact = {text: Decimal(text) for text in set(spelled)}
    except ArithmeticError:
        raise FormatError(f"the table of {table.name!r} holds an exponent out of range") from None
    if not any(exact.values()):
        return None
    if min(exact.values()) < 0:
        raise FormatError(f"the table of {table.name!r} holds a negative number")
    logs = logs_of(np.array(table.numbers, float))
    logs[places] = [log_of(exact[text]) for text in spelled]
    return logs
