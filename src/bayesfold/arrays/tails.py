"""The running sum of a settled `Integral` from one side, and its inverse."""

import numpy as np
from numpy.polynomial import chebyshev

from bayesfold.arrays import pieces as column
from bayesfold.arrays.logspace import Floating, Reals
from bayesfold.arrays.pieces import SERIES, between_nodes, points_of
from bayesfold.arrays.quadrature import NODES
from bayesfold.arrays.refining import Integral

# Heights, times this, are the integrals from the start of their piece up to each node.
_RUNNING = SERIES @ chebyshev.chebval(
    2 * NODES - 1, chebyshev.chebint(np.eye(len(NODES)), lbnd=-1, scl=0.5)
)


class Tail:
    """The mass below each point, or above it. Use it with NumPy's warnings off."""

    def __init__(self, found: Integral, upper: bool) -> None:
        self.pieces, self.beyond, self.upper = found.pieces, found.beyond[upper], upper
        # The upper tail is the lower one of the mirror image.
        heights = found.heights[::-1, ::-1] if upper else found.heights
        self.spans = found.pieces.spans[::-1] if upper else found.pieces.spans
        sums = heights @ _RUNNING
        sums[1:] += sums[:-1, -1:].cumsum(axis=0)
        sums += self.beyond.mass
        self.curves = np.array([sums, heights])

    def mass_at(self, xs: Reals) -> Reals:
        """The tail at each point. It is 1 past the far end."""
        which, places = self.pieces.locate(xs)
        if self.upper:
            which, places = -1 - which, 1 - places
        end, anchor = self.spans[0, [int(self.upper), column.ANCHOR]]
        outside = self.beyond.mass * ((xs - anchor) / (end - anchor)) ** self.beyond.power
        inside = between_nodes(self.curves[0, which], places.clip(0, 1))
        return np.where(xs > end if self.upper else xs < end, np.fmax(outside, 0), inside)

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
        if not np.count_nonzero(outside := masses < self.beyond.mass):
            return points
        end, anchor = self.spans[0, [int(self.upper), column.ANCHOR]]
        ratios = np.divide(masses, self.beyond.mass) ** (1 / self.beyond.power)
        return np.where(outside, anchor + (end - anchor) * ratios, points)
