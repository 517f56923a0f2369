"""Reading a table: a data frame, a mapping of columns or rows, as columns of codes or numbers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set, Sized
from functools import cached_property
from math import isinf, nan
from typing import TYPE_CHECKING, Protocol, TypeAlias, cast

import numpy as np
from toolz import concat

from bayesfold.arrays.codes import first_appearances, own_codes
from bayesfold.arrays.lazy import Coded
from bayesfold.arrays.logspace import Array, Codes, Reals
from bayesfold.data.columns import encode, numeric_array
from bayesfold.data.matching import is_missing, require_distinct
from bayesfold.data.native import coded_natively
from bayesfold.errors import InvalidInput, WrongType

if TYPE_CHECKING:
    import narwhals


class Frame(Protocol):
    """A data frame that narwhals reads."""

    @property
    def columns(self) -> object: ...


TableLike: TypeAlias = Frame | Mapping[str, Iterable[object]] | Iterable[Mapping[str, object]]


class Column:
    """One column. It reads the caller's data in place, and never writes to or keeps them."""

    def __init__(self, name: str, cells: Iterable[object]) -> None:
        if isinstance(cells, (str, bytes, Mapping, Set)) or not isinstance(cells, Iterable):
            raise WrongType(f"column {name!r} must be a sequence of cells, not {cells!r:.60}")
        self.name = name
        self.cells = cells if isinstance(cells, Sized) else list(cells)
        self.size = len(self.cells)

    @cached_property
    def array(self) -> Array | None:
        """The cells, if their dtype is numeric."""
        return numeric_array(self.cells)

    def declared_categories(self) -> bool:
        """Whether the dtype itself says that these are categories."""
        dtype = getattr(self.cells, "dtype", getattr(self.cells, "type", ""))
        return str(dtype).lower().startswith(("categor", "enum", "dictionary"))

    def coded(self) -> tuple[Sequence[object], Codes]:
        """Symbols, and each cell's position among them. Some may be missing values, or unused."""
        if isinstance(self.cells, Coded) and len(self.cells.symbols) <= max(self.size, 256):
            return self.cells.symbols, np.asarray(self.cells.codes, np.intp)
        array = self.array
        if found := (coded_natively(self.cells) if array is None else own_codes(array)):
            return found
        try:
            return encode(self.cells)
        except WrongType as error:
            raise WrongType(f"in column {self.name!r}, {error}") from None

    def categories(self) -> tuple[tuple[object, ...], Codes]:
        """The values present, in order of first appearance, and their codes; -1 where missing."""
        symbols, codes = self.coded()
        used = [
            i for i in first_appearances(codes, len(symbols)).tolist() if not is_missing(symbols[i])
        ]
        places = np.full(len(symbols), -1)
        places[used] = np.arange(len(used))
        values = tuple(symbols[i] for i in used)
        if len(used) < len(symbols) and all(type(x) is float and x.is_integer() for x in values):
            # A gap made pandas recast them.
            values = tuple(map(int, cast("Sequence[float]", values)))
        require_distinct(self.name, values)
        return values, codes if used == list(range(len(symbols))) else places.take(codes)

    def numbers(self) -> Reals:
        """The cells as floats, with NaN where missing."""
        array = numeric_array(self.cells, gaps=True) if self.array is None else self.array
        if array is None and isinstance(self.cells, list) and set(map(type, self.cells)) == {float}:
            array = np.array(self.cells)
        if array is None:
            symbols, codes = self.coded()
            array = np.array([number_in(self.name, cell) for cell in symbols], float).take(codes)
        numbers = np.ascontiguousarray(array, float)
        if np.isinf(numbers).any():
            raise _infinite(self.name)
        return numbers


class Columns(dict[str, Column]):
    """A table's columns by name, all of one length."""

    rows = 0  # there may be rows without any column


def read_table(table: TableLike) -> Columns:
    """Read the table."""
    rows: list[Mapping[str, object]] = []
    if isinstance(table, Mapping):
        named = list(table.items())
    elif isinstance(table, (list, tuple)) or (frame := _frame(table)) is None:
        rows = _rows(table)
        named = [(name, [row.get(name) for row in rows]) for name in dict.fromkeys(concat(rows))]
    else:
        named = [(series.name, series.to_native()) for series in frame.iter_columns()]
    found = Columns({name: Column(name, cells) for name, cells in named})
    sizes = {column.size: name for name, column in found.items()}
    if len(sizes) > 1:
        (a, first), (b, second), *_ = sizes.items()
        raise InvalidInput(f"columns differ in length: {first!r} has {a:,}, {second!r} has {b:,}")
    found.rows = next(iter(sizes), len(rows))
    return found


def number_in(name: str, cell: object) -> float:
    """A cell as a float, or NaN if it is missing."""
    try:
        if getattr(cell, "ndim", 0):  # an array of one number would pass for it
            raise TypeError
        number = nan if is_missing(cell) else float(cast("float", cell))
    except (TypeError, ValueError, OverflowError):
        raise InvalidInput(f"column {name!r} holds {cell!r:.60}, which is not a number") from None
    if isinf(number):
        raise _infinite(name)
    return number


def _frame(table: object) -> narwhals.DataFrame[narwhals.typing.IntoDataFrame] | None:
    import narwhals

    try:
        frame = narwhals.from_native(table, pass_through=True)
    except narwhals.exceptions.DuplicateError as error:
        raise InvalidInput(f"the table's columns must have distinct names: {error}") from None
    if isinstance(frame, narwhals.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, narwhals.DataFrame) else None


def _rows(table: object) -> list[Mapping[str, object]]:
    many = isinstance(table, Iterable) and not isinstance(table, str)
    rows = list(cast("Iterable[Mapping[str, object]]", table if many else [table]))
    if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
        raise WrongType(
            "a table is a data frame, a mapping of columns, or rows that are mappings, "
            f"so that every cell has a name; got {type(table).__name__}"
        )
    if any(None in row for row in rows):  # how csv.DictReader keeps them
        raise InvalidInput("a row has more cells than the header has names")
    return rows


def _infinite(name: str) -> InvalidInput:
    return InvalidInput(f"column {name!r} holds an infinite number")
