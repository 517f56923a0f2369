"""How a sequence opens, under additive smoothing and without ends."""

from collections.abc import Sequence
from math import inf, log

import numpy as np
from numpy.typing import NDArray

from bayesfold.arrays.grams import Grams, pack_keys
from bayesfold.arrays.logspace import Codes, Reals, exp_of, log_of, logs_of
from bayesfold.arrays.sampling import draw_codes
from bayesfold.errors import InvalidInput


class Openings:
    """The first `order` symbols count by how often they occur together anywhere in the data."""

    def __init__(self, contexts: Grams, smoothing: float) -> None:
        self.contexts, self.order, self.smoothing = contexts, contexts.length, smoothing
        total = np.logaddexp(logs_of(contexts.counts.sum()), self._log_pseudo_counts(self.order))
        self.log_total = float(total) if total > -inf else inf

    def log_probs(self, codes: NDArray[np.integer], bounds: Codes) -> Reals:
        """The log probability of each sequence's opening, which may be the whole of it."""
        starts, lengths = bounds[:-1], np.diff(bounds)
        logs, whole = np.zeros(len(starts)), lengths >= self.order
        letters = [codes[starts[whole] + i] for i in range(self.order)]
        keys = pack_keys(letters, self.contexts.base, len(letters[0]))
        logs[whole] = self.log_shares(self.contexts.lookup(keys), self.order)
        for i in np.flatnonzero(~whole & (lengths > 0)):
            found = self.contexts.starting_with(codes[starts[i] : bounds[i + 1]].tolist())
            logs[i] = self.log_shares(self.contexts.counts[found].sum(), lengths[i])
        return logs

    def log_shares(self, counts: Codes, length: int) -> Reals:
        """The log probability of opening with `length` symbols that were counted so."""
        own = self._log_pseudo_counts(self.order - length)
        return np.logaddexp(logs_of(counts), own) - self.log_total

    def draw(self, rng: np.random.Generator) -> Sequence[int]:
        counts = self.contexts.counts
        if self.log_total == inf:
            raise InvalidInput(f"no sequence had {self.order} symbols; fit with some smoothing")
        if rng.random() < exp_of(self._log_pseudo_counts(self.order) - self.log_total):
            return list(rng.integers(self.contexts.base, size=self.order).tolist())
        pick = draw_codes(counts / counts.sum(), 1, rng)[0]
        return [int(place[pick]) for place in self.contexts.letters()]

    def _log_pseudo_counts(self, free: int) -> float:
        """The smoothing of all the contexts with this many places free, which may be vast."""
        return log_of(self.smoothing) + free * log(self.contexts.base)
