"""From a data frame with gaps to a network, a held-out score, a what-if, a test and a decision."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from bayesfold import Dist, bernoulli, expectation, mutual_information
from bayesfold.learning import to_frame
from bayesfold.network import (
    cross,
    fit_network,
    fit_structure,
    log_prob_rows,
    network,
    query,
    rv,
    simulate,
)

UTILITY: Mapping[str, Mapping[object, float]] = {
    "repair": {True: -200, False: -200},
    "wait": {True: -1000, False: 0},
}


def service_records(n: int) -> pl.DataFrame:
    """Made-up records of pumps, with a tenth of the cells lost."""
    old = rv(bernoulli(0.4), name="old")
    worn = rv(lambda o: bernoulli(0.35 if o else 0.05), old, name="worn")
    noisy = rv(lambda w: bernoulli(0.6 if w else 0.3), worn, name="noisy")
    hot = rv(lambda w: bernoulli(0.7 if w else 0.2), worn, name="hot")
    grit = rv(lambda w: bernoulli(0.85 if w else 0.05), worn, name="grit")
    frame = to_frame(simulate(network(noisy, hot, grit), n, rng=0), pl.DataFrame)
    rng = np.random.default_rng(1)
    return frame.select(pl.when(pl.Series(rng.random(n) > 0.1)).then(x) for x in frame.columns)


def best_action(worn: Dist[object]) -> str:
    return max(UTILITY, key=lambda action: expectation(worn, UTILITY[action].__getitem__))


if __name__ == "__main__":
    records = service_records(6000)
    train, held_out = records.head(5000), records.tail(1000)

    parents = fit_structure(train, required=[("old", "worn")]).model  # age comes before wear
    net = fit_network(parents, train).model
    print(net)

    unlinked = fit_network({name: [] for name in net}, train).model
    for title, model in [("with the graph", net), ("with no arcs", unlinked)]:
        print(f"held-out ln P a row, {title}: {log_prob_rows(model, held_out).mean():.3f}")

    # A what-if reads the arcs as causes, which a table alone cannot show them to be.
    sturdier = net.replace("worn", bernoulli(0.05))
    now, then = (query(model["hot"])(True) for model in (net, sturdier))
    print(f"{now:.0%} run hot, and {then:.0%} would if only 5% wore out")

    seen = [net["old"].eq(True)]
    gains = {
        name: mutual_information(query(cross(net["worn"], net[name]), seen))
        for name in ("noisy", "hot", "grit")
    }
    test = max(gains, key=gains.__getitem__)
    print("the most informative test of an old pump:", test)
    for result in (True, False):
        belief = query(net["worn"], [*seen, net[test].eq(result)])
        print(f"if {test} is {result}: worn {belief(True):.2f}, so {best_action(belief)}")
