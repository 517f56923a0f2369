"""Each operation against plain fractions, on hard weights and both sides of every size switch."""

import itertools
import math
from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_matches, fractions, hard_floats, normalised, weight_maps

import bayesfold as bf

small = st.one_of(weight_maps(hard_floats), weight_maps(fractions))
long = st.lists(hard_floats, min_size=45, max_size=50).filter(any).map(lambda w: dict(enumerate(w)))
any_size = st.one_of(small, long)


def both(weights):
    return bf.weighted(weights), normalised(weights.items())


def worlds(twins):
    for picks in itertools.product(*(twin.items() for twin in twins)):
        yield tuple(x for x, _ in picks), math.prod(p for _, p in picks)


@given(any_size)
def test_weighted_map_and_given(weights):
    d, twin = both(weights)
    assert_matches(d, twin)
    assert_matches(d.map(lambda x: x % 3), normalised((x % 3, p) for x, p in twin.items()))
    parity = min(twin, key=twin.get) % 2
    kept = normalised((x, p) for x, p in twin.items() if x % 2 == parity)
    assert_matches(d.given(lambda x: x % 2 == parity), kept)


@given(any_size, st.lists(any_size, min_size=2, max_size=2))
def test_bind(weights, rows):
    (d, twin), (dists, twins) = both(weights), zip(*map(both, rows))
    paths = ((y, p * q) for x, p in twin.items() for y, q in twins[x % 2].items())
    assert_matches(d.bind(lambda x: dists[x % 2]), normalised(paths))


@pytest.mark.parametrize("exact", [False, True])
def test_a_bind_too_wide_to_hold_at_once(exact):
    inner = [bf.uniform(range(k, k + 8000), exact=exact) for k in (2, 0, 1)]
    outer = bf.weighted({x: F(x + 1) if exact else x + 1 for x in range(300)})
    result = outer.bind(lambda x: inner[x // 100])
    shares = [sum(range(100 * i + 1, 100 * i + 101)) for i in range(3)]
    twin = normalised((y, share) for d, share in zip(inner, shares) for y in d.support)
    assert list(result.support) == list(twin)
    assert_matches(result, twin)


@given(any_size, small)
def test_product_and_marginals(first, second):
    (a, twin_a), (b, twin_b) = both(first), both(second)
    j = bf.product(a, b)
    assert_matches(j, dict(worlds([twin_a, twin_b])))
    assert bf.independent(j)
    assert bf.mutual_information(j) == pytest.approx(0, abs=1e-9)
    gone = j.support[0]
    if len(j.support) > 1:
        rest = j.given(lambda pair: pair != gone)
        twin = normalised((w, p) for w, p in worlds([twin_a, twin_b]) if w != gone)
        assert_matches(rest, twin)
        for axis, marginal in enumerate(bf.marginals(rest)):
            expected = normalised((w[axis], p) for w, p in twin.items())
            assert_matches(marginal, expected)
            assert list(marginal.support) == list(expected)


@given(any_size, st.lists(hard_floats, min_size=3, max_size=3), st.integers(1, 20))
def test_posterior_and_evidence(weights, values, times):
    prior, twin = both(weights)
    lik = bf.Likelihood(lambda h: values[h % 3]) ** times
    terms = {h: p * F(values[h % 3]) ** times for h, p in twin.items()}
    if not (total := sum(terms.values())):
        assert bf.log_evidence(prior, lik) == -math.inf
        with pytest.raises(bf.ImpossibleEvidence):
            bf.posterior(prior, lik)
    else:
        assert_matches(bf.posterior(prior, lik), normalised(terms.items()))
        expected = math.log(total.numerator) - math.log(total.denominator)
        assert bf.log_evidence(prior, lik) == pytest.approx(expected, abs=1e-9)


@given(small, st.integers(0, 4), st.sampled_from([1, 3, 1000, F(1, 3)]))
def test_sum_of(weights, n, stretch):
    d, twin = both({x * stretch + (x == 6): w for x, w in weights.items()})
    assert_matches(bf.sum_of(d, n), normalised((sum(w), p) for w, p in worlds([twin] * n)))


def test_a_long_sum_of_floats_matches_the_exact_one():
    weights = {0: F(1, 1000), 1: F(1, 2), 3: F(1, 7)}
    exact = bf.sum_of(bf.weighted(weights), 700)
    rounded = bf.sum_of(bf.weighted({x: float(w) for x, w in weights.items()}), 700)
    assert_matches(rounded, {x: exact.fraction(x) for x in exact.support})


def test_sums_of_decimals_meet():
    assert bf.sum_of(bf.uniform([0.0, 0.1, 0.2, 0.3]), 2)(0.3) == 0.25


@given(st.lists(small, min_size=1, max_size=4))
def test_maximum_and_best_of(several):
    dists, twins = zip(*map(both, several))
    assert_matches(bf.maximum(*dists), normalised((max(w), p) for w, p in worlds(twins)))
    shares = ((i, p / w.count(x)) for w, p in worlds(twins) for i, x in enumerate(w) if x == max(w))
    assert_matches(bf.best_of(dict(enumerate(dists))), normalised(shares))


@given(weight_maps(fractions), st.integers(0, 20), st.booleans())
def test_quantile_and_hdi(weights, twentieths, exact):
    twin, q = normalised(weights.items()), F(twentieths, 20)
    d = bf.weighted(weights if exact else {x: float(w) for x, w in weights.items()})

    def mass(low, high):
        return sum(p for x, p in twin.items() if low <= x <= high)

    assert bf.quantile(d, float(q)) == min(x for x in twin if mass(-99, x) >= q)
    enough = [(a, b) for a in twin for b in twin if a <= b and mass(a, b) >= q]
    assert bf.hdi(d, float(q)) == min(enough, key=lambda ab: (ab[1] - ab[0], -mass(*ab), ab))


@given(any_size)
def test_moments_and_entropy(weights):
    d, twin = both(weights)
    centre = sum(x * p for x, p in twin.items())
    assert bf.mean(d) == pytest.approx(float(centre), abs=1e-12)
    spread = sum((x - centre) ** 2 * p for x, p in twin.items())
    assert bf.variance(d) == pytest.approx(float(spread), abs=1e-10)
    bits = -sum(float(p) * math.log2(p) for p in twin.values() if p > 1e-300)
    assert bf.entropy(d) == pytest.approx(bits, abs=1e-10)


def test_a_faint_weight_on_a_vast_value_still_counts():
    assert bf.mean(bf.weighted({0: 10**500, 10**500: 1})) == pytest.approx(1)


@given(
    st.lists(
        weight_maps(st.one_of(fractions, hard_floats), st.integers(0, 3)), min_size=3, max_size=3
    )
)
def test_until_solves_the_linear_equations(rows):
    # States 0 to 2 move by their rows, or with the same weight to an end of their own.
    given = [row | {10 + i: max(row.values())} for i, row in enumerate(rows)]
    dists, twins = zip(*map(both, given))
    ends = [3, 10, 11, 12]
    system = [
        [(i == j) - t.get(j, 0) for j in range(3)] + [t.get(e, 0) for e in ends]
        for i, t in enumerate(twins)
    ]
    for i in range(3):
        system[i] = [F(v) / system[i][i] for v in system[i]]
        for j in {0, 1, 2} - {i}:
            system[j] = [v - system[j][i] * w for v, w in zip(system[j], system[i])]
    end = bf.until(bf.certainly(0), dists.__getitem__, lambda s: s > 2)
    assert_matches(end, normalised(zip(ends, system[0][3:])))


def test_until_on_a_dense_chain():
    moves = np.random.default_rng(0).dirichlet(np.ones(62), 60)
    end = bf.until(
        bf.certainly(0), lambda s: bf.weighted(dict(enumerate(moves[s]))), lambda s: s > 59
    )
    assert [end(60), end(61)] == pytest.approx(
        np.linalg.solve(np.eye(60) - moves[:, :60], moves[:, 60:])[0]
    )


def test_until_keeps_a_faint_ending():
    def bet(x):
        return bf.weighted({x - 1: 0.9, x + 1: 0.1})

    end = bf.until(bf.certainly(1), bet, lambda x: x in (0, 2000))
    assert end.log_prob(2000) == pytest.approx(math.log(8) - 2000 * math.log(9))


@pytest.mark.parametrize("n", [0, 3, 500])
def test_after_is_repeated_bind_with_one_call_for_each_state(n):
    calls = []

    def step(s):
        calls.append(s)
        return bf.weighted({(s + 1) % 3: F(1, 3), s: F(s + 1)})

    result, d = bf.after(bf.certainly(0), step, n), bf.certainly(0)
    assert len(calls) == len(set(calls))
    for _ in range(n):
        d = d.bind(step)
    assert result == d


@pytest.mark.parametrize(("size", "n"), [(3, 50), (3, 50_000), (300, 50_000)])
def test_sample_is_the_inverse_cdf_of_uniform_numbers(size, n):
    d = bf.weighted(dict(enumerate(np.random.default_rng(size).dirichlet([0.3] * size))))
    assert bf.sample(d, n, 7) == list(map(bf.inverse_cdf(d), np.random.default_rng(7).random(n)))


@pytest.mark.parametrize("size", [8192, 8193, 70_000])
@pytest.mark.parametrize("kind", ["measured", "rounded", "repeats only later", "whole"])
def test_a_long_array_is_scored_as_its_items_are(kind, size):
    xs = np.random.default_rng(0).normal(size=size)
    if kind == "repeats only later":
        xs[3000:] = 0.5
    xs = {"rounded": xs.round(1), "whole": np.arange(size)[::-1]}.get(kind, xs)
    truth = math.fsum(-((x - 1) ** 2) / 8 - math.log(8 * math.pi) / 2 for x in xs.tolist())
    lik = bf.likelihoods(lambda m: bf.normal(m, 2), xs)
    xs[:] = 7  # the likelihood has its own copy
    assert lik.log(1) == pytest.approx(truth, rel=1e-12)
