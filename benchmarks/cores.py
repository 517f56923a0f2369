"""Many rows through a network, and EM, on one core and on all. The answers must be identical."""

from functools import partial

import numba
import numpy as np
import pandas as pd
from harness import data, duration, timed

from bayesfold import network as bn
from bayesfold.learning import to_frame


def jobs(name, rows):
    net = bn.read_network(data(f"networks/{name}.bif.gz"))
    frame, rng = to_frame(bn.simulate(net, rows, 0), pd.DataFrame), np.random.default_rng(0)
    target, *others = rng.permutation(list(net)).tolist()
    some, gappy = frame[others[:20]], frame.mask(rng.random(frame.shape) < 0.1)
    parents = {name: [parent.name for parent in x.parents] for name, x in net.items()}
    fit = partial(bn.fit_network, parents, gappy, states={k: x.states for k, x in net.items()})
    yield f"{rows:,} rows: {name}", lambda: np.asarray(bn.query_rows(net, target, some)).tobytes()
    if name in ("alarm", "hepar2", "win95pts"):
        yield f"EM on {rows:,} rows, 10 steps: {name}", lambda: fit(max_steps=10).score


if __name__ == "__main__" and data("networks"):
    cores = numba.config.NUMBA_NUM_THREADS
    print(f"| Job | One core | {cores} cores | Gain |\n|---|---|---|---|")
    sizes = {"alarm": 50_000, "win95pts": 20_000, "hepar2": 20_000, "pathfinder": 20_000}
    for title, job in (job for case in sizes.items() for job in jobs(*case)):
        job()  # the first run may begin uncompiled, which rounds differently
        results = []
        for numba.config.NUMBA_NUM_THREADS in (1, cores):
            results.append(timed(job))
        (alone, slow), (shared, fast) = results
        assert alone == shared, title
        print(f"| {title} | {duration(slow)} | {duration(fast)} | {slow / fast:.1f}x |", flush=True)
