"""Baby Maia, from Luca Bolognese's "Bayesian inference in F#".

Her father cannot see her attitude, only her actions, and infers the one from the other.

>>> from bayesfold import likelihoods, posterior, posterior_predictive, uniform
>>> seen = [Action.SMILE, Action.SMILE, Action.CRY, Action.SMILE, Action.LOOK_SILLY]
>>> print(posterior(uniform(Attitude), likelihoods(maia, seen)))
HAPPY    0.5625  ██████████████████████████████
UNHAPPY  0.0625  ███
QUIET    0.375   ████████████████████

After seven smiles she is almost surely happy, and this is what she will do next:

>>> belief = posterior(uniform(Attitude), likelihoods(maia, [Action.SMILE] * 7))
>>> print(posterior_predictive(maia, belief))
SMILE       0.5888  ██████████████████████████████
CRY         0.2057  ██████████
LOOK_SILLY  0.2055  ██████████
"""

from enum import Enum

from bayesfold.core.models import Table, table

__all__ = ["Action", "Attitude", "maia"]


class Attitude(Enum):
    """The state that cannot be seen.

    >>> [attitude.name for attitude in Attitude]
    ['HAPPY', 'UNHAPPY', 'QUIET']
    """

    HAPPY = "happy"
    UNHAPPY = "unhappy"
    QUIET = "quiet"


class Action(Enum):
    """What can be seen.

    >>> maia(Attitude.HAPPY)(Action.SMILE)
    0.6
    """

    SMILE = "smile"
    CRY = "cry"
    LOOK_SILLY = "look silly"


maia: Table[Attitude, Action] = table(
    {
        Attitude.HAPPY: {Action.SMILE: 0.6, Action.CRY: 0.2, Action.LOOK_SILLY: 0.2},
        Attitude.UNHAPPY: {Action.SMILE: 0.2, Action.CRY: 0.6, Action.LOOK_SILLY: 0.2},
        Attitude.QUIET: {Action.SMILE: 0.4, Action.CRY: 0.3, Action.LOOK_SILLY: 0.3},
    }
)
"""P(action | attitude): `MaiaJointProb` in the original."""
