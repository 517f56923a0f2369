"""What a Markov chain expects of DNA words, by the method of R'MES (Schbath and Hoebeke).

Words are numbers in base 4, and every function takes an array of them, all of one length.
"""

from typing import NamedTuple

import numpy as np

from bayesfold.arrays.logspace import Codes, Reals


class Background(NamedTuple):
    """The counts that fix a chain of some order, each indexed by a word."""

    order: int
    length: int  # of the words to be scored
    steps: Reals  # N(v), for v of order + 1 letters
    followed: Reals  # N(u+), for u of `order` letters
    contexts: Reals  # N(u)

    def parts(self, words: Codes) -> list[Codes]:
        """Each word's runs of order + 1 letters, from left to right."""
        shifts = range(self.length - self.order - 1, -1, -1)
        return [(words >> 2 * shift) & (len(self.steps) - 1) for shift in shifts]

    def chance(self, step: Codes) -> Reals:
        """The probability of a run's last letter after the rest."""
        return np.asarray(self.steps[step] / np.maximum(self.followed[step >> 2], 1))


def expected(chain: Background, words: Codes) -> Reals:
    """E(w): the count of the word's first run, times the chance of each later letter."""
    first, *rest = chain.parts(words)
    counts = chain.steps[first]
    for step in rest:
        counts *= chain.chance(step)
    return counts


def covariance(chain: Background, a: Codes, b: Codes) -> Reals:
    """The covariance of two words' counts, given the chain's own. For one word, its variance."""
    mean_a, mean_b = expected(chain, a), expected(chain, b)
    total = np.where(a == b, mean_a, 0)
    for shift in range(1, chain.length - chain.order):
        total += mean_a * overlap(chain, a, b, shift) + mean_b * overlap(chain, b, a, shift)
    # The chain was fitted to the same sequences, which takes away some of the variance.
    per_step, per_context = 1 / np.maximum(chain.steps, 1), 1 / np.maximum(chain.contexts, 1)
    runs_a, runs_b = chain.parts(a), chain.parts(b)
    starts_b, fitted = [run >> 2 for run in runs_b], np.zeros(len(a))
    for i, run in enumerate(runs_a):
        start = run >> 2
        # Each pair of runs with one context counts, but for the pairs that hold a word's first.
        alike = _matches(start, starts_b[1:]) if i else 0
        fitted += alike * per_context[start] - _matches(run, runs_b) * per_step[run]
    return np.asarray(total + mean_a * mean_b * fitted)


def overlap(chain: Background, a: Codes, b: Codes, shift: int) -> Reals:
    """The chance that `b` starts `shift` letters into an occurrence of `a`."""
    fits = np.flatnonzero(a & (4 ** (chain.length - shift) - 1) == b >> 2 * shift)
    chances, step = np.zeros(len(a)), a[fits]
    chances[fits] = 1
    for later in range(shift - 1, -1, -1):
        step = (step & (len(chain.followed) - 1)) << 2 | (b[fits] >> 2 * later) & 3
        chances[fits] *= chain.chance(step)
    return chances


def clumping(chain: Background, a: Codes, b: Codes) -> Reals:
    """The chance that an occurrence of `a` is overlapped next by one of `b`."""
    total, period = np.zeros(len(a)), np.zeros(len(a), np.intp)
    for shift in range(1, chain.length):
        chances = overlap(chain, a, b, shift)
        found = np.flatnonzero(chances)
        # A multiple of the shortest shift is a later repeat, not the next.
        shortest = period[found] = np.where(period[found] > 0, period[found], shift)
        total[found] += chances[found] * ((shortest == shift) | (shift % shortest > 0))
    return total


def reverse_complement(words: Codes, length: int) -> Codes:
    """Each word as the other strand reads it."""
    result = np.zeros_like(words)
    for place in range(length):
        result = result << 2 | 3 - (words >> 2 * place & 3)
    return result


def _matches(x: Codes, others: list[Codes]) -> Codes:
    counts = np.zeros(len(x), np.int8)
    for other in others:
        counts += x == other
    return counts.astype(np.intp)
