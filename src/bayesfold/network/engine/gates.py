"""A noisy-OR in numbers: as a chain of small tables, as one whole table, or in given worlds.

The chain's helpers each say whether some cause so far has fired. Nothing is ever subtracted, so
nothing cancels. Where the effect is absent so is every helper, and the causes stay unlinked.
"""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from bayesfold.arrays.logspace import LOG_FAINT, Codes, Reals, exps_of, logs_of
from bayesfold.network.engine.solve import Factor


class Link(NamedTuple):
    """One cause of a noisy-OR."""

    places: tuple[int, ...]  # of the inputs that it stands on: one, unless it is a view
    chances: Reals  # that it fires, with an axis for each of those inputs


class Gate(NamedTuple):
    """A noisy-OR, whose states are False and True."""

    links: tuple[Link, ...]
    strengths: tuple[float, ...]  # as they were given
    leak: float

    def logs(self, codes: Sequence[Codes | int]) -> Reals:
        """`[..., state]`, for the inputs' states in arrays that broadcast."""
        with np.errstate(divide="ignore"):
            absent = np.log1p(-self.leak)
            for places, chances in self.links:
                absent = absent + np.log1p(-chances)[tuple(codes[i] for i in places)]
        return np.stack([absent, logs_of(-np.expm1(absent))], axis=-1)

    def whole(self, codes: Sequence[Codes | int]) -> Factor:
        """`logs` as a table."""
        logs = self.logs(codes).reshape(-1, 2)
        return Factor(exps_of(logs), logs if ((logs < LOG_FAINT) & (logs > -inf)).any() else None)

    def chain(self, inputs: Sequence[int], first: int) -> Iterator[tuple[list[int], Factor]]:
        """The parents and table of each helper, numbered from `first`, and then of the effect."""
        before: list[int] = []
        # All chains take their causes in one order, so that a sweep through the causes is narrow.
        links = sorted(self.links, key=lambda link: inputs[link.places[-1]])
        for v, (places, chances) in enumerate([*links, Link((), np.array(self.leak))], first):
            fired = chances.ravel().tolist() + [1.0] * (chances.size * len(before))
            table = np.array([(1 - p, p) for p in fired])
            yield before + [inputs[i] for i in places], Factor(table)
            before = [v]
