import math
from fractions import Fraction as F
from functools import reduce

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import bayesfold as bf
from bayesfold.maia import Action, Attitude, maia

SMILE, CRY, SILLY = Action
d6 = bf.uniform(range(1, 7), exact=True)
exact_maia = bf.table({h: {x: F(str(p)) for x, p in maia(h).items()} for h in Attitude})


@pytest.mark.parametrize(
    ("seen", "answer"),
    [
        ([SMILE, SMILE, CRY, SMILE, SILLY], [F(9, 16), F(1, 16), F(3, 8)]),
        ([SMILE] * 7, [F(729, 772), F(1, 2316), F(32, 579)]),
    ],
)
def test_maias_attitude(seen, answer):
    exact = bf.posterior(bf.uniform(Attitude, exact=True), bf.likelihoods(exact_maia, seen))
    rounded = bf.posterior(bf.uniform(Attitude), bf.likelihoods(maia, seen))
    assert list(map(exact.fraction, Attitude)) == answer
    assert list(map(rounded, Attitude)) == approx(answer, rel=1e-13)


def test_maias_evidence():
    lik = bf.likelihoods(maia, [SMILE, SMILE, CRY, SMILE, SILLY])
    assert bf.log_evidence(bf.uniform(Attitude), lik) == approx(math.log(16 / 3125))


def test_maias_next_action():
    belief = bf.uniform(Attitude, exact=True).pipe(bf.observe(exact_maia, [SMILE] * 7))
    next_action = belief.pipe(bf.predict(exact_maia))
    assert list(map(next_action.fraction, Action)) == [F(3409, 5790), F(397, 1930), F(119, 579)]


def test_maias_table_is_learned_back_from_simulation():
    pairs = bf.sample(bf.joint(bf.uniform(Attitude), maia), 200_000, 1)
    learned = bf.conditional(bf.empirical(pairs))
    assert all(learned(h).isclose(maia(h), abs_tol=0.01) for h in Attitude)


def test_one_card():
    deck = bf.product(bf.uniform(range(1, 14), exact=True), bf.uniform("CDHS", exact=True))
    assert bf.marginals(deck.given(lambda card: card[1] == "H"))[0].fraction(1) == F(1, 13)
    assert deck.fraction((1, "H")) == F(1, 52)
    assert bf.independent(deck)


def test_marginal_of_a_medical_test():
    j = bf.weighted({("healthy", "+"): 0.1, ("healthy", "-"): 0.8, ("ill", "+"): 0.1})
    assert bf.marginals(j)[0]("healthy") == approx(0.9)


def test_a_flush_drawn_card_by_card():
    def draw(hand):
        left = bf.weighted({suit: F(13 - hand.count(suit)) for suit in "CDHS"})
        return left.map(lambda suit: (*hand, suit))

    hands = reduce(lambda d, _: d.bind(draw), range(5), bf.certainly(()))
    assert hands.map(lambda hand: len(set(hand))).fraction(1) == F(33, 16660)


def test_the_joint_yields_everything():
    model = bf.table({0: {0: 0.2, 1: 0.8}, 1: {0: 0.9, 1: 0.1}})
    j = bf.joint(bf.weighted({0: 0.7, 1: 0.3}), model)
    assert [p for _, p in j.items()] == approx([0.14, 0.56, 0.27, 0.03])
    assert bf.marginals(j)[1](0) == approx(0.41)
    assert j.given(lambda ab: ab[1] == 0)((0, 0)) == approx(14 / 41)


def test_meningitis():
    prior = F(1, 50_000)
    otherwise = (F(1, 20) - prior / 2) / (1 - prior)
    stiff = bf.likelihood(lambda ill: bf.bernoulli(F(1, 2) if ill else otherwise), True)
    assert bf.posterior(bf.bernoulli(prior), stiff).fraction(True) == F(1, 5000) == 10 * prior


def test_monty_hall():
    doors = bf.uniform([1, 2, 3], exact=True)

    def host(car):
        return doors.given(lambda door: door not in (1, car))

    belief = bf.posterior(doors, bf.likelihood(host, 3))
    assert [belief.fraction(door) for door in (1, 2, 3)] == [F(1, 3), F(2, 3), 0]


def test_four_dice_dropping_the_lowest():
    total = bf.collect([d6] * 4).map(lambda dice: sum(dice) - min(dice))
    assert (bf.mean(total), total.fraction(18)) == (15869 / 1296, F(7, 432))


def test_risk():
    def battle(armies):
        a, d = armies

        def losses(rolls):
            pairs = list(zip(*(sorted(roll, reverse=True) for roll in rolls)))
            return a - sum(x <= y for x, y in pairs), d - sum(x > y for x, y in pairs)

        return bf.product(bf.collect([d6] * min(a, 3)), bf.collect([d6] * min(d, 2))).map(losses)

    end = bf.until(bf.certainly((5, 3)), battle, lambda armies: 0 in armies)
    assert end.prob(lambda armies: armies[1] == 0) == approx(0.7693748566490, abs=1e-12)


@pytest.mark.parametrize("exact", [False, True])
def test_gamblers_ruin(exact):
    def bet(x):
        return bf.uniform([x - 1, x + 1], exact=exact)

    end = bf.until(bf.certainly(3), bet, lambda x: x in (0, 10))
    assert end.fraction(10) == F(3, 10) if exact else end(10) == approx(0.3, rel=1e-15)


def test_a_hypothesis_comes_back():
    *_, last = bf.beliefs(bf.uniform([0.25, 0.75]), bf.bernoulli, [True] * 700 + [False] * 700)
    assert (last(0.25), last(0.75)) == approx((0.5, 0.5))


def test_long_evidence_one_way_and_then_the_other():
    model = bf.table({"A": {"a": 0.6, "b": 0.4}, "B": {"a": 0.4, "b": 0.6}})
    prior, seen = bf.uniform("AB"), "a" * 10_000 + "b" * 20_000
    *_, stepwise = bf.beliefs(prior, model, seen)
    for belief in (stepwise, bf.posterior(prior, bf.likelihoods(model, seen))):
        assert belief.log_prob("A") == approx(-4054.651081, abs=1e-6)
    assert bf.log_evidence(prior, bf.likelihoods(model, seen)) == approx(-19380.11294124, abs=1e-7)


def test_the_tails_of_many_dice():
    die = bf.uniform(range(1, 7))
    tail = bf.sum_of(die, 100).prob(lambda total: total >= 590)
    assert tail == approx(7.178300927675e-65, rel=1e-11, abs=0)
    assert bf.sum_of(die, 1000).log_prob(1000) == approx(-1000 * math.log(6), abs=1e-9)


@pytest.mark.parametrize(
    ("weights", "named"),
    [
        ({"a": -1, "b": 2}, "'a'"),
        ({"a": 1, "b": math.nan}, "'b'"),
        ({"a": math.nan, "b": 1}, "'a'"),
        ({"a": math.inf, "b": 1}, "'a'"),
        ({"a": "1", "b": 1}, "'a'"),
        ({"a": F(-1), "b": F(2)}, "'a'"),
        ({"a": 0, "b": 0}, "'a', 'b'"),
        ({}, "no outcomes"),
        ({math.nan: 1}, "nan"),
    ],
)
def test_bad_weights_are_named(weights, named):
    with pytest.raises(bf.InvalidDistribution, match=named):
        bf.weighted(weights)


@pytest.mark.parametrize("weight", [1e308, 5e-324, 10**400])
def test_weights_at_the_edge_of_the_floats(weight):
    assert bf.weighted({"a": weight, "b": weight}) == bf.uniform("ab")


def test_a_table_row_must_sum_to_one_but_for_rounding():
    with pytest.raises(bf.InvalidDistribution, match=r"'h' sums to 0\.9"):
        bf.table({"h": {1: 0.6, 2: 0.2, 3: 0.1}})
    assert bf.table({"h": dict.fromkeys("abc", 0.33)})("h")("a") == approx(1 / 3, rel=1e-15)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("sides", "q", "answer"), [(6, 1, 6), (10, 0.8, 8), (12, 0.5, 6), (6, 0, 1)]
)
def test_quantiles_of_dice(sides, q, answer, exact):
    assert bf.quantile(bf.uniform(range(1, sides + 1), exact=exact), q) == answer


def test_grid_points_are_as_typed():
    assert bf.grid(0, 1, 11)(0.3) == 1 / 11
    assert bf.grid(0.1, 0.9, 801)(0.307) == 1 / 801


def test_inverse_cdf_at_its_ends():
    pick = bf.inverse_cdf(bf.weighted({"never": 0} | dict.fromkeys(range(10), 0.1)))
    assert (pick(0), pick(np.nextafter(1, 0)), pick(1)) == (0, 9, 9)
