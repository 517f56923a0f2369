"""Expectation-maximisation for a mixture: its settings and its steps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from math import inf
from typing import Generic, cast

import numpy as np

from bayesfold.arrays.gaussians import rows_per_pass
from bayesfold.arrays.lazy import integers
from bayesfold.arrays.logspace import Reals, Weight, exps_of
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Distribution
from bayesfold.core.draws import Rng, as_generator
from bayesfold.core.normalising import from_logs, from_weights
from bayesfold.data.columns import python_items
from bayesfold.data.observations import Data, Observations
from bayesfold.errors import InvalidInput, whole_number
from bayesfold.families.family import Family
from bayesfold.families.laws import is_family
from bayesfold.families.mixture import Mixture, unscored
from bayesfold.families.multivariate_normal import multivariate_normal
from bayesfold.families.record import for_fitting
from bayesfold.learning.components import checked_kind, member_of, require_suited
from bayesfold.learning.fit import MAX_STEPS, Fit, Step, ascent, faint_and_gaining, run_to_end
from bayesfold.learning.refitting import Refitter, parameter_count, twins
from bayesfold.learning.seeding import Seeder
from bayesfold.learning.starts import Trial, best_trial, start_count
from bayesfold.typevars import C, T


class MixtureEm(Generic[T, C]):
    """The data and the settings of one fit, once they are checked."""

    def __init__(
        self,
        components: object,
        data: Data[T],
        fixed_weights: Iterable[Weight] | None,
        k: int | None,
        tolerance: float,
    ) -> None:
        several = isinstance(components, Iterable)
        listed = tuple(components) if isinstance(components, Iterable) else (components,)
        kinds: list[Distribution[T]] = list(map(checked_kind, listed or [None]))
        if several == (k is not None) or (several and any(map(is_family, listed))):
            raise InvalidInput("give a list of starting components, or else one component and k=")
        self.seen, self.tolerance = for_fitting(cast("Iterable[T]", data), kinds[0]), tolerance
        self.given = [member_of(kind, self.seen) for kind in kinds]
        self.size, self.seeded = (
            (len(listed), False) if k is None else (whole_number("k", k, 1), True)
        )
        if self.size > 1 and all(
            type(law) is Dist and type(law.outcomes[0]) is tuple for law in self.given
        ):
            raise InvalidInput(
                "a table of tuples is refitted freely, so one alone would fit the rows and tell "
                "nothing; for independent columns, use a record, or each(bernoulli, ps)"
            )
        require_suited(self.given, self.seen)
        if k is not None and k > self.seen.size:
            raise InvalidInput(f"k is {k:,}, but there are only {self.seen.size:,.0f} observations")
        self.fixed = None if fixed_weights is None else list(python_items(fixed_weights))
        if self.fixed is not None and len(self.fixed) != self.size:
            raise InvalidInput(
                f"there are {self.size} components but {len(self.fixed)} fixed weights"
            )
        self.choice = from_weights(integers(self.size), self.fixed or [1] * self.size)
        self.refit, self.failed = Refitter(self.seen), 0  # components, in the last step
        width = first.dimensions if isinstance(first := self.given[0], multivariate_normal) else 1
        self._rows_per_pass = rows_per_pass(self.size * width)

    def run(self, rng: Rng, restarts: int | None, max_steps: int) -> Fit[Mixture[T, C]]:
        """The last fit."""
        start, order, fit = self._chosen(rng, restarts, max_steps)
        return self._finished(fit or run_to_end(self._fits(start), max_steps), start, order)

    def steps(self, rng: Rng, restarts: int | None) -> Iterator[Fit[Mixture[T, C]]]:
        """The start, and then each step."""
        start, order, _ = self._chosen(rng, restarts, MAX_STEPS)
        return (self._finished(fit, start, order) for fit in self._fits(start))

    def _chosen(
        self, rng: Rng, restarts: int | None, max_steps: int
    ) -> tuple[Mixture[T, C], Sequence[int], Fit[Mixture[T, C]] | None]:
        """The start; the order to show the components in; and the end, if it is known already."""
        tries = start_count(self.size if self.seeded else None, restarts)
        if not self.seeded:
            return Mixture(self.choice, self.given), range(self.size), None
        seeder, source = (
            Seeder(self.given[0], self.size, self.refit, ordered=False),
            as_generator(rng),
        )

        def trial(turn: int) -> Trial[Mixture[T, C]]:
            sizes, laws = seeder.fitted(seeder.shares(turn, source))
            if self.fixed:  # the largest fixed weight goes with the largest cluster
                ranks = np.argsort(np.argsort(np.array(self.fixed, float)))
                laws = tuple(laws[i] for i in np.argsort(sizes)[ranks].tolist())
            start: Mixture[T, C] = Mixture(self.choice, laws)
            return Trial(start, self._fits(start), lambda: self.failed)

        best = best_trial(map(trial, count()), tries, self.seen.size, max_steps)
        order = range(self.size) if self.fixed else seeder.ascending(best.fit.model.laws)
        return best.start, order, best.fit

    def _finished(
        self, fit: Fit[Mixture[T, C]], start: Mixture[T, C], order: Sequence[int]
    ) -> Fit[Mixture[T, C]]:
        choice, laws = fit.model.choice, tuple(fit.model.laws)
        if list(order) != sorted(order):
            choice = from_logs(integers(self.size), choice.log_probs(order))
        named = tuple(laws[i].for_columns(self.seen.columns) for i in order)
        free = sum(map(parameter_count, start.laws)) + (0 if self.fixed else self.size - 1)
        return fit.with_model(cast("Mixture[T, C]", Mixture(choice, named))).with_sizes(
            free, self.seen.size
        )

    def _fits(self, start: Mixture[T, C]) -> Iterator[Fit[Mixture[T, C]]]:
        def sound(model: Mixture[T, C]) -> bool:
            alike = not self.failed and twins(model.laws, self.seen)
            return not (self.failed or (alike and alike & twins(start.laws, self.seen)))

        return ascent(self._step, start, self.tolerance, sound)

    def _step(self, model: Mixture[T, C]) -> Step[Mixture[T, C]]:
        scores: list[float] = []
        sizes, better = self.refit(
            model.laws, _shares(model, self.seen, self._rows_per_pass, scores)
        )
        choice = self.choice if self.fixed else from_weights(integers(self.size), sizes)
        fitted: Mixture[T, C] = Mixture(choice, better)
        self.failed = self.refit.collapsed + sum(sizes[i] < 1e-6 for i in self.choice.outcomes)
        moving = min(sizes) < 1e-6 * self.seen.size and _faint_one_moves(model, fitted)
        return Step(sum(scores), fitted, still_moving=moving)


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
    model: Mixture[T, C], seen: Observations[T], step: int, scores: list[float]
) -> Iterator[tuple[slice, Reals]]:
    """The E step: each component's share of each value. The log-likelihood goes to `scores`."""
    live = list(model.choice.outcomes)
    for cut, part in seen.parts(step):
        logs = model.joint_logs(part)
        top = logs.max(axis=0)
        score = part.sum(top)
        if not -inf < score < inf:
            raise unscored(part[int(np.argmin(np.isfinite(top)))], top.max() == inf)
        logs -= top
        shares = np.exp(logs, out=logs) if logs.min() > -700 else exps_of(logs)
        totals = shares.sum(axis=0)
        scores.append(score + part.sum(np.log(totals, out=top)))
        shares *= (1 if part.each_once else part.weights) / totals
        if len(live) < len(model.laws):
            shares = np.eye(len(model.laws))[:, live] @ shares
        yield cut, shares
