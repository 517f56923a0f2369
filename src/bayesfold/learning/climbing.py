"""Finding the best: among all candidates, or by climbing from one to a better neighbour."""

from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter

from bayesfold.core.distribution import Distribution
from bayesfold.core.likelihood import Likelihood
from bayesfold.data.columns import python_items
from bayesfold.errors import InvalidInput
from bayesfold.learning.fit import Fit, Step, ascent, run_to_end
from bayesfold.typevars import T


def argmax(f: Callable[[T], float], xs: Iterable[T]) -> T:
    """The `x` with the largest `f(x)`; the first, in a tie.

    >>> from bayesfold import binomial
    >>> argmax(lambda p: binomial(10, p)(6), [0.4, 0.5, 0.6, 0.7])
    0.6
    """
    best = _best(_in_logs(f), xs)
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
    return _reported(score, max(climbs, key=lambda fit: fit.score))


def hill_climb_steps(
    score: Callable[[T], float], start: T, neighbours: Callable[[T], Iterable[T]]
) -> Iterator[Fit[T]]:
    """`hill_climb`, lazily: the start, and then each step.

    >>> [fit.model for fit in hill_climb_steps(lambda n: -abs(n - 2), 0, lambda n: [n + 1])]
    [0, 1, 2]
    """
    return (_reported(score, fit) for fit in _climb(score, start, neighbours))


def _climb(
    score: Callable[[T], float], start: T, neighbours: Callable[[T], Iterable[T]]
) -> Iterator[Fit[tuple[T, float]]]:
    height = _in_logs(score)

    # A point keeps the score that it won with, so a simulated score cannot lead in circles.
    def step(here: tuple[T, float]) -> Step[tuple[T, float]]:
        best = _best(height, neighbours(here[0]))
        return Step(here[1], best if best and best[1] > here[1] else None)

    return ascent(step, _scored(height, start), tolerance=None)


def _reported(score: Callable[[T], float], fit: Fit[tuple[T, float]]) -> Fit[T]:
    model, height = fit.model
    value = height if _in_logs(score) is score else score(model)
    return Fit(model, value, fit.steps, fit.converged)


def _in_logs(f: Callable[[T], float]) -> Callable[[T], float]:
    """A likelihood or a distribution is compared in logs, where long evidence is not all 0."""
    return Likelihood(f).log if isinstance(f, (Likelihood, Distribution)) else f


def _best(f: Callable[[T], float], xs: Iterable[T]) -> tuple[T, float] | None:
    return max((_scored(f, x) for x in python_items(xs)), key=itemgetter(1), default=None)


def _scored(f: Callable[[T], float], x: T) -> tuple[T, float]:
    value = f(x)
    if value != value:
        raise InvalidInput(f"the score of {x!r} is NaN")
    return x, value
