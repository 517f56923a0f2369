"""The symbols that tables emit, indexed once, so that a short sequence costs only its length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count, repeat
from math import inf
from typing import Generic

import numpy as np
from toolz import concat

from bayesfold.arrays.lazy import subset
from bayesfold.arrays.logspace import Codes, Reals
from bayesfold.core.dist import Dist
from bayesfold.core.weights import equal_weights
from bayesfold.data.observations import Observations
from bayesfold.data.sequences import require_no_slip
from bayesfold.errors import WrongType
from bayesfold.sequences.hidden.gaps import Timeline
from bayesfold.typevars import X

# Past these, each table is asked in turn.
MOST_SYMBOLS, MOST_CELLS = 500_000, 25_000_000


class Vocabulary(Generic[X]):
    """Every outcome of some tables."""

    def __init__(self, laws: Sequence[Dist[X]]) -> None:
        self.laws = laws

    @cached_property
    def index(self) -> dict[X, int]:
        """Each symbol's position."""
        supports = {id(law.outcomes): law.outcomes for law in self.laws}  # most often there is one
        return dict(zip(dict.fromkeys(concat(supports.values())), count()))

    @cached_property
    def any_symbol(self) -> Dist[X]:
        """One law that can emit whatever some table can."""
        return Dist(tuple(self.index), equal_weights(len(self.index), exact=False))

    @cached_property
    def is_small(self) -> bool:
        """Whether there is room for every law's chance of every symbol."""
        longest = max(len(law.outcomes) for law in self.laws)
        return longest <= MOST_SYMBOLS and len(self.laws) * len(self.index) <= MOST_CELLS

    def find_logs(self, values: Sequence[X]) -> Reals | None:
        """[law, value]: each chance's logarithm, unless the laws had better be asked in turn."""
        if all(law.outcomes is values for law in self.laws):  # as at each step of a fit
            return np.array([law.weights.logs() for law in self.laws])
        return self._logs.take(self._places(values), axis=1) if self.is_small else None

    def known_part(self, data: Timeline[X]) -> Timeline[X]:
        """The data, with a gap wherever no table has the symbol."""
        known = self._places(data.values) >= 0
        if known.all():
            return data
        present = np.append(known, False)[data.places]
        if self._kinds == {"letter"} and not present.any():
            require_no_slip(data.values, self.index)
        codes = (known.cumsum() - 1)[data.places[present]]
        values = subset(data.values, np.flatnonzero(known))
        return Timeline(Observations(values, codes=codes), present)

    def require_split(self, sequences: Iterable[object]) -> None:
        """Refuse a text where the symbols are words, since its letters would all go unseen."""
        for xs in sequences if "word" in self._kinds else ():
            if isinstance(xs, str) and xs:
                raise WrongType(
                    f"the model emits words, but {xs!r:.40} is a sequence of letters; pass a list "
                    "of words, as text.split() gives, and for one sequence among many write [xs]"
                )

    def _places(self, values: Sequence[X]) -> Codes:
        """Each value's position, or -1. One that is a symbol in another type is refused."""
        places = list(map(self.index.get, values, repeat(-1)))
        if -1 in places:
            self.any_symbol.log_probs([x for x, place in zip(values, places) if place < 0])
        return np.array(places, np.intp)

    @cached_property
    def _logs(self) -> Reals:
        logs = np.full((len(self.laws), len(self.index) + 1), -inf)  # the last is for no symbol
        outcomes: Sequence[X] = ()
        for row, law in zip(logs, self.laws):
            if law.outcomes is not outcomes:
                outcomes, places = law.outcomes, self._places(law.outcomes)
            row[places] = law.weights.logs()
        return logs

    @cached_property
    def _kinds(self) -> set[str]:
        return {
            "other" if not isinstance(x, str) else "word" if len(x) > 1 else "letter"
            for x in self.index
        }
