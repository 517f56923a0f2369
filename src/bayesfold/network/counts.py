"""What a network that was fitted on complete data keeps, so that it can be added to another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from bayesfold.arrays.logspace import Reals
from bayesfold.core.build import MAX_OUTCOMES
from bayesfold.data.matching import sorted_order, united
from bayesfold.errors import InvalidInput, within_limit
from bayesfold.learning.smoothing import smoothed_rows


@dataclass(frozen=True, eq=False)
class Counts:
    """How often each family was seen in each combination of its states."""

    parents: Mapping[str, Sequence[str]]
    states: Mapping[str, Sequence[object]]
    cells: Mapping[str, Reals]  # [parents' states, state]
    smoothing: float
    declared: frozenset[str]  # the variables that may gain no state

    def __add__(self, other: Counts) -> Counts:
        if self.smoothing != other.smoothing:
            both = f"{self.smoothing:g} and {other.smoothing:g}"
            raise InvalidInput(f"networks add only with one smoothing, not {both}")
        for name in {**self.parents, **other.parents}:
            ours, theirs = self.parents.get(name), other.parents.get(name)
            if ours != theirs:
                both = f"{ours} in one and {theirs} in the other"
                raise InvalidInput(f"networks add only with one graph; {name!r} has parents {both}")
        states = {name: self._states_with(other, name) for name in self.states}
        cells = {name: np.zeros(shape) for name, shape in shapes_of(self.parents, states).items()}
        index = {name: {x: i for i, x in enumerate(values)} for name, values in states.items()}
        for part in (self, other):
            places = {name: [index[name][x] for x in part.states[name]] for name in states}
            for name, total in cells.items():
                family = [places[member] for member in (*self.parents[name], name)]
                total[np.ix_(*family)] += part.cells[name].reshape(list(map(len, family)))
        rows = {name: total.reshape(-1, total.shape[-1]) for name, total in cells.items()}
        return Counts(self.parents, states, rows, self.smoothing, self.declared | other.declared)

    def _states_with(self, other: Counts, name: str) -> Sequence[object]:
        """The states of both, in the order of a side that has them all, or else sorted."""
        values = united(name, self.states[name], other.states[name])[0]
        sides = sorted((self, other), key=lambda side: name not in side.declared)
        if any(name in side.declared and len(side.states[name]) < len(values) for side in sides):
            raise InvalidInput(
                f"one network has states of {name!r} outside those the other declared"
            )
        whole = (side.states[name] for side in sides if len(side.states[name]) == len(values))
        return next(whole, tuple(values[i] for i in sorted_order(values)))


def shapes_of(
    parents: Mapping[str, Sequence[str]], states: Mapping[str, Sequence[object]]
) -> dict[str, list[int]]:
    """The number of states of each family's members, the child last, if the tables would fit."""
    shapes = {name: [len(states[x]) for x in (*group, name)] for name, group in parents.items()}
    sizes = {name: prod(shape) for name, shape in shapes.items()}
    what = f"the table of {max(sizes, key=sizes.__getitem__)!r}, with the others,"
    advice = "Each distinct value is a state, so use fewer parents, or cut values into fewer bins."
    within_limit(what, sum(sizes.values()), "entries", MAX_OUTCOMES, advice)
    return shapes


def table_from(cells: Reals, smoothing: float) -> Reals:
    """A family's table. A row with nothing to go on is uniform."""
    return smoothed_rows(cells, smoothing, 1 / cells.shape[1])
