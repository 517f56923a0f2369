"""The words in naive Bayes' explanations."""

from math import inf, log2

import pytest

from bayesfold import ImpossibleEvidence
from bayesfold.learning import Kind, fit_naive_bayes

MAIL = {"text": ["win cash win", "lunch today"], "title": ["prize", "notes"], "sky": ["a", "b"]}
KINDS = {"text": Kind.WORDS, "title": Kind.WORDS}
MODEL = fit_naive_bayes(MAIL, ["spam", "ham"], kinds=KINDS)


def test_each_known_word_has_its_weight_and_the_strongest_comes_first():
    words = MODEL.explain({"text": "Cash? Lunch! WIN win zebra"}, label="spam").words
    expected = {"win": 2 * log2(18 / 7), "lunch": log2(3 / 7), "cash": log2(12 / 7)}
    assert list(words) == ["text"]
    assert list(words["text"]) == list(expected)
    assert dict(words["text"]) == pytest.approx(expected)


@pytest.mark.parametrize("base", [2, 10])
@pytest.mark.parametrize("text", ["win lunch win today", "zebra", "", None])
def test_the_words_sum_to_their_column(text, base):
    why = MODEL.explain({" Text": text, "title": "notes win", "sky": "a"}, base=base)
    sums = {name: sum(words.values()) for name, words in why.words.items()}
    assert sums == pytest.approx({name: why.weights[name] for name in KINDS})


def test_a_word_that_rules_a_label_out_has_infinite_weight():
    model = fit_naive_bayes(MAIL, ["spam", "ham"], 0, kinds=KINDS)
    assert model.explain({"text": "win"}).words == {"text": {"win": inf}}


def test_a_long_text_shows_its_strongest_words_and_the_sum_of_the_rest():
    text = " ".join(f"w{i} " * i for i in range(1, 14))
    model = fit_naive_bayes({"<b>": [text, "other"]}, ["spam", "ham"], kinds=Kind.WORDS)
    why = model.explain({"<b>": text})
    words, lines = list(why.words["<b>"].items()), str(why).splitlines()
    assert [line.split()[1] for line in lines[3:13]] == [word for word, _ in words[:10]]
    assert lines[13].split()[1:] == ["(3", "more)", f"{sum(w for _, w in words[10:]):+.3g}"]
    assert "&lt;b&gt;: w13" in why._repr_html_()


def test_two_impossible_labels_have_no_odds():
    model = fit_naive_bayes({"text": ["x y", "x", "y"]}, list("abc"), kinds=Kind.WORDS, smoothing=0)
    with pytest.raises(ImpossibleEvidence, match="rules out both 'b' and 'c'"):
        model.explain({"text": "x y"}, label="b", against="c")
