"""What can be said about a variable: that it was seen, or that it was forced."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NoReturn

from bayesfold.arrays.logspace import Reals
from bayesfold.errors import WrongType
from bayesfold.network.nodes import Variable


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """Something learned about a variable, for `given=`. It comes from `eq`, `where` or `weigh`.

    >>> from bayesfold import bernoulli
    >>> from bayesfold.network import rv
    >>> rv(bernoulli(0.2), name="rain").eq(True).variable
    <RV rain: False, True>
    """

    variable: Variable
    method: str  # with its argument, how to say the same of another variable
    argument: object
    code: int  # the state, if it is known
    logs: Reals | None  # otherwise, the log-likelihood of each state

    def __bool__(self) -> NoReturn:
        raise WrongType("evidence is neither true nor false; list several in given=[a, b]")

    def __repr__(self) -> str:
        return f"<Evidence: {as_written(self)}>"


def as_written(evidence: Evidence) -> str:
    """Such as `rain.eq(True)`."""
    argument = repr(evidence.argument) if evidence.method == "eq" else "..."
    return f"{evidence.variable.name or '(unnamed)'}.{evidence.method}({argument})"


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
    code: int = field(repr=False)
