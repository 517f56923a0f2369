"""Mixtures: pick a component by its weight, then draw from it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Generic, TypeVar, cast, overload

import numpy as np
from toolz import concat

from bayesfold.arrays.codes import grouped
from bayesfold.arrays.indexing import CHUNK, chunks
from bayesfold.arrays.lazy import Coded, Numbers, reals, to_array
from bayesfold.arrays.logspace import Codes, Reals, Weight, log_sum
from bayesfold.arrays.sampling import draw_codes
from bayesfold.core.display import html_table
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Density, Distribution
from bayesfold.core.draws import sample
from bayesfold.core.normalising import from_logs, from_weights
from bayesfold.core.summaries import expectation, mean, variance
from bayesfold.data.columns import encode
from bayesfold.data.observations import measurements
from bayesfold.errors import ImpossibleEvidence, InvalidDistribution, WrongType
from bayesfold.families.batch import Batch, stacked
from bayesfold.families.numeric import Numeric

T = TypeVar("T")
C_co = TypeVar("C_co", covariant=True)

# Up to this many components are asked one by one.
_SOME = 32


@dataclass(frozen=True, repr=False)
class Mixture(Numeric[T], Generic[T, C_co]):
    """A weighted average of laws, which keeps its components.

    >>> from bayesfold import poisson
    >>> days = mixture([(3, poisson(1)), (1, poisson(10))])
    >>> days.weights, days.components[1]
    ((0.75, 0.25), poisson(rate=10))
    """

    _choice: Dist[int]  # over positions among the components
    components: Sequence[C_co]

    @property
    def weights(self) -> tuple[float, ...]:
        """The probability of each component."""
        weights = dict(self._choice.items())
        return tuple(weights.get(i, 0.0) for i in range(len(self.components)))

    def component_given(self, x: T) -> Dist[int]:
        """The posterior over the components' positions, for one observation.

        >>> from bayesfold import normal
        >>> mixture([(1, normal(-1, 1)), (1, normal(1, 1))]).component_given(0)
        weighted({0: 0.5, 1: 0.5})
        """
        logs = self._joint_logs([x])[:, 0]
        if logs.max() == -inf:
            raise ImpossibleEvidence(f"no component can produce {x!r}")
        return from_logs(self._choice.outcomes, logs)

    def log_prob(self, x: T) -> float:
        return float(self._log_probs([x])[0])

    def __repr__(self) -> str:
        pairs = [f"({p!r}, {law!r})" for p, law in zip(self.weights[:6], self.components[:6])]
        rest = [f"... {len(self.components) - 6:,} more"] if len(self.components) > 6 else []
        return f"mixture([{', '.join(pairs + rest)}])"

    def _repr_html_(self) -> str:
        rows = [(f"{p:.4g}", repr(law)) for p, law in zip(self.weights[:20], self.components[:20])]
        caption = f"a mixture of {len(self.components):,}"
        return html_table(["weight", "component"], rows, caption=caption, bars=self.weights[:20])

    @cached_property
    def _laws(self) -> Sequence[Distribution[T]]:
        """The components whose weight is not zero."""
        laws = cast("Sequence[Distribution[T]]", self.components)
        live = self._choice.outcomes
        return laws if len(live) == len(laws) else [laws[i] for i in live]

    @cached_property
    def _batch(self) -> Batch[T] | None:
        return stacked(self._laws) if len(self._laws) > _SOME else None

    @cached_property
    def _probs(self) -> Reals:
        return self._choice.weights.probs()

    def _is_continuous(self) -> bool:
        return self._laws[0]._is_continuous()

    def _joint_logs(self, xs: Sequence[T]) -> Reals:
        """[component, x]: the log of the weight times the probability."""
        weights = self._choice.weights.logs()
        if self._batch:
            return (self._batch._law._log_density(measurements(xs)[:, None]) + weights).T
        logs = np.empty((len(weights), len(xs)))
        for row, law, weight in zip(logs, self._laws, weights):
            np.add(law._log_probs(xs), weight, out=row)
        return logs

    def _log_probs(self, xs: Sequence[T]) -> Reals:
        logs = np.empty(len(xs))
        for part in chunks(len(xs), self._points_per_pass()):
            logs[part] = log_sum(self._joint_logs(xs[part]))
        return logs

    def _points_per_pass(self) -> int:
        return max(1, (CHUNK if self._batch else 64 * CHUNK) // len(self._laws))

    def _tail(self, x: Reals, upper: bool) -> Reals:
        if self._batch and isinstance(law := self._batch._law, Numeric):
            tail, points = (law._sf if upper else law._cdf), x.reshape(-1, 1)
            parts = chunks(len(points), self._points_per_pass())
            sums = [tail(points[part]) @ self._probs for part in parts]
            return np.concatenate([np.empty(0), *sums]).reshape(x.shape)
        return np.asarray(sum(p * _tail(law, x, upper) for p, law in zip(self._probs, self._laws)))

    def _cdf(self, x: Reals) -> Reals:
        return self._tail(x, upper=False)

    def _sf(self, x: Reals) -> Reals:
        return self._tail(x, upper=True)

    def _between(self, low: Reals, high: Reals) -> Reals:
        if self._batch and isinstance(law := self._batch._law, Numeric):
            return np.asarray(law._between(low, high) @ self._probs)
        masses = [_between(law, low, high) for law in self._laws]
        return np.asarray(self._probs @ masses)

    def _range(self) -> tuple[float, float]:
        if self._batch and isinstance(law := self._batch._law, Numeric):
            ends = [law._range()]
        else:
            ends = [law._range() if isinstance(law, Numeric) else _ends(law) for law in self._laws]
        return min(float(np.min(low)) for low, _ in ends), max(float(np.max(up)) for _, up in ends)

    @cached_property
    def _means(self) -> Reals:
        if self._batch:
            return np.asarray(self._batch._law._mean())
        return np.array([mean(law) for law in self._on_numbers])

    @cached_property
    def _variances(self) -> Reals:
        if self._batch:
            return np.asarray(self._batch._law._variance())
        return np.array([variance(law) for law in self._on_numbers])

    @property
    def _on_numbers(self) -> Sequence[Distribution[float]]:
        return cast("Sequence[Distribution[float]]", self._laws)

    def _mean(self) -> float:
        return float((self._probs * self._means).sum())

    def _variance(self) -> float:
        return float((self._probs * (self._variances + (self._means - self._mean()) ** 2)).sum())

    def _breaks(self) -> list[float]:
        if len(self._laws) > _SOME:
            return super()._breaks()
        laws = cast("Sequence[Numeric[T]]", self._laws)
        return sorted({x for law in laws for x in law._breaks()})

    def _expectation(self, f: Callable[[float], float]) -> float:
        if len(self._laws) > _SOME and not self._is_finite():
            return super()._expectation(f)
        return float(self._probs @ [expectation(law, f) for law in self._on_numbers])

    def _is_finite(self) -> bool:
        return all(isinstance(law, Dist) for law in self._laws)

    def _peaks(self) -> list[float]:
        if not self._batch:
            return [law._quantile(0.5) for law in self._laws if isinstance(law, Density)]
        means, variances = np.broadcast_arrays(self._means, self._variances, self._probs)[:2]
        return list(means[np.argsort(-(self._probs**2) / variances)[:_SOME]].tolist())

    def _bulk(self, tail: float = 1e-15) -> Dist[T]:
        if len(self._laws) > _SOME and not self._is_finite():
            return super()._bulk(tail)
        laws = cast("Sequence[Dist[T] | Density[T]]", self.components)
        return self._choice.bind(lambda i: law if isinstance(law := laws[i], Dist) else law._bulk())

    def _draw(self, n: int, rng: np.random.Generator) -> Sequence[T]:
        picks = draw_codes(self._probs, n, rng).astype(np.intp)
        if self._batch:
            return self._batch.pick(picks)._draw(n, rng)
        counts = np.bincount(picks, minlength=len(self._laws)).tolist()
        parts = [sample(law, count, rng) for law, count in zip(self._laws, counts) if count]
        return interleaved(parts, picks)


@overload
def mixture(parts: Iterable[tuple[Weight, Dist[T]]]) -> Dist[T]: ...
@overload
def mixture(parts: Iterable[tuple[Weight, Density[T]]]) -> Mixture[T, Density[T]]: ...
@overload
def mixture(parts: Iterable[tuple[Weight, Distribution[T]]]) -> Distribution[T]: ...
def mixture(parts: Iterable[tuple[Weight, Distribution[T]]]) -> Distribution[T]:
    """Pick one of the distributions by weight, then draw from it. `Dist`s make a `Dist`.

    >>> from bayesfold import certainly, uniform
    >>> mixture([(0.5, certainly("a")), (0.5, uniform("ab"))])
    weighted({'a': 0.75, 'b': 0.25})
    """
    pairs = list(parts)
    for pair in pairs:
        if not (
            isinstance(pair, Sequence) and len(pair) == 2 and isinstance(pair[1], Distribution)
        ):
            raise WrongType(f"a mixture is made of (weight, distribution) pairs, not {pair!r:.80}")
    choice = from_weights(tuple(range(len(pairs))), [weight for weight, _ in pairs])
    return average(choice, tuple(law for _, law in pairs))


def average(choice: Dist[int], laws: Sequence[Distribution[T]]) -> Distribution[T]:
    """The mixture of the laws by the chance of each position: a `Dist` if all of them are."""
    if all(isinstance(law, Dist) for law in laws):
        return choice.bind(cast("Sequence[Dist[T]]", laws).__getitem__)
    require_one_kind(laws)
    return Mixture(choice, laws)


def require_one_kind(laws: Iterable[Distribution[T]]) -> None:
    """Refuse to weigh a probability against a density, whose size depends on the unit."""
    kinds = {law._is_continuous(): law for law in laws}
    if len(kinds) > 1:
        raise InvalidDistribution(
            f"the continuous {kinds[True]!r:.60} cannot be weighed against the discrete "
            f"{kinds[False]!r:.60}; on_grid makes it discrete"
        )


def interleaved(parts: Sequence[Sequence[T]], picks: Codes) -> Sequence[T]:
    """One sequence from the draws of each pick, in ascending order of the picks that occur."""
    place = np.empty(len(picks), np.intp)
    place[grouped(picks)] = np.arange(len(picks))
    if parts and all(isinstance(part, Numbers) for part in parts):
        return Numbers(np.concatenate([to_array(part) for part in parts])[place])
    symbols, codes = encode(concat(parts))
    return Coded(symbols, codes[place])


def _points(law: Distribution[T]) -> Reals:
    return reals(cast("Dist[T]", law).outcomes, "an interval")


def _ends(law: Distribution[T]) -> tuple[float, float]:
    return _points(law).min(), _points(law).max()


def _between(law: Distribution[T], low: Reals, high: Reals) -> Reals:
    if isinstance(law, Density):
        return law._between(low, high)
    inside = (low[..., None] <= _points(law)) & (_points(law) <= high[..., None])
    return np.asarray(inside @ cast("Dist[T]", law).weights.probs())


def _tail(law: Distribution[T], x: Reals, upper: bool) -> Reals:
    if isinstance(law, Numeric):
        return law._sf(x) if upper else law._cdf(x)
    low, high = (np.nextafter(x, inf), inf) if upper else (-inf, x)
    return _between(law, np.asarray(low), np.asarray(high))
