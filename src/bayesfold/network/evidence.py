"""What can be said about a variable: that it was seen, or that it was forced."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn

from bayesfold.arrays.logspace import Reals
from bayesfold.errors import WrongType

if TYPE_CHECKING:
    from bayesfold.network.variables import Variable


class Evidence:
    """Something learned about a variable, for `given=`. It comes from `eq`, `where` or `weigh`.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import rv
    >>> rv(bernoulli(0.2), name="rain").eq(True).variable
    <RV rain: False, True>
    """

    __slots__ = ("_argument", "_code", "_kind", "_logs", "_variable")

    def __init__(
        self, variable: Variable, kind: str, argument: object, code: int, logs: Reals | None
    ) -> None:
        self._variable, self._kind, self._argument = variable, kind, argument
        self._code = code  # the state, if it is known
        self._logs = logs  # otherwise, the log-likelihood of each state

    @property
    def variable(self) -> Variable:
        """What it is about."""
        return self._variable

    def __bool__(self) -> NoReturn:
        raise WrongType("evidence is neither true nor false; list several in given=[a, b]")

    def __repr__(self) -> str:
        argument = repr(self._argument) if self._kind == "eq" else "..."
        return f"<Evidence: {self._variable.name or '(unnamed)'}.{self._kind}({argument})>"


@dataclass(frozen=True)
class Intervention:
    """A variable forced to a value, for `do=`. It comes from `set_to`.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import rv
    >>> rv(bernoulli(0.2), name="rain").set_to(True)
    Intervention(variable=<RV rain: False, True>, value=True)
    """

    variable: Variable
    value: object
    _code: int = field(repr=False)
