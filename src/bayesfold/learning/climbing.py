"""Finding the best: among all candidates, or by climbing from one to a better neighbour."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import inf
from operator import itemgetter

import numpy as np

from bayesfold.core.distribution import Distribution
from bayesfold.core.likelihood import Likelihood
from bayesfold.data.columns import python_items
from bayesfold.errors import InvalidInput
from bayesfold.learning.fit import Fit, Step, ascent, run_to_end
from bayesfold.typevars import T

_PLATEAU = 500  # how many points of one score are searched for a way up


def argmax(f: Callable[[T], float], xs: Iterable[T]) -> T:
    """The `x` with the largest `f(x)`; the first, in a tie.

    >>> from bayesfold import binomial
    >>> argmax(lambda p: binomial(10, p)(6), [0.4, 0.5, 0.6, 0.7])
    0.6
    """
    best = max(
        map(partial(_scored, _in_logs(f)), python_items(xs)), key=itemgetter(1), default=None
    )
    if best is None:
        raise InvalidInput("argmax needs at least one candidate")
    return best[0]


def hill_climb(
    score: Callable[[T], float],
    start: T,
    neighbours: Callable[[T], Iterable[T]],
    *,
    restarts: Iterable[T] = (),
    max_steps: int = 1_000_000,
) -> Fit[T]:
    """Move to the best neighbour while it scores higher. The best of all the climbs is returned.

    A likelihood or a distribution is scored by its logarithm.
    For seeded restarts, pass draws: `restarts=sample(uniform(candidates), 10, rng=0)`.

    >>> two_hills = {0: 1, 1: 2, 2: 0, 3: 1, 4: 5}
    >>> nearby = lambda n: [m for m in (n - 1, n + 1) if m in two_hills]
    >>> hill_climb(two_hills.get, 0, nearby).model
    1
    >>> hill_climb(two_hills.get, 0, nearby, restarts=[3]).model
    4
    """
    climbs = (
        run_to_end(_climb(score, x, neighbours), max_steps)
        for x in [start, *python_items(restarts)]
    )
    best = max(climbs, key=lambda fit: fit.score)
    return best.with_model(best.model[0])


def hill_climb_steps(
    score: Callable[[T], float], start: T, neighbours: Callable[[T], Iterable[T]]
) -> Iterator[Fit[T]]:
    """`hill_climb`, lazily: the start, and then each step.

    >>> [fit.model for fit in hill_climb_steps(lambda n: -abs(n - 2), 0, lambda n: [n + 1])]
    [0, 1, 2]
    """
    return (fit.with_model(fit.model[0]) for fit in _climb(score, start, neighbours))


def _climb(
    score: Callable[[T], float], start: T, neighbours: Callable[[T], Iterable[T]]
) -> Iterator[Fit[tuple[T, float]]]:
    height = _in_logs(score)

    too_flat = False

    # A point keeps the score that it won with, so a simulated score cannot lead in circles.
    def step(here: tuple[T, float]) -> Step[tuple[T, float]]:
        nonlocal too_flat
        level = [here[0]]
        for x in level:  # the list grows as it is read: a way up may lie across a plateau
            around = [_scored(height, y) for y in python_items(neighbours(x))]
            best = max(around, key=itemgetter(1), default=here)
            if best[1] > here[1]:
                return Step(here[1], best)
            for y, value in around:
                if value == here[1] and len(level) <= _PLATEAU and not _among(y, level):
                    level.append(y)
        too_flat = len(level) > _PLATEAU or here[1] == -inf
        return Step(here[1], None)

    return ascent(step, _scored(height, start), None, sound=lambda _: not too_flat)


def _among(x: T, others: list[T]) -> bool:
    if isinstance(x, np.ndarray):
        return any(np.array_equal(x, np.asarray(other)) for other in others)
    return x in others


def _in_logs(f: Callable[[T], float]) -> Callable[[T], float]:
    """A likelihood or a distribution is compared in logs, where long evidence is not all 0."""
    return Likelihood(f).log if isinstance(f, (Likelihood, Distribution)) else f


def _scored(f: Callable[[T], float], x: T) -> tuple[T, float]:
    value = f(x)
    if value != value:
        raise InvalidInput(f"the score of {x!r} is NaN")
    return x, value
