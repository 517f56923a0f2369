"""`Anchors`: how a draw whose law depends on other draws is measured."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayesfold.arrays.indexing import any_of
from bayesfold.arrays.logspace import Floating, Reals
from bayesfold.arrays.special import special
from bayesfold.core.distribution import Distribution
from bayesfold.families.continuous import normal
from bayesfold.typevars import T


class Anchors(NamedTuple):
    """For each coordinate: two values, and the log likelihood across them, as a parabola.

    A coordinate is measured from where its present law and this parabola together would put it.
    That straightens a hierarchy's funnel, whether a group's data are many or few.
    """

    low: Reals
    high: Reals
    slope: Reals
    curvature: Reals  # zero for a coordinate that is left alone

    def placed(self, law: Distribution[T], at: int | slice) -> tuple[Floating, Floating]:
        """The centre and the spread of these coordinates' scores."""
        low, high = _score_of(law, self.low[at]), _score_of(law, self.high[at])
        step, curvature = (high - low) / 2, self.curvature[at]
        total = step * step + curvature
        centre = (self.slope[at] * step + curvature * (low + step)) / total
        spread = step / total**0.5
        if any_of(outside := ~(spread > 0)):  # the law no longer reaches the two values
            return np.where(outside, 0, centre)[()], np.where(outside, 1, spread)[()]
        return centre, spread


def _score_of(law: Distribution[T], x: Reals) -> Reals:
    """The inverse of `find_at_score`."""
    if type(law) is normal:
        return (x - law.mean) / law.sd
    below, above = law.log_tail(x, False), law.log_tail(x, True)
    return np.copysign(special.ndtri_exp(np.minimum(below, above)), below - above)
