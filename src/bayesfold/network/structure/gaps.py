"""Searching a table with gaps, by stochastic EM: draw the gaps given the graph, and search again.

Drawn cells repeat whatever the graph already says, which would hide a missing arc and keep a chance
one. So the early rounds take arcs cheaply, and each arc must also pay on rows that hold both ends.
"""

from math import inf, prod

import numpy as np

from bayesfold.arrays.indexing import ravelled
from bayesfold.arrays.logspace import Codes
from bayesfold.learning.fit import MAX_STEPS, Fit, Step, ascent, run_to_end
from bayesfold.network.structure.climbing import climb
from bayesfold.network.structure.problem import Flags, Graph, Problem, n_log_n, split_cells

_SWEEPS = 8  # draws of every gap between two searches


def climb_with_gaps(problem: Problem, start: Graph, rng: np.random.Generator) -> Fit[Graph]:
    """The graph after more rounds, the more gaps a column has. Scores are of filled tables."""
    present, codes = problem.codes >= 0, problem.codes.copy()
    for column, seen in zip(codes, present):
        column[~seen] = rng.choice(column[seen] if seen.any() else [0], np.count_nonzero(~seen))
    each = 3 + int(6 * (1 - present.mean(axis=1).min()))
    # The one harsh round clears away arcs that came from the first, blind draws.
    rounds = iter([1 / 3] * each + [3] + [1 / 3] * each + [1] * each)

    def step(graph: Graph) -> Step[Graph]:
        if (strictness := next(rounds, None)) is None:
            return Step(graph.score, None)
        filled = problem._replace(codes=codes, strictness=strictness)
        for _ in range(_SWEEPS):
            _redraw(filled, present, graph.arcs, rng)
        return Step(graph.score, _pruned(filled, present, climb(filled, graph, rng).model))

    return run_to_end(ascent(step, start, None), MAX_STEPS)


def _redraw(filled: Problem, present: Flags, arcs: Flags, rng: np.random.Generator) -> None:
    """One Gibbs sweep, in place: each gap is drawn given the rest of its row."""
    codes, sizes, logs = filled.codes, filled.sizes.tolist(), []
    families = [[*np.flatnonzero(parents).tolist(), v] for v, parents in enumerate(arcs)]
    for family in families:
        shape = [sizes[u] for u in family]
        counts = np.bincount(ravelled([codes[u] for u in family], shape), minlength=prod(shape))
        smoothed = counts.reshape(shape) + 1 / shape[-1]
        logs.append(np.log(smoothed / smoothed.sum(axis=-1, keepdims=True)))
    for v in np.flatnonzero(~present.all(axis=1)).tolist():
        rows, states = np.flatnonzero(~present[v]), np.arange(sizes[v])[:, None]
        weights = rng.gumbel(size=(sizes[v], len(rows)))  # the largest sum is then a fair draw
        for child in v, *np.flatnonzero(arcs[:, v]):
            weights += logs[child][*(states if u == v else codes[u, rows] for u in families[child])]
        codes[v, rows] = weights.argmax(axis=0)


def _pruned(filled: Problem, present: Flags, graph: Graph) -> Graph:
    """The graph without the arcs that only drawn cells pay for. The worst goes first."""
    arcs = graph.arcs.copy()
    for child, parents in enumerate(arcs):
        while doubtful := np.flatnonzero(parents & filled.free[child]).tolist():
            worth, u = min((_worth(filled, present, child, parents, u), u) for u in doubtful)
            if worth > 0:
                break
            parents[u] = False
    return graph._replace(arcs=arcs)


def _worth(filled: Problem, present: Flags, child: int, parents: Flags, u: int) -> float:
    """What a parent adds to the score of the rows that hold both it and the child."""
    rows, sizes = np.flatnonzero(present[child] & present[u]), filled.sizes
    if not len(rows):
        return -inf

    def split(cells: Codes, v: int) -> Codes:
        return split_cells(cells, filled.codes[v, rows], sizes[v])

    without, parameters = np.zeros_like(rows), (sizes[child] - 1.0) * (sizes[u] - 1)
    for other in np.flatnonzero(parents).tolist():
        if other != u:
            without, parameters = split(without, other), parameters * sizes[other]
    before, after = (n_log_n(split(c, child)) - n_log_n(c) for c in (without, split(without, u)))
    return float(after - before - filled.penalty * parameters)
