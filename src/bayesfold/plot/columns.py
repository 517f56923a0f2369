"""A model's data as named columns, however they were given."""

from collections.abc import Iterable, Sequence
from typing import cast

from bayesfold.arrays.lazy import Numbers
from bayesfold.core.distribution import Distribution
from bayesfold.data.observations import as_observations
from bayesfold.data.tables import Column
from bayesfold.families.multivariate import Multivariate
from bayesfold.families.record import record
from bayesfold.typevars import T


def columns_for(law: Distribution[T], data: Iterable[object]) -> dict[str, Column]:
    """The columns that the law reads, in its order. Unnamed places are "[0]", "[1]" and so on."""
    seen = as_observations(data)
    named = tuple(law.laws) if isinstance(law, record) else law.column_names
    if seen.table is not None:
        return {str(column.name): column for column in seen.table.columns_named(named)}
    if not isinstance(law, (record, Multivariate)):
        return {"": Column("the data", seen.values)}
    if isinstance(seen.values, Numbers):
        cells: Iterable[Iterable[object]] = seen.values.array.reshape(len(seen), -1).T
    else:
        gap = (None,) * law.dimensions
        cells = zip(*(cast("Sequence[object]", x) if hasattr(x, "__len__") else gap for x in seen))
    names = named or [f"[{i}]" for i in range(law.dimensions)]
    return {name: Column(name, column) for name, column in zip(names, cells)}
