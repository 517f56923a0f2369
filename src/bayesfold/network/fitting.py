"""Learning the tables of a given structure: by counting, and by EM where cells are missing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import prod

import numpy as np

from bayesfold.arrays.indexing import ravelled
from bayesfold.arrays.logspace import Codes, Reals
from bayesfold.core.build import MAX_OUTCOMES
from bayesfold.data.matching import by_name
from bayesfold.data.tables import TableLike, read_table
from bayesfold.errors import InvalidInput, UnknownName, WrongType, nearest, within_limit
from bayesfold.learning.fit import MAX_STEPS, TOLERANCE, Fit, Step, ascent, run_to_end
from bayesfold.learning.smoothing import checked_smoothing, smoothed_rows
from bayesfold.network.building import assembled, parents_first
from bayesfold.network.engine.contract import FAMILIES
from bayesfold.network.engine.plan import EVERYTHING
from bayesfold.network.engine.solve import MAX_ENTRIES, Engine, Factor
from bayesfold.network.networks import Network
from bayesfold.network.rows import distinct_columns, planned_rows, with_sensors


def fit_network(
    parents: Mapping[str, Iterable[str]],
    table: TableLike,
    smoothing: float = 1.0,
    *,
    max_steps: int = MAX_STEPS,
    tolerance: float = TOLERANCE,
    limit: float = MAX_ENTRIES,
) -> Fit[Network[object]]:
    """The tables that best explain the data.

    A variable's states are its column's declared categories, or else its values, sorted.
    No row is dropped. With no smoothing, parents' values that never occur get a uniform row.

    >>> from bayesfold.network import query
    >>> data = {"rain": [True, False, False, None], "wet": [True, False, False, True]}
    >>> net = fit_network({"rain": [], "wet": ["rain"]}, data, smoothing=0).model
    >>> round(query(net["rain"])(True), 4)
    0.5
    """
    fits, build = _prepared(parents, table, smoothing, tolerance, limit)
    return build(run_to_end(fits, max_steps))


def fit_network_steps(
    parents: Mapping[str, Iterable[str]],
    table: TableLike,
    smoothing: float = 1.0,
    *,
    tolerance: float = TOLERANCE,
    limit: float = MAX_ENTRIES,
) -> Iterator[Fit[Network[object]]]:
    """`fit_network`, lazily. Complete data need no step beyond the counts.

    >>> [fit.converged for fit in fit_network_steps({"rain": []}, {"rain": [True, False]})]
    [True]
    """
    fits, build = _prepared(parents, table, smoothing, tolerance, limit)
    return map(build, fits)


def _prepared(
    structure: Mapping[str, Iterable[str]],
    table: TableLike,
    smoothing: float,
    tolerance: float,
    limit: float,
) -> tuple[Iterator[Fit[list[Reals]]], Callable[[Fit[list[Reals]]], Fit[Network[object]]]]:
    smoothing, parents = checked_smoothing(smoothing), _parents(structure)
    names = parents_first(parents)
    states, codes = read_states(names, table)
    number = {name: i for i, name in enumerate(names)}
    families = [[*(number[parent] for parent in parents[name]), number[name]] for name in names]
    shapes = [[len(states[names[v]]) for v in family] for family in families]
    sizes = dict(zip(names, map(prod, shapes)))
    what = f"the table of {max(sizes, key=sizes.__getitem__)!r}, with the others,"
    advice = "Each distinct value is a state, so use fewer parents, or cut values into fewer bins."
    within_limit(what, sum(sizes.values()), "entries", MAX_OUTCOMES, advice)

    def counted(rows: Codes, gappy: bool = False) -> list[Reals]:
        """Each family's counts, over the rows in which all of it is present."""
        found = []
        for family, shape in zip(families, shapes):
            cells = ravelled([rows[v] for v in family], shape)
            cells = cells[rows[family].min(axis=0) >= 0] if gappy else cells
            found.append(
                np.bincount(cells, minlength=prod(shape)).reshape(-1, shape[-1]).astype(float)
            )
        return found

    def estimated(counts: list[Reals], pseudo: float) -> list[Reals]:
        return [smoothed_rows(rows, pseudo, 1 / rows.shape[1]) for rows in counts]

    def build(fit: Fit[list[Reals]]) -> Fit[Network[object]]:
        factors = dict(zip(names, map(Factor, fit.model)))
        net = assembled(parents, {name: states[name] for name in parents}, factors)
        return fit.with_model(net)

    gaps = codes.min(axis=0) < 0
    if not gaps.any():
        counts = counted(codes)
        start = estimated(counts, smoothing)
        return ascent(lambda tables: Step(_score(counts, tables), None), start, tolerance), build
    complete = counted(codes[:, ~gaps])
    # The start is always smoothed, since EM could never lift a zero.
    start = estimated(counted(codes, gappy=True), smoothing or 1)
    expect = _expecter([family[:-1] for family in families], start, codes[:, gaps], limit)

    def step(tables: list[Reals]) -> Step[list[Reals]]:
        score, expected = expect(tables)
        better = estimated([a + b for a, b in zip(complete, expected)], smoothing)
        penalty = smoothing and smoothing * sum(np.log(rows).sum() for rows in tables)
        return Step(score + _score(complete, tables), better, float(penalty))

    return ascent(step, start, tolerance), build


def _expecter(
    parents: list[list[int]], start: list[Reals], codes: Codes, limit: float
) -> Callable[[list[Reals]], tuple[float, list[Reals]]]:
    """The E step for rows with gaps: their log-likelihood, and each family's expected counts."""
    first, which = distinct_columns(codes)
    weights = np.bincount(which).astype(float)
    engine = Engine(parents, list(map(Factor, start)))
    _, sensed, groups = planned_rows(
        engine, range(len(parents)), codes[:, first], EVERYTHING, limit
    )

    def expect(tables: list[Reals]) -> tuple[float, list[Reals]]:
        engine = with_sensors(Engine(parents, list(map(Factor, tables))), sensed)
        score, counts = 0.0, np.zeros(len(engine.probs))
        for group in groups:
            for rows, states in group.parts(limit):
                logs, totals = engine.posteriors(
                    group.plan, group.roles, states, limit, FAMILIES, weights[rows]
                )
                score += float(logs @ weights[rows])
                counts += totals.probs()
        pieces = np.split(counts, engine.net.table_starts[1:])
        return score, [piece.reshape(rows.shape) for piece, rows in zip(pieces, tables)]

    return expect


def _score(counts: list[Reals], tables: list[Reals]) -> float:
    return float(sum(n[n > 0] @ np.log(p[n > 0]) for n, p in zip(counts, tables)))


def _parents(structure: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    """The structure, in which a name that is only ever a parent has none of its own."""
    if not isinstance(structure, Mapping) or not structure:
        raise WrongType("the structure maps each name to a list of its parents' names")
    for name, group in structure.items():
        if isinstance(group, str) or not isinstance(group, Iterable):
            raise WrongType(f"the parents of {name!r} must be a list of names, such as [{group!r}]")
    parents = {name: list(group) for name, group in structure.items()}
    return parents | {p: [] for group in parents.values() for p in group if p not in parents}


def read_states(
    names: Sequence[str], table: TableLike
) -> tuple[dict[str, Sequence[object]], Codes]:
    """Each variable's states, and `codes[variable, row]` with -1 for a missing cell."""
    given = read_table(table)
    if not given.rows:
        raise InvalidInput("there are no rows to fit")
    found, states = by_name(names, given), {}
    codes = np.empty((len(names), given.rows), np.int32)
    for name, row in zip(names, codes):
        if name not in found:
            raise UnknownName(f"the table has no column {name!r}; {nearest(name, given)}")
        states[name], row[:] = found[name].states(declared=True)
        if len(states[name]) > max(20, given.rows / 2) and not (
            found[name].drawn or found[name].declared_categories()
        ):
            raise InvalidInput(
                f"most values of column {name!r} occur once; cut measurements into bins, drop an "
                "identifier, or use a categorical dtype if each is a state"
            )
        if not states[name]:
            raise InvalidInput(f"column {name!r} is empty, so its states are unknown")
    return dict(states), np.asarray(codes)
