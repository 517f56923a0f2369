"""Learning models from data: climbing, maximum likelihood, mixtures and naive Bayes."""

from bayesfold.core.rows import DistRows
from bayesfold.learning.climbing import argmax, hill_climb, hill_climb_steps
from bayesfold.learning.fit import Fit
from bayesfold.learning.frames import to_frame
from bayesfold.learning.max_likelihood import maximum_likelihood, maximum_likelihood_steps
from bayesfold.learning.mixtures import fit_mixture, fit_mixture_steps
from bayesfold.learning.naive_bayes.explanation import Explanation
from bayesfold.learning.naive_bayes.fitting import fit_naive_bayes
from bayesfold.learning.naive_bayes.kinds import Kind
from bayesfold.learning.naive_bayes.model import NaiveBayes

__all__ = [
    "DistRows",
    "Explanation",
    "Fit",
    "Kind",
    "NaiveBayes",
    "argmax",
    "fit_mixture",
    "fit_mixture_steps",
    "fit_naive_bayes",
    "hill_climb",
    "hill_climb_steps",
    "maximum_likelihood",
    "maximum_likelihood_steps",
    "to_frame",
]
