"""The kinds of term in a product of likelihoods, each scored over many hypotheses at once."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import repeat
from math import inf, prod
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from bayesfold.arrays.indexing import chunks
from bayesfold.arrays.lazy import columns_of
from bayesfold.arrays.logspace import FAINT, Reals, Weight, exp_of, log_of, unboxed
from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Distribution, Weighing
from bayesfold.core.normalising import is_weight
from bayesfold.core.scores import Fractions, Scores, raised
from bayesfold.data.observations import Tally
from bayesfold.errors import InvalidDistribution
from bayesfold.families.batch import batch_of
from bayesfold.families.mixture import require_one_kind
from bayesfold.inference.predictive import law_of

Model: TypeAlias = Callable[[object], Distribution[object]]
_AT_ONCE = 1 << 17
_ONE = Fraction(1)


class Factor:
    """One kind of term in a product."""

    __slots__ = ()

    @abstractmethod
    def scores(self, hypotheses: Sequence[object], exact: bool) -> Scores: ...

    def value(self, hypothesis: object) -> float:
        return exp_of(float(self.scores((hypothesis,), exact=False)[0]))


class Observed(Factor):
    """All that was seen under one model."""

    __slots__ = ("model", "seen")

    def __init__(self, model: Model, seen: Tally[object]) -> None:
        self.model, self.seen = model, seen

    def scores(self, hypotheses: Sequence[object], exact: bool) -> Scores:
        seen = self.seen
        if len(hypotheses) > _AT_ONCE and not exact:
            parts = (hypotheses[part] for part in chunks(len(hypotheses), _AT_ONCE))
            return np.concatenate([np.asarray(self.scores(part, exact), float) for part in parts])
        if batch := batch_of(self.model, hypotheses):
            return batch._law._log_likelihoods(seen)
        if not exact or any(count % 1 for _, count in seen.pairs):
            return self.logs(map(law_of, repeat(self.model), hypotheses))
        laws = [law_of(self.model, h) for h in hypotheses]
        tables = [law for law in laws if isinstance(law, Dist) and law._is_exact()]
        if len(tables) < len(laws):
            return self.logs(laws)
        pairs = [(x, int(count)) for x, count in seen.pairs]
        if len(pairs) == 1 and pairs[0][1] == 1:
            return Fractions(law.fraction(pairs[0][0]) for law in tables)
        return Fractions(
            prod((law.fraction(x) ** n for x, n in pairs), start=_ONE) for law in tables
        )

    def logs(self, laws: Iterable[Distribution[object]]) -> list[float]:
        logs, kinds = [], {}
        for law in laws:
            logs.append(law._log_likelihood(self.seen))
            kinds[type(law)] = law
        if len(kinds) > 1:
            require_one_kind(kinds.values())
        return logs

    def value(self, hypothesis: object) -> float:
        if [count for _, count in self.seen.pairs] == [1]:  # as it was typed
            return law_of(self.model, hypothesis)(self.seen.values[0])
        return super().value(hypothesis)

    def impossible(self, hypotheses: Sequence[object]) -> list[object]:
        suspects = list(self.seen.values)
        for hypothesis in hypotheses:
            if suspects:
                logs = law_of(self.model, hypothesis)._log_probs(suspects)
                suspects = [x for x, log in zip(suspects, logs.tolist()) if log == -inf]
        return suspects


@dataclass(frozen=True)
class Plain(Factor):
    """A function that gives the likelihood itself."""

    f: Callable[[object], Weight]

    def weight(self, hypothesis: object) -> Weight:
        weight = unboxed(self.f(hypothesis))
        if not is_weight(weight):
            hint = "; for a model, use likelihood(model, x)" * isinstance(weight, Distribution)
            raise InvalidDistribution(
                f"the likelihood of {hypothesis!r} is {weight!r:.80}; "
                f"it must be a finite number, zero or more{hint}"
            )
        return weight

    def scores(self, hypotheses: Sequence[object], exact: bool) -> Scores:
        if isinstance(self.f, Weighing):
            return self.f._scores(hypotheses, exact=exact)
        weights = [self.weight(h) for h in hypotheses]
        if exact and all(isinstance(weight, (int, Fraction)) for weight in weights):
            return Fractions(Fraction(weight) for weight in weights)
        return [log_of(weight) for weight in weights]

    def value(self, hypothesis: object) -> float:
        weight = self.weight(hypothesis)
        return float(weight) if weight < 1 / FAINT else exp_of(log_of(weight))


@dataclass(frozen=True)
class LogFunction(Factor):
    """A function that gives its logarithm."""

    f: Callable[[object], float]

    def scores(self, hypotheses: Sequence[object], exact: bool) -> Scores:
        return _checked([self.f(h) for h in hypotheses], hypotheses)


@dataclass(frozen=True)
class LogArrays(Factor):
    """A function that gives its logarithms for arrays of hypotheses."""

    f: Callable[..., ArrayLike]

    def scores(self, hypotheses: Sequence[object], exact: bool) -> Scores:
        with np.errstate(divide="ignore"):  # log(0) is how a function rules a hypothesis out
            return _checked(self.f(*columns_of(hypotheses)), hypotheses)


@dataclass(frozen=True)
class Power(Factor):
    """A factor that occurs more than once."""

    base: Factor
    power: float

    def scores(self, hypotheses: Sequence[object], exact: bool) -> Scores:
        return raised(self.base.scores(hypotheses, exact), self.power)


def _checked(logs: ArrayLike, hypotheses: Sequence[object]) -> Reals:
    array = np.asarray(logs)
    if array.shape != (len(hypotheses),) or array.dtype.kind not in "iuf":
        raise InvalidDistribution(
            f"a log-likelihood must be one number for each of the {len(hypotheses):,} hypotheses, "
            f"not {array.dtype} values of shape {array.shape}"
        )
    if np.isnan(array).any():
        culprit = hypotheses[int(np.argmax(np.isnan(array)))]
        raise InvalidDistribution(f"the log-likelihood of {culprit!r} is NaN")
    return np.asarray(array, float)
