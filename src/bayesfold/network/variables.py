"""Random variables, and how the engine sees through those that only rearrange others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from functools import cached_property
from itertools import count, product
from math import inf, prod
from typing import TYPE_CHECKING, Generic, NoReturn, TypeVar, cast

import numpy as np
from returns.primitives.types import Immutable

from bayesfold.arrays.indexing import ravelled, unravelled
from bayesfold.arrays.lazy import Coded, Crossed, compact, locator
from bayesfold.arrays.logspace import Codes, Weight, unboxed
from bayesfold.core.build import MAX_OUTCOMES, RAISE_LIMIT
from bayesfold.core.dist import require_comparable, require_event
from bayesfold.core.likelihood import term_of
from bayesfold.core.scores import in_logs
from bayesfold.data.columns import encode
from bayesfold.data.labels import abridged
from bayesfold.errors import (
    ImpossibleEvidence,
    InvalidDistribution,
    UnknownName,
    WrongType,
    nearest,
    not_a,
    within_limit,
)
from bayesfold.network.engine.solve import Factor
from bayesfold.network.evidence import Evidence, Intervention

if TYPE_CHECKING:
    from bayesfold.network.graph import Graph

T = TypeVar("T")
U = TypeVar("U")
V = TypeVar("V", bound="Variable")

MAX_CALLS = 5_000_000
_LARGE_TABLE = 250_000
_serials = count()


class UnknownState(UnknownName, ImpossibleEvidence):
    """A value that a variable never takes: a misspelling, or else evidence of probability zero.

    >>> from bayesfold import uniform
    >>> from bayesfold.network import rv
    >>> rv(uniform(["1"]), name="x").eq(1)
    Traceback (most recent call last):
    bayesfold.network.variables.UnknownState: x is never 1; the nearest are '1'; convert int to str
    """


class Variable(Immutable):
    """An `RV` of any type.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import rv
    >>> rain = rv(bernoulli(0.2), name="rain")
    >>> isinstance(rain, Variable), rain.name, rain.parents
    (True, 'rain', ())
    """

    name: str | None
    parents: tuple[Variable, ...]
    _states: Sequence[object]
    _serial: int  # in order of creation, so parents come first
    _inputs: tuple[Variable, ...]  # the distinct parents, with views replaced by their inputs
    _table: Factor | None
    _codes: Codes | None  # without a table: its state for each combination of the inputs' states
    _is_view: bool  # whether the engine looks through it to its inputs
    _remake: Callable[..., Variable] | None  # the same definition on other parents
    _graph: Graph | None = None

    def __init__(
        self,
        name: str | None,
        parents: tuple[Variable, ...],
        states: Sequence[object],
        table: Factor | Codes | None,
        remake: Callable[..., Variable] | None = None,
    ) -> None:
        """Without a table or codes, this is the `cross` of its inputs."""
        if not (name is None or isinstance(name, str)):
            raise WrongType(f"a variable's name is a string, not {name!r}")
        inputs, codes = inputs_of(parents), None if isinstance(table, Factor) else table
        large = codes is not None and len(codes) * len(states) > _LARGE_TABLE
        self.__dict__.update(
            name=name,
            parents=parents,
            _states=states,
            _serial=next(_serials),
            _inputs=inputs,
            _table=table if isinstance(table, Factor) else None,
            _codes=codes,
            _is_view=table is None or large or isinstance(remake, Crossing),
            _remake=remake,
        )

    def __bool__(self) -> NoReturn:
        raise WrongType("a variable is neither true nor false; use map, or query its distribution")

    def __repr__(self) -> str:
        shown = abridged(self._states, 5, repr)
        return f"<RV {self.name or '(unnamed)'}: {shown}>"

    def __reduce__(self) -> tuple[object, ...]:
        from bayesfold.network.pickling import reduced

        return reduced(self)

    @cached_property
    def _locate(self) -> Callable[[object], int | None]:
        return locator(self._states)

    def _factor(self) -> Factor:
        """Its table, which for a function of its inputs is built only now."""
        if self._table:
            return self._table
        codes = self._state_codes()
        advice = "Query its parents instead, and map the answer."
        size = len(codes) * len(self._states)
        within_limit(f"the table of {self!r}", size, "entries", MAX_OUTCOMES, advice)
        probs = np.zeros((len(codes), len(self._states)))
        probs[np.arange(len(codes)), codes] = 1
        return Factor(probs)

    def _state_codes(self) -> Codes:
        return np.arange(len(self._states)) if self._codes is None else self._codes

    def _code(self, value: object) -> int:
        """The value's position among the states; -1 for a bool or enum member that cannot occur."""
        try:
            code = self._locate(value)
        except TypeError:
            raise WrongType(
                f"a state is one hashable value, not {value!r:.80}; see where"
            ) from None
        if code is not None:
            return code
        if isinstance(value, (bool, Enum)) and type(value) is type(self._states[0]):
            return -1
        raise self._unknown(value)

    def _unknown(self, value: object, where: str = "") -> UnknownState:
        near = nearest(value, self._states[:10_000])
        return UnknownState(f"{where}{self.name or 'the variable'} is never {value!r:.80}; {near}")


class RV(Variable, Generic[T]):
    """A random variable. Unlike a `Dist` it has identity: using it twice is the same draw.

    >>> from bayesfold import uniform
    >>> from bayesfold.network import cross, query, rv
    >>> die = rv(uniform(range(1, 7)))
    >>> query(cross(die, die).map(lambda pair: pair[0] - pair[1]))
    weighted({0: 1.0})
    """

    @property
    def states(self) -> Sequence[T]:
        """The values that it can take."""
        return cast("Sequence[T]", self._states)

    def map(self, function: Callable[[T], U], *, name: str | None = None) -> RV[U]:
        """The variable `function(self)`.

        >>> from bayesfold import uniform
        >>> from bayesfold.network import rv
        >>> rv(uniform([1, 2, 3])).map(lambda x: x > 1, name="high")
        <RV high: False, True>
        """
        states, codes = encode([function(x) for x in self.states])
        table = codes[self._state_codes()] if self._is_view else codes
        return RV(
            name,
            (self,),
            require_comparable(tuple(states)),
            table,
            lambda x: x.map(function, name=name),
        )

    def eq(self, value: T) -> Evidence:
        """The evidence that it has this value.

        >>> from bayesfold import bernoulli
        >>> from bayesfold.network import rv
        >>> rv(bernoulli(0.2), name="rain").eq(True)
        <Evidence: rain.eq(True)>
        """
        code = self._code(value)
        never = np.full(len(self._states), -inf) if code < 0 else None
        return Evidence(self, "eq", value, code, never)

    def where(self, event: Callable[[T], object]) -> Evidence:
        """The evidence that the event holds for its value.

        >>> from bayesfold import uniform
        >>> from bayesfold.network import query, rv
        >>> die = rv(uniform(range(1, 7)))
        >>> query(die, given=[die.where(lambda x: x > 4)])
        weighted({5: 0.5, 6: 0.5})
        """
        require_event(event)
        return Evidence(
            self,
            "where",
            event,
            -1,
            np.array([0 if event(x) else -inf for x in self.states], float),
        )

    def weigh(self, likelihood: Callable[[T], Weight]) -> Evidence:
        """A noisy reading: each value's probability is multiplied by its likelihood.

        >>> from bayesfold import likelihood, normal, uniform
        >>> from bayesfold.network import query, rv
        >>> level = rv(uniform([0, 1]))
        >>> reading = level.weigh(likelihood(lambda x: normal(x, 0.5), 0.9))
        >>> round(query(level, given=[reading])(1), 3)
        0.832
        """
        logs = np.array(in_logs(term_of(likelihood).scores(self._states, False)))
        if logs.max() == inf:
            raise InvalidDistribution(
                f"the likelihood of {self._states[int(logs.argmax())]!r} is infinite"
            )
        return Evidence(self, "weigh", likelihood, -1, logs)

    def set_to(self, value: T) -> Intervention:
        """The intervention that forces it to this value, whatever its parents are.

        >>> from bayesfold import bernoulli
        >>> from bayesfold.network import query, rv
        >>> rain = rv(bernoulli(0.25))
        >>> wet = rv(lambda r: bernoulli(0.9 if r else 0.1), rain)
        >>> query(rain, do=[wet.set_to(True)])(True)
        0.25
        """
        value = unboxed(value)
        # A number may be forced outside the range that it takes by itself.
        numbers = type(value) in (int, float) and type(self._states[0]) in (int, float)
        new = numbers and value == value and self._locate(value) is None
        return Intervention(self, value, -1 if new else self._code(value))


class Crossing:
    """Marks a variable as a `cross`, and makes it again."""

    def __init__(self, name: str | None) -> None:
        self.name = name

    def __call__(self, *parents: Variable) -> Variable:
        inputs = inputs_of(parents)
        if inputs == parents:
            size = prod(len(x._states) for x in parents)
            within_limit("the cross", size, "states", MAX_OUTCOMES, "Cross fewer variables.")
            states = Crossed([x._states for x in parents])
            return RV(self.name, parents, compact(states), None, self)
        return RV(self.name, parents, *encode(combinations(parents, MAX_CALLS)), self)


def inputs_of(parents: Iterable[Variable]) -> tuple[Variable, ...]:
    """The distinct variables that the engine sees behind these."""
    behind = [y for x in parents for y in (x._inputs if variable(x)._is_view else (x,))]
    return tuple(dict.fromkeys(behind))


def variable(x: V) -> V:
    """The argument, which must be a variable."""
    if not isinstance(x, Variable):
        raise not_a("a variable, as rv(...) or net[name] gives", x)
    return x


def combinations(parents: tuple[Variable, ...], limit: float) -> Iterable[tuple[object, ...]]:
    """The parents' values for each combination of their inputs' states; the last is fastest."""
    inputs = inputs_of(parents)
    shape = [len(x._states) for x in inputs]
    within_limit("the table", prod(shape), "rows", limit, RAISE_LIMIT)
    if inputs == parents:
        return product(*(x._states for x in parents))
    codes = dict(zip(inputs, unravelled(np.arange(prod(shape)), shape)))
    return zip(*(Coded(x._states, codes_of(x, codes)) for x in parents))


def codes_of(x: Variable, known: Mapping[Variable, Codes]) -> Codes:
    """A variable's states in some worlds, given those of the variables that are not views."""
    if not x._is_view:
        return known[x]
    rows = row_numbers(x._inputs, known)
    return rows if x._codes is None else x._codes[rows]


def row_numbers(inputs: Sequence[Variable], known: Mapping[Variable, Codes]) -> Codes:
    """Which combination of the inputs' states holds in each world."""
    return ravelled([known[x] for x in inputs], [len(x._states) for x in inputs])


def ancestry(
    variables: Iterable[Variable], known: Callable[[Variable], object] = lambda _: False
) -> list[Variable]:
    """The variables and their ancestors, parents first, stopping at any that are `known`."""
    found: dict[int, Variable] = {}
    stack = list(variables)
    while stack:
        x = stack.pop()
        if x._serial not in found and not known(x):
            found[x._serial] = x
            stack += x.parents
    return [found[serial] for serial in sorted(found)]
