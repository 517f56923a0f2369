"""The property that tells which of a variable's labels stand for bools and integers.

It reads `bayesfold_types = int`, or `bayesfold_types = int_str_bool` with a word for each state.
That is the only shape of property that pyAgrum's BIF reader passes over.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from enum import Enum
from numbers import Integral

import numpy as np

from bayesfold.errors import FormatError

PROPERTY = "bayesfold_types"
_READERS: dict[str, Callable[[str], str | int]] = {
    "bool": {"False": False, "True": True}.__getitem__,
    "int": int,
    "str": str,
}


def types_of(states: Sequence[object]) -> str:
    """The property's value. It is empty if all the states are to be read as strings."""
    types = list(map(_type_of, states))
    if len(set(types)) > 1:
        return "_".join(types)
    return "" if types[0] == "str" else types[0]


def typed_states(name: str, labels: list[str], properties: Iterable[str]) -> Sequence[str | int]:
    """The states that the labels stand for, given all the variable's properties."""
    for text in properties:
        key, _, value = text.strip().strip('"').partition("=")
        if key.strip() == PROPERTY:
            types = value.strip().split("_")
            pairs = zip(types if types[1:] else types * len(labels), labels, strict=True)
            with suppress(KeyError, ValueError):
                states = [_READERS[kind](label) for kind, label in pairs]
                if len(set(states)) == len(states):
                    return states
            raise FormatError(f"the states of {name!r} do not fit its {PROPERTY}; delete that")
    return labels


def _type_of(state: object) -> str:
    if isinstance(state, (bool, np.bool_)):
        return "bool"
    return "int" if isinstance(state, Integral) and not isinstance(state, Enum) else "str"
