"""The log probabilities of sequences under a chain."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from bayesfold.arrays.grams import Letters, sum_over_runs
from bayesfold.arrays.logspace import Codes, Reals, logs_of
from bayesfold.data.sequences import encode_sequences, listed, one_sequence, require_no_slip
from bayesfold.errors import InvalidInput
from bayesfold.sequences.markov.alphabet import Alphabet, padded
from bayesfold.sequences.markov.levels import Levels
from bayesfold.sequences.markov.openings import Openings
from bayesfold.sequences.markov.short import short_scorer
from bayesfold.typevars import S

_SHORT = 200


class Texts(Generic[S]):
    """Sequences, read once for all the chains that are compared on them."""

    def __init__(self, sequences: Iterable[Iterable[S]]) -> None:
        self.parts = list(map(one_sequence, listed(sequences)))
        self.symbols, self.codes, self.bounds = encode_sequences(self.parts, singles=True)
        self._first: Alphabet[S] | None = None

    def require_read_alike(self, alphabet: Alphabet[S]) -> None:
        """Refuse a chain that would give the probability of another event than the first did."""
        first = self._first = self._first or alphabet
        if first is alphabet:
            return
        knowing = [one for one in (first, alphabet) if one.unknown is not None]
        strangers = [x for one in knowing for x in self.symbols if x not in one.named]
        if strangers and first.named != alphabet.named:
            raise InvalidInput(
                f"{strangers[0]!r:.60} is read as unknown, which does not stand for the same "
                "symbols in each chain; to compare chains, fit them all with one alphabet="
            )


@dataclass(frozen=True)
class Scorer(Generic[S]):
    """All that a chain needs to score sequences."""

    alphabet: Alphabet[S]
    levels: Levels
    openings: Openings | None
    ends: bool

    def log_prob(self, xs: Collection[S]) -> float:
        if isinstance(xs, (list, tuple, str)) and len(xs) in self._short_lengths:
            self.alphabet.require_no_bare_word(xs)
            if -1 not in (codes := self.alphabet.find(xs)):
                return self._short(codes)
        return float(self.log_probs(Texts([xs]))[0])

    def log_probs(self, texts: Texts[S]) -> Reals:
        for part in texts.parts:
            self.alphabet.require_no_bare_word(part)
        texts.require_read_alike(self.alphabet)
        ours = self.alphabet.find(texts.symbols)
        if -1 not in ours:
            return self._of_codes(self.alphabet.recoded(ours, texts.codes), texts.bounds)
        require_no_slip(texts.symbols, self.alphabet.index)
        if self.levels.smoothed:  # without smoothing, a new symbol is simply impossible
            raise self.alphabet.unknown_name(texts.symbols[ours.index(-1)])
        codes = np.take(ours, texts.codes)
        logs = self._of_codes(np.maximum(codes, 0), texts.bounds)
        logs[texts.bounds.searchsorted(np.flatnonzero(codes < 0), "right") - 1] = -inf
        return logs

    @cached_property
    def _short_lengths(self) -> range:
        fits = self.levels.levels[-1].runs.keys.dtype.kind != "S"
        return range(self.levels.order if self.openings else 0, _SHORT if fits else 0)

    @cached_property
    def _short(self) -> Callable[[list[int]], float]:
        return short_scorer(self.levels, self.openings, self.ends)

    def _of_codes(self, codes: NDArray[np.integer], bounds: Codes) -> Reals:
        base, order = self.levels.base, self.levels.order
        if self.ends:
            codes, bounds = padded(codes, bounds, order, base - 1)
        logs = sum_over_runs(self._log_steps, codes, bounds, base, order + 1)
        if self.openings:
            return logs + self.openings.log_probs(codes, bounds)
        for length in range(1, 1 if self.ends else order + 1):
            long_enough = np.diff(bounds) >= length
            starts = bounds[:-1][long_enough]
            logs[long_enough] += self._log_steps([codes[starts + i] for i in range(length)])
        return logs

    def _log_steps(self, letters: Letters) -> Reals:
        return logs_of(self.levels.probs(letters))
