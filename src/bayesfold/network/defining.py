"""Writing a variable as a function of its parents."""

from collections.abc import Callable
from math import inf
from typing import cast, overload

import numpy as np
from toolz import concat

from bayesfold.core.build import MAX_OUTCOMES, RAISE_LIMIT
from bayesfold.core.dist import Dist, branches, require_finite
from bayesfold.core.distribution import Distribution
from bayesfold.core.models import Table
from bayesfold.core.starring import star
from bayesfold.data.columns import encode
from bayesfold.errors import InvalidInput, WrongType, within_limit
from bayesfold.network.engine.solve import Factor
from bayesfold.network.nodes import MAX_CALLS, Variable
from bayesfold.network.variables import RV, combinations, crossed
from bayesfold.typevars import A, B, C, D, E, T


# fmt: off
@overload
def rv(model: Dist[T], /, *, name: str | None = ...) -> RV[T]: ...
@overload
def rv(model: Callable[[A], Dist[T]], a: RV[A], /,
       *, name: str | None = ..., limit: float = ...) -> RV[T]: ...
@overload
def rv(model: Callable[[A, B], Dist[T]] | Table[tuple[A, B], T], a: RV[A], b: RV[B], /,
       *, name: str | None = ..., limit: float = ...) -> RV[T]: ...
@overload
def rv(model: Callable[[A, B, C], Dist[T]] | Table[tuple[A, B, C], T],
       a: RV[A], b: RV[B], c: RV[C], /,
       *, name: str | None = ..., limit: float = ...) -> RV[T]: ...
@overload
def rv(model: Callable[[A, B, C, D], Dist[T]] | Table[tuple[A, B, C, D], T],
       a: RV[A], b: RV[B], c: RV[C], d: RV[D], /,
       *, name: str | None = ..., limit: float = ...) -> RV[T]: ...
@overload
def rv(model: Callable[[A, B, C, D, E], Dist[T]] | Table[tuple[A, B, C, D, E], T],
       a: RV[A], b: RV[B], c: RV[C], d: RV[D], e: RV[E], /,
       *, name: str | None = ..., limit: float = ...) -> RV[T]: ...
@overload
def rv(model: Callable[..., Dist[T]], a: Variable, b: Variable, c: Variable, d: Variable,
       e: Variable, f: Variable, /, *more: Variable,
       name: str | None = ..., limit: float = ...) -> RV[T]: ...
# fmt: on
def rv(
    model: Dist[T] | Callable[..., Dist[T]],
    /,
    *parents: Variable,
    name: str | None = None,
    limit: float = MAX_CALLS,
) -> RV[T]:
    """A variable with a distribution, or with a model that takes its parents' values.

    The model is called now, once for each combination of those values; `limit` bounds how many.
    It may be a `table`, keyed by tuples if there are several parents.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import query
    >>> rain = rv(bernoulli(0.2), name="rain")
    >>> wet = rv(lambda raining: bernoulli(0.9 if raining else 0.1), rain)
    >>> round(query(rain, given=[wet.eq(True)])(True), 4)
    0.6923
    """
    if not parents:
        d = require_finite(cast("Dist[T]", model))
        weights = d.weights.floats()
        logs = None if weights.faint_logs is None else weights.logs()[None]
        return RV(name, (), d.outcomes, Factor(weights.probs()[None], logs))
    if isinstance(model, Distribution) or not callable(model):
        raise WrongType(f"with parents, rv takes a function of their values, not {model!r:.80}")
    cases, rows = encode(combinations(parents, limit))
    keyed = isinstance(model, Table) and (len(parents) > 1 or cases[0] in model.rows)
    dists = list(branches(model if keyed else star(model), cases))
    states, columns = encode(concat(d.outcomes for d in dists))
    most = limit * (MAX_OUTCOMES / MAX_CALLS)
    within_limit("the table", len(rows) * len(states), "entries", most, RAISE_LIMIT)
    cells = np.repeat(np.arange(len(dists)), [len(d.outcomes) for d in dists]), columns
    floats = [d.weights.floats() for d in dists]
    probs, logs = np.zeros((len(dists), len(states))), None
    probs[cells] = list(concat(w.plain for w in floats))
    if any(w.faint_logs is not None for w in floats):
        logs = np.full(probs.shape, -inf)
        logs[cells] = list(concat(w.logs() for w in floats))

    def remake(*others: Variable) -> RV[T]:
        return cast("Callable[..., RV[T]]", rv)(model, *others, name=name, limit=limit)

    return RV(name, parents, states, Factor(probs, logs).take(rows), remake)


# fmt: off
@overload
def cross(a: RV[A], b: RV[B], /, *, name: str | None = ...) -> RV[tuple[A, B]]: ...
@overload
def cross(a: RV[A], b: RV[B], c: RV[C], /, *, name: str | None = ...) -> RV[tuple[A, B, C]]: ...
@overload
def cross(a: RV[A], b: RV[B], c: RV[C], d: RV[D], /, *, name: str | None = ...
          ) -> RV[tuple[A, B, C, D]]: ...
@overload
def cross(a: RV[A], b: RV[B], c: RV[C], d: RV[D], e: RV[E], /, *, name: str | None = ...
          ) -> RV[tuple[A, B, C, D, E]]: ...
@overload
def cross(*variables: RV[A], name: str | None = ...) -> RV[tuple[A, ...]]: ...
# fmt: on
def cross(*variables: Variable, name: str | None = None) -> Variable:
    """The tuple of several variables, for joint questions and for events on several at once.

    >>> from bayesfold import uniform
    >>> from bayesfold.network import query
    >>> a, b = rv(uniform([1, 2, 3])), rv(uniform([1, 2, 3]))
    >>> query(a, given=[cross(a, b).where(lambda ab: sum(ab) == 5)])
    weighted({2: 0.5, 3: 0.5})
    """
    if not variables:
        raise InvalidInput("cross needs at least one variable")
    return crossed(*variables, name=name)
