"""Markov chains and hidden Markov models."""

import numpy as np

from bayesfold.arrays.grams import Grams, pack_keys
from bayesfold.core.distribution import Distribution
from bayesfold.errors import FormatError
from bayesfold.sequences import END, End, HiddenMarkov, MarkovChain, kneser_ney
from bayesfold.storage import schema
from bayesfold.storage.codec import Reader, Writer, reads, require_a, require_length, writes
from bayesfold.storage.tables import read_laws, read_table, write_laws


@writes(End)
def _write_end(_: End, __: Writer) -> schema.End:
    return schema.End()


@reads(schema.End)
def _read_end(_: schema.End, __: Reader) -> End:
    return END


@writes(MarkovChain)
def _write_chain(chain: MarkovChain[object, End], write: Writer) -> schema.MarkovChain:
    given = chain.smoothing
    return schema.MarkovChain(
        alphabet=write.all(chain.alphabet),
        order=chain.order,
        smoothing=schema.KneserNey(given.discount) if isinstance(given, kneser_ney) else given,
        steps=_write_runs(chain.steps),
        endings=None if chain.ends else _write_runs(chain.endings),
        declared=chain.declared,
        ends=chain.ends,
        unknown=write(chain.unknown),
    )


def _write_runs(grams: Grams) -> schema.Runs:
    return schema.Runs([place.tolist() for place in grams.letters()], grams.counts.tolist())


@reads(schema.MarkovChain)
def _read_chain(stored: schema.MarkovChain, read: Reader) -> MarkovChain[object, End]:
    alphabet = read.distinct(stored.alphabet, "symbols")
    base, order, given = len(alphabet) + stored.ends, stored.order, stored.smoothing
    if stored.ends == (stored.endings is not None):
        raise FormatError("a chain has either ends or endings")
    steps = _read_runs(stored.steps, base, order + 1)
    if stored.ends and order > 1:
        padding = np.array(steps.letters()[:-1]) == base - 1
        if (padding[1:] > padding[:-1]).any():
            raise FormatError("in a context, the start of a sequence comes after a symbol")
    endings = _read_runs(stored.endings or schema.Runs([[]] * order, []), base, order)
    smoothing = kneser_ney(given.discount) if isinstance(given, schema.KneserNey) else given
    unknown = read(stored.unknown)
    return MarkovChain(alphabet, smoothing, stored.declared, steps, endings, stored.ends, unknown)


def _read_runs(stored: schema.Runs, base: int, length: int) -> Grams:
    size = len(stored.counts)
    require_length(stored.symbols, length, "places in a run")
    for place in stored.symbols:
        require_length(place, size, "symbols at a place")
    letters = [np.fromiter(place, np.intp, size) for place in stored.symbols]
    if any(place.max(initial=0) >= base for place in letters):
        raise FormatError("a run holds a symbol that is past the end of the alphabet")
    if sum(stored.counts) > schema.LARGEST:
        raise FormatError("a chain's counts are too large to add")
    counts = np.fromiter(stored.counts, np.intp, size)
    grams = Grams.summed(base, length, pack_keys(letters, base, size), counts)
    if len(grams.keys) < size:
        raise FormatError("a run is listed twice")
    return grams


@writes(HiddenMarkov)
def _write_hidden(hmm: HiddenMarkov[object, object], write: Writer) -> schema.HiddenMarkov:
    moves = write_laws(hmm.transition.rows.values(), write)
    emissions = write_laws(map(hmm.emission, hmm.states), write)
    states = write.all(hmm.states)
    return schema.HiddenMarkov(states, write(hmm.start), moves, emissions, hmm.skips_unseen)


@reads(schema.HiddenMarkov)
def _read_hidden(stored: schema.HiddenMarkov, read: Reader) -> HiddenMarkov[object, object]:
    read.spend(8 * len(stored.states) ** 2, "the matrix of transitions")
    start = read.dist(stored.start, "the start")
    with read.tabulating():
        moves = read_table(schema.Table(stored.states, stored.transitions), read)
    require_length(stored.emissions, len(moves.rows), "emissions")
    laws = (
        require_a(Distribution[object], law, "an emission")
        for law in read_laws(stored.emissions, read)
    )
    return HiddenMarkov(start, moves, dict(zip(moves.rows, laws)), stored.skips_unseen)
