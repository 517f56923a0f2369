"""Markov chains and DNA words, against Counter and nltk."""

import math
from collections import Counter

import numpy as np
from harness import Job, data
from nltk import ngrams
from nltk.lm import Laplace

import bayesfold as bf
from bayesfold import sequences as bs

rng = np.random.default_rng(4)


def counted(text, length):
    return Counter(text[i : i + length] for i in range(len(text) - length + 1))


def letters():
    train, test = ("".join(bf.sample(bf.uniform("ACGT"), 5_000_000, seed)) for seed in (0, 1))

    def peer():
        steps, totals = counted(train, 6), Counter()
        for run, count in steps.items():
            totals[run[:-1]] += count
        logs = {run: math.log((n + 1) / (totals[run[:-1]] + 4)) for run, n in steps.items()}
        opening = math.log((totals[test[:5]] + 1) / (totals.total() + 4**5))
        return opening + sum(logs[run] * n for run, n in counted(test, 6).items())

    name = "Counting and scoring 5 million letters, order 5"
    return Job(name, lambda: bs.fit_markov([train], 5).log_prob(test), {"Counter": peer}, 40)


def tokens(one_by_one):
    words = [f"w{n}" for n in rng.zipf(1.2, 200_000) % 20_000]
    sentences = [words[i : i + 20] for i in range(0, len(words), 20)]

    def ours():
        chain = bs.fit_markov(sentences, 2, alphabet=[*words, "<UNK>"])
        if one_by_one:
            return sum(map(chain.log_prob, sentences))
        return -len(words) * math.log(chain.perplexity(sentences))

    def peer():
        model = Laplace(3)
        model.fit((ngrams(s, 3) for s in sentences), words)
        steps = (run for s in sentences for run in ngrams(s, 3))
        return math.log(2) * sum(model.logscore(run[-1], run[:-1]) for run in steps)

    # nltk gives no probability to a sentence's first two words, so ours is taken off to compare.
    openings = [s[:2] for s in sentences]
    chain = bs.fit_markov(sentences, 2, alphabet=[*words, "<UNK>"])
    extra = -20_000 * math.log(chain.perplexity(openings))
    name = "Counting and scoring 200,000 words, order 2" + ", a sentence a call" * one_by_one
    return Job(name, ours, {"nltk.lm": peer}, 10, lambda a, b: math.isclose(a - extra, b))


def jobs():
    yield letters()
    yield tokens(one_by_one=False)
    yield tokens(one_by_one=True)
    if path := data("dna/ecoli_k12_mg1655.fa.gz"):
        (genome,) = bs.read_fasta(path)

        def ours():
            top = bs.surprising_words([genome], 8, 2)[0]
            return top.word, top.count

        peers = {"Counter, only counting": lambda: counted(genome, 8)}
        name = "All 65,536 words of 8 in E. coli, scored"
        yield Job(name, ours, peers, 5, lambda top, counts: counts[top[0]] == top[1])
