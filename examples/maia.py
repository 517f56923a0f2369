"""What is baby Maia's attitude? The three results of "Bayesian inference in F#", and a check."""

from collections.abc import Iterable
from enum import Enum
from typing import TypeVar

from bayesfold import Dist, collect, empirical, joint, marginals, observe, predict, sample, uniform
from bayesfold.maia import Action, Attitude, maia

E = TypeVar("E", bound=Enum)

ORDINARY = (Action.SMILE, Action.SMILE, Action.CRY, Action.SMILE, Action.LOOK_SILLY)
SMILING = (Action.SMILE,) * 7
BABIES = 2_000_000


def simulated(seen: tuple[Action, ...]) -> tuple[Dist[Attitude], Dist[Action]]:
    """Simulate many babies, keep those who acted as Maia did, and look at what they are and do."""
    lives = joint(uniform(Attitude), lambda attitude: collect([maia(attitude)] * (len(seen) + 1)))
    babies = empirical(sample(lives, BABIES, rng=0))
    alike = babies.given(lambda baby: baby[1][:-1] == seen)
    return marginals(alike.map(lambda baby: (baby[0], baby[1][-1])))


def show(title: str, outcomes: Iterable[E], exact: Dist[E], counted: Dist[E]) -> None:
    print(f"\n{title}\n{'':14}{'Bayes':>9}{'simulated':>12}")
    for x in outcomes:
        print(f"  {x.name:12}{exact(x):9.6f}{counted(x):12.4f}")


if __name__ == "__main__":
    ordinary = uniform(Attitude).pipe(observe(maia, ORDINARY))
    smiling = uniform(Attitude).pipe(observe(maia, SMILING))
    attitudes, actions = simulated(SMILING)
    show("After smile, smile, cry, smile, look silly", Attitude, ordinary, simulated(ORDINARY)[0])
    show("After seven smiles", Attitude, smiling, attitudes)
    show("What she will do next", Action, smiling.pipe(predict(maia)), actions)
