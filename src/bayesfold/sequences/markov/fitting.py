"""Fitting a Markov chain, and choosing its order."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf, log

import numpy as np

from bayesfold.arrays.grams import Grams, at_positions, count_grams
from bayesfold.core.dist import require_comparable
from bayesfold.data.columns import encode
from bayesfold.data.sequences import encode_sequences, listed, require_no_flat_list
from bayesfold.errors import InvalidInput, UnknownName, nearest, whole_number, within_limit
from bayesfold.sequences.markov.chain import MarkovChain
from bayesfold.typevars import S


@dataclass(frozen=True)
class OrderChoice:
    """The order with the lowest BIC, and the BIC of each order from 0.

    >>> len(choose_order(["abababab"], 2).bic)
    3
    """

    order: int
    bic: tuple[float, ...]


def fit_markov(
    sequences: Iterable[Iterable[S]],
    order: int,
    smoothing: float = 1.0,
    *,
    alphabet: Iterable[S] | None = None,
) -> MarkovChain[S]:
    """Count what follows each context of `order` symbols. A bare string is one sequence.

    >>> round(fit_markov(["abab", "abb"], 1, alphabet="abz").next("a")("z"), 4)
    0.1667
    """
    order = _order(order)
    parts = listed(sequences)
    if alphabet is None:  # which would say whether the symbols are letters or words
        require_no_flat_list(parts)
    symbols, codes, bounds = encode_sequences(parts, order)
    known = symbols if alphabet is None else encode(alphabet)[0]
    if not known:
        raise InvalidInput("there are no symbols to count")
    steps = count_grams(codes, bounds, len(symbols), order + 1)
    endings = at_positions(codes, bounds[1:][np.diff(bounds) >= order] - order, len(symbols), order)
    if alphabet is None:
        return MarkovChain(tuple(symbols), smoothing, False, steps, endings)
    index = {symbol: i for i, symbol in enumerate(require_comparable(tuple(known)))}
    for symbol in symbols:
        if symbol not in index:
            raise UnknownName(f"{symbol!r} is not in the alphabet; {nearest(symbol, index)}")
    places = np.array([index[symbol] for symbol in symbols], np.intp)
    steps, endings = steps.recoded(places, len(index)), endings.recoded(places, len(index))
    return MarkovChain(tuple(index), smoothing, True, steps, endings)


def choose_order(sequences: Iterable[Iterable[S]], max_order: int) -> OrderChoice:
    """Choose by the Bayesian information criterion. Every order is scored on the same symbols.

    >>> choose_order(["aab" * 50], 4).order
    2
    """
    max_order, parts = _order(max_order), listed(sequences)
    require_no_flat_list(parts)
    symbols, codes, bounds = encode_sequences(parts, max_order)
    size = int(np.maximum(np.diff(bounds) - max_order, 0).sum())
    if not size:
        raise InvalidInput(f"no sequence is longer than {max_order} symbols")

    def bic(order: int) -> float:
        steps = count_grams(codes, bounds, len(symbols), order + 1, skip=max_order - order)
        fit = _n_log_n(steps) - _n_log_n(steps.shortened())
        parameters = (len(symbols) - 1) * len(symbols) ** order
        return parameters * log(size) - 2 * fit if parameters < 1e300 else inf

    scores = tuple(map(bic, range(max_order + 1)))
    return OrderChoice(scores.index(min(scores)), scores)


def _n_log_n(grams: Grams) -> float:
    return float(grams.counts @ np.log(grams.counts))


def _order(order: int) -> int:
    order = whole_number("the order", order)
    within_limit("a context", order, "symbols", 100, "No data could tell such contexts apart.")
    return order
