"""The best of all graphs on a few variables, by dynamic programming over subsets of them.

The method is Silander and Myllymäki's. Subsets are numbered by their bits.
"""

from math import inf, prod

import numpy as np

from bayesfold.arrays.logspace import Codes, Reals
from bayesfold.network.structure.problem import Flags, Graph, Problem, n_log_n, split_cells

_MOST_VARIABLES = 12
_MOST_WORK = 30_000_000  # subsets by distinct rows: under a second


def is_small(problem: Problem) -> bool:
    """Whether the exact answer is quick."""
    variables, rows = problem.codes.shape
    distinct = min(rows, prod(problem.sizes.tolist()))
    return bool(variables <= _MOST_VARIABLES and distinct << variables <= _MOST_WORK)


def best_graph(problem: Problem) -> Graph:
    """A graph that no allowed graph beats."""
    variables = np.arange(len(problem.sizes))
    bits, subsets = 1 << variables, np.arange(1 << len(variables))
    members: Flags = subsets[:, None] & bits > 0
    scores = _family_scores(problem, members)
    # From here on, scores[v, subset] is for v's best parents within the subset.
    parents = np.tile(subsets, (len(variables), 1))
    for v in variables:
        larger, smaller = subsets[members[:, v]], subsets[~members[:, v]]
        spare = scores[:, smaller] >= scores[:, larger]
        for table in scores, parents:
            table[:, larger] = np.where(spare, table[:, smaller], table[:, larger])
    best, last = np.zeros(len(subsets)), np.zeros_like(subsets)
    for size in variables + 1:
        layer = subsets[members.sum(axis=1) == size]
        rest = layer[:, None] ^ bits
        totals = np.where(members[layer], best[rest] + scores[variables, rest], -inf)
        best[layer], last[layer] = totals.max(axis=1), totals.argmax(axis=1)
    order, arcs, left = variables.copy(), problem.required.copy(), subsets[-1]
    for place in variables[::-1]:
        order[place] = v = last[left]
        left ^= bits[v]
        arcs[v] = members[parents[v, left]]
    return Graph(order, arcs, float(best[-1]), gain=0)


def _family_scores(problem: Problem, members: Flags) -> Reals:
    """`[child, subset of parents]`, with minus infinity for what is not allowed."""
    sums, sizes = _subset_sums(problem), problem.sizes
    families = np.arange(len(sums)) | 1 << np.arange(len(sizes))[:, None]
    parameters = np.outer(sizes - 1, np.where(members, sizes, 1.0).prod(axis=1))
    barred = (problem.required @ ~members.T) | (~(problem.free | problem.required) @ members.T)
    barred |= members.sum(axis=1) > problem.max_parents
    return np.where(barred, -inf, sums[families] - sums - problem.penalty * parameters)


def _subset_sums(problem: Problem) -> Reals:
    """`n_log_n` for each subset of the variables, counted over the distinct rows."""
    whole = np.zeros(problem.codes.shape[1], np.intp)
    for column, size in zip(problem.codes, problem.sizes):
        whole = split_cells(whole, column, size)
    _, first, repeats = np.unique(whole, return_index=True, return_counts=True)
    codes, weights = problem.codes[:, first], repeats.astype(float)

    def sums(cells: Codes, below: int) -> list[float]:
        found = [n_log_n(cells, weights)]
        for v in range(below):
            found += sums(split_cells(cells, codes[v], problem.sizes[v]), v)
        return found

    return np.array(sums(np.zeros_like(first), len(codes)))
