"""Hidden Markov models, against hmmlearn."""

import math
from functools import partial

import numpy as np
from harness import Job, close
from hmmlearn.hmm import CategoricalHMM, GaussianHMM

import bayesfold as bf
from bayesfold import sequences as bs

rng = np.random.default_rng(4)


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
    yield from hidden(4, 200_000)
    yield from hidden(32, 50_000)
    yield from hidden(4, 200_000, gaussian=True)
    yield from hidden(4, 100)
