"""Six heads in ten flips: by formula, by simulation, and by climbing a simulated likelihood."""

import numpy as np

from bayesfold import bernoulli, binomial, empirical, sample
from bayesfold.learning import hill_climb, maximum_likelihood

rng = np.random.default_rng(0)


def simulated_chance(p: float, heads: int = 6) -> float:
    """Flip ten coins 10,000 times, and see how often that many heads come up."""
    flips = np.asarray(sample(bernoulli(p), 10 * 10_000, rng)).reshape(-1, 10)
    return empirical(flips.sum(axis=1))(heads)


def nearby(p: float) -> list[float]:
    return [round(q, 1) for q in (p - 0.1, p + 0.1) if 0 <= q <= 1]


if __name__ == "__main__":
    print("heads  formula  simulated")
    for heads in range(11):
        print(f"{heads:5}  {binomial(10, 0.6)(heads):7.4f}  {simulated_chance(0.6, heads):9.4f}")
    climb = hill_climb(simulated_chance, 0.2, nearby)
    print(f"climbing from 0.2 reaches p = {climb.model} in {climb.steps} steps")
    best = maximum_likelihood(lambda p: binomial(10, p), [6], 0.2, bounds=(0, 1))
    print(f"the exact likelihood peaks at p = {best.model:.4f}")
