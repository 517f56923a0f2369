"""Reading sequences as one model sees them."""

from collections.abc import Iterable
from itertools import chain
from typing import cast

import numpy as np

from bayesfold.arrays.logspace import Codes
from bayesfold.data.sequences import listed, one_sequence
from bayesfold.sequences.hidden.gaps import Timeline, timeline, timelines
from bayesfold.sequences.hidden.trellis import Numbered
from bayesfold.typevars import X


def read_one(model: Numbered[X], xs: Iterable[X | None], skips_unseen: bool) -> Timeline[X]:
    """One sequence. An array may be read in place."""
    data = timeline(one_sequence(xs), model.witnesses, copy=False)
    return _as_seen(model, data, [xs], skips_unseen)


def read_many(
    model: Numbered[X], sequences: Iterable[Iterable[X | None]], skips_unseen: bool
) -> tuple[Timeline[X], Codes]:
    """Many sequences end to end, and their bounds. An array may be read in place."""
    if isinstance(sequences, np.ndarray) and sequences.ndim > 1 and sequences.shape[1] > 1:
        count, length, *rest = sequences.shape
        flat = cast("Iterable[X]", sequences.reshape(count * length, *rest))
        return read_one(model, flat, skips_unseen), np.arange(count + 1) * length
    parts = listed(sequences)
    if set(map(type, parts)) <= {list, tuple}:
        bounds = np.cumsum([0, *map(len, cast("list[list[X]]", parts))])
        return read_one(model, list(chain.from_iterable(parts)), skips_unseen), bounds
    data, bounds = timelines(parts, model.witnesses)
    return _as_seen(model, data, parts, skips_unseen), bounds


def _as_seen(
    model: Numbered[X], data: Timeline[X], given: Iterable[object], skips_unseen: bool
) -> Timeline[X]:
    if not (skips_unseen and model.vocabulary):
        return data
    model.vocabulary.require_split(given)
    return model.vocabulary.known_part(data)
