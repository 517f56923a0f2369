"""Carrying a change in some variables down to their descendants. The old ones stay as they are."""

from collections.abc import Iterable, Mapping
from math import inf

import numpy as np

from bayesfold.data.labels import abridged
from bayesfold.errors import BayesfoldError, UnknownName
from bayesfold.network.engine.solve import Factor
from bayesfold.network.nodes import Variable, ancestry
from bayesfold.network.variables import RV


def redefined(
    changed: Mapping[Variable, Variable], wanted: Iterable[Variable], *, keep_states: bool
) -> dict[Variable, Variable]:
    """The new form of each changed variable, and of each below it on the way to the wanted.

    A child shares its old table while that still fits. Otherwise its model is asked again.
    With `keep_states`, a variable that gains no state keeps all of its old ones, in their order.
    """
    new: dict[Variable, Variable] = {}
    reshaped: set[Variable] = set()  # those that their children's tables no longer fit
    for x in ancestry([*changed, *wanted]):
        if x not in changed and new.keys().isdisjoint(x.parents):
            continue
        parents = tuple(new.get(parent, parent) for parent in x.parents)
        if x not in changed and reshaped.isdisjoint(x.parents):
            new[x] = type(x)(x.name, parents, x.node.states, x.node.rule, x.remake)
            continue
        y = changed[x] if x in changed else _remade(x, parents)
        views = x.node.is_view or y.node.is_view
        new[x] = y = _on_states_of(x, y) if keep_states and not views else y
        if views or tuple(x.node.states) != tuple(y.node.states):
            reshaped.add(x)
    return new


def _remade(x: Variable, parents: tuple[Variable, ...]) -> Variable:
    try:
        if x.remake is None:
            raise UnknownName("it has no table for them, and no model to ask")
        return x.remake(*parents)
    except (BayesfoldError, LookupError, TypeError) as error:
        gained = [
            f"{new.name or 'a parent'} = {state!r:.40}"
            for old, new in zip(x.parents, parents)
            for state in new.node.states[:10_000]
            if old.node.locate(state) is None
        ]
        kind = type(error) if isinstance(error, BayesfoldError) else UnknownName
        values = abridged(gained, 5) or "the new values of its parents"
        raise kind(f"{x!r} cannot take {values}: {error}") from error


def _on_states_of(old: Variable, new: Variable) -> Variable:
    """The new variable over the old one's states, unless it has some that those lack."""
    found = list(map(old.node.locate, new.node.states))
    same_types = all(type(a) is type(b) for a, b in zip(new.node.states, old.node.states))
    if None in found or (same_types and new.node.states == old.node.states):
        return new
    places, states = np.array(found), old.node.states
    if new.node.codes is not None:
        return RV(new.name, new.parents, states, places[new.node.codes], new.remake)
    table = new.node.factor()
    probs, logs = np.zeros((len(table.probs), len(states))), None
    probs[:, places] = table.probs
    if table.faint_logs is not None:
        logs = np.full(probs.shape, -inf)
        logs[:, places] = table.faint_logs
    return RV(new.name, new.parents, states, Factor(probs, logs), new.remake)
