"""Observed against expected counts of DNA words."""

from collections.abc import Iterable

import numpy as np

from bayesfold.errors import InvalidInput, whole_number
from bayesfold.plot.canvas import PLAIN, Axes, axes
from bayesfold.sequences.dna.words import WordScore, WordScores


def word_counts(scores: Iterable[WordScore], *, named: int = 5, ax: Axes | None = None) -> Axes:
    """A point for each word. The `named` most over- and under-represented are labelled, 10 at most.

    >>> from bayesfold.sequences import surprising_words
    >>> len(word_counts(surprising_words(["GATTACA" * 9], 2, 0), named=2).texts)
    4
    """
    records = scores if isinstance(scores, WordScores) else list(scores)
    if not records:
        raise InvalidInput("there are no words to draw")
    if isinstance(records, WordScores):
        counts, expected, z = records.columns[:3]
    else:
        counts, expected, z = np.array([(s.count, s.expected, s.z) for s in records]).T
    ax, top = axes(ax, (6, 5.4)), 1.05 * max(counts.max(), expected.max(), 1)
    ax.plot([0, top], [0, top], color="0.75", linewidth=1)
    ax.plot(expected, counts, ".", color="0.45", markersize=2.5, alpha=0.5, rasterized=True)
    ranking, named = np.argsort(z), min(whole_number("named", named), 10)
    # The names stand in the two corners that the diagonal leaves empty.
    for picks, sign, colour in ((ranking[::-1][:named], 1, "C3"), (ranking[:named], -1, "C0")):
        picks = picks[sign * z[picks] > 0]
        ax.plot(expected[picks], counts[picks], "o", color=colour, markersize=4, clip_on=False)
        for row, i in enumerate(picks[np.argsort(-sign * counts[picks], kind="stable")].tolist()):
            corner = 0.5 - sign * 0.48, 0.5 + sign * (0.46 - 0.05 * row)
            leader = {"arrowstyle": "-", "color": colour, "alpha": 0.35, "relpos": (sign > 0, 0.5)}
            ax.annotate(
                f"{records[i].word} {z[i]:+.1f}",
                (expected[i], counts[i]),
                corner,
                textcoords="axes fraction",
                arrowprops=leader,
                **PLAIN,
            ).set(
                color=colour,
                family="monospace",
                size=9,
                va="center",
                ha="left" if sign > 0 else "right",
            )
    ax.set(xlabel="expected count", ylabel="observed count", xlim=(0, top), ylim=(0, top))
    return ax
