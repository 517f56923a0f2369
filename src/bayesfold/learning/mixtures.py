"""Fitting a mixture."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from bayesfold.arrays.logspace import Weight
from bayesfold.core.draws import Rng
from bayesfold.data.tables import Frame
from bayesfold.families.mixture import Mixture
from bayesfold.learning.components import Law
from bayesfold.learning.fit import MAX_STEPS, TOLERANCE, Fit
from bayesfold.learning.mixture_em import MixtureEm
from bayesfold.typevars import C, T


def fit_mixture(
    components: Law[T, C] | type[Law[T, C]] | Sequence[Law[T, C]],
    data: Iterable[object] | Frame,
    fixed_weights: Iterable[Weight] | None = None,
    *,
    k: int | None = None,
    rng: Rng = 0,
    restarts: int | None = None,
    max_steps: int = MAX_STEPS,
    tolerance: float = TOLERANCE,
) -> Fit[Mixture[T, C]]:
    """EM from equal weights and the starting components, or with the weights held fixed.

    With `k`, give a family or any one law of the kind. Up to 20 starts, or just `restarts`, are
    drawn with `rng`, and the most promising that does not collapse is run to the end.

    >>> from bayesfold import poisson
    >>> counts = [0, 1, 2, 1, 29, 31]
    >>> [round(c.rate) for c in fit_mixture([poisson(1), poisson(10)], counts).model.components]
    [1, 30]
    >>> [round(c.rate) for c in fit_mixture(poisson, counts, k=2, rng=0).model.components]
    [1, 30]
    """
    em = MixtureEm[T, C](components, data, fixed_weights, k, tolerance)
    return em.run(rng, restarts, max_steps)


def fit_mixture_steps(
    components: Law[T, C] | type[Law[T, C]] | Sequence[Law[T, C]],
    data: Iterable[object] | Frame,
    fixed_weights: Iterable[Weight] | None = None,
    *,
    k: int | None = None,
    rng: Rng = 0,
    restarts: int | None = None,
    tolerance: float = TOLERANCE,
) -> Iterator[Fit[Mixture[T, C]]]:
    """`fit_mixture`, lazily: the start, and then each step.

    >>> from bayesfold import poisson
    >>> [round(fit.score, 1) for fit in fit_mixture_steps([poisson(1)], [4, 6])]
    [-11.8, -3.7, -3.7]
    """
    return MixtureEm[T, C](components, data, fixed_weights, k, tolerance).steps(rng, restarts)
