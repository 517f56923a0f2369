"""Fitting a hidden Markov model by expectation-maximisation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from bayesfold.arrays.logspace import exps_of, logs_of
from bayesfold.core.models import Table
from bayesfold.core.normalising import from_logs
from bayesfold.errors import InvalidInput
from bayesfold.learning.fit import (
    MAX_STEPS,
    TOLERANCE,
    Fit,
    Step,
    ascent,
    faint_and_gaining,
    run_to_end,
)
from bayesfold.learning.refitting import Refitter, twins
from bayesfold.learning.smoothing import smoothed_rows
from bayesfold.sequences.hidden.gaps import timelines
from bayesfold.sequences.hidden.model import HiddenMarkov, require_hidden_markov
from bayesfold.sequences.hidden.trellis import MAX_CELLS, Numbered, Trellis
from bayesfold.typevars import S, X


def fit_hidden_markov(
    hmm: HiddenMarkov[S, X],
    sequences: Iterable[Iterable[X | None]],
    *,
    max_steps: int = MAX_STEPS,
    tolerance: float = TOLERANCE,
    limit: float = MAX_CELLS,
) -> Fit[HiddenMarkov[S, X]]:
    """Baum-Welch from a starting model. What is impossible in the start stays impossible.

    >>> from bayesfold import certainly, uniform
    >>> from bayesfold.sequences import hidden_markov
    >>> start = hidden_markov(certainly(0), lambda s: uniform([0, 1]), certainly)
    >>> round(fit_hidden_markov(start, [[0, 0, 0, 0, 1]]).model.transition(0)(1), 9)
    0.25
    """
    return _named(
        require_hidden_markov(hmm).states,
        run_to_end(_fits(hmm, sequences, tolerance, limit), max_steps),
    )


def fit_hidden_markov_steps(
    hmm: HiddenMarkov[S, X],
    sequences: Iterable[Iterable[X | None]],
    *,
    tolerance: float = TOLERANCE,
    limit: float = MAX_CELLS,
) -> Iterator[Fit[HiddenMarkov[S, X]]]:
    """`fit_hidden_markov`, lazily: the start, and then each step.

    >>> from bayesfold import certainly, poisson
    >>> from bayesfold.sequences import hidden_markov
    >>> start = hidden_markov(certainly(1), certainly, poisson)
    >>> [fit.model.emission(1).rate for fit in fit_hidden_markov_steps(start, [[2, 4]])]
    [1, 3.0, 3.0]
    """
    return (_named(hmm.states, fit) for fit in _fits(hmm, sequences, tolerance, limit))


def _fits(
    hmm: HiddenMarkov[S, X], sequences: Iterable[Iterable[X | None]], tolerance: float, limit: float
) -> Iterator[Fit[Numbered[X]]]:
    data, bounds = timelines(sequences, require_hidden_markov(hmm).arrays.laws)
    refit, bounds = Refitter(data), np.unique(bounds)
    if not len(data):
        raise InvalidInput("there are no observations to fit")

    def step(model: Numbered[X]) -> Step[Numbered[X]]:
        trellis = Trellis(model, data, bounds, limit)
        found = trellis.posterior(smoothing=True, counting=True)
        states = found.states.probs()
        start = smoothed_rows(states[bounds[:-1]].sum(axis=0), 0, 0)
        earlier = exps_of(model.log_moves)
        moves = smoothed_rows(found.moves, 0, earlier)
        _, laws = refit(model.laws, trellis.by_value(states))
        return Step(
            found.log_prob,
            Numbered(logs_of(start), logs_of(moves), laws),
            still_moving=faint_and_gaining(earlier, moves),
        )

    def twin_states(model: Numbered[X]) -> set[int]:
        return twins(model.laws, data, exps_of(model.log_moves))

    def sound(model: Numbered[X]) -> bool:
        return not (
            refit.collapsed or ((found := twin_states(model)) and found & twin_states(hmm.arrays))
        )

    return ascent(step, hmm.arrays, tolerance, sound)


def _named(states: Sequence[S], fit: Fit[Numbered[X]]) -> Fit[HiddenMarkov[S, X]]:
    start, moves, laws = fit.model
    rows = {state: from_logs(states, row.copy()) for state, row in zip(states, moves)}
    model = HiddenMarkov(from_logs(states, start.copy()), Table(rows), dict(zip(states, laws)))
    return fit.with_model(model)
