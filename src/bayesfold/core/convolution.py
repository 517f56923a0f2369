"""The weights of a sum of two independent whole numbers, right far into the tails."""

from math import inf

import numpy as np

from bayesfold.arrays.logspace import Reals, logs_of

# The product of two weights that each lie within this many nats of their band's top is a float.
_BAND = 300.0


def convolve_logs(a: Reals, b: Reals) -> Reals:
    """Convolve band by band. An FFT's rounding would drown the tails."""
    result = np.full(len(a) + len(b) - 1, -inf)
    bands = _bands(b)
    for start, top, values in _bands(a):
        for other_start, other_top, others in bands:
            logs = logs_of(np.convolve(values, others)) + (top + other_top)
            window = result[start + other_start :][: len(logs)]
            np.logaddexp(window, logs, out=window)
    return result


def _bands(logs: Reals) -> list[tuple[int, float, Reals]]:
    """Stretches of weights of like size: where each starts, its top, and its scaled values."""
    levels = np.floor(-logs / _BAND)
    bands = []
    for level in np.unique(levels[levels < inf]):
        members = np.flatnonzero(levels == level)
        for run in np.split(members, np.flatnonzero(np.diff(members) > 64) + 1):
            top, values = logs[run].max(), np.zeros(run[-1] - run[0] + 1)
            values[run - run[0]] = np.exp(logs[run] - top)
            bands.append((int(run[0]), float(top), values))
    return bands
