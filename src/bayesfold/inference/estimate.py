"""`Estimate`: an answer from weighted draws, with what they are worth."""

from dataclasses import dataclass
from typing import Generic

from bayesfold.core.dist import Dist
from bayesfold.typevars import T


@dataclass(frozen=True)
class Estimate(Generic[T]):
    """An approximate posterior, worth about as much as `effective_sample_size` exact draws.

    >>> from bayesfold import approximately, bernoulli
    >>> found = approximately(lambda draw: draw(bernoulli(0.5)), rng=0)
    >>> found.effective_sample_size >= 1000, abs(found.log_evidence) < 0.05
    (True, True)
    """

    dist: Dist[T]
    effective_sample_size: float
    log_evidence: float
