"""Averages and divergences under laws with no table: right, or refused."""

import itertools
import math

import mpmath as mp
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import bayesfold as bf

SHAPES = [0.05, 1, 30]
HUMPS = bf.mixture([(1, bf.normal(0, 1)), (1, bf.normal(90, 1e-3))])


def nats(p, q):
    return bf.kl_divergence(p, q, base=math.e)


@pytest.mark.parametrize(("a", "b"), list(itertools.product(SHAPES, repeat=2)))
def test_divergences_of_betas_and_gammas(a, b):
    for c, d in itertools.product(SHAPES, repeat=2):
        logs = [mp.digamma(x) - mp.digamma(a + b) for x in (a, b)]
        betas = mp.log(mp.beta(c, d) / mp.beta(a, b)) + (a - c) * logs[0] + (b - d) * logs[1]
        assert nats(bf.beta(a, b), bf.beta(c, d)) == approx(float(betas), abs=1e-12)
        by_integration = nats(bf.gamma(a, rate=b), bf.from_scipy(stats.gamma(c, scale=1 / d)))
        assert nats(bf.gamma(a, rate=b), bf.gamma(c, rate=d)) == approx(
            by_integration, rel=1e-9, abs=1e-9
        )


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        (lambda: nats(bf.gamma(0.01, rate=1), bf.exponential(1)), 94.95579672524798),
        (lambda: nats(bf.beta(2, 0.1), bf.continuous_uniform(0, 1)), -stats.beta(2, 0.1).entropy()),
        (
            lambda: nats(bf.normal(1, 2), bf.normal(0, 3)),
            nats(bf.lognormal(1, 2), bf.lognormal(0, 3)),
        ),
        (lambda: nats(bf.poisson(1e6), bf.poisson(1.001e6)), 1000 - 1e6 * math.log(1.001)),
        (lambda: nats(bf.normal(1, 1), bf.mixture([(1, bf.normal(1, 1))] * 2)) + 1, 1),
        (
            lambda: bf.expectation(bf.normal(0, 1), lambda x: 0.3 < x < 0.30001),
            bf.normal(0, 1).between(0.3, 0.30001),
        ),
        (
            lambda: bf.expectation(bf.normal(0, 1), lambda x: x + (0.3 < x < 0.301)),
            bf.normal(0, 1).between(0.3, 0.301),
        ),
        (lambda: bf.expectation(bf.normal(0, 1), lambda x: x > 20), stats.norm.sf(20)),
        (lambda: bf.expectation(bf.normal(0, 15), math.exp), math.exp(15**2 / 2)),
        (lambda: bf.expectation(bf.beta(0.005, 0.02), lambda x: x * x), 0.2 * 1.005 / 1.025),
        (lambda: bf.expectation(bf.student_t(2.2, 0, 1), lambda x: x * x), 11),
        (lambda: bf.expectation(bf.exponential(1), math.log), -0.5772156649015329),
        (lambda: bf.expectation(HUMPS, lambda x: x > 60), 0.5),
        (lambda: bf.expectation(bf.geometric(1e-9), float), 1e9),
        (lambda: bf.expectation(bf.poisson(1e6), lambda n: n % 2), 0.5),
        (lambda: bf.expectation(bf.poisson(3), lambda n: n < 0), 0),
        (lambda: bf.entropy(bf.geometric(1e-9), base=math.e), 1 - math.log(1e-9)),
        (lambda: bf.entropy(bf.poisson(1e10)), math.log2(2 * math.pi * math.e * 1e10) / 2),
        (lambda: bf.entropy(bf.poisson(1e17)), math.log2(2 * math.pi * math.e * 1e17) / 2),
    ],
)
def test_known_averages(call, answer):
    assert call() == approx(answer, rel=1e-7, abs=0)


@pytest.mark.parametrize(
    ("law", "f", "says"),
    [
        (bf.normal(0, 1), lambda x: 0.3 < x < 0.3 + 1e-12, "use between"),
        (bf.student_t(1, 0, 1), float, "does not converge"),
        (bf.student_t(2, 0, 1), lambda x: x * x, "does not converge"),
        (bf.exponential(1), lambda x: 1 / x, "does not converge"),
        (bf.beta(2, 0.05), lambda x: math.log(1 - x), "does not converge"),
        (bf.normal(0, 1), lambda x: math.nan, "does not converge"),
    ],
)
def test_an_average_that_cannot_be_trusted_is_refused(law, f, says):
    with pytest.raises(bf.InvalidInput, match=says):
        bf.expectation(law, f)
