"""Turning counts into probabilities, with a pseudo-count added to each."""

from math import inf

import numpy as np

from bayesfold.arrays.logspace import Floating, Reals, as_python
from bayesfold.errors import InvalidInput


def checked_smoothing(smoothing: float) -> float:
    """The smoothing, checked."""
    is_number = hasattr(smoothing, "__float__")
    if not (is_number and (smoothing == 0 or 1e-100 <= as_python(smoothing) < 1e100)):
        raise InvalidInput(f"smoothing must be 0 or a positive count such as 1, not {smoothing!r}")
    return float(smoothing)


def smoothed_rows(counts: Reals, smoothing: float, unseen: Floating) -> Reals:
    """Each row of counts as probabilities. A row with nothing to go on becomes `unseen`."""
    totals = counts.sum(axis=-1, keepdims=True)
    if smoothing:
        return np.asarray((counts + smoothing) / (totals + smoothing * counts.shape[-1]))
    return np.where(totals > 0, counts / np.where(totals > 0, totals, inf), unseen)
