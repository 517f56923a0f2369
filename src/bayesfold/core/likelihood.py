"""`Likelihood`: how well each hypothesis explains what was seen.

The F# original multiplies likelihoods by nesting closures. Here a product is a value, so that it
needs no recursion, pickles, and calls each model once for a hypothesis.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from math import inf
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, cast

from numpy.typing import ArrayLike

from bayesfold.arrays.logspace import Weight, exp_of
from bayesfold.core.distribution import Weighing
from bayesfold.core.scores import Fractions, Scores, multiplied
from bayesfold.core.terms import Factor, LogArrays, LogFunction, Model, Observed, Plain, Power
from bayesfold.data.observations import Tally
from bayesfold.errors import InvalidInput, WrongType

if TYPE_CHECKING:
    import typing_extensions

    # A bare lambda says nothing of its argument, and would otherwise fit no prior at all.
    H = typing_extensions.TypeVar("H", default=Any)
else:
    H = TypeVar("H")
G = TypeVar("G")
H_contra = TypeVar("H_contra", contravariant=True)

# A product as it was built. A leaf is (model, observation, power) or (factor, None, power), and
# a branch is a pair of trees. Plain tuples keep a fold over a million observations cheap.
_Tree: TypeAlias = "tuple[()] | tuple[_Tree, _Tree] | tuple[object, object, float]"


class Likelihood(Weighing, Generic[H_contra]):
    """A function from a hypothesis to a weight, which multiplies with `*` and never underflows.

    >>> both = Likelihood(lambda p: p) * Likelihood(lambda p: 1 - p) ** 2
    >>> round(both(0.5), 9)
    0.125
    """

    __slots__ = ("_flat", "_tree")
    _tree: _Tree
    _flat: list[Factor]

    def __init__(self, f: Callable[[H_contra], Weight], /) -> None:
        if not callable(f):
            raise WrongType(f"a likelihood is a function of the hypothesis, not {f!r:.80}")
        leaf = (Plain(cast("Callable[[object], Weight]", f)), None, 1)
        _set_tree(self, f._tree if isinstance(f, Likelihood) else leaf)

    @staticmethod
    def from_log(f: Callable[[H], float]) -> Likelihood[H]:
        """Wrap a function that gives the natural logarithm of the likelihood.

        >>> Likelihood.from_log(lambda h: -5000.0 * h).log(2)
        -10000.0
        """
        return _grown((LogFunction(cast("Callable[[object], float]", f)), None, 1))

    @staticmethod
    def from_log_array(f: Callable[..., ArrayLike]) -> Likelihood[object]:
        """Like `from_log`, for a function of flat arrays: one for each axis of the hypothesis.

        >>> from bayesfold import grid, mode, posterior, product
        >>> peak = Likelihood.from_log_array(lambda x, y: -((x - 1) ** 2) - (y - 2) ** 2)
        >>> mode(posterior(product(grid(0, 4, 5), grid(0, 4, 5)), peak))
        (1.0, 2.0)
        """
        return _grown((LogArrays(f), None, 1))

    def __call__(self, hypothesis: H_contra, /) -> float:
        factors = self._factors()
        return factors[0].value(hypothesis) if len(factors) == 1 else exp_of(self.log(hypothesis))

    def log(self, hypothesis: H_contra, /) -> float:
        """The natural logarithm, right even where the value rounds to zero.

        >>> round((Likelihood(lambda p: p) ** 2000).log(0.5), 2)
        -1386.29
        """
        return float(self._scores((hypothesis,), exact=False)[0])

    def __mul__(self: Likelihood[G], other: Likelihood[G]) -> Likelihood[G]:
        if not isinstance(other, Likelihood):
            return NotImplemented
        return _grown((self._tree, other._tree))

    def __pow__(self, power: float) -> Likelihood[H_contra]:
        if power == 1:
            return self
        if not 0 <= power < inf:
            raise InvalidInput(f"a likelihood's power must be finite and not negative: {power!r}")
        tree = self._tree
        if len(tree) == 3 and power:
            return _grown((tree[0], tree[1], tree[2] * power))
        return _grown(_joined([(f, x, n * power) for f, x, n in _leaves(self._tree) if power]))

    def __reduce__(self) -> tuple[object, ...]:
        return _from_leaves, (_leaves(self._tree),)

    def __repr__(self) -> str:
        return f"<Likelihood, a product of {len(_leaves(self._tree)):,}>"

    def _scores(self, xs: Sequence[object], *, exact: bool) -> Scores:
        total: Scores | None = None
        for factor in self._factors():
            scores = factor.scores(xs, exact)
            total = scores if total is None else multiplied(total, scores)
        if total is None:
            return Fractions([Fraction(1)] * len(xs)) if exact else [0.0] * len(xs)
        return total

    def _factors(self) -> list[Factor]:
        """The leaves, with all that was seen under one model gathered into one factor."""
        if (flat := getattr(self, "_flat", None)) is None:
            try:
                flat = _gathered(self._tree)
            except TypeError as error:
                raise WrongType(f"an observation must be one hashable value: {error}") from None
            _set_flat(self, flat)
        return flat

    def _impossible(self, hypotheses: Sequence[H_contra]) -> list[object]:
        """The observations that, alone, no hypothesis can produce."""
        observed = [factor for factor in self._factors() if isinstance(factor, Observed)]
        return [x for factor in observed for x in factor.impossible(hypotheses)]


def observation(model: Callable[[H], object], x: object) -> Likelihood[H]:
    """The likelihood of one observation under a model."""
    return _grown((model, x, 1))


def all_observations(model: Callable[[H], object], counts: Mapping[G, float]) -> Likelihood[H]:
    """The product of `observation(model, x) ** count`, made in one step."""
    return _grown((_factor(model, cast("dict[object, float]", counts)), None, 1))


def constant_one() -> Likelihood[object]:
    """The empty product, which favours no hypothesis."""
    return _grown(())


# The class is frozen, so it is filled in through its slots.
_set_tree = Likelihood.__dict__["_tree"].__set__
_set_flat = Likelihood.__dict__["_flat"].__set__


def _grown(tree: _Tree) -> Likelihood[H]:
    likelihood: Likelihood[H] = object.__new__(Likelihood)
    _set_tree(likelihood, tree)
    return likelihood


def _leaves(tree: _Tree) -> list[tuple[object, object, float]]:
    leaves, stack = [], [tree]
    while stack:
        node = stack.pop()
        if len(node) == 3:
            leaves.append(node)
        else:
            stack += node
    return leaves[::-1]


def _joined(leaves: list[tuple[object, object, float]]) -> _Tree:
    tree: _Tree = ()
    for leaf in leaves:
        tree = (tree, leaf) if tree else leaf
    return tree


def _from_leaves(leaves: list[tuple[object, object, float]]) -> Likelihood[H]:
    return _grown(_joined(leaves))


def _gathered(tree: _Tree) -> list[Factor]:
    if len(tree) == 3:
        return [_factor(tree[0], {tree[1]: tree[2]})]
    sources: dict[int, tuple[object, dict[object, float]]] = {}
    last, counts = None, cast("dict[object, float]", {})
    for source, x, power in _leaves(tree):
        if source is not last:
            last, counts = sources.setdefault(id(source), (source, {}))
        counts[x] = counts.get(x, 0) + power
    return [_factor(source, counts) for source, counts in sources.values()]


def _factor(source: object, counts: dict[object, float]) -> Factor:
    if not isinstance(source, Factor):
        return Observed(cast("Model", source), Tally(counts))
    return source if counts[None] == 1 else Power(source, counts[None])
