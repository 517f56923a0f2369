"""Starts for EM from data alone, and the search among them. Mixtures and hidden models share it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, islice
from math import ceil, inf
from operator import attrgetter
from typing import Generic

from bayesfold.errors import InvalidInput, whole_number
from bayesfold.learning.fit import Fit, M, run_to_end

STARTS = 10
_BATCHES = 3  # of starts, where none of the earlier ones ends well
# Starts are thinned in rounds. In each, a share of them go on for so many steps, or until a step
# gains less than this for each observation.
_ROUNDS = (1, 25, 1e-4), (0.4, 150, 1e-6)


class Trial(Generic[M]):
    """A fit that can be taken further."""

    def __init__(self, start: M, fits: Iterator[Fit[M]], failures: Callable[[], int]) -> None:
        """`failures` tells how many laws collapsed or emptied in the step just taken."""
        self.start, self._fits, self._failures = start, fits, failures
        self.fit, self.failed, self._gain = next(fits), failures(), inf

    @property
    def rank(self) -> tuple[int, float]:
        """The lower, the more promising."""
        return self.failed, -self.fit.score

    def advance(self, steps: int, least_gain: float = -inf) -> None:
        """Go on, up to so many steps in all."""
        run_to_end(chain([self.fit], self._further(least_gain)), max(steps - self.fit.steps, 0))

    def _further(self, least_gain: float) -> Iterator[Fit[M]]:
        while self._gain >= least_gain and (fit := next(self._fits, None)):
            self.fit, self.failed, self._gain = fit, self._failures(), fit.score - self.fit.score
            yield fit


def best_trial(
    trials: Iterator[Trial[M]], restarts: int, observations: float, max_steps: int
) -> Trial[M]:
    """The most promising of the trials that ends well, at its end; or else the least bad."""
    failures = []
    for _ in range(_BATCHES):
        batch = list(islice(trials, restarts))
        for share, steps, least_gain in _ROUNDS:
            for trial in batch[: ceil(share * restarts)]:
                trial.advance(min(steps, max_steps), least_gain * observations)
            batch.sort(key=attrgetter("rank"))
        for trial in batch:
            if not trial.failed:
                trial.advance(max_steps)
            if not trial.failed and (trial.fit.converged or trial.fit.steps == max_steps):
                return trial
        failures += batch
    least_bad = min(failures, key=attrgetter("rank"))
    least_bad.advance(max_steps)
    return least_bad


def start_count(k: int | None, restarts: int | None) -> int:
    """How many starts to try, once the arguments are checked."""
    if restarts is not None and k is None:
        raise InvalidInput("restarts= goes with k=; a start that is given is the only one")
    count = STARTS if restarts is None else max(whole_number("restarts", restarts), 1)
    return 1 if k == 1 and restarts is None else count
