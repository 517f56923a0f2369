"""The long run of a Markov chain, solved for and not iterated towards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesfold.dist.logspace import Codes, Reals
from bayesfold.errors import BayesfoldError, InvalidInput, within_limit
from bayesfold.sequences.grams import Grams, packed

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def long_run_shares(
    steps: Grams, smoothing: float, unseen: Callable[[Sequence[int]], BayesfoldError]
) -> Reals:
    """Each symbol's share, from the stationary distribution over contexts."""
    from scipy.sparse import csr_array

    letters, base, size = steps.letters(), steps.base, len(steps.keys)
    before, after = packed(letters[:-1], base, size), packed(letters[1:], base, size)
    if smoothing:
        contexts = base ** (steps.length - 1)
        within_limit("the long run", contexts, "contexts", 2_000_000, "Use a lower order.")
        sources, targets = np.asarray(before, np.intp), np.asarray(after, np.intp)
        last = np.arange(contexts) % base
    else:
        known = steps.shortened()
        if not size or not (continues := known.lookup(after) > 0).all():
            raise unseen([int(place[continues.argmin()]) for place in letters[1:]] if size else [])
        sources, targets = known.keys.searchsorted(before), known.keys.searchsorted(after)
        contexts, last = len(known.keys), known.letters()[-1]
    totals = np.bincount(sources, steps.counts, contexts) + smoothing * base
    moves: list[tuple[Reals, Codes, Codes]] = [(steps.counts / totals[sources], sources, targets)]
    if smoothing:
        # Smoothing leads everywhere. One hub for each context's tail keeps the matrix sparse.
        every, hubs = np.arange(contexts), contexts // base
        moves.append((smoothing * base / totals, every, contexts + every % hubs))
        moves.append((np.full(contexts, 1 / base), contexts + every // base, every))
    probs, rows, columns = (np.concatenate(parts) for parts in zip(*moves))
    states = contexts + (contexts // base if smoothing else 0)
    shares = _stationary(csr_array((probs, (rows, columns)), shape=(states, states)))
    return np.asarray(np.bincount(last, shares[:contexts], base), float)


def _stationary(moves: csr_array[np.float64]) -> Reals:
    from scipy.sparse import eye_array
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import LinearOperator, gmres, spsolve

    count, classes = connected_components(moves, connection="strong")
    rows, columns = moves.nonzero()
    closed = np.setdiff1d(np.arange(count), classes[rows[classes[rows] != classes[columns]]])
    if len(closed) > 1:
        raise InvalidInput(
            f"the chain has {len(closed)} parts that it never leaves, so its long run depends on "
            "its start; fit with some smoothing"
        )
    inside = np.flatnonzero(classes == closed[0])
    size, shares = len(inside), np.zeros(moves.shape[0])
    balance = (eye_array(size) - moves[inside][:, inside].T).tocsc()
    if size <= 3000:
        shares[inside] = np.append(
            1, spsolve(balance[1:, 1:], -balance[1:, :1].toarray()) if size > 1 else []
        )
    else:
        whole = LinearOperator((size, size), lambda x: balance @ x + x.mean(), dtype=float)
        shares[inside], failed = gmres(whole, np.ones(size), rtol=1e-12, restart=50, maxiter=100)
        if failed:
            raise InvalidInput("the chain mixes too slowly to find its long run; use a lower order")
    return np.maximum(shares, 0)
