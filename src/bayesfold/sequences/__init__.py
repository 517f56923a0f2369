"""Sequences: Markov chains, surprising DNA words and hidden Markov models."""

from bayesfold.sequences.baum_welch import fit_hidden_markov, fit_hidden_markov_steps
from bayesfold.sequences.counting import OrderChoice, choose_order, fit_markov
from bayesfold.sequences.fasta import read_fasta
from bayesfold.sequences.hidden import (
    HiddenMarkov,
    Path,
    Run,
    filtered,
    filtered_stream,
    hidden_markov,
    smoothed,
    viterbi,
)
from bayesfold.sequences.markov import MarkovChain
from bayesfold.sequences.words import WordScore, surprising_words, word_score

__all__ = [
    "HiddenMarkov",
    "MarkovChain",
    "OrderChoice",
    "Path",
    "Run",
    "WordScore",
    "choose_order",
    "filtered",
    "filtered_stream",
    "fit_hidden_markov",
    "fit_hidden_markov_steps",
    "fit_markov",
    "hidden_markov",
    "read_fasta",
    "smoothed",
    "surprising_words",
    "viterbi",
    "word_score",
]
