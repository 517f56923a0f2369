"""A model averaged over a belief, in array passes where the model is a built-in family."""

from collections.abc import Callable
from itertools import chain
from typing import TypeVar

from bayesfold.arrays.lazy import integers
from bayesfold.core.dist import Dist, mixed
from bayesfold.core.distribution import Distribution, not_a_distribution
from bayesfold.core.normalising import from_logs
from bayesfold.errors import WrongType, not_a
from bayesfold.families.batch import batch_of
from bayesfold.families.finite import FiniteFamily
from bayesfold.families.mixture import Mixture, average

H = TypeVar("H")
X = TypeVar("X")


class _NotFinite(Exception):
    """A model that began with `Dist`s went on to give a `Density`."""


def averaged(model: Callable[[H], Distribution[X]], belief: Dist[H]) -> Distribution[X]:
    """The sum over h of P(h) P(x | h): a `Dist` if the model gives those, else a `Mixture`."""
    hypotheses = belief.outcomes

    def choice() -> Dist[int]:
        return Dist(integers(len(hypotheses)), belief.weights)

    if batch := batch_of(model, hypotheses):
        blend: Mixture[X, Distribution[X]] = Mixture(choice(), batch)
        if not isinstance(batch._law, FiniteFamily):
            return blend
        counts = batch._law._counts()
        return from_logs(counts, blend._log_probs(counts))
    first = law_of(model, hypotheses[0])
    rest = (law_of(model, h) for h in hypotheses[1:])
    if not isinstance(first, Dist):
        return average(choice(), (first, *rest))
    try:
        # Tables are added as they come, since together they may not fit in memory.
        return mixed(belief.weights, map(_table, chain([first], rest)))
    except _NotFinite:
        return average(choice(), tuple(law_of(model, h) for h in hypotheses))


def law_of(model: Callable[[H], Distribution[X]], hypothesis: H) -> Distribution[X]:
    """What the model gives, which must be a distribution."""
    try:
        law = model(hypothesis)
    except TypeError as error:
        if isinstance(model, type) and issubclass(model, Distribution):
            raise WrongType(
                f"{error}; spread a tuple with star, or fix some with partial"
            ) from None
        if callable(model):
            raise
        raise not_a("a model: a function from a hypothesis to a distribution", model) from None
    if not isinstance(law, Distribution):
        raise not_a_distribution(law, hypothesis)
    return law


def _table(law: Distribution[X]) -> Dist[X]:
    if not isinstance(law, Dist):
        raise _NotFinite
    return law
