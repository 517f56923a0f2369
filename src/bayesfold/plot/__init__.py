"""Pictures. Each takes `ax=` or `figure=`, and returns it. They need the `plot` extra."""

from bayesfold.plot.beliefs_over_time import over_time
from bayesfold.plot.distributions import distribution, update
from bayesfold.plot.hidden import hidden_states
from bayesfold.plot.joints import heatmap, parameters
from bayesfold.plot.mixtures import clusters, mixture_fit
from bayesfold.plot.networks import graph
from bayesfold.plot.words import word_counts

__all__ = [
    "clusters",
    "distribution",
    "graph",
    "heatmap",
    "hidden_states",
    "mixture_fit",
    "over_time",
    "parameters",
    "update",
    "word_counts",
]
