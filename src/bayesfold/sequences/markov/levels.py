"""Smoothing, as levels: each context spares some of its count for the level below to share out.

Under the lowest level is the uniform law. Additive smoothing has one level, and Kneser-Ney has one
for each length of context.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from bayesfold.arrays.grams import Grams, Letters, pack_keys
from bayesfold.arrays.logspace import Codes, Reals
from bayesfold.errors import InvalidInput


@dataclass(frozen=True)
class kneser_ney:
    """Interpolated Kneser-Ney smoothing, which takes `discount` from each count.

    >>> from bayesfold.sequences import fit_markov
    >>> round(fit_markov(["abab", "abc"], 1, kneser_ney(0.75)).next("a")("b"), 4)
    0.8333
    """

    discount: float = 0.75

    def __post_init__(self) -> None:
        if not (isinstance(self.discount, Real) and 0 < float(self.discount) <= 1):
            raise InvalidInput(f"a discount is above 0 and at most 1, not {self.discount!r:.60}")
        self.__dict__["discount"] = float(self.discount)


class Row(NamedTuple):
    """What one level holds for one context."""

    codes: Codes
    kept: Reals
    spared: float
    total: float


class Level(NamedTuple):
    """P(x | context) = (kept + spared * P(x | less context)) / total.

    The last entry of each array is for what was never seen.
    """

    runs: Grams
    kept: Reals  # for each run
    contexts: Grams
    spared: Reals  # for each context
    totals: Reals

    def row(self, context: Sequence[int]) -> Row:
        """The symbols that followed the end of this context."""
        context = context[len(context) - self.contexts.length :]
        runs, found = self.runs.starting_with(context), self.contexts.starting_with(context)
        at = found.start if found.start < found.stop else -1
        codes = self.runs.last_letters(runs)
        return Row(codes, self.kept[runs], self.spared.item(at), self.totals.item(at))


class Levels(NamedTuple):
    """A chain's probabilities. A context shorter than the chain's order asks only lower levels."""

    base: int
    levels: tuple[Level, ...]  # from the shortest contexts to the longest

    @property
    def order(self) -> int:
        return self.levels[-1].contexts.length

    @property
    def smoothed(self) -> bool:
        """Whether every symbol is possible everywhere."""
        return bool(self.levels[-1].spared[-1])

    def probs(self, letters: Letters) -> Reals:
        """For each of many runs, the probability of its last symbol after the others."""
        size = len(letters[0])
        probs = np.full(size, 1 / self.base)
        for level in self._within(len(letters)):
            tail = letters[-level.runs.length :]
            run = level.runs.find(pack_keys(tail, self.base, size))
            context = level.contexts.find(pack_keys(tail[:-1], self.base, size))
            probs = (level.kept[run] + level.spared[context] * probs) / level.totals[context]
        return probs

    def after(self, context: Sequence[int]) -> Reals:
        """The probability of each symbol. All are zero after an unseen context, unsmoothed."""
        probs = np.full(self.base, 1 / self.base)
        for level in self._within(len(context) + 1):
            codes, kept, spared, total = level.row(context)
            probs *= spared
            probs[codes] += kept
            probs /= total
        return probs

    def _within(self, length: int) -> Iterator[Level]:
        return (level for level in self.levels if level.runs.length <= length)


def levels_of(steps: Grams, endings: Grams, smoothing: float | kneser_ney) -> Levels:
    """The levels for these counts."""
    if not isinstance(smoothing, kneser_ney):
        return Levels(steps.base, (_level(steps, 0, smoothing * steps.base),))
    tables, seen = [steps], steps
    while seen.length > 1:
        # Below the top, a run counts once for each distinct symbol that came before it.
        tables.append(shorter := seen.tails())
        if len(endings.keys):  # unpadded, a run that opens a sequence may be no other's tail
            shorter = (endings if seen is steps else shorter).plus(seen.shortened())
        seen = shorter
    return Levels(steps.base, tuple(_level(runs, smoothing.discount, 0) for runs in tables[::-1]))


def _level(runs: Grams, discount: float, added: float) -> Level:
    contexts = runs.shortened()
    spared = np.full(len(contexts.keys), added)
    if discount:
        spared = discount * runs._replace(counts=np.ones_like(runs.counts)).shortened().counts
    return Level(
        runs,
        np.append(runs.counts - discount, 0.0),
        contexts,
        np.append(spared, 1.0 if discount or added else 0.0),
        np.append(contexts.counts + added, 1.0),
    )
