"""Reading a table: a data frame, a mapping of columns or rows, as columns of codes or numbers."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set, Sized
from enum import Enum
from functools import cached_property
from math import isinf, nan
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar, cast

import numpy as np
from toolz import concat, groupby

from bayesfold.dist.display import label
from bayesfold.dist.logspace import Codes, Reals
from bayesfold.dist.outcomes import Array, Coded
from bayesfold.dist.symbols import encode, first_appearances, numeric, own_codes
from bayesfold.errors import InvalidInput, WrongType
from bayesfold.learning.native import coded_natively

if TYPE_CHECKING:
    import narwhals

K = TypeVar("K")
V = TypeVar("V")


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
        return numeric(self.cells)

    def declared_categories(self) -> bool:
        """Whether the dtype itself says that these are categories."""
        dtype = getattr(self.cells, "dtype", getattr(self.cells, "type", ""))
        return str(dtype).lower().startswith(("categor", "enum", "dictionary"))

    def coded(self) -> tuple[Sequence[object], Codes]:
        """Symbols, and each cell's position among them. Some may be missing values, or unused."""
        if isinstance(self.cells, Coded) and len(self.cells._symbols) <= max(self.size, 256):
            return self.cells._symbols, np.asarray(self.cells._codes, np.intp)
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
        array = numeric(self.cells, gaps=True) if self.array is None else self.array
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


def columns(table: TableLike) -> Columns:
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


def by_name(wanted: Collection[K], given: Mapping[K, V]) -> dict[K, V]:
    """What is given under each wanted name, whatever its case, spaces or byte-order mark."""
    found = {name: given[name] for name in wanted if name in given}
    if len(found) < min(len(wanted), len(given)):
        absent = groupby(folded, (name for name in wanted if name not in given))
        for key, spare in groupby(folded, (name for name in given if name not in found)).items():
            if key in absent:
                if len(spare) > 1 or len(absent[key]) > 1:
                    raise InvalidInput(f"the names {[*spare, *absent[key]]} are too alike to match")
                found[absent[key][0]] = given[spare[0]]
    return found


def is_missing(cell: object) -> bool:
    """Null, `None`, NaN and a blank string are missing."""
    if isinstance(cell, str):
        return not cell.strip()
    same = cell == cell
    # pandas' NA equals itself with the answer NA.
    return cell is None or (not same if isinstance(same, (bool, np.bool_)) else same is cell)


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


def trimmed(value: object) -> object:
    """The value without what cannot be seen: outer spaces, and how accents are encoded."""
    return (
        unicodedata.normalize("NFC", value).strip().strip("\ufeff") if type(value) is str else value
    )


def same_value(known: object, cell: object) -> bool:
    """Whether a cell that is not equal to a known value still plainly means it."""
    return trimmed(known.name if isinstance(known, Enum) else known) == trimmed(cell)


def folded(value: object) -> str:
    """The value as loosely as a person reads it: `1`, `1.0` and `"1"` are one, as are all cases."""
    text = unicodedata.normalize("NFKC", str(trimmed(label(value)))).casefold()
    return text.removesuffix(".0").removesuffix(".")


def spelling(value: object) -> object:
    """`trimmed`, and with a number or a bool as its text. Letter case can be meant, so it stays."""
    return str(value).removesuffix(".0") if type(value) in (bool, int, float) else trimmed(value)


def require_distinct(
    name: str, values: Sequence[object], key: Callable[[object], object] = spelling
) -> None:
    """Refuse values that are probably one value, spelled two ways."""
    for a, b, *_ in (alike for alike in groupby(key, values).values() if len(alike) > 1):
        advice = ", or pass kinds= if they really differ" * (key is folded)
        raise InvalidInput(f"column {name!r} holds both {a!r} and {b!r}; spell them alike{advice}")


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
