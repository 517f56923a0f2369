"""Every `limit=` must be a number."""

import pytest

import bayesfold as bf
from bayesfold import network as bn
from bayesfold import sequences as bs

COIN = bn.rv(bf.bernoulli(0.5))


@pytest.mark.parametrize("limit", [None, "9", float("nan")])
@pytest.mark.parametrize(
    "job",
    [
        lambda limit: bf.uniform(range(9), limit=limit),
        lambda limit: bf.sum_of(bf.uniform([1, 2], exact=True), 9, limit=limit),
        lambda limit: bf.until(bf.certainly(0), lambda n: bf.certainly(n + 1), bool, limit=limit),
        lambda limit: bn.rv(bf.certainly, COIN, limit=limit),
        lambda limit: bn.query(COIN, limit=limit),
        lambda limit: bn.read_network("any.bif", limit=limit),
        lambda limit: bs.read_fasta(__file__, limit=limit),
    ],
)
def test_a_limit_that_is_no_number_is_named(job, limit):
    with pytest.raises(bf.WrongType, match="limit="):
        job(limit)


@pytest.mark.parametrize("xs", [range(3), [0, 1, 2], "abc", range(99)])
def test_uniform_keeps_to_its_limit_however_few_the_items(xs):
    with pytest.raises(bf.TooLarge):
        bf.uniform(xs, limit=2)
