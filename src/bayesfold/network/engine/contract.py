"""Contraction: run a plan's products, and then run them backwards for marginals or the best path.

All tables lie end to end in one array, and one strided product of two tables does all the work.

Plain sums never round a positive entry to zero: they lift it to `FLOOR`. No entry, and nothing
that later multiplies one, exceeds 1, so that shifts a result by far less than `TRUSTED`. A zero
is therefore a true zero, and only a result between zero and `TRUSTED` must be redone in logs.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesfold.compiled import Kernel
from bayesfold.dist.logspace import Codes, Reals
from bayesfold.network.engine.plan import (
    LEFT,
    NONE,
    OBSERVED,
    RIGHT,
    START,
    STOP,
    WIDEST,
    Structure,
)

FLOOR, TRUSTED = 1e-150, 1e-125
# The arithmetic: sums of probabilities, the same in logarithms, or maxima of logarithms.
SUM, LOG_SUM, LOG_MAX = range(3)
# What follows the forward pass: nothing, each variable's marginal, or each family's.
FORWARD, MARGINALS, FAMILIES = range(3)
# The columns of the axes of a product. The strides are in the three tables.
VARIABLE, SIZE, STRIDES = range(3)
_LONG_RUN = 6
# Unsigned, which spares Numba a test for negative numbers on each index.
Index: TypeAlias = np.uintp
Offsets: TypeAlias = NDArray[np.uintp]


class Workspace(NamedTuple):
    """What every step of one run needs."""

    tables: Codes  # the plan
    scopes: Codes
    ranks: Codes
    sizes: Codes  # how many states each variable has, and last the number of rows
    places: Codes  # where each table begins in `memory`; last, where their gradients begin
    memory: Reals
    axes: Codes  # scratch: one row for each axis of the product in hand
    offsets: Offsets  # scratch


def contract(
    net: Structure,
    values: Reals,
    roles: NDArray[np.uint8],
    states: Codes,
    tables: Codes,
    scopes: Codes,
    ranks: Codes,
    memory: Reals,
    arithmetic: int,
    wanted: int,
    weights: Reals,
    totals: Reals,
) -> Reals:
    """The last table of the plan. `states[variable, row]` holds the evidence.

    With `MARGINALS` or `FAMILIES`, each row's posteriors, times its weight, are added to `totals`.
    With `LOG_MAX`, the best states are written into `states`.
    """
    space = _workspace(net, tables, scopes, ranks, memory, states.shape[1])
    places, last = space.places, len(tables) - 1
    for t in range(len(tables)):
        if tables[t, LEFT] != NONE:
            left, right = tables[t, LEFT], tables[t, RIGHT]
            _multiply(space, t, left, right, places[t], places[left], places[right], arithmetic)
        elif tables[t, RIGHT] != NONE:
            _exchange(space, t, net, roles, states, values, FORWARD, arithmetic)
        else:
            memory[places[t] : places[t + 1]] = 1.0 if arithmetic == SUM else 0.0
    result = memory[places[last] : places[last + 1]].copy()
    if arithmetic == LOG_MAX:
        _trace_back(space, states)
    elif wanted != FORWARD and _seed(space, result, weights, arithmetic):
        _backward(space, net, roles, states, totals, wanted, arithmetic)
    return result


def _workspace(
    net: Structure, tables: Codes, scopes: Codes, ranks: Codes, memory: Reals, rows: int
) -> Workspace:
    sizes = net.sizes.copy()
    sizes[-1] = rows
    places = np.zeros(len(tables) + 1, np.intp)
    for t in range(len(tables)):
        size = 1
        for i in range(tables[t, START], tables[t, STOP]):
            size *= sizes[scopes[i]]
        places[t + 1] = places[t] + size
    axes = np.empty((2 * WIDEST + 2, STRIDES + 3), np.intp)
    return Workspace(
        tables, scopes, ranks, sizes, places, memory, axes, np.empty((1024, 3), np.uintp)
    )


def _seed(space: Workspace, result: Reals, weights: Reals, arithmetic: int) -> bool:
    """Start the gradient at weight / P(row). False if some row is impossible or not trusted."""
    gradient = space.places[-1] + space.places[-2]
    for row in range(len(result)):
        if result[row] < TRUSTED if arithmetic == SUM else result[row] == -math.inf:
            return False
        if arithmetic == SUM:
            space.memory[gradient + row] = weights[row] / result[row]
        else:
            space.memory[gradient + row] = math.log(weights[row]) - result[row]
    return True


def _backward(
    space: Workspace,
    net: Structure,
    roles: NDArray[np.uint8],
    states: Codes,
    totals: Reals,
    wanted: int,
    arithmetic: int,
) -> None:
    """The chain rule. A table times the gradient of the result in it is a joint posterior."""
    tables, places, shift = space.tables, space.places, space.places[-1]
    for t in range(len(tables) - 1, 1, -1):
        left, right = tables[t, LEFT], tables[t, RIGHT]
        if left == NONE:
            _exchange(space, t, net, roles, states, totals, wanted, arithmetic)
            continue
        for part, other in ((left, right), (right, left)):
            if part > 1:
                at, gradient = shift + places[part], shift + places[t]
                _multiply(space, part, t, other, at, gradient, places[other], arithmetic)


def _trace_back(space: Workspace, states: Codes) -> None:
    """From the last product to the first, choose the best states of the variables it removed."""
    tables, axes, memory = space.tables, space.axes, space.memory
    for t in range(len(tables) - 1, 1, -1):
        left, right = tables[t, LEFT], tables[t, RIGHT]
        if left == NONE:
            continue
        count, free, size = _list_axes(space, t, left, right), 0, 1
        a, b = space.places[left], space.places[right]
        for axis in range(count):
            if axes[axis, STRIDES]:  # it outlived this product, so it is chosen already
                a += states[axes[axis, VARIABLE], 0] * axes[axis, STRIDES + 1]
                b += states[axes[axis, VARIABLE], 0] * axes[axis, STRIDES + 2]
            else:
                _copy_axis(axes, axis, free)
                free, size = free + 1, size * axes[axis, SIZE]
        offsets = _with_room(space.offsets, size)
        _fill_offsets(offsets, 0, axes, 0, free)
        best, top = 0, -math.inf
        for i in range(size):
            score = memory[a + np.intp(offsets[i, 1])] + memory[b + np.intp(offsets[i, 2])]
            if score > top:
                best, top = i, score
        for axis in range(free):
            best, states[axes[axis, VARIABLE], 0] = divmod(best, axes[axis, SIZE])


def _exchange(
    space: Workspace,
    t: int,
    net: Structure,
    roles: NDArray[np.uint8],
    states: Codes,
    outside: Reals,
    wanted: int,
    arithmetic: int,
) -> None:
    """Copy a leaf's slice in from the network's values, or add its posterior out to the totals."""
    memory, axes, v = space.memory, space.axes, space.tables[t, RIGHT]
    count, rows = _list_axes(space, t, t, t), 1
    first = int(count > 0 and axes[0, VARIABLE] == len(roles))
    if first:
        rows = axes[0, SIZE]
    size = (space.places[t + 1] - space.places[t]) // rows
    offsets = _with_room(space.offsets, size + rows)
    # The last `rows` offsets are where each row's evidence puts the slice.
    offsets[size : size + rows, 0] = (
        net.state_starts[v] if wanted == MARGINALS else net.table_starts[v]
    )
    stride = 1
    for i in range(net.family_starts[v + 1] - 1, net.family_starts[v] - 1, -1):
        member = net.families[i]
        if roles[member] >= OBSERVED:
            for row in range(rows):
                offsets[size + row, 0] += np.uintp(states[member, row] * stride)
        for axis in range(first, count):
            if axes[axis, VARIABLE] == member:
                axes[axis, STRIDES] = stride
        stride *= 0 if wanted == MARGINALS else net.sizes[member]
    _fill_offsets(offsets, 0, axes, first, count)
    here, shift = np.uintp(space.places[t]), np.uintp(space.places[-1])
    for i in range(size):
        for row in range(size, size + rows):
            there = offsets[i, 0] + offsets[row, 0]
            if wanted == FORWARD:
                memory[here] = outside[there]
            else:
                outside[there] = _added(
                    outside[there], memory[here], memory[here + shift], arithmetic
                )
            here += np.uintp(1)


def _multiply(
    space: Workspace, out: int, a: int, b: int, out_at: int, a_at: int, b_at: int, arithmetic: int
) -> None:
    """Fill `out` with `a` times `b`, summed over the variables that `out` lacks."""
    memory, axes = space.memory, space.axes
    start, stop = np.uintp(out_at), np.uintp(out_at + space.places[out + 1] - space.places[out])
    for i in range(start, stop):
        memory[i] = 0.0 if arithmetic == SUM else -math.inf
    count = _join_axes(axes, _list_axes(space, out, a, b))
    # A long fastest axis is run along. The rest are split in two, and each half's offsets listed.
    first = int(count > 0 and axes[0, SIZE] >= _LONG_RUN)
    size = 1
    for axis in range(first, count):
        size *= axes[axis, SIZE]
    middle, inner = first, 1
    while middle < count and (inner < 64 or inner * inner < size):
        middle, inner = middle + 1, inner * axes[middle, SIZE]
    offsets = _with_room(space.offsets, inner + size // inner)
    _fill_offsets(offsets, 0, axes, first, middle)
    _fill_offsets(offsets, inner, axes, middle, count)
    for outer in range(inner, inner + size // inner):
        to = start + offsets[outer, 0]
        x, y = np.uintp(a_at) + offsets[outer, 1], np.uintp(b_at) + offsets[outer, 2]
        if first:
            _add_runs(memory, offsets, inner, to, x, y, axes, arithmetic)
        else:
            _add_entries(memory, offsets, inner, to, x, y, arithmetic)
    if arithmetic == SUM:
        for i in range(start, stop):
            memory[i] = max(memory[i], FLOOR) if memory[i] > 0 else 0.0


def _add_entries(
    memory: Reals, offsets: Offsets, count: int, out: Index, a: Index, b: Index, arithmetic: int
) -> None:
    for i in range(count):
        to, x, y = out + offsets[i, 0], a + offsets[i, 1], b + offsets[i, 2]
        memory[to] = _added(memory[to], memory[x], memory[y], arithmetic)


def _add_runs(
    memory: Reals,
    offsets: Offsets,
    count: int,
    out: Index,
    a: Index,
    b: Index,
    axes: Codes,
    arithmetic: int,
) -> None:
    """`_add_entries` along the fastest axis, whose strides are 0 or 1. Common cases vectorise."""
    run, out_step = np.uintp(axes[0, SIZE]), np.uintp(axes[0, STRIDES])
    a_step, b_step = np.uintp(axes[0, STRIDES + 1]), np.uintp(axes[0, STRIDES + 2])
    for i in range(count):
        to, x, y = out + offsets[i, 0], a + offsets[i, 1], b + offsets[i, 2]
        if arithmetic == SUM and out_step and a_step and b_step:
            for k in range(run):
                memory[to + k] += memory[x + k] * memory[y + k]
        elif arithmetic == SUM and out_step and a_step != b_step:
            along, factor = (x, memory[y]) if a_step else (y, memory[x])
            for k in range(run if factor else np.uintp(0)):
                memory[to + k] += memory[along + k] * factor
        elif arithmetic == SUM and a_step and b_step:
            total = 0.0
            for k in range(run):
                total += memory[x + k] * memory[y + k]
            memory[to] += total
        elif arithmetic == LOG_MAX and out_step and a_step != b_step:
            along, factor = (x, memory[y]) if a_step else (y, memory[x])
            for k in range(run if factor > -math.inf else np.uintp(0)):
                memory[to + k] = max(memory[to + k], memory[along + k] + factor)
        else:
            for k in range(run):
                p, q = memory[x + k * a_step], memory[y + k * b_step]
                memory[to + k * out_step] = _added(memory[to + k * out_step], p, q, arithmetic)


def _added(total: float, x: float, y: float, arithmetic: int) -> float:
    """`total + x * y`, in the given arithmetic."""
    if arithmetic == SUM:
        return total + x * y
    high, low = max(total, x + y), min(total, x + y)
    if arithmetic == LOG_MAX or low == -math.inf:
        return high
    return high + math.log1p(math.exp(low - high))


def _list_axes(space: Workspace, out: int, a: int, b: int) -> int:
    """List every variable of three tables, fastest first, with its stride in each."""
    tables, scopes, axes = space.tables, space.scopes, space.axes
    count = 0
    for column, t in enumerate((out, a, b)):
        stride = 1
        for i in range(tables[t, STOP] - 1, tables[t, START] - 1, -1):
            v, axis = scopes[i], 0
            while axis < count and space.ranks[axes[axis, VARIABLE]] > space.ranks[v]:
                axis += 1
            if axis == count or axes[axis, VARIABLE] != v:
                for later in range(count, axis, -1):
                    _copy_axis(axes, later - 1, later)
                axes[axis, VARIABLE], axes[axis, SIZE], count = v, space.sizes[v], count + 1
                axes[axis, STRIDES] = axes[axis, STRIDES + 1] = axes[axis, STRIDES + 2] = 0
            axes[axis, STRIDES + column] = stride
            stride *= space.sizes[v]
    return count


def _join_axes(axes: Codes, count: int) -> int:
    """Make one axis of neighbours that every table steps through together."""
    last = 0
    for axis in range(1, count):
        together = True
        for column in range(STRIDES, STRIDES + 3):
            together &= axes[axis, column] == axes[last, column] * axes[last, SIZE]
        if together:
            axes[last, SIZE] *= axes[axis, SIZE]
        else:
            last += 1
            _copy_axis(axes, axis, last)
    return min(count, last + 1)


def _copy_axis(axes: Codes, source: int, target: int) -> None:
    for column in range(STRIDES + 3):
        axes[target, column] = axes[source, column]


def _with_room(offsets: Offsets, size: int) -> Offsets:
    return offsets if size <= len(offsets) else np.empty((size, 3), np.uintp)


def _fill_offsets(offsets: Offsets, start: int, axes: Codes, first: int, stop: int) -> None:
    """From row `start`: each table's offset for every combination of these axes' states."""
    offsets[start, 0] = offsets[start, 1] = offsets[start, 2] = 0
    size = 1
    for axis in range(first, stop):
        for i in range(start + size, start + size * axes[axis, SIZE]):
            for column in range(3):
                offsets[i, column] = offsets[i - size, column] + np.uintp(
                    axes[axis, STRIDES + column]
                )
        size *= axes[axis, SIZE]


CONTRACT = Kernel(contract)
