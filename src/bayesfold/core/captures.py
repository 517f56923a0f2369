"""Noticing that a variable which a user's function reads has moved on, as a loop's does."""

import dis
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import NamedTuple, TypeAlias

from bayesfold.core.starring import Star
from bayesfold.errors import changed_since


class Capture(NamedTuple):
    """A function, and the values that its outer variables had."""

    function: FunctionType
    values: dict[str, object]


# A loop makes many functions from one code, and the latest speaks for them all.
Captures: TypeAlias = dict[CodeType, Capture]


def captures_of(f: object) -> Captures:
    """What a function, under any `star` and `partial`, reads from outside as it stands now."""
    while isinstance(f, (Star, partial)):
        f = f.function if isinstance(f, Star) else f.func
    if type(f) is FunctionType and (values := _outer_values(f)):
        return {f.__code__: Capture(f, values)}
    return {}


def require_current(captures: Captures) -> None:
    """Refuse a function that would no longer read what it did."""
    for function, values in captures.values():
        now = _outer_values(function)
        for name, old in values.items():
            new = now.get(name)
            if new is not old and not (isinstance(new, (int, float, str)) and _equal(new, old)):
                raise changed_since(f"{name}, which a likelihood reads,", "that was made", name)


def _equal(a: object, b: object) -> bool:
    return type(a) is type(b) and a == b


def _outer_values(f: FunctionType) -> dict[str, object]:
    names, places = _outer_names(f.__code__)
    values = {name: f.__globals__[name] for name in names if name in f.__globals__}
    for name, place in places:
        with suppress(ValueError):  # not assigned yet
            values[name] = (f.__closure__ or ())[place].cell_contents
    return values


@lru_cache(1024)
def _outer_names(code: CodeType) -> tuple[list[str], list[tuple[str, int]]]:
    """Its globals, and its cells with their places. What it assigns itself is its own affair."""
    steps = list(_instructions(code))
    own = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    cells = [(name, place) for place, name in enumerate(code.co_freevars) if name not in own]
    return sorted(read - own), cells


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
