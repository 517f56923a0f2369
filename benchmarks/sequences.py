"""Markov chains and DNA words, against NumPy, nltk, and the programs of KenLM and KMC."""

import csv
import math
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import Job, data
from nltk import ngrams
from nltk.lm import KneserNeyInterpolated, Laplace
from nltk.lm.preprocessing import padded_everygram_pipeline

import bayesfold as bf
from bayesfold import sequences as bs

rng = np.random.default_rng(4)
DIGITS = bytes.maketrans(b"ACGT", bytes(range(4)))


def counted(text, length):
    """How often each word of DNA occurs, by its number in base 4."""
    codes = np.frombuffer(text.encode().translate(DIGITS), np.uint8)
    keys = np.zeros(len(codes) - length + 1, np.uint16)
    for i in range(length):
        keys <<= 2
        keys |= codes[i : i + len(keys)]
    return np.bincount(keys, minlength=4**length)


def number(word):
    return int(word.translate(str.maketrans("ACGT", "0123")), 4)


def installed(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        print(f"skipping the job against {missing[0]}: it is not on the PATH", file=sys.stderr)
    return not missing


def run(folder, command, text=""):
    options = {"cwd": folder, "input": text, "text": True, "capture_output": True}
    return subprocess.run(command, check=True, **options).stdout


def letters():
    train, test = ("".join(bf.sample(bf.uniform("ACGT"), 5_000_000, seed)) for seed in (0, 1))

    def peer():
        steps = counted(train, 6).reshape(-1, 4)
        totals = steps.sum(axis=1)
        totals[number(train[-5:])] += 1
        opening = math.log((totals[number(test[:5])] + 1) / (totals.sum() + 4**5))
        logs = np.log((steps + 1) / (steps + 1).sum(axis=1, keepdims=True))
        return opening + logs.ravel() @ counted(test, 6)

    name = "Counting and scoring 5 million letters, order 5"
    return Job(name, lambda: bs.fit_markov([train], 5).log_prob(test), {"NumPy": peer})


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


def messages(path):
    """Four messages in five to fit and the rest to score, as lists of words."""
    with path.open(encoding="utf-8", newline="") as file:
        texts = [re.findall(r"[a-z0-9']+", row["text"].lower()) for row in csv.DictReader(file)]
    return [words for i, words in enumerate(texts) if i % 5], texts[::5]


def word_model(train):
    return bs.fit_markov(train, 2, bs.kneser_ney(0.75), ends=True, unknown="<unk>")


def against_nltk(train, test):
    # nltk gives a new word no probability, and takes minutes over all the messages.
    known = set().union(*train)
    test = [words for words in test if known.issuperset(words)][:20]

    def peer():
        model = KneserNeyInterpolated(3, discount=0.75)
        model.fit(*padded_everygram_pipeline(3, train))
        return model.perplexity(x for s in test for x in ngrams(["<s>", "<s>", *s, "</s>"], 3))

    # It also pads the end twice, and does not discount its lowest order.
    name = "Kneser-Ney: fitting 4,459 messages, scoring 20"
    return Job(name, lambda: word_model(train).perplexity(test), {"nltk.lm": peer}, 100, near(0.02))


def against_kenlm(train, test, folder):
    """Both start from lines of text. KenLM writes its model to a file between its two programs."""
    train, test = ("".join(" ".join(words) + "\n" for words in part) for part in (train, test))

    def ours():
        chain = word_model(map(str.split, train.splitlines()))
        return chain.perplexity(map(str.split, test.splitlines()))

    def peer():
        run(folder, ["lmplz", "-o3", "-S20M", "--vocab_estimate=10000", "--arpa=model"], train)
        summary = run(folder, ["query", "-v", "summary", "model"], test)
        return float(re.search(r"including OOVs:\s*(\S+)", summary)[1])

    # KenLM estimates three discounts for each order, so its perplexity is near and not equal.
    name = "Kneser-Ney: fitting 4,459 messages, scoring 1,115"
    return Job(name, ours, {"KenLM": peer}, agree=near(0.1), traced=False)


def near(tolerance):
    return lambda ours, theirs: math.isclose(ours, theirs, rel_tol=tolerance)


def genome_words(path, folder):
    def all_counts(scores):
        return Counter({score.word: score.count for score in scores})

    def as_numpy(scores, counts):
        return all(counts[number(word)] == n for word, n in all_counts(scores).items())

    def as_kmc(scores, _):
        run(folder, ["kmc_dump", "words", "words.txt"])
        pairs = map(str.split, Path(folder, "words.txt").read_text().splitlines())
        return all_counts(scores) == Counter({word: int(n) for word, n in pairs})

    (genome,), name = bs.read_fasta(path), "All 65,536 words of 8 in E. coli, scored"
    peers = {"NumPy, only counting": lambda: counted(genome, 8)}
    yield Job(name, lambda: bs.surprising_words([genome], 8, 2), peers, 1, as_numpy)
    if installed("kmc", "kmc_dump"):
        command = ["kmc", "-k8", "-fm", "-b", "-ci1", "-cs1000000", path.resolve(), "words", "."]
        yield Job(
            f"{name}, from the gzipped file",
            lambda: bs.surprising_words(bs.read_fasta(path), 8, 2),
            {"KMC, only counting": lambda: run(folder, command)},
            agree=as_kmc,
            traced=False,
        )


def jobs():
    yield letters()
    yield tokens(one_by_one=False)
    yield tokens(one_by_one=True)
    with TemporaryDirectory() as folder:
        if path := data("tables/sms_spam.csv"):
            yield against_nltk(*messages(path))
            if installed("lmplz", "query"):
                yield against_kenlm(*messages(path), folder)
        if path := data("dna/ecoli_k12_mg1655.fa.gz"):
            yield from genome_words(path, folder)
