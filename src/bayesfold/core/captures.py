"""Noticing that a variable which a user's function reads has moved on, as a loop's does."""

import dis
from collections.abc import Iterator
from functools import lru_cache, partial
from numbers import Number
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple, TypeAlias

import numpy as np

from bayesfold.core.distribution import Distribution
from bayesfold.core.starring import Star
from bayesfold.errors import changed_since

_UNSET = object()


class Capture(NamedTuple):
    """A function, and the values that its outer variables had."""

    function: FunctionType
    values: dict[str, object]


class _Names(NamedTuple):
    """A function's globals and cells. What it assigns, such as a counter, is its own affair."""

    read: list[str]
    assigned: set[str]


# A loop makes many functions from one code, and the latest speaks for them all.
Captures: TypeAlias = dict[int, Capture]


def captures_of(f: object) -> Captures:
    """What a function, under any `star` and `partial`, reads from outside as it stands now."""
    while isinstance(f, (Star, partial)):
        f = f.function if isinstance(f, Star) else f.func
    if type(f) is not FunctionType or not (values := _outer_values(f)):
        return {}
    found = {id(f.__code__): Capture(f, values)}
    return _with_helpers(found, f) if FunctionType in map(type, values.values()) else found


def _with_helpers(found: Captures, f: FunctionType) -> Captures:
    """With the functions of the same module that it calls, and that those call."""
    reached = list(found.values())
    for _, values in reached:  # the list grows as it is read
        for helper in values.values():
            if type(helper) is not FunctionType or helper.__globals__ is not f.__globals__:
                continue
            if (key := id(helper.__code__)) not in found:
                found[key] = Capture(helper, _outer_values(helper))
                reached.append(found[key])
    assigned = {name for function, _ in reached for name in _names(function.__code__).assigned}
    for _, values in reached:
        for name in assigned.intersection(values):
            del values[name]
    return found


def require_current(captures: Captures) -> None:
    """Refuse a function that would no longer read what it did."""
    for function, values in captures.values():
        for name, old in values.items():
            if (new := _value_of(function, name)) is not old and not _equal(new, old):
                raise changed_since(
                    f"the variable {name}", "a likelihood that reads it was made", name
                )


def _equal(a: object, b: object) -> bool:
    """Whether a value was only made again, as when a notebook's cell is run twice."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is np.ndarray and type(b) is np.ndarray:
        return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    if type(a) is dict and type(b) is dict:
        return _equal(list(a.items()), list(b.items()))
    if isinstance(a, (tuple, list)) and isinstance(b, (tuple, list)):
        return len(a) == len(b) and all(map(_equal, a, b))
    return isinstance(a, (Number, str, range, Distribution)) and a == b


def _outer_values(f: FunctionType) -> dict[str, object]:
    values = {}
    for name in _names(f.__code__).read:
        if (value := _value_of(f, name)) is not _UNSET and type(value) is not ModuleType:
            values[name] = value
    return values


def _value_of(f: FunctionType, name: str) -> object:
    if not f.__closure__ or name not in f.__code__.co_freevars:
        return f.__globals__.get(name, _UNSET)
    try:
        return f.__closure__[f.__code__.co_freevars.index(name)].cell_contents
    except ValueError:
        return _UNSET


@lru_cache(1024)
def _names(code: CodeType) -> _Names:
    steps = list(_instructions(code))
    own = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    return _Names(sorted(read.union(code.co_freevars) - own), own - set(code.co_cellvars))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
