"""A model averaged over a belief, in array passes where the model is a family."""

from collections.abc import Callable

import numpy as np
from toolz import peek

from bayesfold.arrays.lazy import integers, subset
from bayesfold.core.dist import Dist, average_of, derived, grid_flaw
from bayesfold.core.distribution import Distribution
from bayesfold.core.grids import TOO_COARSE, Grid
from bayesfold.core.models import laws_over
from bayesfold.core.normalising import from_logs
from bayesfold.core.summaries import kl_divergence
from bayesfold.errors import BayesfoldError
from bayesfold.families.finite import Finite
from bayesfold.families.laws import SOME, stack_over
from bayesfold.families.mixture import Mixture, mixture_by
from bayesfold.typevars import H, X

_HARDLY = 0.3  # bits: a third of a standard deviation for each of two steps


class _NotFinite(Exception):
    """A model that began with `Dist`s went on to give a `Density`."""


def averaged(model: Callable[[H], Distribution[X]], belief: Dist[H]) -> Distribution[X]:
    """The sum over h of P(h) P(x | h): a `Dist` if the model gives those, else a `Mixture`."""
    hypotheses = belief.outcomes
    harmful = (flaw := grid_flaw(belief)) and not _is_harmless(flaw, model, belief)
    choice = Dist(
        integers(len(hypotheses)), belief.weights, Grid((), None, flaw) if harmful else None
    )
    if len(hypotheses) > SOME and (stack := stack_over(model, hypotheses)):
        blend: Mixture[X, Distribution[X]] = Mixture(choice, stack)
        if not isinstance(stack.law, Finite):
            return blend
        counts = stack.law.possible()
        return derived(from_logs(counts, blend.log_probs(counts)), choice)
    first, laws = peek(laws_over(model, hypotheses))
    if not isinstance(first, Dist):
        return mixture_by(choice, tuple(laws))
    try:
        # Tables are added as they come, since together they may not fit in memory.
        return derived(average_of(belief.weights, map(_require_table, laws)), choice)
    except _NotFinite:
        return mixture_by(choice, tuple(laws_over(model, hypotheses)))


def _is_harmless(flaw: str, model: Callable[[H], Distribution[X]], belief: Dist[H]) -> bool:
    """Whether the grid is merely coarse, and a step on it hardly moves the model's law."""
    if not flaw.startswith(TOO_COARSE) or len(belief.outcomes) < 2:
        return False
    likeliest = np.argsort(-belief.weights.logs())[:5]
    best, *others = laws_over(model, subset(belief.outcomes, likeliest))
    try:
        return max(kl_divergence(best, law) for law in others) < _HARDLY
    except BayesfoldError:
        return False


def _require_table(law: Distribution[X]) -> Dist[X]:
    if not isinstance(law, Dist):
        raise _NotFinite
    return law
