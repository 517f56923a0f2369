"""Pictures. Each takes `ax=` or `figure=`, and returns it. They need the `plot` extra."""

from bayesfold.plot.beliefs_over_time import over_time
from bayesfold.plot.distributions import distribution, update
from bayesfold.plot.joints import heatmap, parameters
from bayesfold.plot.mixtures import mixture_fit
from bayesfold.plot.networks import graph
from bayesfold.plot.words import word_counts

__all__ = [
    "distribution",
    "graph",
    "heatmap",
    "mixture_fit",
    "over_time",
    "parameters",
    "update",
    "word_counts",
]
