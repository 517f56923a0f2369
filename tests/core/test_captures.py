# ruff: noqa: B023
"""A function that reads a loop's variable would score every observation with the last value."""

import math
import operator
import pickle
from fractions import Fraction
from functools import partial, reduce

import numpy as np
import pytest
from toolz import pipe

import bayesfold as bf

PRIOR, POINTS = bf.uniform([1, 2, 3]), [(1.0, 2.0), (2.0, 4.0), (9.0, 18.0)]
TRUTH = bf.weighted({m: math.exp(-sum((y - m * x) ** 2 for x, y in POINTS) / 2) for m in (1, 2, 3)})
late = partial(pytest.raises, bf.InvalidInput, match="the variable x has changed since a")


@pytest.mark.parametrize(
    "make",
    [
        lambda f: bf.likelihood(f, 1.0),
        lambda f: bf.likelihoods(partial(f), [1.0, 2.0]),
        lambda f: bf.likelihood(bf.star(f), 1.0) ** 2,
        lambda f: bf.censored(f, 0, 1) * bf.Likelihood(abs),
        lambda f: bf.Likelihood(abs) * bf.Likelihood(bf.Likelihood(f)),
        bf.Likelihood.from_log,
        bf.Likelihood.from_log_array,
    ],
)
def test_every_use_of_every_kind_of_likelihood_notices(make):
    first, _ = [make(lambda m: bf.normal(m * x, 1)) for x in (1, 2)]
    for use in (lambda lik: lik(1), lambda lik: lik * lik, partial(bf.posterior, PRIOR)):
        with late():
            use(first)
    with late():
        pickle.dumps(first)


def test_a_fold_and_a_pipeline_notice():
    with late():
        reduce(operator.mul, (bf.likelihood(lambda m: bf.normal(m * x, 1), y) for x, y in POINTS))
    with late():
        pipe(PRIOR, *(bf.observe(lambda m: bf.normal(m * x, 1), [y]) for x, y in POINTS))


@pytest.mark.parametrize("mean", ["m * x", "sum(m * x for _ in [0])"])
def test_a_script_notices(mean):
    script = f"for x, y in points: lik *= bf.likelihood(lambda m: bf.normal({mean}, 1), y)"
    with late():
        exec(script, {"bf": bf, "points": POINTS, "lik": bf.Likelihood(abs)})


def test_bound_variables_and_updates_in_turn_are_right():
    parts = (bf.likelihood(lambda m, x=x: bf.normal(m * x, 1), y) for x, y in POINTS)
    assert bf.posterior(PRIOR, reduce(operator.mul, parts)).isclose(TRUTH, abs_tol=0)
    belief = PRIOR
    for x, y in POINTS:
        belief = bf.posterior(belief, bf.likelihood(lambda m: bf.normal(m * x, 1), y))
    assert belief.isclose(TRUTH, abs_tol=0)


def test_an_equal_value_a_later_name_and_a_function_s_own_counter_are_no_change():
    scale, calls = float("2"), 0

    def weight(h):
        nonlocal calls
        calls += 1
        return h * scale + later

    lik = bf.Likelihood(weight)
    scale, later = float("2"), 1
    assert (lik(1), lik(2), calls) == (3, 5, 2)


@pytest.mark.parametrize(
    "make", [np.int64, Fraction, range, np.ones, lambda n: (n, [n]), lambda n: {"a": np.full(2, n)}]
)
def test_data_that_are_made_again_are_no_change(make):
    x = make(2)
    lik = bf.Likelihood(lambda h: h * len([x]))
    x = make(2)
    assert lik(3) == 3
    x = make(3)
    with late():
        lik(3)


def test_a_variable_that_a_helper_reads_is_noticed():
    def line(m):
        return m * x if m < 9 else centre(0)

    def centre(m):
        return line(m)

    liks = []
    for x, y in POINTS:  # noqa: B007
        liks.append(bf.likelihood(lambda m: bf.normal(centre(m), 1), y))
    with late():
        liks[0] * liks[1]


def test_what_a_helper_fills_in_and_an_equal_law_are_no_change():
    scale, noise = None, bf.normal(0, 1)

    def load():
        nonlocal scale
        scale = 2
        return 0

    lik = bf.Likelihood(lambda h: load() + h * scale * noise(0))
    noise = bf.normal(0, 1)
    assert lik(1) == lik(1) == pytest.approx(2 * noise(0))
