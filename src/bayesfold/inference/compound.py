"""A model averaged over a belief that is no table. The chance of an outcome is its evidence."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any, cast

import numpy as np
from toolz import concat, unique

from bayesfold.arrays.logspace import Array, Reals, log_sum
from bayesfold.arrays.pieces import Pieces
from bayesfold.core.density import Density
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Distribution
from bayesfold.core.draws import sample
from bayesfold.core.models import laws_over
from bayesfold.core.normalising import from_logs
from bayesfold.core.terms import Product
from bayesfold.data.observations import as_measurements, as_observations, one_observation
from bayesfold.errors import InvalidInput, not_a, several_densities
from bayesfold.families.laws import Laws, stacked
from bayesfold.inference.conjugate import conjugate_predictive
from bayesfold.inference.observed import Censored, Observed
from bayesfold.inference.predictive import averaged
from bayesfold.inference.probing import as_hypotheses
from bayesfold.inference.traced import Traced, example_of, laws_at_once, may_jump, traced
from bayesfold.inference.updated import require_unchanged
from bayesfold.inference.updating import log_total, require_prior, solved
from bayesfold.typevars import H, X

_MANY = 2000  # points, from which on a density is interpolated wherever that is safe


def compounded(model: Callable[[H], Distribution[X]], belief: Distribution[H]) -> Distribution[X]:
    """The integral over h of P(h) P(x | h): a `Dist` if the model gives those."""
    model = traced(model, example_of(require_prior(belief)))
    if (named := conjugate_predictive(model, belief)) is not None:
        return named
    if not isinstance(belief, Density):
        raise several_densities(belief)
    blend = Compound(model, belief)
    if not all(isinstance(law, Dist) for law in blend.some_laws):
        return blend
    if not belief.continuous:
        return averaged(model, belief.bulk())
    outcomes = tuple(unique(concat(cast("Dist[X]", law).outcomes for law in blend.some_laws)))
    logs = np.array([blend.log_prob(x) for x in outcomes])
    if not abs(log_sum(logs)) < 1e-7:
        raise InvalidInput("the model's outcomes vary too much with the hypothesis; see on_grid")
    return from_logs(outcomes, logs)


@dataclass(frozen=True, repr=False)
class Compound(Density[X]):
    """What `posterior_predictive` makes of a belief that is a `Density`."""

    model: Callable[[Any], Distribution[X]]
    belief: Density[Any]

    @cached_property
    def some_laws(self) -> Sequence[Distribution[X]]:
        """The model's, from all across the belief."""
        return tuple(laws_over(self.model, self._hypotheses))

    @cached_property
    def _hypotheses(self) -> list[object]:
        rarest = 1e-15 if self.belief.continuous else 2e-7  # a sum's table reaches no further
        tails = np.append(np.geomspace(rarest, 0.02, 40), np.linspace(0.03, 0.5, 24))
        hypotheses = unique(map(self._settled.outcome_at, np.union1d(tails, 1 - tails).tolist()))
        low, high = self.belief.bounds
        return [h for h in hypotheses if low + 1e-300 < h < high or not self.belief.continuous]

    def _same_model(self) -> Callable[[Any], Distribution[X]]:
        """The model, which must not have changed, as a closure over a loop's variable does."""
        scores = [(score, self.model(h).log_prob(x)) for h, x, score in self._witnesses]
        require_unchanged("the model", *np.reshape(scores, (-1, 2)).T)
        return self.model

    @cached_property
    def _witnesses(self) -> list[tuple[object, X, float]]:
        """A few hypotheses, each with a draw from the law that it first gave, and its score."""
        pairs = [] if type(self.model) is Traced else list(zip(self._hypotheses, self.some_laws))
        draws = [(h, law, sample(law, 1, 0)[0]) for h, law in pairs[:: len(pairs) // 4 + 1]]
        return [(h, x, score) for h, law, x in draws if abs(score := law.log_prob(x)) < inf]

    @property
    def continuous(self) -> bool:
        return self.some_laws[0].continuous

    @cached_property
    def bounds(self) -> tuple[float, float]:
        lows, highs = map(set, zip(*(law.bounds for law in self.some_laws)))
        return min(lows) if len(lows) == 1 else -inf, max(highs) if len(highs) == 1 else inf

    def log_prob(self, x: X) -> float:
        return log_total(self._settled, Observed(self._same_model(), one_observation(x)))

    def log_probs(self, xs: Iterable[X]) -> Reals:
        seen = list(as_observations(xs))
        if len(seen) < _MANY or not self.continuous or hasattr(self.some_laws[0], "dimensions"):
            return self._each(seen)
        with np.errstate(all="ignore"):
            return self._pieces.recalled(self._pieces.nodes[2], as_measurements(seen), self._each)

    def log_masses(self, low: Reals, high: Reals) -> Reals:
        model, ends = self._same_model(), np.broadcast(low, high)
        terms = (Censored(model, float(a), float(b)) if a <= b else None for a, b in ends)
        logs = [log_total(self._settled, term) if term else -inf for term in terms]
        return np.minimum(logs, 0).reshape(ends.shape)

    def log_tail(self, x: Reals, upper: bool) -> Reals:
        return Distribution.log_tail(self, x, upper)

    def outcome_at(self, q: float) -> X:
        if q in (0, 1) and len({law.bounds[int(q)] for law in self.some_laws}) > 1:
            raise InvalidInput(
                f"the {'upper' if q else 'lower'} end of {self!r:.200} moves with the hypothesis, "
                "and cannot be found; ask for a quantile between 0 and 1"
            )
        return super().outcome_at(q)

    def find_mean(self) -> float:
        if hasattr(self.some_laws[0], "dimensions"):
            raise not_a("a law on numbers (estimate this one's moments from a sample)", self)
        return self._average(lambda hs: self._laws(hs).moments(central=False))

    def find_variance(self) -> float:
        def spreads(hs: Reals) -> Reals:
            laws = self._laws(hs)
            return laws.moments(central=True) + (laws.moments(central=False) - centre) ** 2

        centre = self.find_mean()
        return self._average(spreads)

    def draw(self, n: int, rng: np.random.Generator) -> Sequence[X] | Array:
        hypotheses = np.asarray(sample(self.belief, max(n, 1), rng, limit=inf))
        return self._laws(hypotheses).draw(np.arange(n), rng)

    def breaks(self) -> list[float]:
        return list(self._breaks)

    def __repr__(self) -> str:
        return f"<{type(self.some_laws[0]).__name__}, averaged over {self.belief!r}>"

    @cached_property
    def _settled(self) -> Density[Any]:
        return solved(self.belief, Product())

    def _each(self, xs: Iterable[Any]) -> Reals:
        return np.array(list(map(self.log_prob, xs)), float)

    @cached_property
    def _pieces(self) -> Pieces:
        """Its log density at some nodes, to stand in for an integral at every point."""

        def factors(xs: Reals) -> tuple[Reals, Reals]:
            return self._each(xs), np.zeros(len(xs))

        return Pieces.across(self.bounds, self.breaks(), factors)

    @cached_property
    def _breaks(self) -> list[float]:
        return super().breaks()

    @cached_property
    def _draws(self) -> list[float]:
        return sorted(np.asarray(self.draw(200, np.random.default_rng(0)), float).tolist())

    def _around(self, q: float) -> tuple[float, float]:
        """Each tail costs an integral, so the search starts from some draws."""
        low = high = self._draws[int(q * 200)]
        step = (self._draws[150] - self._draws[50]) / 4 or 1
        while low > max(self.bounds[0], -1e300) and self.between(-inf, low) > q * (1 - 1e-9):
            low, step = low - step, step * 4
        while high < min(self.bounds[1], 1e300) and self.between(high, inf) > (1 - q) * (1 - 1e-9):
            high, step = high + step, step * 4
        return max(low, self.bounds[0]), min(high, self.bounds[1])

    def _average(self, f: Callable[[Reals], Reals]) -> float:
        pieces = 32 if may_jump(self.model, example_of(self.belief)) else 0
        return self._settled.average(f, pieces, floor=1e-300)

    def _laws(self, points: Reals) -> Laws[X]:
        hypotheses = as_hypotheses(self.belief, points)
        if not len(hypotheses):
            return Laws([])
        at_once = laws_at_once(self._same_model(), hypotheses)
        return at_once or stacked(tuple(laws_over(self.model, hypotheses)))
