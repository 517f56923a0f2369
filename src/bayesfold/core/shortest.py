"""The shortest run of outcomes that holds a given mass."""

from bisect import bisect_left

import numpy as np

from bayesfold.arrays.logspace import Reals
from bayesfold.core.numeric import Numeric
from bayesfold.core.weights import slack
from bayesfold.typevars import T


def shortest_run(points: Reals, sums: Reals, needed: float) -> tuple[int, int]:
    """The first and last of the ascending points that hold enough; of equals, the fullest.

    `sums` are the running sums of their weights, from zero.
    """
    ends = np.maximum(np.searchsorted(sums, sums[:-1] + needed), np.arange(1, len(sums)))
    starts = np.flatnonzero(ends < len(sums))
    widths = points[ends[starts] - 1] - points[starts]
    # Steps of a grid differ in their last bits, which must not decide between intervals.
    shortest = starts[widths <= widths.min() + 4 * np.spacing(np.abs(points[starts]))]
    masses = ((sums[ends[shortest]] - sums[shortest]) / sums[-1]).astype(float)
    best = shortest[np.argmax(masses >= masses.max() - slack(len(points)))]
    return int(best), int(ends[best]) - 1


def fullest_start(law: Numeric[T], width: int, first: int, last: int) -> int:
    """Where `width + 1` counts in a row hold most, from `first` to `last`, if there is one peak."""

    def falls_after(start: int) -> bool:
        dropped, gained = law.log_probs(np.array([start, start + width + 1], float))
        return bool(gained <= dropped + 1e-15 * min(-dropped, 1e3))  # rounding breaks no tie

    return first + bisect_left(range(first, last), True, key=falls_after)


def shortest_around_peak(law: Numeric[T], mass: float, first: int, last: int) -> tuple[int, int]:
    """`shortest_run` within those ends, by bisection, for a law on counts with one peak."""

    def run(width: int) -> tuple[int, int]:
        start = fullest_start(law, width, first, last - width)
        return start, start + width

    return run(bisect_left(range(last - first), True, key=lambda w: law.between(*run(w)) >= mass))
