"""Fitting a hidden Markov model: from a start, or from data alone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import overload

from bayesfold.core.draws import Rng
from bayesfold.learning.components import Law
from bayesfold.learning.fit import MAX_STEPS, TOLERANCE, Fit
from bayesfold.sequences.hidden.baum_welch import BaumWelch
from bayesfold.sequences.hidden.model import HiddenMarkov
from bayesfold.sequences.hidden.reading import Sequences
from bayesfold.sequences.hidden.trellis import MAX_CELLS
from bayesfold.typevars import C, S, X


# fmt: off
@overload
def fit_hidden_markov(
    hmm: HiddenMarkov[S, X, C], sequences: Sequences[X],
    *, max_steps: int = ..., tolerance: float = ..., limit: float = ...,
) -> Fit[HiddenMarkov[S, X, C]]: ...
@overload
def fit_hidden_markov(
    hmm: Law[X, C] | type[Law[X, C]], sequences: Sequences[X], *, k: int, rng: Rng = ...,
    restarts: int | None = ..., max_steps: int = ..., tolerance: float = ..., limit: float = ...,
) -> Fit[HiddenMarkov[int, X, C]]: ...
# fmt: on
def fit_hidden_markov(
    hmm: object,
    sequences: Sequences[X],
    *,
    k: int | None = None,
    rng: Rng = 0,
    restarts: int | None = None,
    max_steps: int = MAX_STEPS,
    tolerance: float = TOLERANCE,
    limit: float = MAX_CELLS,
) -> Fit[object]:
    """Baum-Welch from a starting model, in which what is impossible stays so; or from data alone.

    With `k`, give the emissions' family or any one law of the kind, as for `fit_mixture`. The
    states are 0 to k - 1.

    >>> from bayesfold import certainly, poisson, uniform
    >>> from bayesfold.sequences import hidden_markov, viterbi
    >>> start = hidden_markov(certainly(0), lambda s: uniform([0, 1]), certainly)
    >>> round(fit_hidden_markov(start, [[0, 0, 0, 0, 1]]).model.transition(0)(1), 9)
    0.25
    >>> counts = [1, 0, 2, 30, 28, 33, 1]
    >>> viterbi(fit_hidden_markov(poisson, [counts], k=2, rng=0).model, counts).values
    (0, 0, 0, 1, 1, 1, 0)
    """
    return BaumWelch[object, X](hmm, sequences, k, tolerance, limit).run(rng, restarts, max_steps)


# fmt: off
@overload
def fit_hidden_markov_steps(
    hmm: HiddenMarkov[S, X, C], sequences: Sequences[X],
    *, tolerance: float = ..., limit: float = ...
) -> Iterator[Fit[HiddenMarkov[S, X, C]]]: ...
@overload
def fit_hidden_markov_steps(
    hmm: Law[X, C] | type[Law[X, C]], sequences: Sequences[X], *, k: int, rng: Rng = ...,
    restarts: int | None = ..., tolerance: float = ..., limit: float = ...,
) -> Iterator[Fit[HiddenMarkov[int, X, C]]]: ...
# fmt: on
def fit_hidden_markov_steps(
    hmm: object,
    sequences: Sequences[X],
    *,
    k: int | None = None,
    rng: Rng = 0,
    restarts: int | None = None,
    tolerance: float = TOLERANCE,
    limit: float = MAX_CELLS,
) -> Iterator[Fit[object]]:
    """`fit_hidden_markov`, lazily: the start, and then each step.

    >>> from bayesfold import certainly, poisson
    >>> from bayesfold.sequences import hidden_markov
    >>> start = hidden_markov(certainly(1), certainly, poisson)
    >>> [fit.model.emission(1).rate for fit in fit_hidden_markov_steps(start, [[2, 4]])]
    [1, 3.0, 3.0]
    """
    return BaumWelch[object, X](hmm, sequences, k, tolerance, limit).steps(rng, restarts)
