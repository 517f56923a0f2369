"""Fitting a mixture by expectation-maximisation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import inf, isclose
from typing import TypeVar, cast, overload

import numpy as np

from bayesfold.arrays.indexing import chunks
from bayesfold.arrays.lazy import integers
from bayesfold.arrays.logspace import Codes, Reals, Weight, exps_of
from bayesfold.arrays.sampling import draw_codes
from bayesfold.core.distribution import Distribution
from bayesfold.core.draws import Rng, generator
from bayesfold.core.normalising import from_weights
from bayesfold.data.columns import plain
from bayesfold.errors import ImpossibleEvidence, InvalidInput, whole_number
from bayesfold.families.family import Family
from bayesfold.families.mixture import Mixture
from bayesfold.learning.fit import MAX_STEPS, TOLERANCE, Fit, Step, ascent, growing, run
from bayesfold.learning.refitting import Data, distributions, refitted

T = TypeVar("T")
C = TypeVar("C")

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
    return run(_fits(components, data, fixed_weights, k, rng, tolerance), max_steps)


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
    laws = distributions(cast("Sequence[Distribution[T]]", components), "the components")
    if isinstance(components, Distribution) != (k is not None):
        raise InvalidInput("give a list of starting components, or else one component and k=")
    seen = Data(data, laws)
    if not len(seen):
        raise InvalidInput("there are no data to fit")
    if seen.codes is None and np.isinf(seen.numbers).any():
        raise ImpossibleEvidence(
            f"no component can produce {seen.numbers[np.isinf(seen.numbers)][0]}"
        )
    size = len(laws) if k is None else whole_number("k", k, 1)
    weights = [1] * size if fixed_weights is None else list(plain(fixed_weights))
    if len(weights) != size:
        raise InvalidInput(f"there are {size} components but {len(weights)} fixed weights")
    choice = from_weights(integers(size), weights)

    def step(model: Mixture[T, Distribution[T]]) -> Step[Mixture[T, Distribution[T]]]:
        scores: list[float] = []
        sizes, better = refitted(model.components, seen, _shares(model, seen, scores))
        free = from_weights(integers(size), sizes) if fixed_weights is None else choice
        fitted: Mixture[T, Distribution[T]] = Mixture(free, better)
        return Step(
            sum(map(float, scores)),
            fitted,
            stirring=min(sizes) < 1e-6 * len(seen) and _stirring(model, fitted),
        )

    def fits(start: Sequence[Distribution[T]]) -> Iterator[Fit[Mixture[T, Distribution[T]]]]:
        model: Mixture[T, Distribution[T]] = Mixture(choice, start)
        return ascent(step, model, tolerance)

    if k is not None:
        source = generator(rng)
        ranks = None if fixed_weights is None else np.argsort(np.argsort(np.array(weights, float)))
        starts = [_spread_out(laws[0], size, seen, source, ranks) for _ in range(_STARTS)]
        laws = max(starts, key=lambda start: run(fits(start), _TRIAL_STEPS).score)
    return cast("Iterator[Fit[Mixture[T, C]]]", fits(laws))


def _stirring(before: Mixture[T, Distribution[T]], after: Mixture[T, Distribution[T]]) -> bool:
    """Whether a faint component is gaining weight, or is still on its way to where it may."""
    return growing(np.array(before.weights), np.array(after.weights)) or any(
        weight < 1e-6 and not isclose(old._mean(), new._mean(), rel_tol=1e-6)
        for weight, old, new in zip(after.weights, before.components, after.components)
        if isinstance(old, Family) and isinstance(new, Family)
    )


def _shares(
    model: Mixture[T, Distribution[T]], seen: Data[T], scores: list[float]
) -> Iterator[tuple[slice, Reals]]:
    """The E step: each component's share of each value. The log-likelihood goes to `scores`."""
    live, counts = list(model._choice.outcomes), None if seen.codes is None else seen.counts
    for part in chunks(len(seen.values), max(1024, 49152 // len(live))):
        logs = model._joint_logs(seen.values[part])
        top = logs.max(axis=0)
        if not -inf < (score := top.sum() if counts is None else top @ counts[part]) < inf:
            culprit = seen.values[part][int(np.argmin(np.isfinite(top)))]
            raise ImpossibleEvidence(f"no component can produce {culprit!r}")
        logs -= top
        shares = np.exp(logs, out=logs) if logs.min() > -700 else exps_of(logs)
        totals = shares.sum(axis=0)
        np.log(totals, out=top)
        scores.append(score + (top.sum() if counts is None else top @ counts[part]))
        shares *= (1 if counts is None else counts[part]) / totals
        if len(live) < len(model.components):
            shares = np.eye(len(model.components))[:, live] @ shares
        yield part, shares


def _spread_out(
    like: Distribution[T], k: int, seen: Data[T], rng: np.random.Generator, ranks: Codes | None
) -> tuple[Distribution[T], ...]:
    """`k` laws, each fitted to the values around its own centre, drawn as in k-means++."""
    weights = seen.counts
    if isinstance(like, Family):
        distances = np.full((k, len(weights)), inf)
        for row in distances:
            appeal = weights * np.minimum(distances.min(axis=0), 1e140) ** 2
            appeal = appeal if appeal.any() else weights
            centre = seen.numbers[draw_codes(appeal / appeal.sum(), 1, rng)[0]]
            row[:] = np.abs(seen.numbers - centre)
        # A little of every value keeps any from being impossible for a component.
        shares = (distances == distances.min(axis=0)) + 1e-3 / len(weights)
    else:
        shares = rng.dirichlet(np.ones(k), len(weights)).T
    sizes, laws = refitted([like] * k, seen, [(slice(None), shares * weights)])
    if ranks is not None:  # the largest fixed weight goes with the largest cluster
        return tuple(laws[i] for i in np.argsort(sizes)[ranks])
    return tuple(sorted(laws, key=lambda law: law._mean() if isinstance(law, Family) else 0))
