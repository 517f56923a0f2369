"""Telling a value that cannot happen from an outcome in another type, or rounded another way."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from types import FunctionType

import numpy as np
from toolz import concat, groupby

from bayesfold.arrays.lazy import Coded, Crossed, Numbers
from bayesfold.arrays.logspace import as_python
from bayesfold.data.matching import loose_spelling
from bayesfold.errors import UnknownName, WrongType

_ANSWERS = {"yes": "true", "no": "false"}


def may_be_misspelled(x: object, outcome: object) -> bool:
    """Whether a value could mean an outcome like this one without being equal to it."""
    if isinstance(x, tuple) and isinstance(outcome, tuple):
        return any(map(may_be_misspelled, x, outcome))
    return type(x) is not type(outcome) or isinstance(x, float)


def near_miss_guard(outcomes: Sequence[object]) -> Callable[[object], None]:
    """A function that refuses a value which is no outcome, but reads as one does."""
    alike = _finder(outcomes)

    def guard(x: object) -> None:
        if isinstance(x, FunctionType) and not any(map(callable, outcomes)):
            raise WrongType(
                f"the function {x.__name__} is no outcome; for the chance of an event, use "
                "d.prob(event), or d.map(event).fraction(True)"
            )
        for outcome in alike(x):
            if _differs_in_form_alone(x, outcome):
                raise UnknownName(
                    f"{x!r:.80} is no outcome, but {outcome!r:.80} is; convert or round one of them"
                )

    return guard


def _finder(outcomes: Sequence[object]) -> Callable[[object], Iterable[object]]:
    """A function from a value to the outcomes that may read as it does."""
    if isinstance(outcomes, Coded):
        return _finder(outcomes.symbols)
    if isinstance(outcomes, Crossed):
        along = list(map(_finder, outcomes.axes))
        return lambda x: product(*(f(y) for f, y in zip(along, x))) if isinstance(x, tuple) else ()
    if not isinstance(outcomes, Numbers):
        spelled = groupby(_reading, outcomes)
        return lambda x: spelled.get(_reading(x), ())

    def neighbours(x: object) -> Iterable[object]:
        try:
            i = int(np.searchsorted(outcomes.array, float(str(x))))
        except ValueError:
            return ()
        return outcomes[max(i - 1, 0) : i + 1]

    return neighbours


def _differs_in_form_alone(x: object, outcome: object) -> bool:
    def leaves(value: object) -> list[object]:
        return list(concat(map(leaves, value))) if isinstance(value, tuple) else [value]

    mine, theirs = leaves(x), leaves(outcome)
    unequal = [(a, b) for a, b in zip(mine, theirs) if as_python(a) != as_python(b)]
    # Between two strings, letter case may be meant.
    alike = (not type(a) is type(b) is str and _reading(a) == _reading(b) for a, b in unequal)
    return len(mine) == len(theirs) and bool(unequal) and all(alike)


def _reading(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_reading, value))
    spelling = loose_spelling(value)
    return _ANSWERS.get(spelling, spelling)
