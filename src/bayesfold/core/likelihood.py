"""`Likelihood`: how well each hypothesis explains what was seen.

The F# original multiplies likelihoods by nesting closures. Here a product is a value, so that it
needs no recursion, pickles, and calls each model once for a hypothesis.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from numpy.typing import ArrayLike
from returns.primitives.types import Immutable

from bayesfold.arrays.logspace import Weight
from bayesfold.core.captures import Captures, captures_of, require_current
from bayesfold.core.terms import Function, LogArrays, LogFunction, Product, Term
from bayesfold.errors import InvalidInput, WrongType

G = TypeVar("G")

if TYPE_CHECKING:
    import typing_extensions

    # A bare lambda says nothing of its argument, and would otherwise fit no prior at all.
    Hypothesis = typing_extensions.TypeVar("Hypothesis", default=Any)
else:
    Hypothesis = TypeVar("Hypothesis")
H_contra = TypeVar("H_contra", contravariant=True)


class Likelihood(Immutable, Generic[H_contra]):
    """A function from a hypothesis to a weight, which multiplies with `*` and never underflows.

    >>> both = Likelihood(lambda p: p) * Likelihood(lambda p: 1 - p) ** 2
    >>> round(both(0.5), 9)
    0.125
    """

    _term: Term
    _captures: Captures

    def __init__(self, f: Callable[[H_contra], Weight], /) -> None:
        if isinstance(f, Likelihood):
            self.__dict__.update(vars(f))
        else:
            term = f if isinstance(f, Term) else term_of(f)
            fields = self.__dict__
            fields["_term"], fields["_captures"] = term, captures_of(term.function)

    @property
    def term(self) -> Term:
        """What scores many hypotheses at once. Its functions must read what they did."""
        if self._captures:
            require_current(self._captures)
        return self._term

    @staticmethod
    def from_log(f: Callable[[Hypothesis], float]) -> Likelihood[Hypothesis]:
        """Wrap a function that gives the natural logarithm of the likelihood.

        >>> Likelihood.from_log(lambda h: -5000.0 * h).log(2)
        -10000.0
        """
        return Likelihood(LogFunction(f))

    @staticmethod
    def from_log_array(f: Callable[..., ArrayLike]) -> Likelihood[object]:
        """Like `from_log`, for a function of flat arrays: one for each axis of the hypothesis.

        >>> from bayesfold import grid, mode, posterior, product
        >>> peak = Likelihood.from_log_array(lambda x, y: -((x - 1) ** 2) - (y - 2) ** 2)
        >>> mode(posterior(product(grid(0, 4, 5), grid(0, 4, 5)), peak))
        (1.0, 2.0)
        """
        return Likelihood(LogArrays(f))

    def __call__(self, hypothesis: H_contra, /) -> float:
        return self.term(hypothesis)

    def log(self, hypothesis: H_contra, /) -> float:
        """The natural logarithm, right even where the value rounds to zero.

        >>> round((Likelihood(lambda p: p) ** 2000).log(0.5), 2)
        -1386.29
        """
        return self.term.log(hypothesis)

    def __mul__(self: Likelihood[G], other: Likelihood[G]) -> Likelihood[G]:
        if not isinstance(other, Likelihood):
            return NotImplemented
        return other if self is ONE else self._made_of(Product(self.term, other.term), other)

    def __pow__(self, power: float) -> Likelihood[H_contra]:
        if not 0 <= power < inf:
            raise InvalidInput(f"a likelihood's power must be finite and not negative: {power!r}")
        return self._made_of(Product(self.term, power=power) if power else Product(), self)

    def __reduce__(self) -> tuple[object, ...]:
        return Likelihood, (self.term,)

    def __repr__(self) -> str:
        return f"<Likelihood, a product of {len(self._term.factors):,}>"

    def _made_of(self, product: Product, other: Likelihood[G]) -> Likelihood[H_contra]:
        made = object.__new__(type(self))
        made.__dict__.update(_term=product, _captures=self._captures | other._captures)
        return made


ONE: Likelihood[object] = Likelihood(Product())
"""The empty product, which favours no hypothesis."""


def term_of(f: Callable[..., Weight]) -> Term:
    """What scores many hypotheses at once, for a likelihood or a plain function."""
    if isinstance(f, Likelihood):
        return f.term
    if not callable(f):
        raise WrongType(f"a likelihood is a function of the hypothesis, not {f!r:.80}")
    return Function(f)
