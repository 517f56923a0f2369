"""Ways to build a `Dist`, and a model from a table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import compress
from math import fsum, inf, isfinite, lcm
from numbers import Real
from types import MappingProxyType
from typing import Generic, TypeVar, TypeVarTuple, cast

import numpy as np

from bayesfold.dist.core import Dist, comparable, merged
from bayesfold.dist.distribution import Weighing
from bayesfold.dist.logspace import FAINT, Reals, Weight, log_of, unboxed
from bayesfold.dist.outcomes import Numbers, subset
from bayesfold.dist.symbols import ascends, compact, encode, numeric, plain
from bayesfold.dist.weights import (
    FEW,
    Exact,
    Floats,
    Vector,
    Weights,
    listed,
    over_common_denominator,
)
from bayesfold.errors import (
    InvalidDistribution,
    InvalidInput,
    UnknownName,
    WrongType,
    nearest,
    whole_number,
    within_limit,
)

T = TypeVar("T")
H = TypeVar("H")
R = TypeVar("R")
Ts = TypeVarTuple("Ts")

MAX_OUTCOMES = 50_000_000
RAISE_LIMIT = "Pass a larger limit= if there is memory for it."
# How far from 1 a row of probabilities may sum and still be taken as rounded.
ROUNDING = 0.02 + 1e-12
_BUILT_IN = frozenset({float, int})


def certainly(x: T) -> Dist[T]:
    """All belief on one outcome: the monad's unit.

    >>> certainly("yes")("yes")
    1.0
    """
    return Dist.from_value(x)


def uniform(xs: Iterable[T], *, exact: bool = False, limit: float = MAX_OUTCOMES) -> Dist[T]:
    """Equal belief in each item. An item listed twice counts twice.

    >>> uniform("ab")
    weighted({'a': 0.5, 'b': 0.5})
    """
    if (type(xs) is list or type(xs) is tuple) and 0 < len(xs) <= FEW:
        return merged(xs, _equal(len(xs), exact))
    if (
        isinstance(xs, Mapping)
        and xs
        and all(isinstance(w, (float, Fraction)) for w in xs.values())
    ):
        raise WrongType("uniform would ignore these weights; use weighted, or pass the keys alone")
    if isinstance(xs, range) and xs.step > 0 and xs[FEW:] and max(-xs[0], xs[-1]) < 2**62:
        within_limit("uniform", len(xs), "outcomes", limit, RAISE_LIMIT)
        return Dist(Numbers(np.arange(xs.start, xs.stop, xs.step)), _equal(len(xs), exact))
    items = _items(xs)
    return _pooled(items, _equal(len(items), exact))


def weighted(weights: Mapping[T, Weight]) -> Dist[T]:
    """Belief in proportion to any weights. Fractions stay exact.

    >>> weighted({"a": 3, "b": 1})
    weighted({'a': 0.75, 'b': 0.25})
    """
    if type(weights) is dict:
        return from_weights(comparable(tuple(weights)), list(weights.values()))
    if not hasattr(weights, "items"):
        raise WrongType(f"weighted takes a mapping from outcome to weight, not {weights!r:.80}")
    pairs = list(weights.items())
    d = from_weights(tuple(x for x, _ in pairs), [weight for _, weight in pairs])
    return _pooled(d._outcomes, d._weights)


def weighted_by(f: Callable[[T], Weight], xs: Iterable[T]) -> Dist[T]:
    """Belief in each item in proportion to a function, a likelihood or another distribution.

    >>> weighted_by(lambda n: n, [1, 3])
    weighted({1: 0.25, 3: 0.75})
    """
    items = _items(xs)
    if isinstance(f, Weighing) and items:
        scores = f._scores(items, exact=True)
        exact = isinstance(scores, tuple)
        d = from_weights(items, tuple(scores)) if exact else from_logs(items, np.array(scores))
    else:
        d = from_weights(items, [f(x) for x in items])
    return _pooled(d._outcomes, d._weights)


def empirical(xs: Iterable[T], *, exact: bool = False) -> Dist[T]:
    """How often each item occurs.

    >>> empirical("abaa")
    weighted({'a': 0.75, 'b': 0.25})
    """
    symbols, codes = encode(xs)
    counts = np.bincount(codes).tolist()
    d = from_weights(comparable(tuple(symbols)), counts)
    return Dist(d.support, Exact(counts)) if exact else d


def grid(low: float, high: float, n: int, *, limit: float = MAX_OUTCOMES) -> Dist[float]:
    """Equal belief in `n` evenly spaced points, ends included, each as it would be typed.

    >>> grid(0, 0.3, 4).support
    (0.0, 0.1, 0.2, 0.3)
    """
    n = whole_number("the number of points", n, 1)
    low, high = unboxed(low), unboxed(high)
    within_limit("the grid", n, "points", limit, RAISE_LIMIT)
    if not (isfinite(high - low) and (low < high if n > 1 else low == high)):
        raise InvalidInput(f"a grid of {n} points cannot run from {low!r} to {high!r}")
    first, last, gaps = as_typed(low), as_typed(high), max(n - 1, 1)
    step = (last - first) / gaps
    scale = lcm(first.denominator, step.denominator)
    if max(-first, last, Fraction(1)) * scale < 2**52:  # one exact division rounds each point best
        start, stride = int(first * scale), int(step * scale) or 1
        points = np.arange(start, start + n * stride, stride, dtype=np.int64) / scale
    else:
        points = np.linspace(float(low), float(high), n)
    if not ascends(points):
        raise InvalidInput(f"there are not {n:,} distinct floats from {low!r} to {high!r}")
    return Dist(Numbers(points) if n > FEW else tuple(points.tolist()), _equal(n, exact=False))


@dataclass(frozen=True, repr=False)
class Table(Generic[H, T]):
    """The model that `table` builds.

    >>> table({"fair": {"heads": 0.5, "tails": 0.5}}).rows["fair"]
    weighted({'heads': 0.5, 'tails': 0.5})
    """

    _rows: dict[H, Dist[T]]

    @property
    def rows(self) -> Mapping[H, Dist[T]]:
        """The distribution for each hypothesis."""
        return MappingProxyType(self._rows)

    def __call__(self, hypothesis: H, /) -> Dist[T]:
        try:
            return self._rows[hypothesis]
        except KeyError:
            near = nearest(hypothesis, self._rows)
            raise UnknownName(f"the table has no row {hypothesis!r:.80}; {near}") from None

    def __hash__(self) -> int:
        return hash(frozenset(self._rows.items()))

    def __repr__(self) -> str:
        size = len(self._rows)
        return f"table({self._rows!r})" if size <= 20 else f"table({{... {size:,} rows}})"


def table(rows: Mapping[H, Mapping[T, Weight] | Dist[T]]) -> Table[H, T]:
    """A model written out: for each hypothesis, the probability of each observation.

    A row within .02 of 1 is renormalised, and one further off is an error.

    >>> coin = table({"fair": {"H": 0.5, "T": 0.5}, "bent": {"H": 0.9, "T": 0.1}})
    >>> coin("bent")("H")
    0.9
    """

    def row(hypothesis: H, probabilities: Mapping[T, Weight] | Dist[T]) -> Dist[T]:
        if isinstance(probabilities, Dist):
            return probabilities
        try:
            d = weighted(probabilities)
        except InvalidDistribution as error:
            raise InvalidDistribution(f"in the row for {hypothesis!r}, {error}") from None
        total = sum(float(p) for _, p in probabilities.items())
        if abs(total - 1) > ROUNDING:
            raise InvalidDistribution(f"the row for {hypothesis!r} sums to {total:.6g}, not 1")
        return d

    return Table({hypothesis: row(hypothesis, given) for hypothesis, given in rows.items()})


@dataclass(frozen=True)
class Star(Generic[*Ts, R]):
    """What `star` builds: a value and not a closure, so that it pickles and can be recognised."""

    function: Callable[[*Ts], R]

    def __call__(self, arguments: tuple[*Ts], /) -> R:
        return self.function(*arguments)


def star(f: Callable[[*Ts], R]) -> Callable[[tuple[*Ts]], R]:
    """`f` as a function of one tuple, to serve as the model for a `product` of priors.

    >>> star(pow)((2, 3))
    8
    """
    return Star(f)


def as_typed(x: float | Fraction) -> Fraction:
    """The number that was meant: 0.1 is a tenth."""
    return Fraction(str(x)) if isinstance(x, (float, np.floating)) else Fraction(x)


def from_weights(outcomes: Sequence[T], weights: Sequence[Weight]) -> Dist[T]:
    """The `Dist` with these weights, once they are checked and the zeros dropped."""
    if weights and _BUILT_IN.issuperset(map(type, weights)):
        numbers = cast("list[float]", weights)
        if (least := min(numbers)) > FAINT and max(numbers) < 1e200:
            total = fsum(numbers)
            if least > FAINT * total:  # the everyday case; NaN fails the test
                scale = 1.0 if abs(total - 1) < 1e-15 and max(numbers) < 1 else total
                probs = [weight / scale for weight in numbers]
                return Dist(outcomes, Floats(probs if len(probs) <= FEW else np.array(probs)))
    weights = list(map(unboxed, weights))
    for x, weight in zip(outcomes, weights):
        if not is_weight(weight):
            raise InvalidDistribution(
                f"the weight of {x!r} is {weight!r}; it must be a finite number, zero or more"
            )
    keep = [i for i, weight in enumerate(weights) if weight]
    if not keep:
        raise _no_weight(outcomes)
    positive = [weights[i] for i in keep]
    support = outcomes if len(keep) == len(outcomes) else subset(outcomes, keep)
    if all(isinstance(w, (Fraction, int)) for w in positive) and Fraction in map(type, weights):
        return Dist(support, Exact(over_common_denominator(cast("list[Fraction]", positive))))
    return Dist(support, _normalised(positive))


def from_probs(outcomes: Sequence[T], probs: Vector) -> Dist[T]:
    """The `Dist` with weights that were computed here: none is faint, though some may be zero."""
    if len(probs) > FEW:
        live = np.flatnonzero(probs)
        support = outcomes if len(live) == len(probs) else subset(outcomes, live)
        return Dist(support, Floats.of(np.asarray(probs)[live], list))
    few = listed(probs)
    if 0.0 in few:
        outcomes, few = tuple(compress(outcomes, few)), list(filter(None, few))
    total = sum(few)
    return Dist(outcomes, Floats([p / total for p in few]))


def from_logs(outcomes: Sequence[T], logs: Reals) -> Dist[T]:
    """The `Dist` whose weights have these logarithms. The array is used up."""
    if not len(logs) or (top := logs.max()) == -inf:
        raise _no_weight(outcomes)
    if not top < inf:
        x = outcomes[int(np.argmin(logs < inf))]
        raise InvalidDistribution(
            f"the weight of {x!r} is {top}; on_grid copes with a density that is infinite there"
        )
    if (least := logs.min()) == -inf:
        live = logs > -inf
        start, size = int(live.argmax()), np.count_nonzero(live)
        if isinstance(outcomes, Numbers) and size > FEW and live[start : start + size].all():
            # Often only a grid's ends are ruled out, and then nothing need be copied.
            outcomes, logs = outcomes[start : start + size], logs[start : start + size]
        else:
            outcomes, logs = subset(outcomes, np.flatnonzero(live)), logs[live]
        least = logs.min()
    if len(logs) <= FEW:
        return Dist(outcomes, Floats.from_logs(logs))
    return Dist(outcomes, Floats.from_spare_logs(logs, least, top))


def is_weight(weight: Weight) -> bool:
    """Whether it is a finite number, zero or more."""
    if isinstance(weight, Fraction):
        return weight.numerator >= 0
    numeric = isinstance(weight, (float, int, Real, Decimal, np.bool_))
    return numeric and weight == weight and 0 <= weight < inf


def _normalised(weights: list[Weight]) -> Floats:
    def logs() -> list[float]:
        return [log_of(weight) for weight in weights]

    if max(weights) < 1e200:
        numbers = [float(weight) for weight in weights]
        total = fsum(numbers)
        if total > 0.5 or min(numbers) > FAINT:
            return Floats.of(numbers, lambda: [log - log_of(total) for log in logs()])
    return Floats.from_logs(logs())


def _equal(n: int, exact: bool) -> Weights:
    if not n:
        raise _no_weight(())
    if n <= FEW:
        return _few_equal(n, exact)
    return Exact([1] * n) if exact else Floats(np.full(n, 1 / n))


@cache
def _few_equal(n: int, exact: bool) -> Weights:
    return Exact([1] * n) if exact else Floats([1 / n] * n)


def _items(xs: Iterable[T]) -> Sequence[T]:
    array = numeric(xs)
    if array is not None and len(array) > FEW and array.dtype != np.uint64 and ascends(array):
        return Numbers(array.astype(float if array.dtype.kind == "f" else np.int64))
    return compact(tuple(plain(xs)))


def _pooled(items: Sequence[T], weights: Weights) -> Dist[T]:
    return Dist(items, weights) if type(items) is Numbers else merged(items, weights)


def _no_weight(outcomes: Sequence[object]) -> InvalidDistribution:
    if not outcomes:
        return InvalidDistribution("there are no outcomes; a distribution needs at least one")
    shown = ", ".join(map(repr, outcomes[:5])) + ", ..." * (len(outcomes) > 5)
    return InvalidDistribution(f"every weight is zero, for {shown}")
