"""Fitting a mixture."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import overload

from bayesfold.arrays.logspace import Weight
from bayesfold.core.draws import Rng
from bayesfold.families.mixture import Mixture
from bayesfold.learning.fit import MAX_STEPS, TOLERANCE, Fit, run_to_end
from bayesfold.learning.mixture_em import MixtureEm
from bayesfold.typevars import C, T


# fmt: off
@overload
def fit_mixture(
    components: Sequence[C], data: Iterable[T], fixed_weights: Iterable[Weight] | None = ...,
    *, max_steps: int = ..., tolerance: float = ...,
) -> Fit[Mixture[T, C]]: ...
@overload
def fit_mixture(
    components: C, data: Iterable[T], fixed_weights: Iterable[Weight] | None = ...,
    *, k: int, rng: Rng = ..., max_steps: int = ..., tolerance: float = ...,
) -> Fit[Mixture[T, C]]: ...
# fmt: on
def fit_mixture(
    components: Sequence[C] | C,
    data: Iterable[T],
    fixed_weights: Iterable[Weight] | None = None,
    *,
    k: int | None = None,
    rng: Rng = 0,
    max_steps: int = MAX_STEPS,
    tolerance: float = TOLERANCE,
) -> Fit[Mixture[T, C]]:
    """EM from equal weights and the starting components, or with the weights held fixed.

    With `k`, give one member of a family. Several starts for `k` such components are drawn with
    `rng`, and the most promising that does not collapse is run to the end.

    >>> from bayesfold import poisson
    >>> counts = [0, 1, 2, 1, 29, 31]
    >>> [round(c.rate) for c in fit_mixture([poisson(1), poisson(10)], counts).model.components]
    [1, 30]
    >>> [round(c.rate) for c in fit_mixture(poisson(1), counts, k=2, rng=0).model.components]
    [1, 30]
    """
    em = MixtureEm[T, C](components, data, fixed_weights, k, tolerance)
    return run_to_end(em.fits(em.given), max_steps) if k is None else em.best(rng, max_steps)[1]


# fmt: off
@overload
def fit_mixture_steps(
    components: Sequence[C], data: Iterable[T], fixed_weights: Iterable[Weight] | None = ...,
    *, tolerance: float = ...,
) -> Iterator[Fit[Mixture[T, C]]]: ...
@overload
def fit_mixture_steps(
    components: C, data: Iterable[T], fixed_weights: Iterable[Weight] | None = ...,
    *, k: int, rng: Rng = ..., tolerance: float = ...,
) -> Iterator[Fit[Mixture[T, C]]]: ...
# fmt: on
def fit_mixture_steps(
    components: Sequence[C] | C,
    data: Iterable[T],
    fixed_weights: Iterable[Weight] | None = None,
    *,
    k: int | None = None,
    rng: Rng = 0,
    tolerance: float = TOLERANCE,
) -> Iterator[Fit[Mixture[T, C]]]:
    """`fit_mixture`, lazily: the start, and then each step.

    >>> from bayesfold import poisson
    >>> [round(fit.score, 1) for fit in fit_mixture_steps([poisson(1)], [4, 6])]
    [-11.8, -3.7, -3.7]
    """
    em = MixtureEm[T, C](components, data, fixed_weights, k, tolerance)
    return em.fits(em.given if k is None else em.best(rng, MAX_STEPS)[0])
