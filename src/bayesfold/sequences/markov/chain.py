"""Markov chains of any order, which only ever count."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from math import inf, log
from typing import Generic, Literal

import numpy as np

from bayesfold.arrays.grams import Grams, Keys, count_grams, pack_keys, windows
from bayesfold.arrays.lazy import Coded
from bayesfold.arrays.logspace import Codes, Reals, exp_of, log_of, logs_of
from bayesfold.arrays.sampling import draw_codes
from bayesfold.core.build import MAX_OUTCOMES
from bayesfold.core.display import html_table
from bayesfold.core.dist import Dist
from bayesfold.core.draws import Rng, as_generator, checked_draw_count
from bayesfold.core.normalising import from_probs
from bayesfold.data.columns import encode, python_items
from bayesfold.data.labels import abridged, label
from bayesfold.data.sequences import (
    encode_sequences,
    has_words,
    listed,
    one_sequence,
    require_no_slip,
)
from bayesfold.errors import ImpossibleEvidence, InvalidInput, UnknownName, WrongType, nearest
from bayesfold.learning.smoothing import checked_smoothing, smoothed_probs
from bayesfold.sequences.markov.stationary import long_run_shares
from bayesfold.typevars import S

_SHORT = 300


@dataclass(frozen=True, eq=False, repr=False)
class MarkovChain(Generic[S]):
    """Each symbol depends on the `order` before it. Add two chains to get the fit on both.

    >>> from bayesfold.sequences import fit_markov
    >>> chain = fit_markov(["abab"], 1, smoothing=0) + fit_markov(["abb"], 1, smoothing=0)
    >>> chain
    <MarkovChain of order 1, 2 symbols, smoothing 0: a → b 1, b → a 0.5, b → b 0.5>
    >>> chain.next("ab")
    weighted({'a': 0.5, 'b': 0.5})
    """

    alphabet: tuple[S, ...]
    smoothing: float
    declared: bool  # whether the alphabet was given
    steps: Grams  # a context, and the symbol after it
    endings: Grams  # the last context of each sequence, which no symbol follows

    def __post_init__(self) -> None:
        self.__dict__["smoothing"] = checked_smoothing(self.smoothing)
        if not len(self._index) == len(self.alphabet) == self.steps.base == self.endings.base:
            raise InvalidInput(f"the chain was fitted to {self.steps.base:,} distinct symbols")

    @cached_property
    def order(self) -> int:
        """How many symbols make a context."""
        return self.steps.length - 1

    def next(self, context: Iterable[S]) -> Dist[S]:
        """The next symbol. Only the last `order` symbols of the context count."""
        row, counts = self._following(self._recent(context)), np.zeros(len(self.alphabet))
        counts[row.letters()[-1]] = row.counts
        return from_probs(
            self.alphabet, smoothed_probs(counts, counts.sum(), len(counts), self.smoothing)
        )

    def log_prob(self, sequence: Iterable[S]) -> float:
        """The natural logarithm of a sequence's probability.

        Its first `order` symbols count by how often they occur together anywhere in the data.

        >>> from bayesfold.sequences import fit_markov
        >>> round(fit_markov(["abab", "abb"], 1, smoothing=0).log_prob("abb"), 4)  # 3/7 * 1 * 1/2
        -1.5404
        """
        xs = one_sequence(sequence)
        self._require_no_bare_word(xs)
        if isinstance(xs, (list, tuple, str)) and self.order < len(xs) <= _SHORT:
            with suppress(KeyError, TypeError):  # the long way says what is wrong
                return self._score_short(np.array(list(map(self._index.__getitem__, xs))))
        return self._score([xs])[0]

    def perplexity(self, sequences: Iterable[Iterable[S]]) -> float:
        """The number of equally likely symbols that would be as hard to guess.

        >>> from bayesfold.sequences import fit_markov
        >>> round(fit_markov(["acgt"], 0).perplexity(["gataag"]), 9)
        4.0
        """
        parts = listed(sequences)
        for part in parts:
            self._require_no_bare_word(part)
        score, size = self._score(parts)
        if not size:
            raise InvalidInput("perplexity needs at least one symbol")
        return exp_of(-score / size)

    def simulate(self, n: int, rng: Rng, *, after: Iterable[S] | None = None) -> Sequence[S]:
        """`n` random symbols: a new sequence, or what follows a context.

        >>> from bayesfold.sequences import fit_markov
        >>> "".join(fit_markov(["abcabca"], 1, smoothing=0).simulate(5, rng=0, after="a"))
        'bcabc'
        """
        n, source, base = checked_draw_count(n, MAX_OUTCOMES), as_generator(rng), len(self.alphabet)
        context = tuple(self._opening(source) if after is None else self._recent(after))
        codes = list(context[:n]) if after is None else []

        @cache
        def row(context: tuple[int, ...]) -> tuple[list[int], list[int]]:
            found = self._following(context)
            return [0, *found.letters()[-1].tolist()], [0, *np.cumsum(found.counts).tolist()]

        for u in source.random(n - len(codes)).tolist():
            # The counts come first along the line, and then each symbol's share of the smoothing.
            symbols, ends = row(context)
            point = u * (ends[-1] + self.smoothing * base)
            if point < ends[-1]:
                code = symbols[bisect_right(ends, point)]
            else:
                code = min(int((point - ends[-1]) / self.smoothing), base - 1)
            codes.append(code)
            context = (*context, code)[1:]
        return Coded(self.alphabet, np.array(codes, np.intp))

    def stationary(self) -> Dist[S]:
        """The share of each symbol in the long run.

        >>> from bayesfold.sequences import fit_markov
        >>> round(fit_markov(["aabaaba"], 1, smoothing=0).stationary()("a"), 9)
        0.666666667
        """
        if not self.order:
            return self.next(())
        return from_probs(self.alphabet, long_run_shares(self.steps, self.smoothing, self._unseen))

    def __add__(self, other: MarkovChain[S]) -> MarkovChain[S]:
        if not isinstance(other, MarkovChain):
            raise WrongType(f"a Markov chain adds only to another, not to {other!r:.60}")
        if (self.order, self.smoothing) != (other.order, other.smoothing):
            both = f"{self._title()}; {other._title()}"
            raise InvalidInput(f"chains add only with one order and smoothing: {both}")
        alphabet, codes = encode(self.alphabet + other.alphabet)
        if any(chain.declared and len(chain.alphabet) < len(alphabet) for chain in (self, other)):
            raise InvalidInput(
                "one chain has symbols outside the alphabet that the other was given"
            )
        mine, theirs = np.split(codes, [len(self.alphabet)])
        steps, endings = (
            a.recoded(mine, len(alphabet)).plus(b.recoded(theirs, len(alphabet)))
            for a, b in [(self.steps, other.steps), (self.endings, other.endings)]
        )
        declared = self.declared or other.declared
        return MarkovChain(tuple(alphabet), self.smoothing, declared, steps, endings)

    def __radd__(self, zero: Literal[0]) -> MarkovChain[S]:
        return self if zero == 0 else NotImplemented  # so that `sum` works

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MarkovChain):
            return NotImplemented
        if self._settings() != other._settings():
            return False
        codes = np.array(self._codes(other.alphabet))
        mine, theirs = (self.steps, self.endings), (other.steps, other.endings)
        return all(a.matches(b.recoded(codes, len(codes))) for a, b in zip(mine, theirs))

    def __hash__(self) -> int:
        return hash(self._settings())

    def __repr__(self) -> str:
        moves = [f"{after} → {label(x)} {p}".strip() for after, x, p in self._commonest()]
        return f"<{self._title()}: {abridged(moves, 6)}>"

    def _repr_html_(self) -> str:
        return html_table(
            ["after", "comes", "probability"], self._commonest(), caption=self._title()
        )

    def _settings(self) -> tuple[object, ...]:
        return frozenset(self.alphabet), self.order, self.smoothing, self.declared

    def _title(self) -> str:
        size = f"order {self.order}, {len(self.alphabet):,} symbols"
        return f"MarkovChain of {size}, smoothing {self.smoothing:g}"

    def _commonest(self) -> list[tuple[str, S, str]]:
        """The steps seen most often: the context, the next symbol, and its probability there."""
        top = np.argsort(-self.steps.counts, kind="stable")[:10]
        runs = zip(*(Coded(self.alphabet, place[top]) for place in self.steps.letters()))
        return [(" ".join(map(label, run)), x, f"{self.next(run)(x):.3g}") for *run, x in runs]

    @cached_property
    def _index(self) -> dict[S, int]:
        return {symbol: code for code, symbol in enumerate(self.alphabet)}

    @cached_property
    def _contexts(self) -> Grams:
        """How often each context is followed by anything."""
        return self.steps.shortened()

    @cached_property
    def _openings(self) -> Grams:
        """How often each context occurs at all."""
        return self._contexts.plus(self.endings)

    def _codes(self, symbols: Sequence[S]) -> list[int]:
        try:
            return list(map(self._index.__getitem__, symbols))
        except KeyError as error:
            near = nearest(error.args[0], self.alphabet[:10_000])
            raise UnknownName(
                f"{error.args[0]!r:.60} is not in the alphabet; {near}. "
                "To allow for symbols that the data lack, fit with alphabet="
            ) from None

    def _require_no_bare_word(self, xs: Iterable[S]) -> None:
        if isinstance(xs, str) and len(xs) > 1 and self._has_words:
            raise WrongType(f"this chain's symbols are words, so pass a list: [{xs!r:.60}]")

    @cached_property
    def _has_words(self) -> bool:
        return has_words(self.alphabet)

    def _recent(self, context: Iterable[S]) -> list[int]:
        self._require_no_bare_word(context)
        symbols = (
            context if isinstance(context, Sequence) else list(python_items(one_sequence(context)))
        )
        if len(symbols) < self.order:
            raise InvalidInput(
                f"order {self.order} needs that many symbols of context: {symbols!r}"
            )
        return self._codes([symbols[i] for i in range(-self.order, 0)])

    def _following(self, context: Sequence[int]) -> Grams:
        """The steps from a context, which must have some unless there is smoothing."""
        found = self.steps.starting_with(context)
        if not (len(found.keys) or self.smoothing):
            raise self._unseen(context)
        return found

    def _unseen(self, context: Sequence[int]) -> ImpossibleEvidence:
        symbols = tuple(self.alphabet[code] for code in context)
        return ImpossibleEvidence(f"nothing ever followed {symbols!r}; fit with some smoothing")

    def _score(self, sequences: Iterable[Iterable[S]]) -> tuple[float, int]:
        """The total log probability, and the number of symbols."""
        symbols, codes, bounds = encode_sequences(sequences, self.order)
        base, order = len(self.alphabet), self.order
        try:
            ours = np.array(self._codes(symbols), np.intp)
        except UnknownName:
            require_no_slip(symbols, self._index)
            if self.smoothing:  # without it, a new symbol is simply impossible
                raise
            return -inf, len(codes)
        steps = count_grams(codes, bounds, len(symbols), order + 1)
        letters, size = [ours[place] for place in steps.letters()], len(steps.keys)
        logs = self._log_steps(pack_keys(letters, base, size), pack_keys(letters[:-1], base, size))
        score = logs @ steps.counts
        starts, lengths = bounds[:-1], np.diff(bounds)
        whole = starts[lengths >= order]
        keys = pack_keys([ours[codes[whole + i]] for i in range(order)], base, len(whole))
        score += self._log_openings(self._openings.lookup(keys), order).sum()
        for start, length in zip(starts[lengths < order], lengths[lengths < order].tolist()):
            found = self._openings.starting_with(ours[codes[start : start + length]].tolist())
            score += self._log_openings(found.counts.sum(keepdims=True), length)[0]
        return float(score), len(codes)

    def _score_short(self, codes: Codes) -> float:
        """Look each run up. Counting the runs first pays only in a long sequence."""
        base, size = len(self.alphabet), len(codes) - self.order
        runs = pack_keys(windows(codes, self.order + 1), base, size)
        contexts = pack_keys(windows(codes[:-1], self.order), base, size)
        opening = self._log_openings(self._openings.lookup(contexts[:1]), self.order)
        return float(opening[0] + self._log_steps(runs, contexts).sum())

    def _log_steps(self, runs: Keys, contexts: Keys) -> Reals:
        counts, totals = self.steps.lookup(runs), self._contexts.lookup(contexts)
        return logs_of(smoothed_probs(counts, totals, len(self.alphabet), self.smoothing))

    def _log_openings(self, counts: Codes, length: int) -> Reals:
        """The log probability that a sequence opens with `length` symbols that were counted so."""
        if not length:
            return np.zeros(len(counts))
        own = self._log_pseudo_counts(self.order - length)
        return np.logaddexp(logs_of(counts), own) - self._log_opening_total

    def _log_pseudo_counts(self, free: int) -> float:
        """The smoothing of all the contexts with this many places free, which may be vast."""
        return log_of(self.smoothing) + free * log(len(self.alphabet))

    @cached_property
    def _log_opening_total(self) -> float:
        total = np.logaddexp(
            logs_of(self._openings.counts.sum()), self._log_pseudo_counts(self.order)
        )
        return float(total) if total > -inf else inf

    def _opening(self, rng: np.random.Generator) -> list[int]:
        counts = self._openings.counts
        if self._log_opening_total == inf:
            raise InvalidInput(f"no sequence had {self.order} symbols; fit with some smoothing")
        if rng.random() < exp_of(self._log_pseudo_counts(self.order) - self._log_opening_total):
            return list(rng.integers(len(self.alphabet), size=self.order).tolist())
        pick = draw_codes(counts / counts.sum(), 1, rng)[0]
        return [int(place[pick]) for place in self._openings.letters()]
