"""Exact answers: one posterior, all of them, the evidence's probability, and the best world."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf, log
from typing import Generic, TypeVar, cast

import numpy as np

from bayesfold.arrays.indexing import ravelled, unravelled
from bayesfold.arrays.logspace import Codes, Reals, log_sum_by
from bayesfold.core.dist import Dist
from bayesfold.core.normalising import from_logs, from_probs
from bayesfold.network.engine.contract import LOG_MAX, MARGINALS
from bayesfold.network.engine.plan import CONDITIONAL, EVERYTHING, JOINT, KEPT
from bayesfold.network.engine.solve import MAX_ENTRIES
from bayesfold.network.evidence import Evidence, Intervention
from bayesfold.network.networks import Assignment, Network, Posteriors, a_network
from bayesfold.network.questions import (
    Facts,
    Question,
    facts_of,
    impossible,
    intervened,
    list_of,
    pose,
)
from bayesfold.network.variables import RV, Variable, codes_of, variable

S = TypeVar("S")
T = TypeVar("T")

GIVEN = "given=[x.eq(value)]"


@dataclass(frozen=True)
class MostProbable(Generic[S]):
    """The likeliest whole world, and the log of its probability before any evidence.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import network, rv
    >>> most_probable(network(rv(bernoulli(1), name="rain")))
    MostProbable(values={'rain': True}, log_prob=0.0)
    """

    values: Assignment[S]
    log_prob: float


def query(
    x: RV[T],
    given: Iterable[Evidence] = (),
    do: Iterable[Intervention] = (),
    *,
    limit: float = MAX_ENTRIES,
) -> Dist[T]:
    """The exact posterior of one variable. `limit` bounds the table entries held in memory.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import rv
    >>> ill = rv(bernoulli(0.01))
    >>> test = rv(lambda sick: bernoulli(0.9 if sick else 0.05), ill)
    >>> round(query(ill, given=[test.eq(True)])(True), 4)
    0.1538
    """
    evidence = list_of(given, Evidence, GIVEN)
    target, facts = (
        (variable(x), facts_of(evidence)) if do == () else intervened(variable(x), evidence, do)
    )
    d = _posterior(target, facts, limit)
    if d is None:
        raise impossible(evidence)
    return cast("Dist[T]", d)


def log_prob(given: Iterable[Evidence], *, limit: float = MAX_ENTRIES) -> float:
    """The natural logarithm of the evidence's probability; minus infinity if it is impossible.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import rv
    >>> round(log_prob([rv(bernoulli(0.5)).eq(True) for _ in range(3)]), 4)
    -2.0794
    """
    evidence = list_of(given, Evidence, GIVEN)
    if not evidence:
        return 0.0
    engine, roles, states, _, log_scale = pose(facts_of(evidence))
    (total,), logged = engine.sums(engine.plan(roles, JOINT), roles, states, limit)
    return log_scale + (float(total) if logged else log(total) if total else -inf)


def posteriors(
    net: Network[S], given: Iterable[Evidence] = (), *, limit: float = MAX_ENTRIES
) -> Posteriors[S]:
    """Every variable's posterior, for about three times the work of the hardest single one.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import network, rv
    >>> rain = rv(bernoulli(0.5), name="rain")
    >>> wet = rv(lambda r: bernoulli(0.75 if r else 0.25), rain, name="wet")
    >>> posteriors(network(wet), given=[wet.eq(True)])
    {'rain': weighted({False: 0.25, True: 0.75}), 'wet': weighted({True: 1.0})}
    """
    evidence = list_of(given, Evidence, GIVEN)
    facts = facts_of(evidence)
    engine, roles, states, numbers, _ = pose(facts, graph=a_network(net)._graph)
    plan = engine.plan(roles, EVERYTHING, runs=3)
    if 2 * plan.fixed > limit:
        # One at a time, each question can still prune what lies below it.
        hardest_first = reversed(net._ordered)
        each = {x: query(cast("RV[object]", x), evidence, limit=limit) for x in hardest_first}
        return Posteriors(net, each.__getitem__)
    (log_evidence,), totals, logged = engine.posteriors(plan, roles, states, limit, MARGINALS)
    if log_evidence == -inf:
        raise impossible(evidence)
    starts = engine.net.state_starts

    def marginal(x: Variable) -> Dist[object]:
        start = starts.item(numbers[x._serial])
        weights = totals[start : start + len(x._states)]
        return from_logs(x._states, weights.copy()) if logged else from_probs(x._states, weights)

    return Posteriors(net, marginal)


def most_probable(
    net: Network[S], given: Iterable[Evidence] = (), *, limit: float = MAX_ENTRIES
) -> MostProbable[S]:
    """The likeliest values of all the variables together, which need not be each one's likeliest.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import network, rv
    >>> a = rv(bernoulli(0.6), name="a")
    >>> most_probable(network(rv(lambda x: bernoulli(0.5 * x), a, name="b"))).values
    {'a': False, 'b': False}
    """
    evidence = list_of(given, Evidence, GIVEN)
    facts = facts_of(evidence)
    engine, roles, states, numbers, _ = pose(facts, graph=a_network(net)._graph)
    (best,) = engine.run(engine.plan(roles, EVERYTHING, runs=3), roles, states, limit, LOG_MAX)
    if best == -inf:
        raise impossible(evidence)
    for inputs, logs in facts.readings:  # they steer the choice, but are no part of the world
        places = [states[numbers[x._serial]] for x in inputs]
        best += logs.max() - logs[ravelled(places, [len(x._states) for x in inputs])[0]]
    values = Assignment(net, lambda x: x._states[states.item(numbers[x._serial])])
    return MostProbable(values, float(best))


def _posterior(x: Variable, facts: Facts, limit: float) -> Dist[object] | None:
    inputs = x._inputs if x._is_view else (x,)
    question = pose(facts, inputs)
    engine, roles, states, numbers, _ = question
    weights, logged = engine.sums(engine.plan(roles, CONDITIONAL), roles, states, limit)
    if x._is_view or roles[numbers[x._serial]] != KEPT:
        weights = _by_state(x, inputs, question, weights, logged)
    if logged:
        return from_logs(x._states, weights) if weights.max() > -inf else None
    return from_probs(x._states, weights) if np.count_nonzero(weights) else None


def _by_state(
    x: Variable, inputs: Sequence[Variable], question: Question, weights: Reals, logged: bool
) -> Reals:
    """From a table over the inputs that were not known, to the weight of each state of `x`."""
    numbers = {y: question.numbers[y._serial] for y in inputs}
    kept = sorted(
        (y for y in inputs if question.roles[numbers[y]] == KEPT), key=numbers.__getitem__
    )
    known: dict[Variable, Codes] = {
        y: np.broadcast_to(question.states[number], len(weights)) for y, number in numbers.items()
    }
    known.update(zip(kept, unravelled(np.arange(len(weights)), [len(y._states) for y in kept])))
    codes = codes_of(x, known)
    if logged:
        return log_sum_by(codes, weights, len(x._states))
    return np.asarray(np.bincount(codes, weights, len(x._states)), float)
