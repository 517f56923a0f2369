"""A model averaged over a belief, in array passes where the model is a family."""

from collections.abc import Callable

from toolz import peek

from bayesfold.arrays.lazy import integers
from bayesfold.core.dist import Dist, average_of
from bayesfold.core.distribution import Distribution
from bayesfold.core.models import laws_over
from bayesfold.core.normalising import from_logs
from bayesfold.families.finite import Finite
from bayesfold.families.laws import SOME, stack_over
from bayesfold.families.mixture import Mixture, mixture_by
from bayesfold.typevars import H, X


class _NotFinite(Exception):
    """A model that began with `Dist`s went on to give a `Density`."""


def averaged(model: Callable[[H], Distribution[X]], belief: Dist[H]) -> Distribution[X]:
    """The sum over h of P(h) P(x | h): a `Dist` if the model gives those, else a `Mixture`."""
    hypotheses = belief.outcomes
    choice = Dist(integers(len(hypotheses)), belief.weights)
    if len(hypotheses) > SOME and (stack := stack_over(model, hypotheses)):
        blend: Mixture[X, Distribution[X]] = Mixture(choice, stack)
        if not isinstance(stack.law, Finite):
            return blend
        counts = stack.law.possible()
        return from_logs(counts, blend.log_probs(counts))
    first, laws = peek(laws_over(model, hypotheses))
    if not isinstance(first, Dist):
        return mixture_by(choice, tuple(laws))
    try:
        # Tables are added as they come, since together they may not fit in memory.
        return average_of(belief.weights, map(_require_table, laws))
    except _NotFinite:
        return mixture_by(choice, tuple(laws_over(model, hypotheses)))


def _require_table(law: Distribution[X]) -> Dist[X]:
    if not isinstance(law, Dist):
        raise _NotFinite
    return law
