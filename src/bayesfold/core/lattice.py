"""Numbers as they were meant, and as whole steps, in which sums are exact: .1 + .2 meets .3."""

from collections.abc import Sequence
from fractions import Fraction
from math import gcd, isfinite, lcm
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from bayesfold.arrays.lazy import Numbers
from bayesfold.core.weights import EPSILON
from bayesfold.errors import InvalidInput, WrongType

Addend: TypeAlias = float | Fraction
_FLOATS = float, np.floating, np.integer


def as_typed(x: float | Fraction) -> Fraction:
    """The number that was meant: 0.1 is a tenth."""
    return Fraction(str(x)) if isinstance(x, (float, np.floating)) else Fraction(x)


def as_meant(x: float | Fraction) -> Fraction:
    """The simplest reading of a number: 0.1 is a tenth, and 0.3333333333333333 a third."""
    typed = as_typed(x)
    if isinstance(x, (float, np.floating)) and typed.denominator > 10**12:
        simple = typed.limit_denominator(10**6)
        return simple if float(simple) == x else typed
    return typed


class Lattice(NamedTuple):
    """The numbers `origin + step * unit`, over the scale, for whole steps."""

    origin: int
    unit: int
    scale: int
    kind: type  # float, Fraction or int

    def numbers(self, steps: Sequence[int]) -> Sequence[Addend]:
        """The numbers at ascending steps. Two floats among them may be equal."""
        origin, unit, scale, kind = self
        if kind is Fraction:
            return tuple(Fraction(origin + step * unit, scale) for step in steps)
        if isinstance(steps, Numbers) and max(scale, abs(origin) + steps[-1] * unit) < 2**53:
            whole = np.asarray(steps, np.int64) * unit + origin
            return Numbers(whole if kind is int else whole / scale)
        if kind is int:
            return tuple([origin + step * unit for step in steps])
        try:
            return tuple([(origin + step * unit) / scale for step in steps])
        except OverflowError:
            raise InvalidInput("the sum passes the largest float; use smaller units") from None


def in_steps(*supports: Sequence[object], last_sign: int = 1) -> tuple[Lattice, list[list[int]]]:
    """The lattice of sums of one number from each; and each number, in steps above its least."""
    kinds = set(map(_kind, supports))
    scales, multiples = zip(*map(_multiples, cast("tuple[Sequence[Addend], ...]", supports)))
    scale = lcm(*scales)
    factors = [scale // own for own in scales]
    factors[-1] *= last_sign
    wholes = [[x * factor for x in xs] for factor, xs in zip(factors, multiples)]
    lows = list(map(min, wholes))
    unit = gcd(*[x - low for xs, low in zip(wholes, lows) for x in xs]) or 1
    kind = float if float in kinds else Fraction if Fraction in kinds else int
    steps = [[(x - low) // unit for x in xs] for xs, low in zip(wholes, lows)]
    return Lattice(sum(lows), unit, scale, kind), steps


def _kind(xs: Sequence[object]) -> type:
    if (kinds := set(map(type, xs))) == {int}:
        return int
    for x in xs:
        if not (isinstance(x, (int, Fraction)) or (isinstance(x, _FLOATS) and isfinite(x))):
            raise WrongType(f"a sum needs finite numbers as outcomes, not {x!r:.80}")
    if any(issubclass(kind, (float, np.floating)) for kind in kinds):
        return float
    return Fraction if Fraction in kinds else int


def _multiples(xs: Sequence[Addend]) -> tuple[int, Sequence[int]]:
    """A scale, and the numbers times it. Floats evenly spaced but for rounding become so."""
    if all(type(x) is int for x in xs):
        return 1, cast("Sequence[int]", xs)
    if len(xs) > 2 and all(isinstance(x, float) for x in xs):
        floats = np.array(xs)
        low, high = float(floats.min()), float(floats.max())
        gap, noise = np.diff(np.sort(floats)).min(), 4 * EPSILON * max(-low, high)
        if gap > max(1e3 * noise, (high - low) / 1e7):
            size = round((high - low) / gap)
            steps = np.round((floats - low) / (high - low) * size)
            if np.abs(low + steps * ((high - low) / size) - floats).max() <= noise:
                first = as_meant(low)
                scale, (origin, unit) = _over_one_scale([first, (as_meant(high) - first) / size])
                return scale, [origin + unit * int(step) for step in steps.tolist()]
    return _over_one_scale(list(map(as_meant, xs)))


def _over_one_scale(xs: list[Fraction]) -> tuple[int, list[int]]:
    scale = lcm(*(x.denominator for x in xs))
    return scale, [int(x.numerator) * (scale // int(x.denominator)) for x in xs]
