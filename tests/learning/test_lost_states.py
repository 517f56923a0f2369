"""A state that a table's library changed or lost is found again, or refused."""

import datetime
import enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx  # noqa: PT013

import bayesfold as bf
from bayesfold import learning as bl
from bayesfold import network as bn

A = bn.rv(bf.weighted({1: 0.2, None: 0.8}), name="a")
NET = bn.network(bn.rv(lambda a: bf.bernoulli(0.9 if a else 0.1), A, name="b"))


class Colour(enum.Enum):
    R = "red"
    G = "green"


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_simulated_none_survives_a_frame(frame):
    worlds = bn.simulate(NET, 1000, rng=0)
    table = bl.to_frame(worlds, frame)
    assert len(bn.fit_network({"b": ["a"]}, table).model["a"].states) == 2
    expected = [0.9 if a else 0.1 for a in worlds["a"]]
    assert list(bn.query_rows(NET, "b", table).column(True)) == approx(expected)


def test_a_drawn_none_is_the_state_that_a_file_calls_none(tmp_path):
    bn.write_network(NET, tmp_path / "n.bif")
    back, worlds = bn.read_network(tmp_path / "n.bif"), bn.simulate(NET, 50, rng=0)
    expected = [0.9 if a else 0.1 for a in worlds["a"]]
    assert list(bn.query_rows(back, "b", worlds).column(True)) == approx(expected)


@pytest.mark.parametrize(
    ("state", "other", "cell"),
    [
        (Colour.R, Colour.G, "red"),
        (Colour.R, Colour.G, "Colour.R"),
        ("red", "green", Colour.R),
        (1 / 3, 0.5, np.float32(1 / 3)),
        (datetime.time(9), datetime.time(10), "09:00:00.000000000"),
    ],
)
def test_a_state_in_another_form_is_not_an_unseen_value(state, other, cell):
    model = bl.fit_naive_bayes({"x": [state, other]}, ["a", "b"], kinds=bl.Kind.CATEGORY)
    with pytest.raises(bf.UnknownName, match="may or may not mean"):
        model({"x": cell})


def test_rows_spell_a_key_alike():
    with pytest.raises(bf.InvalidInput, match="'sky' and others 'Sky'"):
        bl.fit_naive_bayes([{"sky": "sun"}, {"Sky": "rain"}], ["a", "b"])


def test_the_labels_own_column_is_no_feature():
    arrow = pa.table({"sky": ["sun", "rain"], "go": ["y", "n"]})
    numbered = pd.DataFrame([["sun", "y"], ["rain", "n"]])
    assert list(bl.fit_naive_bayes(arrow, arrow["go"]).kinds) == ["sky"]
    assert list(bl.fit_naive_bayes(numbered, numbered[1]).kinds) == [0]


def test_a_renamed_feature_is_told_from_another_word():
    days = {"date": ["mon", "tue"], "sky": ["sun", "rain"], "late": ["y", "n"]}
    model = bl.fit_naive_bayes(days, "late")
    assert model({"sky": "sun", "late": "y"}) == model({"sky": "sun"})
    with pytest.raises(bf.UnknownName, match="date_right"):
        model({"sky": "sun", "date_right": "mon"})


def test_codes_that_read_as_numbers_are_states_if_they_recur():
    codes = [f"{250 + i}.1" for i in range(25)]
    assert list(bn.fit_network({"x": []}, {"x": codes * 100}).model["x"].states) == codes
