"""Reading data, with their order, in the way that a law's kind of outcome asks for."""

from collections.abc import Iterable, Iterator
from typing import cast

from bayesfold.arrays.lazy import Numbers
from bayesfold.core.distribution import Distribution
from bayesfold.data.observations import Observations, as_observations, in_order
from bayesfold.data.rows import Rows, is_table, read_rows
from bayesfold.families.mixture import Mixture
from bayesfold.families.record import record
from bayesfold.typevars import T


def for_fitting(xs: Iterable[T], law: Distribution[T], *, copy: bool = True) -> Observations[T]:
    """The observations. Without `copy`, an array may be read in place."""
    law, xs = first_component(law), tuple(xs) if isinstance(xs, Iterator) else xs
    if isinstance(law, record):
        values = as_observations(xs).values
        return Observations(Numbers(values.array.copy()) if isinstance(values, Numbers) else values)
    if not is_table(xs):
        return in_order(xs, continuous=law.continuous, copy=copy)
    table: Rows[T] = read_rows(xs)
    cells = [column.cells for column in table.columns_named(law.column_names)]
    rows: Iterable[object] = cells[0] if len(cells) == 1 else zip(*cells)
    if hasattr(law, "dimensions"):
        rows = Numbers(table.matrix(law.column_names))
    seen = in_order(cast("Iterable[T]", rows), continuous=law.continuous, copy=False)
    seen.columns = law.column_names or tuple(name for name in table.cells if isinstance(name, str))
    return seen


def first_component(law: Distribution[T]) -> Distribution[T]:
    """The law; or of a mixture, a part that is no mixture, which shows what its outcomes are."""
    return first_component(law.laws[0]) if isinstance(law, Mixture) else law
