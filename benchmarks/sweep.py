"""Every kind of call, through every kind of input, at three sizes: where is time not linear?

`python benchmarks/sweep.py [pattern]` prints the time at each size and the peak memory at the last.
"""

import re
import sys
import tempfile
from collections import deque
from enum import Enum
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from harness import duration, peak, timed

import bayesfold as bf
from bayesfold import learning as bl
from bayesfold import network as bn
from bayesfold import sequences as bs
from bayesfold.storage import read_model, write_model

SIZES = (100, 10_000, 100_000)
FOLDER = tempfile.TemporaryDirectory()
rng = np.random.default_rng(5)
SYMBOLS = {
    "ints": list(range(7)),
    "strings": [f"s{i}" for i in range(7)],
    "enums": list(Enum("Day", "a b c d e f g")),
    "tuples": [(i, "x") for i in range(7)],
}
HOLDERS = {
    "list": list,
    "generator": None,
    "NumPy": np.array,
    "pandas": pd.Series,
    "Polars": pl.Series,
}


def held(items, holder):
    """A function that gives the items afresh, since a generator can be read only once."""
    if holder == "generator":
        return lambda: iter(items)
    column = HOLDERS[holder](items)
    return lambda: column


def on_data(n):
    """Calls that take observations."""
    for kind, symbols in SYMBOLS.items():
        items, die = [symbols[i] for i in rng.integers(7, size=n)], bf.uniform(symbols)
        hmm = bs.hidden_markov(
            bf.uniform(range(3)), lambda s: bf.uniform(range(3)), lambda s, d=die: d
        )
        calls = {
            "empirical": bf.empirical,
            "observe": lambda xs, d=die: bf.uniform("ab").pipe(bf.observe(lambda h: d, xs)),
            "fit_mixture": lambda xs, d=die: bl.fit_mixture([d, d], xs),
            "fit_naive_bayes": lambda xs: bl.fit_naive_bayes(
                {"x": xs}, np.arange(n) % 2, kinds=bl.Kind.CATEGORY
            ),
            "fit_network": lambda xs: bn.fit_network({"x": []}, {"x": xs}),
            "fit_markov": lambda xs: bs.fit_markov([xs], 2),
            "smoothed": partial(bs.smoothed, hmm),
        }
        if kind == "tuples":  # plain tables of them are refused
            del calls["fit_mixture"]
        for holder in HOLDERS if kind in ("ints", "strings") else ["list", "generator"]:
            xs = held(items, holder)
            for name, call in calls.items():
                yield f"{name}, {kind}, {holder}", lambda call=call, xs=xs: call(xs())
    reals, small = rng.normal(size=n).tolist(), bf.product(bf.grid(-1, 1, 9), bf.grid(0.5, 2, 9))
    for holder in HOLDERS:
        xs = held(reals, holder)
        for name, call in {
            "observe": lambda xs: small.pipe(bf.observe(bf.star(bf.normal), xs)),
            "uniform": bf.uniform,
            "histogram": lambda xs: bf.histogram(xs, 20),
            "on_grid": partial(bf.on_grid, bf.normal(0, 1)),
            "weighted_by": partial(bf.weighted_by, bf.normal(0, 1)),
            "maximum_likelihood": lambda xs: bl.maximum_likelihood(
                bf.star(bf.normal), xs, (1.0, 2.0)
            ),
            "fit_mixture": lambda xs: bl.fit_mixture(bf.normal(0, 1), xs, k=2, max_steps=5),
        }.items():
            yield f"{name}, floats, {holder}", lambda call=call, xs=xs: call(xs())


def on_dists(n):
    """Calls on a distribution of n outcomes."""
    for kind, number in [("floats", float), ("fractions", Fraction)]:
        weights = {i: number(1 + i % 9) for i in range(n)}
        d, coin = bf.weighted(weights), bf.bernoulli(number(1) / 4)
        j, side = bf.joint(d, lambda x, c=coin: c), round(n**0.5)

        def walk(x, c=coin):
            return c.map(lambda up: x + 2 * up - 1)

        for name, call in {
            "weighted": partial(bf.weighted, weights),
            "table": partial(bf.table, {i: dict(coin.items()) for i in range(n)}),
            "map": partial(d.map, abs),
            "bind": partial(d.bind, walk),
            "given": partial(d.given, bool),
            "prob": partial(d.prob, bool),
            "isclose": partial(d.isclose, d),
            "str": partial(str, d),
            "product": partial(bf.product, d, coin),
            "joint": partial(bf.joint, d, walk),
            "mixture": partial(bf.mixture, [(1, d), (2, d)]),
            "maximum": partial(bf.maximum, d, d),
            "best_of": partial(bf.best_of, {"a": d, "b": d}),
            "posterior": partial(bf.posterior, d, number),
            "log_evidence": partial(bf.log_evidence, d, number),
            "sample": partial(bf.sample, d, n, 0),
            "kl_divergence": partial(bf.kl_divergence, d, d),
            "after": partial(bf.after, bf.certainly(0), walk, side),
            "until": partial(
                bf.until, bf.certainly(1), walk, {0, n if number is float else side}.__contains__
            ),
            **{f.__name__: partial(f, d) for f in (bf.mean, bf.variance, bf.mode, bf.entropy)},
            **{f.__name__: partial(f, d, 0.9) for f in (bf.quantile, bf.credible_interval, bf.hdi)},
            **{
                f.__name__: partial(f, j)
                for f in (bf.marginals, bf.conditional, bf.independent, bf.mutual_information)
            },
        }.items():
            yield f"{name}, {kind}", call


def on_models(n):
    """Calls on a network of n / 10 variables, or on sequences of n items."""
    step = bf.table({0: {0: 0.9, 1: 0.1}, 1: {0: 0.2, 1: 0.8}})

    def chain():
        nodes = [bn.rv(step(0))]
        for _ in range(n // 10):
            nodes.append(bn.rv(step, nodes[-1]))
        return nodes

    nodes = chain()
    net, seen, path = (
        bn.network(nodes[-1]),
        [x.eq(1) for x in nodes[::3]],
        Path(FOLDER.name, str(n)),
    )
    text = "".join(bf.sample(bf.uniform("ACGT"), n, 0))
    markov, hmm = bs.fit_markov([text], 3), bs.hidden_markov(step(0), step, step)
    bits, rates = hmm.simulate(n, 0).observations, bf.grid(1, 9, n)
    path.with_suffix(".fa").write_text(f">x\n{text}\n")
    for suffix in (".bif", ".xml"):
        yield f"write_network, {suffix}", partial(bn.write_network, net, path.with_suffix(suffix))
        yield f"read_network, {suffix}", partial(bn.read_network, path.with_suffix(suffix))
    yield from {
        "rv": chain,
        "network": partial(bn.network, nodes[-1]),
        "query": partial(bn.query, nodes[1], seen),
        "log_prob of evidence": partial(bn.log_prob, seen),
        "posteriors": lambda: dict(bn.posteriors(net, seen)),
        "most_probable": partial(bn.most_probable, net, seen),
        "d_separated": partial(bn.d_separated, nodes[0], nodes[-1]),
        "simulate a network": partial(bn.simulate, net, 100, 0),
        "estimate": partial(bn.estimate, nodes[1], seen, 100, 0),
        "read_fasta": partial(bs.read_fasta, path.with_suffix(".fa")),
        "word_score": partial(bs.word_score, text, "GATAAG", 2),
        "surprising_words": partial(bs.surprising_words, text, 6, 2),
        "choose_order": partial(bs.choose_order, [text], 5),
        "perplexity": partial(markov.perplexity, [text]),
        "stationary": markov.stationary,
        "simulate a chain": partial(markov.simulate, n, 0),
        "simulate hidden states": partial(hmm.simulate, n, 0),
        "filtered_stream": lambda: deque(bs.filtered_stream(hmm, bits), 1),
        "filtered, each Dist": lambda: deque(bs.filtered(hmm, bits), 1),
        "beliefs": lambda: deque(bf.beliefs(step(0), step, bits), 1),
        "hill_climb": partial(bl.hill_climb, lambda x: -abs(x - n), 0, lambda x: [x - 1, x + 1]),
        "argmax": partial(bl.argmax, abs, range(n)),
        "predictive interval": lambda: bf.credible_interval(
            bf.posterior_predictive(bf.poisson, rates), 0.9
        ),
        "best_of, a hundredth as many arms": partial(
            bf.best_of, dict.fromkeys(range(n // 100), bf.binomial(200, 0.5))
        ),
        "sum_of": partial(bf.sum_of, bf.uniform(range(1, 7)), n // 10),
    }.items()


def on_rows(n):
    """Calls on n rows of three numbers, or of two numbers and a category."""
    numbers = rng.normal(size=(n, 3)) + 4 * rng.integers(2, size=(n, 1))
    frame = pd.DataFrame(numbers, columns=list("xyz"))
    fields = {"x": bf.normal(0, 1), "y": bf.normal(0, 1), "z": bf.uniform("ab")}
    for kind, law, table in [
        ("vectors", bf.multivariate_normal(np.zeros(3), np.eye(3)), frame),
        ("records", bf.record(fields), frame.assign(z=np.where(frame.z > 2, "a", "b"))),
    ]:
        mixture = bl.fit_mixture(law, table[:100], k=2).model
        hmm = bs.fit_hidden_markov(law, table[:100], k=2).model
        for holder, xs in {
            "NumPy": table.to_numpy(),
            "tuples": list(table.itertuples(index=False, name=None)),
            "mappings": table.to_dict("records"),
            "pandas": table,
            "Polars": pl.from_pandas(table),
        }.items():
            pieces, options = [xs[i : i + 50] for i in range(0, n, 50)], {"k": 2, "restarts": 1}
            for name, call in {
                "fit_mixture": partial(bl.fit_mixture, law, xs, max_steps=5, **options),
                "component_rows": partial(mixture.component_rows, xs),
                "likelihoods": lambda m=mixture, xs=xs: bf.likelihoods(lambda _: m, xs).log(0),
                "fit_hidden_markov": partial(
                    bs.fit_hidden_markov, law, [xs], max_steps=5, **options
                ),
                "viterbi": partial(bs.viterbi, hmm, xs),
                "smoothed_each": partial(bs.smoothed_each, hmm, pieces),
            }.items():
                yield f"{name}, {kind}, {holder}", call
        yield f"sample a mixture, {kind}", partial(bf.sample, mixture, n, 0)


def on_words(n):
    """Calls on n words in sentences of 20, and on the models that they give."""
    words = [f"w{x}" for x in rng.zipf(1.3, n) % (n // 5)]
    lines = [words[i : i + 20] for i in range(0, n, 20)]
    runs = [bs.Run([word[-1] for word in line], line) for line in lines]
    mail = {"text": list(map(" ".join, lines)), "label": [i % 2 == 0 for i in range(len(lines))]}
    fit = partial(bs.fit_markov, lines, 2, bs.kneser_ney(0.75), ends=True, unknown="?")
    chain, tagger = fit(), bs.fit_hidden_markov_labelled(runs)
    spam = bl.fit_naive_bayes(mail, "label", kinds=bl.Kind.WORDS)
    yield from {
        "fit_markov, Kneser-Ney": fit,
        "log_probs of a chain": partial(chain.log_probs, lines),
        "adding chains": lambda: chain + chain,
        "sample a chain": partial(bf.sample, chain, len(lines), 0),
        "fit_hidden_markov_labelled": partial(bs.fit_hidden_markov_labelled, runs),
        "log_probs of a tagger": partial(tagger.log_probs, lines),
        "explain": partial(spam.explain, {"text": " ".join(words)}),
    }.items()
    for name, model in {"chain": chain, "tagger": tagger, "spam filter": spam}.items():
        path = Path(FOLDER.name, f"{name}{n}.json")
        yield f"write_model, {name}", partial(write_model, model, path)
        yield f"read_model, {name}", partial(read_model, path, object)


def rows():
    for calls in (on_data, on_dists, on_models, on_rows, on_words):
        for sized in zip(*map(calls, SIZES)):
            if len(sys.argv) < 2 or re.search(sys.argv[1], sized[0][0]):
                times = [timed(call, budget=0.02)[1] for _, call in sized[::-1]][::-1]
                yield sized[0][0], times, peak(sized[-1][1])


if __name__ == "__main__":
    print("| Call |", " | ".join(f"{n:,}" for n in SIZES), "| Last growth | Peak memory |")
    print("|---" * 6 + "|")
    for name, times, memory in rows():
        print(
            "|",
            " | ".join([name, *map(duration, times), f"{times[2] / times[1]:.1f}x", memory]),
            "|",
        )
