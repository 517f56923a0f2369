import gzip
import math
import re
from functools import cache

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import bayesfold as bf
from bayesfold.sequences import fit_markov, read_fasta, surprising_words, word_score

FASTA = ">one\nACg\ntNAC\n>two\nGTa\n"


def genome(size, seed=0):
    return "".join(bf.sample(bf.weighted(dict(zip("ACGT", [3, 2, 2, 3]))), size, seed))


def other_strand(word):
    return word[::-1].translate(str.maketrans("ACGT", "TGCA"))


def twin(sequences, word, m):
    """The count, expectation and score, as the R'MES formula is written."""

    @cache
    def count(u, inside=None):
        return sum(
            len(re.findall(f"(?={u or '.'})", s)) for s in ([inside] if inside else sequences)
        )

    def mean(w):
        tops = math.prod(count(w[j : j + m + 1]) for j in range(len(w) - m))
        return tops / math.prod(count(w[j : j + m] + ".") for j in range(1, len(w) - m))

    def parts(size):
        return {word[j : j + size] for j in range(len(word) - size + 1)}

    e, periods = mean(word), [d for d in range(1, len(word) - m) if word.startswith(word[d:])]
    fitted = (
        sum(count(u + ".", word) ** 2 / count(u) for u in parts(m))
        - sum(count(v, word) ** 2 / count(v) for v in parts(m + 1))
        + (1 - 2 * count(word[:m] + ".", word)) / count(word[:m])
    )
    variance = e + 2 * sum(mean(word[:d] + word) for d in periods) + e * e * fitted
    return count(word), e, (count(word) - e) / math.sqrt(variance)


@pytest.mark.parametrize("order", [0, 1, 2, 3])
def test_scores_follow_the_formula(order):
    sequences = [genome(9000), genome(3000, 1), "AC"]
    ranked = surprising_words(sequences, 5, order)
    assert [s.z for s in ranked] == sorted((s.z for s in ranked), reverse=True)
    by_word = {s.word: s for s in ranked}
    for word in ["AAAAA", "ATATA", "GATGA", "CAGTC", "TTCTT", "ACGTT"]:
        score = word_score([s.lower() for s in sequences], word.lower(), order)
        assert score == by_word[word]
        assert (score.count, score.expected, score.z) == approx(twin(sequences, word, order))
    long = sequences[0][100:125]
    score = word_score(sequences, long, order)
    assert (score.count, score.expected, score.z) == approx(twin(sequences, long, order))


@pytest.mark.parametrize("both_strands", [False, True])
@pytest.mark.parametrize("order", [0, 2, 4])
def test_scores_on_random_sequence_are_standard(order, both_strands):
    scores = [
        s
        for seed in range(4)
        for s in surprising_words(genome(400_000, seed), 6, order, both_strands=both_strands)
    ]
    assert np.std([s.z for s in scores]) == approx(1, abs=0.04)
    assert np.std([s.z for s in scores if s.word == other_strand(s.word)]) == approx(1, abs=0.15)


def test_both_strands_count_a_word_under_either_name():
    text = genome(5000)
    one, other = (word_score(text, w, 1) for w in ("AACG", "CGTT"))
    both = word_score(text, "AACG", 1, both_strands=True)
    assert both.count == one.count + other.count
    assert both.z == approx(word_score(other_strand(text), "CGTT", 1, both_strands=True).z)


def test_p_values_of_rare_words():
    text = genome(20_000)
    alone = word_score([text, *["AACCGTGC"] * 200], "AACCGTGC", 0)  # it cannot overlap itself
    assert alone.log_p_value == approx(stats.poisson.logpmf(alone.count, alone.expected), abs=0.01)
    absent = next(
        s for s in reversed(surprising_words(text, 7, 0)) if not s._clumping and not s.count
    )
    assert absent.p_value == approx(math.exp(-absent.expected))
    # A run of one letter comes in clumps, whose sizes are geometric.
    run = word_score([text, "A" * 14], "AAAAAAAA", 0)
    stays = (text.count("A") + 14) / 20_014
    rng = np.random.default_rng(0)
    clumps = rng.poisson((1 - stays) * run.expected, 2_000_000)
    counts = clumps + rng.negative_binomial(np.maximum(clumps, 1), 1 - stays) * (clumps > 0)
    assert run.p_value == approx((counts >= run.count).mean(), rel=0.1)


@pytest.mark.parametrize(
    "saved",
    [
        FASTA.encode(),
        gzip.compress(b"\xef\xbb\xbf" + FASTA.encode(), mtime=0),
        ("\ufeff\n" + FASTA.replace("\n", " \r\n\r\n")).encode(),
        FASTA.replace("one", "séquence").replace("t\n", "u\n").replace("AC", "A C").encode(),
    ],
)
def test_no_word_spans_a_gap_or_two_records(tmp_path, saved):
    (path := tmp_path / "x.FA").write_bytes(saved)
    sequences = read_fasta(path)
    assert list(sequences) == ["ACGT", "AC", "GTA"]
    counts = {s.word: s.count for s in surprising_words(sequences, 2, 0) if s.count}
    assert counts == {"AC": 2, "GT": 2, "CG": 1, "TA": 1}
    assert fit_markov(sequences, 1, smoothing=0).next("C") == bf.certainly("G")


@pytest.mark.parametrize(
    "saved",
    [
        b"",
        b"ACGT\n",
        b"@r\nAC\n+\nII\n",
        b">protein\nMKLE\n",
        b"\xff\xfe>",
        gzip.compress(b">a\nAC", mtime=0)[:-6],
    ],
)
def test_a_file_that_is_not_fasta(tmp_path, saved):
    (path := tmp_path / "x.fa").write_bytes(saved)
    with pytest.raises(bf.FormatError, match="x.fa is not FASTA"):
        read_fasta(path)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: word_score(["ACGT"], "ACG", 2), "too high"),
        (lambda: word_score(["ACGT"], "ANG", 0), "made of"),
        (lambda: word_score(["AC?GT"], "AC", 0), "'\\?' is neither"),
        (lambda: word_score([], "AC", 0), "no stretch"),
        (lambda: word_score([["A", "C"]], "AC", 0), "strings"),
        (lambda: surprising_words(["ACGT"], 20, 0), "word_score"),
    ],
)
def test_bad_input_names_its_cause(call, says):
    with pytest.raises(bf.BayesfoldError, match=says):
        call()


def test_e_coli(data):
    sequences = read_fasta(data / "dna/ecoli_k12_mg1655.fa.gz")
    for word, order, expected, digits in [
        ("ggcgcc", 4, (93, 2063.739, -57.2705), 1e-3),
        ("tccggc", 4, (2641, 1738.548, 29.5450), 1e-3),
        ("gctggtgg", 1, (499, 70.152, 51.25), 1e-2),
    ]:
        score = word_score(sequences, word, order)
        assert (score.count, score.expected, score.z) == approx(expected, abs=digits)
    assert all(s.word == other_strand(s.word) for s in surprising_words(sequences, 6, 4)[-10:])
    assert (
        sum(map(len, read_fasta(data / "dna/haemophilus_influenzae_rd.fa.gz"))) == 1_830_138 - 115
    )
