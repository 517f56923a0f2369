"""Codes for a column from its own library's hashing, which makes no Python strings."""

from collections.abc import Sequence
from math import nan
from typing import Any, TypeAlias

import numpy as np

from bayesfold.arrays.logspace import Codes
from bayesfold.data.columns import encode

# The libraries are optional, so their columns are known only by what they can do.
_Native: TypeAlias = Any
_Coded: TypeAlias = tuple[Sequence[object], Codes]
_NULL = "\0null"  # stands for null while strings are compared


def coded_natively(cells: object) -> _Coded | None:
    """Symbols and codes; None for a column that has no quicker way than `encode`."""
    if hasattr(cells, "factorize"):
        return _by_pandas(cells)
    if hasattr(cells, "dictionary_encode"):
        return _by_arrow(cells)
    return _by_narwhals(cells) if hasattr(cells, "null_count") else None


def _by_pandas(cells: _Native) -> _Coded | None:
    array = cells.array if hasattr(cells, "array") else cells
    try:
        found, uniques = (
            (array.codes, array.categories) if hasattr(array, "codes") else array.factorize()
        )
    except TypeError:
        return None
    symbols, codes = uniques.tolist(), np.asarray(found, np.intp)
    return ([nan, *symbols], codes + 1) if codes.min(initial=0) < 0 else (symbols, codes)


def _by_arrow(cells: _Native) -> _Coded | None:
    kind = str(cells.type)
    coded, textual = kind.startswith("dictionary"), kind.endswith(("string", "string_view"))
    if not (len(cells) and (coded or textual)):
        return None
    if not coded:
        cells = cells.cast("large_string").dictionary_encode()
    whole = cells.combine_chunks() if hasattr(cells, "chunks") else cells
    codes = np.asarray(whole.indices.cast("int64").fill_null(-1), np.intp)
    symbols, places = encode([None, *whole.dictionary.to_pylist()])  # a dictionary may repeat
    return symbols, places.take(codes + 1)


def _by_narwhals(cells: _Native) -> _Coded | None:
    import narwhals

    series = narwhals.from_native(cells, series_only=True, pass_through=True)
    if not isinstance(series, narwhals.Series) or not len(series):
        return None
    if series.dtype not in (narwhals.String, narwhals.Categorical, narwhals.Enum):
        return None
    declared = list(series.dtype.categories) if isinstance(series.dtype, narwhals.Enum) else []
    series = series if series.dtype == narwhals.String else series.cast(narwhals.String)
    series = series.fill_null(_NULL) if series.null_count() else series
    symbols, codes = _by_strings(series, declared)
    return [None if symbol == _NULL else symbol for symbol in symbols], codes


def _by_strings(series: _Native, declared: list[str]) -> _Coded:
    import narwhals

    early = series.head(500).to_list() if len(series) > 5000 else []
    if early and len(symbols := list(dict.fromkeys(declared + early))) <= 8:
        # Comparing with each of a few symbols is quicker than hashing every cell.
        hits = np.zeros(len(series), np.int8)
        for code, symbol in enumerate(symbols, 1):
            hits += (series == symbol).to_numpy() * np.int8(code)
        if hits.all():
            return symbols, np.subtract(hits, 1, dtype=np.intp)
    symbols = list(dict.fromkeys(declared + series.unique(maintain_order=True).to_list()))
    coded = series.replace_strict(symbols, range(len(symbols)), return_dtype=narwhals.Int64)
    return symbols, coded.to_numpy()
