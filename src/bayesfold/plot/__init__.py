"""Pictures. Each function takes `ax=` and returns the axes. They need the `plot` extra."""

from bayesfold.plot.beliefs_over_time import over_time
from bayesfold.plot.distributions import distribution, mixture_fit, update
from bayesfold.plot.joints import heatmap
from bayesfold.plot.networks import graph
from bayesfold.plot.words import word_counts

__all__ = ["distribution", "graph", "heatmap", "mixture_fit", "over_time", "update", "word_counts"]
