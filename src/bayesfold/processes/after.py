"""Repeating a step a fixed number of times."""

from collections.abc import Callable

from toolz import valmap

from bayesfold.core.dist import Dist, branches, require_finite
from bayesfold.errors import whole_number
from bayesfold.processes.sums import power_by_doubling
from bayesfold.typevars import S


def after(start: Dist[S], model: Callable[[S], Dist[S]], n: int) -> Dist[S]:
    """The state after `n` steps. The model is called once for each distinct state.

    >>> from bayesfold import certainly, uniform
    >>> after(certainly(0), lambda x: uniform([x - 1, x + 1]), 2)
    weighted({-2: 0.25, 0: 0.5, 2: 0.25})
    """
    rows: dict[S, Dist[S]] = {}
    d, left = require_finite(start), whole_number("the number of steps", n)
    while left:
        new = [state for state in d.outcomes if state not in rows]
        if not new and left > 32 * len(rows) ** 2:
            # No state will ever be new again, so the remaining steps can be doubled up.
            leap = power_by_doubling(
                rows, left, lambda a, b: valmap(lambda row: row.bind(b.__getitem__), a)
            )
            return d.bind(leap.__getitem__)
        rows.update(zip(new, branches(model, new)))
        d, left = d.bind(rows.__getitem__), left - 1
    return d
