"""The running sum of a settled `Integral` from one side, and its inverse."""

from collections.abc import Iterator

import numpy as np

from bayesfold.arrays import pieces as column
from bayesfold.arrays.logspace import Floating, Reals
from bayesfold.arrays.pieces import ANGLES, SERIES, between_nodes, points_of
from bayesfold.arrays.quadrature import NODES
from bayesfold.arrays.refining import Beyond, Integral

# The integral of the Chebyshev polynomial T(k) is T(k + 1) / (2k + 2) - T(k - 1) / (2k - 2).
_ORDERS = np.arange(-1, len(NODES) + 1)[:, None]
_HALVES = np.cos(_ORDERS * ANGLES) / (4 * _ORDERS + (_ORDERS == 0))
# Heights, times this, are the integrals from the start of their piece up to each node.
_RUNNING = SERIES @ (_HALVES[2:] - _HALVES[:-2])
_RUNNING -= _RUNNING[:, :1]


class Tail:
    """The mass below each point, or above it. Use it with NumPy's warnings off."""

    def __init__(self, found: Integral, upper: bool) -> None:
        self.pieces, self.beyond, self.upper = found.pieces, found.beyond, upper
        # The upper tail is the lower one of the mirror image.
        heights = found.heights[::-1, ::-1] if upper else found.heights
        self.spans = found.pieces.spans[::-1] if upper else found.pieces.spans
        sums = heights @ _RUNNING
        sums[1:] += sums[:-1, -1:].cumsum(axis=0)
        sums += self.beyond[upper].mass
        self.curves = np.array([sums, heights])

    def mass_at(self, xs: Reals) -> Reals:
        """The tail at each point."""
        which, places = self.pieces.locate(xs)
        if self.upper:
            which, places = -1 - which, 1 - places
        masses = between_nodes(self.curves[0, which], places.clip(0, 1))
        for side, end, anchor, (mass, power, _) in self._ends():
            past = np.fmax(mass * ((xs - anchor) / (end - anchor)) ** power, 0)
            outside = xs > end if side else xs < end
            masses = np.where(outside, past if side == self.upper else 1 - past, masses)
        return masses

    def point_at(self, masses: Floating) -> Reals:
        """The inverse, by Newton's method between two nodes."""
        sums, heights = self.curves.reshape(2, -1)
        at = sums[1:-1].searchsorted(masses)
        which, node = divmod(at, len(NODES))
        low, high = NODES[node], NODES[node + (node < len(NODES) - 1)]
        curves = self.curves[:, which]
        share = (masses - sums[at]) / (sums[at + 1] - sums[at] + 1e-300)
        left, right = heights[at] ** 2, heights[at + 1] ** 2  # the first guess takes them as a line
        height = abs(left + (right - left) * share) ** 0.5
        places = low + (high - low) * share * (heights[at] + heights[at + 1]) / (
            heights[at] + height + 1e-300
        )
        for _ in range(12):
            found = between_nodes(curves, places)
            steps = (masses - found[0]) / (abs(found[1]) + 1e-300)
            places = np.minimum(np.maximum(places + steps, low), high)
            if not np.count_nonzero(abs(steps) > 3e-6):
                break
        points = points_of(self.spans[which].T, 1 - places if self.upper else places)
        if np.count_nonzero((masses < sums[0]) | (masses > sums[-1])):
            for side, end, anchor, (mass, power, _) in self._ends():
                ratios = np.divide(masses if side == self.upper else 1 - masses, mass)
                points = np.where(
                    ratios < 1, anchor + (end - anchor) * ratios ** (1 / power), points
                )
        return points

    def _ends(self) -> Iterator[tuple[int, float, float, Beyond]]:
        """On each side: where the pieces end, their anchor, and what lies past them."""
        for side, span in enumerate(self.pieces.spans[[0, -1]]):
            yield side, span[side], span[column.ANCHOR], self.beyond[side]
