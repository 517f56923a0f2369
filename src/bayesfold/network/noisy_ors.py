"""`noisy_or`: an effect of many causes, each of which can bring it about alone."""

from collections.abc import Mapping

import numpy as np

from bayesfold.arrays.logspace import Weight
from bayesfold.core.normalising import is_weight
from bayesfold.errors import InvalidDistribution, WrongType
from bayesfold.network.engine.gates import Gate, Link
from bayesfold.network.nodes import Variable, inputs_of
from bayesfold.network.variables import RV


def noisy_or(
    strengths: Mapping[RV[bool], Weight], leak: Weight = 0.0, *, name: str | None = None
) -> RV[bool]:
    """True if a true parent fires, as each does with its strength, or else with chance `leak`.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import query, rv
    >>> causes = [rv(bernoulli(0.01)) for _ in range(200)]
    >>> fever = noisy_or(dict.fromkeys(causes, 0.5), leak=0.01)
    >>> round(query(causes[0], given=[fever.eq(True)])(True), 4)
    0.0128
    """
    if not isinstance(strengths, Mapping):
        raise WrongType(f"noisy_or takes a mapping {{parent: strength}}, not {strengths!r:.80}")
    chances = tuple(_chance(f"the strength of {x!r}", p) for x, p in strengths.items())
    return gated(tuple(strengths), chances, _chance("the leak", leak), name)


def gated(
    parents: tuple[Variable, ...], strengths: tuple[float, ...], leak: float, name: str | None
) -> RV[bool]:
    """`noisy_or`, for numbers that have been checked."""
    place, links = {x: i for i, x in enumerate(inputs_of(parents))}, []
    for x, strength in zip((parent.node for parent in parents), strengths):
        if not all(isinstance(state, (bool, np.bool_)) for state in x.states):
            raise WrongType(f"the causes of a noisy-OR are bools, unlike {x!r}; map it to one")
        chances = x.over_sources(strength * np.array(x.states, float))
        shape = [len(y.states) for y in x.sources]
        links.append(Link(tuple(place[y] for y in x.sources), chances.reshape(shape)))
    gate = Gate(tuple(links), strengths, leak)
    return RV(name, parents, (False, True), gate, lambda *xs: gated(xs, strengths, leak, name))


def _chance(what: str, p: Weight) -> float:
    if not is_weight(p) or p > 1:
        raise InvalidDistribution(f"{what} must be between 0 and 1, not {p!r:.80}")
    if float(p) in (0, 1) and p not in (0, 1):
        raise InvalidDistribution(f"{what} is too near {float(p):g} for a float to tell them apart")
    return float(p)
