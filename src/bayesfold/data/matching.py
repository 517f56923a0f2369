"""Matching the user's names and values to known ones."""

import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum
from typing import TypeVar

import numpy as np
from toolz import groupby

from bayesfold.data.labels import label
from bayesfold.errors import InvalidInput
from bayesfold.typevars import K

V = TypeVar("V")


def by_name(wanted: Collection[K], given: Mapping[K, V]) -> dict[K, V]:
    """What is given under each wanted name, whatever its case, spaces or byte-order mark."""
    found = {name: given[name] for name in wanted if name in given}
    if len(found) < min(len(wanted), len(given)):
        absent = groupby(loose_spelling, (name for name in wanted if name not in given))
        for key, spare in groupby(
            loose_spelling, (name for name in given if name not in found)
        ).items():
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


def trimmed(value: object) -> object:
    """The value without what cannot be seen: outer spaces, and how accents are encoded."""
    return (
        unicodedata.normalize("NFC", value).strip().strip("\ufeff") if type(value) is str else value
    )


def same_value(known: object, cell: object) -> bool:
    """Whether a cell that is not equal to a known value still plainly means it."""
    return trimmed(known.name if isinstance(known, Enum) else known) == trimmed(cell)


def loose_spelling(value: object) -> str:
    """The value as loosely as a person reads it: `1`, `1.0` and `"1"` are one, as are all cases."""
    text = unicodedata.normalize("NFKC", str(trimmed(label(value)))).casefold()
    return text.removesuffix(".0").removesuffix(".")


def strict_spelling(value: object) -> object:
    """`trimmed`, and with a number or a bool as its text. Letter case can be meant, so it stays."""
    return str(value).removesuffix(".0") if type(value) in (bool, int, float) else trimmed(value)


def require_distinct(
    name: str, values: Sequence[object], key: Callable[[object], object] = strict_spelling
) -> None:
    """Refuse values that are probably one value, spelled two ways."""
    for a, b, *_ in (alike for alike in groupby(key, values).values() if len(alike) > 1):
        advice = ", or pass kinds= if they really differ" if key is loose_spelling else ""
        raise InvalidInput(f"column {name!r} holds both {a!r} and {b!r}; spell them alike{advice}")
