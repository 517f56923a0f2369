"""Handing results to the user's own data frame library."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import TypeVar

import numpy as np

from bayesfold.arrays.lazy import Coded, Lazy, Numbers, to_array
from bayesfold.core.dist import Dist
from bayesfold.core.rows import DistRows
from bayesfold.core.summaries import to_numpy
from bayesfold.data.labels import label
from bayesfold.errors import InvalidInput, WrongType, not_a

F = TypeVar("F")


def to_frame(result: object, frame: Callable[[dict[str, object]], F]) -> F:
    """A result as a table, built by `pandas.DataFrame`, `polars.DataFrame` or `pyarrow.table`.

    It takes a `Dist`, per-row probabilities, posteriors, simulated columns and records. Enums and
    other objects become their names, since not every library can hold them.

    >>> from bayesfold import uniform
    >>> to_frame(uniform([1, 2]), dict)
    {'outcome': array([1, 2]), 'probability': array([0.5, 0.5])}
    """
    if not callable(frame):
        raise not_a("a constructor, such as pandas.DataFrame", frame)
    return frame({name: _storable(cells) for name, cells in _columns(result).items()})


def _columns(result: object) -> Mapping[str, Sequence[object]]:
    if isinstance(result, Dist):
        return {"outcome": result.outcomes, "probability": Numbers(to_numpy(result)[1])}
    if isinstance(result, DistRows):
        named = {
            label(x): Numbers[object](p) for x, p in zip(result.outcomes, np.asarray(result).T)
        }
        if len(named) < len(result.outcomes):
            raise InvalidInput("two outcomes would make columns of the same name")
        return named
    if isinstance(result, Mapping) and all(isinstance(cells, Lazy) for cells in result.values()):
        return result
    if isinstance(result, Mapping) and all(isinstance(d, Dist) for d in result.values()):
        rows = [(name, label(x), p) for name, d in result.items() for x, p in d.items()]
        return dict(zip(["variable", "outcome", "probability"], zip(*rows)))
    if isinstance(result, Sequence) and result and is_dataclass(result[0]):
        records = list(result)
        return {
            f.name: [getattr(record, f.name) for record in records]
            for f in fields(result[0])
            if f.repr
        }
    raise WrongType(f"{result!r:.60} has no form as a table")


def _storable(cells: Sequence[object]) -> object:
    if isinstance(cells, Coded):
        return np.asarray(_storable(cells.symbols))[cells.codes]
    array = to_array(cells)
    if array.ndim == 1 and array.dtype != object:
        return array
    return np.array([label(cell) for cell in cells])
