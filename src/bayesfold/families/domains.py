"""What a parameter may be. A family declares it once, as the parameter's type."""

from __future__ import annotations

import numbers
import sys
from contextlib import suppress
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import cached_property
from inspect import get_annotations
from math import inf, nextafter
from typing import Annotated, TypeAlias, cast, get_args

import numpy as np

from bayesfold.arrays.indexing import any_of
from bayesfold.arrays.lazy import Numbers
from bayesfold.arrays.logspace import Reals, as_python
from bayesfold.arrays.symbols import Symbol, stand_in
from bayesfold.errors import OutOfRange, WrongType


@dataclass(frozen=True, kw_only=True)
class Domain:
    """The finite numbers that a parameter may take: `Annotated[float, Domain(above=2)]`.

    `Real`, `Positive`, `NonNegative`, `Probability` and `Count` are the usual ones.

    >>> print(Domain(above=0, at_most=1))
    a number above 0 and at most 1
    """

    above: float = -inf
    at_least: float = -inf
    below: float = inf
    at_most: float = inf
    whole: bool = False  # a fit leaves whole numbers as they are
    ndim: int = 0  # 1 for a vector of such numbers, and 2 for a matrix
    fractions: bool = False  # whether a `Fraction` stays one

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The least float allowed, and the greatest."""
        above = nextafter(self.above, inf) if self.above else sys.float_info.min
        return max(above, self.at_least), min(nextafter(self.below, -inf), self.at_most)

    def holds(self, x: Reals) -> bool:
        """Whether every number is allowed."""
        least, most = self.ends
        # argmin is thrice as quick as min on short arrays.
        inside = least <= x.item(x.argmin()) and x.item(x.argmax()) <= most
        return bool(inside and not (self.whole and any_of(np.floor(x) != x)))

    def read(self, value: object, name: str) -> object:
        """The value as a family keeps it, in Python numbers and tuples, once it is checked."""
        if type(value) is Symbol:  # a model is being read, and is checked when it is given numbers
            return stand_in(value) if self.ndim else value
        if self.ndim:
            with suppress(TypeError, ValueError):
                array = np.array(value)
                shaped = array.ndim == self.ndim and array.size and array.dtype.kind in "biufO"
                if shaped and self.holds(array := array.astype(float)):
                    return tuple(Numbers[object](array))
        elif isinstance(value, (numbers.Real, np.bool_)):
            number = cast("float", as_python(value))
            if self.ends[0] <= number <= self.ends[1] and not (self.whole and number % 1):
                rounded = isinstance(number, Fraction) and not self.fractions
                rounded |= abs(number) >= 2**63 and not self.whole  # NumPy cannot take such an int
                return float(number) if rounded else number
        raise OutOfRange(f"{name} must be {self}, not {value!r:.80}", value)

    def __str__(self) -> str:
        given = {name: getattr(self, name) for name in ("above", "at_least", "below", "at_most")}
        limits = [f" {name.replace('_', ' ')} {x:g}" for name, x in given.items() if abs(x) < inf]
        kind = "whole number" if self.whole else "finite number" if len(limits) < 2 else "number"
        shape = ["a {}", "a vector of {}s", "a matrix of {}s"][self.ndim]
        return shape.format(kind) + " and".join(limits)


Real: TypeAlias = Annotated[float, Domain()]
Positive: TypeAlias = Annotated[float, Domain(above=0)]
NonNegative: TypeAlias = Annotated[float, Domain(at_least=0)]
Probability: TypeAlias = Annotated[float, Domain(at_least=0, at_most=1)]
Count: TypeAlias = Annotated[int, Domain(at_least=0, whole=True)]


def declared_domains(family: type) -> dict[str, Domain]:
    """The domain of each parameter that the dataclass adds to those of its bases."""
    # Postponed annotations may name the usual domains even where those were imported locally.
    names = globals() | getattr(sys.modules.get(family.__module__), "__dict__", {})
    hints, domains = get_annotations(family, globals=names, eval_str=True), {}
    for name in (field.name for field in fields(family) if field.name in hints):
        found = [x for x in get_args(hints[name]) if isinstance(x, Domain)]
        if not found:
            raise WrongType(
                f"the {name} of {family.__name__} needs a domain as its type: Real, Positive, "
                "NonNegative, Probability, Count, or Annotated[float, Domain(...)]"
            )
        domains[name] = found[0]
    return domains
