"""What the posteriors on the real line and on counts have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from bayesfold.arrays.indexing import chunks
from bayesfold.arrays.logspace import LOG_FAINT, Reals
from bayesfold.core.density import Density
from bayesfold.core.terms import Product
from bayesfold.data.observations import as_measurements
from bayesfold.errors import changed_since
from bayesfold.inference.probing import probed_where
from bayesfold.typevars import T


@dataclass(frozen=True, repr=False, eq=False)
class Updated(Density[T], abstract=True):
    """A prior times all the evidence so far, divided by its total.

    It keeps the evidence's scores at many points, so that an update scores only what is new.
    """

    prior: Density[T]
    evidence: Product
    log_total: float

    @property
    @abstractmethod
    def kept(self) -> tuple[Reals, Reals, Reals]:
        """Ascending points, with the logarithms of the prior and of the evidence at each."""

    @abstractmethod
    def scores_at(self, xs: Reals) -> Reals:
        """The logarithm of the evidence, from what is kept if that can tell."""

    @abstractmethod
    def tails_at(self, xs: Reals, upper: bool) -> Reals:
        """The mass above each point, or else up to it; zero where it is too faint to be kept."""

    @property
    def continuous(self) -> bool:
        return self.prior.continuous

    @property
    def bounds(self) -> tuple[float, float]:
        return self.prior.bounds

    @np.errstate(all="ignore")
    def log_probs(self, xs: Iterable[T]) -> Reals:
        points = as_measurements(xs)
        flat, logs = points.ravel(), self.prior.log_probs(points.ravel()) - self.log_total
        alive = np.flatnonzero(logs > -inf)
        for cut in chunks(len(alive)):
            logs[alive[cut]] += self.scores_at(flat[alive[cut]])
        return np.fmax(logs, -inf).reshape(points.shape)

    def find_log_cdf(self, x: Reals) -> Reals:
        return self._log_tail(x, upper=False)

    def find_log_sf(self, x: Reals) -> Reals:
        return self._log_tail(x, upper=True)

    def outcome_at(self, q: float) -> T:
        return super().outcome_at(q) if 0 < q < 1 else self.as_outcome(self._end(upper=q == 1))

    @np.errstate(all="ignore")
    def _end(self, *, upper: bool) -> float:
        """Where the evidence cuts the belief off; or the prior's bound, if it only fades away."""
        xs, _, scores = (row[:: -1 if upper else 1] for row in self.kept)
        if not (first := int(np.argmax(scores > -inf))):
            return self.bounds[upper]
        outside, inside, score, beyond = xs[first - 1], xs[first], scores[first], scores[first - 1]
        halved = np.asarray if self.continuous else np.floor
        while (middle := float(halved(outside / 2 + inside / 2))) not in (outside, inside):
            if (found := self.scores_at(np.array([middle])).item()) > -inf:
                inside, score = middle, found
            else:
                outside, beyond = middle, found
        # A zero that follows a failure, or a very faint score, may be only an underflow.
        is_cut = beyond == -inf and score > np.nanmax(scores) + LOG_FAINT
        return float(inside) if is_cut else self.bounds[upper]

    def rescored(self, xs: Reals) -> Reals:
        """The logarithm of the evidence, worked out afresh."""
        witnesses, before = self._witnesses
        points = np.append(witnesses, xs)
        now = probed_where(np.zeros(len(points)), self.prior, self.evidence, points)
        require_unchanged("a likelihood", before, now[: len(before)])
        return now[len(before) :]

    @cached_property
    def _witnesses(self) -> tuple[Reals, Reals]:
        """A few likely points, and their scores."""
        xs, prior, scores = self.kept
        logs = np.fmax(prior + scores, -inf)
        likely = np.flatnonzero(logs >= logs.max() - 10)
        likely = likely[:: len(likely) // 3 + 1]
        return xs[likely], scores[likely]

    def _log_tail(self, x: Reals, upper: bool) -> Reals:
        xs = np.ravel(x)
        logs = np.log(np.minimum(self.tails_at(xs, upper), 1))
        inside = xs < self.bounds[1] if upper else xs > self.bounds[0] - (not self.continuous)
        if (faint := (logs == -inf) & inside).any():
            logs[faint] = (super().find_log_sf if upper else super().find_log_cdf)(xs[faint])
        return logs.reshape(np.shape(x))

    def _key(self) -> tuple[object, ...]:
        return self.prior, self.log_total, self.kept[2].tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Updated) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        low, median, high = (f"{self.point_at(q):.7g}" for q in (0.05, 0.5, 0.95))
        return f"<posterior from {self.prior!r:.80}: median {median}, 90% from {low} to {high}>"


def require_unchanged(what: str, before: Reals, now: Reals) -> None:
    """Refuse a function that no longer gives the logarithms that it gave."""
    if not (np.abs(now - before) <= 1e-6 + 1e-11 * np.abs(before)).all():
        raise changed_since(what, "it was used")
