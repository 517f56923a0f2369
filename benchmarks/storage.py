"""Stored models, against pickle and against the json module, which only parses the same file."""

import json
import pickle
from functools import partial
from operator import eq
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import Job, data, wanted

import bayesfold as bf
from bayesfold import learning as bl
from bayesfold import network as bn
from bayesfold import sequences as bs
from bayesfold.storage import read_model, write_model


def spam_filter():
    sms = pd.read_csv(data("tables/sms_spam.csv"))
    return bl.fit_naive_bayes(sms[["text"]], sms["label"], kinds=bl.Kind.WORDS)


def posterior(points):
    return bf.posterior(bf.grid(0, 1, points), bf.likelihood(partial(bf.binomial, 250), 140))


def word_chain(words):
    texts = np.random.default_rng(0).zipf(1.3, (words // 20, 20)) % 20_000
    return bs.fit_markov(
        np.char.add("w", texts.astype(str)).tolist(), 2, bs.kneser_ney(), ends=True
    )


def ladder(size):
    rng = np.random.default_rng(0)
    table = {f"x{i}": rng.integers(3, size=200) for i in range(size)}
    names = list(table)
    return bn.fit_network({x: names[max(i - 3, 0) : i] for i, x in enumerate(names)}, table).model


def unpickled(file):
    with file.open("rb") as stream:
        return pickle.load(stream)


def parsed(file):
    return json.loads(file.read_bytes())


def dumped(content, file):
    file.write_text(json.dumps(content))
    return file


def written(model, file):
    write_model(model, file)
    return file


def large_models():
    if data("networks"):
        yield "munin", lambda: bn.read_network(data("networks/munin.bif.gz"))
    for n in 1, 10:
        yield f"a posterior on {n * 100_000:,} points", partial(posterior, n * 100_000)
        yield f"a chain of order 2 on {n * 100_000:,} words", partial(word_chain, n * 100_000)
        yield f"a fitted network of {n * 500:,} variables", partial(ladder, n * 500)


def against_json(name, model, ours, theirs):
    content = parsed(written(model, ours))
    yield Job(
        f"Write {name}", partial(written, model, ours), {"json": partial(dumped, content, theirs)},
        1, lambda a, b: read_model(a, object) == read_model(b, object),
    )  # fmt: skip
    yield Job(
        f"Read {name}", partial(read_model, ours, type(model)), {"json": partial(parsed, ours)},
        1, lambda back, text: back == model and text == parsed(written(back, theirs)),
    )  # fmt: skip


def jobs():
    with TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours"), Path(folder, "theirs")
        if data("tables"):
            theirs.write_bytes(pickle.dumps(model := spam_filter()))
            read = partial(read_model, written(model, ours), bl.NaiveBayes)
            yield Job("Read a spam filter", read, {"pickle": partial(unpickled, theirs)}, 1 / 3, eq)
        for name, make in large_models():
            if wanted(f"Read {name}") or wanted(f"Write {name}"):
                yield from against_json(name, make(), ours, theirs)
