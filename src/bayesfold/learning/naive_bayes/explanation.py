"""What naive Bayes gives as its reasons."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from bayesfold.arrays.frozen import Frozen
from bayesfold.core.display import html_table
from bayesfold.data.labels import label, shortened

L = TypeVar("L")

_WORDS_SHOWN = 10  # of each column


@dataclass(frozen=True)
class Explanation(Generic[L]):
    """Why a row favours `label` over `against`: the log odds are `prior` plus all the `weights`.

    >>> from bayesfold.learning import Kind, fit_naive_bayes
    >>> model = fit_naive_bayes({"text": ["win", "lunch"]}, ["spam", "ham"], kinds=Kind.WORDS)
    >>> print(model.explain({"text": "Win, win! Lunch?"}))
    for spam against ham
    (prior)      +0
    text         +1
    text: win    +2
    text: lunch  -1
    """

    label: L
    against: L
    prior: float
    weights: Mapping[str, float]  # by feature, strongest first
    # For each column of text: its known words, strongest first. They sum to the column's weight.
    words: Mapping[str, Mapping[str, float]] = field(default_factory=lambda: Frozen({}))

    def __str__(self) -> str:
        rows = self._rows()
        width = max(len(name) for name, _ in rows)
        return "\n".join([self._caption(), *(f"{name:{width}}  {w}" for name, w in rows)])

    def _repr_html_(self) -> str:
        return html_table(["feature", "weight of evidence"], self._rows(), caption=self._caption())

    def _caption(self) -> str:
        return f"for {label(self.label)} against {label(self.against)}"

    def _rows(self) -> list[tuple[str, str]]:
        rows = [("(prior)", self.prior)]
        for name, weight in self.weights.items():
            words = list(self.words.get(name, {}).items())
            rows.append((str(name), weight))
            rows += [(f"{name}: {shortened(word, 30)}", w) for word, w in words[:_WORDS_SHOWN]]
            if rest := [w for _, w in words[_WORDS_SHOWN:]]:
                rows.append((f"{name}: ({len(rest):,} more)", sum(rest)))
        return [(name, f"{weight:+.3g}") for name, weight in rows]
