"""Exact draws from a posterior: sum the variables out, and then draw them in the reverse order."""

from math import inf, prod

import numpy as np

from bayesfold.arrays.indexing import CHUNK, chunks, ravelled, unravelled
from bayesfold.arrays.logspace import Codes, Reals, exps_of
from bayesfold.arrays.sampling import RowSampler
from bayesfold.network.engine.contract import LOG_SUM, Task
from bayesfold.network.engine.plan import JOINT, LEFT, NONE, RIGHT, Roles
from bayesfold.network.engine.solve import Engine

_AT_ONCE = 1 << 22  # entries of a product


def drawn_above(
    engine: Engine, roles: Roles, states: Codes, n: int, rng: np.random.Generator, limit: float
) -> dict[int, Codes] | None:
    """`n` states of each unknown ancestor of the evidence; None if the evidence is impossible."""
    plan, task = engine.plan(roles, JOINT, runs=10), Task(roles, states, LOG_SUM)
    memory = engine.memory_for(plan, task, limit)
    if engine.run(plan, task, limit, memory).item() == -inf:
        return None
    steps, sizes = plan.tables.tolist(), engine.net.sizes.tolist()
    scopes = [{v: sizes[v] for v in plan.scopes[start:stop].tolist()} for start, stop, *_ in steps]
    tables = np.split(memory, np.cumsum([prod(scope.values()) for scope in scopes]))
    worlds: dict[int, Codes] = {}
    for t in reversed(range(len(steps))):
        left, right = steps[t][LEFT], steps[t][RIGHT]
        if left != NONE and scopes[t].keys() != scopes[left].keys() | scopes[right].keys():
            parts = [(scopes[part], tables[part]) for part in (left, right)]
            worlds |= _summed_out(parts, scopes[t], worlds, n, rng)
    return worlds


def _summed_out(
    parts: list[tuple[dict[int, int], Reals]],
    kept: dict[int, int],
    worlds: dict[int, Codes],
    n: int,
    rng: np.random.Generator,
) -> dict[int, Codes]:
    """Draw the variables that a product removed, given those that it kept."""
    free = {v: size for scope, _ in parts for v, size in scope.items() if v not in kept}
    height, width = prod(kept.values()), prod(free.values())
    across = dict(zip(free, unravelled(np.arange(width), list(free.values()))))

    def sampler(cases: list[Codes]) -> RowSampler:
        at = across | {v: codes[:, None] for v, codes in zip(kept, cases)}
        logs = np.zeros((len(cases[0]) if cases else 1, width))
        for scope, table in parts:
            logs += table.reshape(list(scope.values()))[tuple(at[v] for v in scope)]
        logs[logs.max(axis=1) == -inf] = 0  # no world is in such a case
        return RowSampler(exps_of(logs - logs.max(axis=1, keepdims=True)))

    # A row for each combination of the kept states, or else one for each world.
    shape, shared = list(kept.values()), height <= max(1, min(n, _AT_ONCE // width))
    every = sampler(unravelled(np.arange(height), shape)) if shared else None
    drawn = {v: np.empty(n, np.min_scalar_type(-size)) for v, size in free.items()}
    for part in chunks(n, CHUNK if shared else max(1, _AT_ONCE // width)):
        cases, count = [worlds[v][part] for v in kept], part.stop - part.start
        if every is None:
            picks = sampler(cases).draw(np.arange(count), rng)
        else:
            picks = every.draw(ravelled(cases, shape) if kept else np.zeros(count, np.intp), rng)
        for v, codes in drawn.items():
            codes[part] = across[v].take(picks)
    return drawn
