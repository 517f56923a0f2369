"""Recognising a built-in family used as a model, so that a whole prior is scored in one pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from bayesfold.arrays.lazy import Lazy, Numbers, columns_of
from bayesfold.arrays.logspace import Codes, unboxed
from bayesfold.core.distribution import Distribution
from bayesfold.core.models import Star
from bayesfold.families.family import Family, parameter_names

H = TypeVar("H")
T = TypeVar("T")


class Batch(Lazy[Distribution[T]]):
    """Many laws of one family, held as one instance whose parameters are arrays."""

    __slots__ = ("_law", "_size")

    def __init__(self, law: Family[T], size: int) -> None:
        self._law = law
        self._size = size

    def __len__(self) -> int:
        return self._size

    def pick(self, positions: Codes) -> Family[T]:
        """The batch of the laws at these positions."""
        given = self._law._parameters().items()
        return self._law._unchecked(
            {name: p[positions] if isinstance(p, np.ndarray) else p for name, p in given}
        )

    def at(self, positions: Codes) -> Iterable[Distribution[T]]:
        given = self.pick(positions)._parameters()
        columns = [np.broadcast_to(np.asarray(p), len(positions)).tolist() for p in given.values()]
        return (self._law._unchecked(dict(zip(given, row))) for row in zip(*columns))


def batch_of(model: Callable[[H], Distribution[T]], hypotheses: Sequence[H]) -> Batch[T] | None:
    """The model at every hypothesis, or None where it must be called on each.

    Only a family itself qualifies, under `star` and `partial`: never a user's function. Whatever
    is amiss also gives None, so that the ordinary call raises the ordinary error.
    """
    family: object = model.function if isinstance(model, Star) else model
    fixed, named = (family.args, family.keywords) if isinstance(family, partial) else ((), {})
    family = family.func if isinstance(family, partial) else family
    if not (isinstance(family, type) and issubclass(family, Family) and len(hypotheses) > 8):
        return None
    if any(isinstance(given, np.ndarray) for given in (*fixed, *named.values())):
        return None
    if type(hypotheses) is Numbers:
        columns, spread = [hypotheses.array], False
    else:
        columns, spread = columns_of(hypotheses), isinstance(hypotheses[0], tuple)
    names = parameter_names(family)
    positional = getattr(family, "__match_args__", ())[: len(fixed) + len(columns)]
    parameters = dict(zip(positional, [*fixed, *columns]), **named)
    if spread != isinstance(model, Star) or parameters.keys() != set(names):
        return None
    if len(fixed) + len(columns) + len(named) != len(names):
        return None
    for name, given in parameters.items():
        if isinstance(given, np.ndarray) and given.ndim == 1 and given.dtype.kind in "iuf":
            parameters[name] = np.asarray(given, float)
        elif isinstance(given, (int, float, np.number)):
            parameters[name] = unboxed(given)
        else:
            return None
    law = family._unchecked(parameters)
    return Batch(law, len(hypotheses)) if np.asarray(law._valid()).all() else None


def stacked(laws: Sequence[Distribution[T]]) -> Batch[T] | None:
    """Laws of one family as a batch; None for any others."""
    if isinstance(laws, Batch):
        return laws
    first = laws[0]
    if not isinstance(first, Family) or len(set(map(type, laws))) > 1:
        return None
    names = parameter_names(type(first))
    columns = {name: np.array([getattr(law, name) for law in laws], float) for name in names}
    return Batch(first._unchecked({**columns}), len(laws))
