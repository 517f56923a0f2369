"""Expectation-maximisation for a mixture: its steps, and the search for a good start."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import inf
from operator import itemgetter
from typing import Generic

import numpy as np

from bayesfold.arrays.lazy import integers
from bayesfold.arrays.logspace import Reals, Weight, exps_of
from bayesfold.arrays.sampling import draw_codes
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import EVERYWHERE, Distribution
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
    within_limit,
)
from bayesfold.families.family import Family
from bayesfold.families.mixture import Mixture
from bayesfold.learning.fit import Fit, Step, ascent, faint_and_gaining, run_to_end
from bayesfold.learning.refitting import MAX_WEIGHTS, Refitter, twins
from bayesfold.typevars import C, T

_ROUNDS, _STARTS, _TRIAL_STEPS = 3, 8, 20


class MixtureEm(Generic[T, C]):
    """The data and the settings of one fit, once they are checked."""

    def __init__(
        self,
        components: object,
        data: Iterable[T],
        fixed_weights: Iterable[Weight] | None,
        k: int | None,
        tolerance: float,
    ) -> None:
        given = tuple(components) if isinstance(components, Iterable) else (components,)
        for law in given or [None]:
            if not isinstance(law, Distribution):
                raise not_a("components, which must be distributions such as poisson(10)", law)
        if isinstance(components, Iterable) == (k is not None):
            raise InvalidInput("give a list of starting components, or else one component and k=")
        self.given: Sequence[Distribution[T]] = given
        self.seen, self.tolerance = in_order(data, continuous=self.given[0].continuous), tolerance
        if not len(self.seen):
            raise InvalidInput("there are no data to fit")
        self.size = len(given) if k is None else whole_number("k", k, 1)
        if k is not None and k > self.seen.size:
            raise InvalidInput(f"k is {k:,}, but there are only {self.seen.size:,.0f} observations")
        if self.size > 1 and all(
            type(law) is Dist and type(law.outcomes[0]) is tuple for law in given
        ):
            raise InvalidInput(
                "a table of tuples is refitted freely, so one alone would fit the rows and tell "
                "nothing; for independent columns, use components such as each(bernoulli, ps)"
            )
        self.fixed = None if fixed_weights is None else list(python_items(fixed_weights))
        if self.fixed is not None and len(self.fixed) != self.size:
            raise InvalidInput(
                f"there are {self.size} components but {len(self.fixed)} fixed weights"
            )
        self.choice = from_weights(integers(self.size), self.fixed or [1] * self.size)
        self.refit, self.failed = Refitter(self.seen), 0  # components, in the last step

    def fits(self, start: Sequence[Distribution[T]]) -> Iterator[Fit[Mixture[T, C]]]:
        """The start, and then each step."""

        def sound(model: Mixture[T, C]) -> bool:
            return not (self.failed or twins(start, self.seen) & twins(model.laws, self.seen))

        model: Mixture[T, C] = Mixture(self.choice, start)
        return ascent(self._step, model, self.tolerance, sound)

    def best(
        self, rng: Rng, max_steps: int
    ) -> tuple[Sequence[Distribution[T]], Fit[Mixture[T, C]]]:
        """The most promising start that ends well, and its fit; or else the least bad."""
        source, failures = as_generator(rng), []
        for _ in range(_ROUNDS):
            starts = [self._spread_out(source) for _ in range(_STARTS)]
            for start in sorted(starts, key=lambda start: self._tried(start, _TRIAL_STEPS)[0]):
                rank, fit = self._tried(start, max_steps)
                if fit.converged or (fit.steps == max_steps and not self.failed):
                    return start, fit
                failures.append((rank, start, fit))
        return min(failures, key=itemgetter(0))[1:]

    def _tried(
        self, start: Sequence[Distribution[T]], steps: int
    ) -> tuple[tuple[int, float], Fit[Mixture[T, C]]]:
        """The fit after so many steps, and a rank that is lower the better it is."""
        fit = run_to_end(self.fits(start), steps)
        return (self.failed, -fit.score), fit

    def _step(self, model: Mixture[T, C]) -> Step[Mixture[T, C]]:
        scores: list[float] = []
        sizes, better = self.refit(model.laws, _shares(model, self.seen, scores))
        choice = self.choice if self.fixed else from_weights(integers(self.size), sizes)
        fitted: Mixture[T, C] = Mixture(choice, better)
        self.failed = self.refit.collapsed + sum(sizes[i] < 1e-6 for i in self.choice.outcomes)
        moving = min(sizes) < 1e-6 * self.seen.size and _faint_one_moves(model, fitted)
        return Step(sum(scores), fitted, still_moving=moving)

    def _spread_out(self, rng: np.random.Generator) -> tuple[Distribution[T], ...]:
        """A law of the given kind for each component, fitted to the values near its own centre."""
        like, k = self.given[0], self.size
        if type(like) is Dist:
            shares = rng.dirichlet(np.ones(k), len(self.seen)).T
        else:
            # A law whose bounds follow its data would be stretched by the least share of a value.
            shares = _clusters(
                self.seen, k, rng, sharp=like.continuous and like.bounds != EVERYWHERE
            )
        try:
            sizes, laws = self.refit([like] * k, [(slice(None), shares * self.seen.weights)])
        except InvalidDistribution:
            if (logs := like.log_probs(self.seen)).min() > -inf:
                raise
            raise _unscored(self.seen[int(logs.argmin())]) from None
        if not self.fixed:
            return laws
        # The largest fixed weight goes with the largest cluster.
        return tuple(
            laws[i] for i in np.argsort(sizes)[np.argsort(np.argsort(np.array(self.fixed, float)))]
        )


def _clusters(seen: Observations[T], k: int, rng: np.random.Generator, sharp: bool) -> Reals:
    """[cluster, value]: shares around centres drawn as in k-means++, in ascending order."""
    within_limit("the start", k * len(seen), "entries", MAX_WEIGHTS, "Give starting components.")
    points = seen.rows.reshape(len(seen), -1)
    if not (finite := np.isfinite(points).all(axis=1)).all():
        raise _unscored(seen[int(finite.argmin())])
    points = points / (np.ptp(points, axis=0) + 1e-300)
    squares, nearest = np.empty((k, len(seen))), np.full(len(seen), 1e6)
    firsts: list[float] = []
    for row in squares:
        appeal = seen.weights * nearest if nearest.any() else seen.weights
        centre = points[draw_codes(appeal / appeal.sum(), 1, rng)[0]]
        row[:] = ((points - centre) ** 2).sum(axis=1)
        nearest, firsts = np.minimum(nearest, row), [*firsts, centre[0]]
    # A little of every value keeps any from being impossible, and too little to widen a cluster.
    usual = np.median(nearest[nearest > 0]) if nearest.any() else 1.0
    little = 0 if sharp else 1e-3 / len(seen) * usual / (squares + usual)
    return np.asarray((squares == nearest) + little)[np.argsort(firsts)]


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
