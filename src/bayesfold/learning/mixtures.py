"""Fitting a mixture by expectation-maximisation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import overload

import numpy as np

from bayesfold.arrays.lazy import integers
from bayesfold.arrays.logspace import Codes, Reals, Weight, exps_of
from bayesfold.arrays.sampling import draw_codes
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Distribution
from bayesfold.core.draws import Rng, as_generator
from bayesfold.core.normalising import from_weights
from bayesfold.data.columns import python_items
from bayesfold.data.observations import Observations, in_order
from bayesfold.errors import (
    BayesfoldError,
    ImpossibleEvidence,
    InvalidDistribution,
    InvalidInput,
    not_a,
    whole_number,
)
from bayesfold.families.family import Family
from bayesfold.families.mixture import Mixture
from bayesfold.learning.fit import (
    MAX_STEPS,
    TOLERANCE,
    Fit,
    Step,
    ascent,
    faint_and_gaining,
    run_to_end,
)
from bayesfold.learning.refitting import Refitter
from bayesfold.typevars import C, T

_STARTS = 8
_TRIAL_STEPS = 20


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
    `rng`, and the most promising is run to the end.

    >>> from bayesfold import poisson
    >>> counts = [0, 1, 2, 1, 29, 31]
    >>> [round(c.rate) for c in fit_mixture([poisson(1), poisson(10)], counts).model.components]
    [1, 30]
    >>> [round(c.rate) for c in fit_mixture(poisson(1), counts, k=2, rng=0).model.components]
    [1, 30]
    """
    return run_to_end(_fits(components, data, fixed_weights, k, rng, tolerance), max_steps)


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
    return _fits(components, data, fixed_weights, k, rng, tolerance)


def _fits(
    components: object,
    data: Iterable[T],
    fixed_weights: Iterable[Weight] | None,
    k: int | None,
    rng: Rng,
    tolerance: float,
) -> Iterator[Fit[Mixture[T, C]]]:
    given = tuple(components) if isinstance(components, Iterable) else (components,)
    for law in given or [None]:
        if not isinstance(law, Distribution):
            raise not_a("components, which must be distributions such as poisson(10)", law)
    if isinstance(components, Iterable) == (k is not None):
        raise InvalidInput("give a list of starting components, or else one component and k=")
    laws: Sequence[Distribution[T]] = given
    seen = in_order(data, continuous=laws[0].continuous)
    if not len(seen):
        raise InvalidInput("there are no data to fit")
    size, refit = len(laws) if k is None else whole_number("k", k, 1), Refitter(seen)
    weights = [1] * size if fixed_weights is None else list(python_items(fixed_weights))
    if len(weights) != size:
        raise InvalidInput(f"there are {size} components but {len(weights)} fixed weights")
    choice = from_weights(integers(size), weights)

    def step(model: Mixture[T, C]) -> Step[Mixture[T, C]]:
        scores: list[float] = []
        sizes, better = refit(model.laws, _shares(model, seen, scores))
        free = from_weights(integers(size), sizes) if fixed_weights is None else choice
        fitted: Mixture[T, C] = Mixture(free, better)
        moving = min(sizes) < 1e-6 * seen.size and _faint_one_moves(model, fitted)
        return Step(sum(scores), fitted, still_moving=moving)

    def fits(start: Sequence[Distribution[T]]) -> Iterator[Fit[Mixture[T, C]]]:
        model: Mixture[T, C] = Mixture(choice, start)
        return ascent(step, model, tolerance)

    if k is not None:
        source = as_generator(rng)
        ranks = None if fixed_weights is None else np.argsort(np.argsort(np.array(weights, float)))
        starts = [_spread_out(laws[0], size, refit, source, ranks) for _ in range(_STARTS)]
        laws = max(starts, key=lambda start: run_to_end(fits(start), _TRIAL_STEPS).score)
    return fits(laws)


def _faint_one_moves(before: Mixture[T, C], after: Mixture[T, C]) -> bool:
    """Whether a faint component is gaining weight, or is still on its way to where it may."""
    return faint_and_gaining(np.array(before.weights), np.array(after.weights)) or any(
        weight < 1e-6 and not np.allclose(_parameters(old), _parameters(new), 1e-6, 0)
        for weight, old, new in zip(after.weights, before.laws, after.laws)
    )


def _parameters(law: Distribution[T]) -> Reals:
    values = law.parameters.values() if isinstance(law, Family) else ()
    return np.concatenate([np.empty(0), *(np.array(x, float) for x in values)], axis=None)


def _shares(
    model: Mixture[T, C], seen: Observations[T], scores: list[float]
) -> Iterator[tuple[slice, Reals]]:
    """The E step: each component's share of each value. The log-likelihood goes to `scores`."""
    live = list(model.choice.outcomes)
    for cut, part in seen.parts(max(1024, 49152 // len(model.laws))):
        logs = model.joint_logs(part)
        top = logs.max(axis=0)
        score = part.sum(top)
        if not -inf < score < inf:
            raise _unscored(part[int(np.argmin(np.isfinite(top)))], top.max() == inf)
        logs -= top
        shares = np.exp(logs, out=logs) if logs.min() > -700 else exps_of(logs)
        totals = shares.sum(axis=0)
        scores.append(score + part.sum(np.log(totals, out=top)))
        shares *= (1 if part.each_once else part.weights) / totals
        if len(live) < len(model.laws):
            shares = np.eye(len(model.laws))[:, live] @ shares
        yield cut, shares


def _unscored(x: object, infinite: bool = False) -> BayesfoldError:
    if infinite:
        return InvalidDistribution(f"a component's density is infinite at {x!r}, so none fits best")
    return ImpossibleEvidence(f"no component can produce {x!r}")


def _spread_out(
    like: Distribution[T], k: int, refit: Refitter[T], rng: np.random.Generator, ranks: Codes | None
) -> tuple[Distribution[T], ...]:
    """`k` laws, each fitted to the values around its own centre, drawn as in k-means++."""
    seen, weights = refit.seen, refit.seen.weights
    if type(like) is Dist:
        shares, order = rng.dirichlet(np.ones(k), len(seen)).T, np.arange(k)
    else:
        points = seen.rows.reshape(len(seen), -1)
        if not (finite := np.isfinite(points).all(axis=1)).all():
            raise _unscored(seen[int(finite.argmin())])
        points = points / (np.ptp(points, axis=0) + 1e-300)
        distances, centres = np.full((k, len(seen)), inf), []
        for row in distances:
            appeal = weights * np.minimum(distances.min(axis=0), 1e140)
            appeal = appeal if appeal.any() else weights
            centres.append(points[draw_codes(appeal / appeal.sum(), 1, rng)[0]])
            row[:] = ((points - centres[-1]) ** 2).sum(axis=1)
        # A little of every value keeps any from being impossible for a component.
        shares = (distances == distances.min(axis=0)) + 1e-3 / len(seen)
        order = np.argsort([centre[0] for centre in centres])
    sizes, laws = refit([like] * k, [(slice(None), shares * weights)])
    # The largest fixed weight goes with the largest cluster.
    return tuple(laws[i] for i in (order if ranks is None else np.argsort(sizes)[ranks]))
