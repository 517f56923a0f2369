"""Markov chains, DNA words and hidden states, against Counter, nltk and hmmlearn."""

import math
from collections import Counter
from functools import partial

import numpy as np
from harness import Job, close, data
from hmmlearn.hmm import CategoricalHMM, GaussianHMM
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


def hidden(size, steps, gaussian=False):
    start, moves = (
        np.full(size, 1 / size),
        rng.dirichlet(np.ones(size), size) / 2 + np.eye(size) / 2,
    )
    emits = rng.dirichlet(np.ones(12), size)

    def dist(row):
        return bf.weighted(dict(enumerate(row.tolist())))

    def emission(s):
        return bf.normal(s, 1) if gaussian else dist(emits[s])

    hmm = bs.hidden_markov(dist(start), lambda s: dist(moves[s]), emission)
    xs = np.asarray(hmm.simulate(steps, 0).observations)

    def theirs(mode):
        options = {"implementation": mode, "init_params": "", "n_iter": 5, "tol": -math.inf}
        model = (
            GaussianHMM(size, covars_prior=0, **options)
            if gaussian
            else CategoricalHMM(size, **options)
        )
        model.startprob_, model.transmat_, model.emissionprob_ = start, moves, emits
        if gaussian:
            model.means_, model.covars_ = np.c_[np.arange(size, dtype=float)], np.ones((size, 1))
        return model

    def refit():
        return bs.fit_hidden_markov(hmm, [xs], max_steps=5).model.transition(0)(0)

    for name, ours, peer in [
        ("likelihood", lambda: hmm.log_prob(xs), lambda m: m.score(xs[:, None])),
        ("best path", lambda: bs.viterbi(hmm, xs).log_prob, lambda m: m.decode(xs[:, None])[0]),
        (
            "smoothing",
            lambda: np.asarray(bs.smoothed(hmm, xs)),
            lambda m: m.predict_proba(xs[:, None]),
        ),
        ("5 steps of fitting", refit, lambda m: m.fit(xs[:, None]).transmat_[0, 0]),
    ]:
        modes = ["scaling"] if name == "5 steps of fitting" and size > 4 else ["scaling", "log"]
        peers = {
            f"hmmlearn ({mode})": partial(lambda f, m: f(theirs(m)), peer, mode) for mode in modes
        }
        title = f"{size} {'normal ' * gaussian}states, {steps:,} times: {name}"
        yield Job(title, ours, peers, 2 if size < 32 else 4, close(1e-7))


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
    yield from hidden(4, 200_000)
    yield from hidden(32, 50_000)
    yield from hidden(4, 200_000, gaussian=True)
    yield from hidden(4, 100)
