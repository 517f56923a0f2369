"""Tables whose rows are made on demand, and `best_of` among many."""

import pickle
from fractions import Fraction
from math import log, nan

import numpy as np
import pytest

import bayesfold as bf


@pytest.mark.parametrize("size", [3, 50])
@pytest.mark.parametrize("one", [1.0, Fraction(1)])
def test_a_table_is_its_rows_as_they_were_given(size, one):
    rows = {i: {"a": one * i / size, "b": 1 - one * i / size} for i in range(size)}
    expected, model = {i: bf.weighted(row) for i, row in rows.items()}, bf.table(rows)
    rows[1]["a"] = 0.9
    assert model(1) is model(1)
    assert dict(model.rows) == model.rows.copy() == expected
    assert str(model.rows) == str(expected)
    for twin in (bf.table(expected), bf.Table(expected), pickle.loads(pickle.dumps(model))):
        assert (twin, hash(twin)) == (model, hash(model))
    with pytest.raises(bf.UnknownName, match="no row"):
        model(-1)


@pytest.mark.parametrize(
    "row", [{}, {0: 0.5}, {0: 1.5, 1: -0.5}, {0: 1, 1: nan}, {nan: 1}, {0: "1"}, {0: 1.01, 1: 0.02}]
)
def test_a_bad_row_among_many_is_refused_at_once(row):
    with pytest.raises(bf.InvalidDistribution, match="row for 'bad'"):
        bf.table({i: {0: 1} for i in range(50)} | {"bad": row})


@pytest.mark.parametrize("exact", [False, True])
def test_conditional_gathers_scattered_pairs(exact):
    j = bf.uniform([(i % 7, i // 3) for i in range(200)] + [(3, 1)], exact=exact)
    model = pickle.loads(pickle.dumps(bf.conditional(j)))
    assert list(model.rows) == list(range(7))
    assert str(bf.conditional(j).rows) == str(model.rows)
    for a, row in model.rows.items():
        assert row.isclose(j.given(lambda pair, a=a: pair[0] == a).map(lambda pair: pair[1]))
        assert row.exact == exact


@pytest.mark.parametrize("arms", [2, 9, 64, 150])
@pytest.mark.parametrize("top", [1, 30, 10**6])
def test_best_of_floats_agrees_with_fractions(arms, top):
    counts = np.random.default_rng(arms).integers(1, 9, (arms, 3)) * [1, 1, top]
    rows = [dict(enumerate(row)) for row in counts.tolist()] + [{1: 1}]
    floats = bf.best_of({i: bf.weighted(row) for i, row in enumerate(rows)})
    exact = bf.best_of(
        {i: bf.weighted({x: Fraction(n) for x, n in row.items()}) for i, row in enumerate(rows)}
    )
    for i in range(len(rows)):
        assert floats.log_prob(i) == pytest.approx(exact.log_prob(i), abs=1e-11)


def test_a_thousand_sure_ties_share_the_win():
    coin = bf.uniform([0.0, 1.0])
    arms = dict.fromkeys(range(1000), bf.weighted({1.0: 1.0})) | {"coin": coin}
    assert bf.best_of(arms).log_prob("coin") == pytest.approx(log(0.5 / 1001), abs=1e-12)


def test_exact_best_of_weighs_values_alike_however_many_tie_on_them():
    arms = {i: bf.uniform(range(20), exact=True) for i in range(60)}
    arms[60] = bf.uniform(range(100), exact=True)
    # The wide die wins outright above 19, and is otherwise one of 61 equals.
    assert bf.best_of(arms).fraction(60) == Fraction(4, 5) + Fraction(1, 5 * 61)
