"""The monad and Bayes' rule, against lea, empiricaldist, icepool and NumPy."""

import operator
import sys
from fractions import Fraction
from functools import partial, reduce

import icepool
import lea
import numpy as np
from empiricaldist import Pmf
from harness import Job, fresh_python

import bayesfold as bf
from bayesfold.maia import Action, Attitude

TENTHS = dict(zip(Attitude, [(6, 2, 2), (2, 6, 2), (4, 3, 3)]))
SEEN = [Action.SMILE, Action.SMILE, Action.CRY, Action.SMILE, Action.LOOK_SILLY]
MANY = [list(Action)[i] for i in np.random.default_rng(0).choice(3, 1000, p=[0.5, 0.27, 0.23])]


def rows(exact):
    tenth = (lambda n: Fraction(n, 10)) if exact else (lambda n: n / 10)
    return {h: dict(zip(Action, map(tenth, row))) for h, row in TENTHS.items()}


def our_maia(table, seen, exact, one_by_one):
    model, belief = bf.table(table), bf.uniform(Attitude, exact=exact)
    if one_by_one:
        for x in seen:
            belief = bf.posterior(belief, bf.likelihood(model, x))
    else:
        belief = bf.posterior(belief, bf.likelihoods(model, seen))
    return [belief(h) for h in Attitude]


def lea_maia(table, seen, exact):
    kind = "r" if exact else "x"
    model = {h: lea.pmf(row, prob_type=kind, sorting=False) for h, row in table.items()}
    third = Fraction(1, 3) if exact else 1 / 3
    belief = lea.pmf(dict.fromkeys(Attitude, third), prob_type=kind, sorting=False)
    for x in seen:
        belief = belief.given(belief.switch(model) == x).new(sorting=False)
    return [belief.p(h) for h in Attitude]


def pmf_maia(table, seen):
    columns = {x: np.array([table[h][x] for h in Attitude]) for x in Action}
    belief = Pmf(1 / 3, list(Attitude))
    for x in seen:
        belief *= columns[x]
        belief.normalize()
    return belief.ps


def numpy_maia(table, seen):
    columns = {x: np.array([row[x] for row in table.values()]) for x in Action}
    belief = np.full(3, 1 / 3)
    for x in seen:
        belief = belief * columns[x]
        belief /= belief.sum()
    return belief


def small_models():
    """Each from its definition to one number, by us and by lea."""
    rates = {"ill": {"+": 0.9, "-": 0.1}, "well": {"+": 0.05, "-": 0.95}}
    prior, sides, rolls = {"ill": 0.01, "well": 0.99}, [4, 6, 8, 12, 20], [6, 4, 8]

    def our_test():
        return bf.posterior(bf.weighted(prior), bf.likelihood(bf.table(rates), "+"))("ill")

    def lea_test():
        state = lea.pmf(prior)
        result = state.switch({h: lea.pmf(row) for h, row in rates.items()})
        return state.given(result == "+").p("ill")

    def our_alarm():
        rang = bf.likelihood(lambda theft: bf.bernoulli(0.9 if theft else 0.05), True)
        return bf.posterior(bf.bernoulli(0.01), rang)(True)

    def lea_alarm():
        theft = lea.event(0.01)
        return lea.P(theft.given(lea.if_(theft, lea.event(0.9), lea.event(0.05))))

    def our_die():
        seen = bf.likelihoods(lambda n: bf.uniform(range(1, n + 1)), rolls)
        return bf.posterior(bf.uniform(sides), seen)(8)

    def lea_die():
        die, faces = lea.vals(*sides), {n: lea.interval(1, n) for n in sides}
        for x in rolls:
            die = die.given(die.switch(faces) == x).new()
        return die.p(8)

    def our_pair():
        die = bf.uniform(range(1, 7))
        return bf.product(die, die).given(lambda p: p[0] + p[1] == 8).prob(lambda p: p[0] == 3)

    def lea_pair():
        die = lea.interval(1, 6)
        return die.given(die + die.new() == 8).p(3)

    yield "A medical test", our_test, lea_test
    yield "An alarm", our_alarm, lea_alarm
    yield "Which die", our_die, lea_die
    yield "Two dice, given their sum", our_pair, lea_pair


def our_walk(exact):
    d = bf.certainly(0)
    for _ in range(200):
        d = d.bind(lambda x: bf.uniform([x - 1, x + 1], exact=exact))
    return d(10)


def lea_walk(exact):
    half, kind = (Fraction(1, 2), "r") if exact else (0.5, "x")
    d = lea.pmf({0: 2 * half}, prob_type=kind)
    for _ in range(200):
        d = d.switch_func(lambda x: lea.pmf({x - 1: half, x + 1: half}, prob_type=kind)).new()
    return d.p(10)


def icepool_walk():
    d = icepool.Die([0])
    for _ in range(200):
        d = d.map(lambda x: icepool.Die([x - 1, x + 1]))
    return d.probability(10)


def numpy_walk():
    return reduce(np.convolve, [[0.5, 0, 0.5]] * 200)[200 + 10]


def by_squaring(p, n):
    """The n-fold convolution. Unlike ours, its tails underflow."""
    if n == 1:
        return p
    half = by_squaring(p, n // 2)
    return np.convolve(np.convolve(half, half), p) if n % 2 else np.convolve(half, half)


def dice(n, exact):
    at = n * 7 // 2
    sixth, kind = (Fraction(1, 6), "r") if exact else (1 / 6, "x")
    peers = {
        "lea": lambda: lea.pmf(dict.fromkeys(range(1, 7), sixth), prob_type=kind).times(n).p(at)
    }
    faces = np.full(6, 1 / 6)
    plain = {
        "a fold of `convolve`": lambda: reduce(np.convolve, [faces] * n)[at - n],
        "`convolve` by squaring": lambda: by_squaring(faces, n)[at - n],
    }
    if exact:
        plain = {}
        peers["icepool"] = lambda: (n @ icepool.Die(range(1, 7))).probability(at)
        if n > 100:
            del peers["lea"]  # it takes minutes
    else:
        die = Pmf.from_seq(range(1, 7))
        peers["empiricaldist"] = lambda: reduce(Pmf.add_dist, [die] * n)[at]
    return Job(
        f"The sum of {n:,} dice" + ", in fractions" * exact,
        lambda: bf.sum_of(bf.uniform(range(1, 7), exact=exact), n)(at),
        peers,
        goal=2 if exact else 15,
        plain=plain,
    )


def draws(size, goal):
    p = np.random.default_rng(1).dirichlet(np.ones(size))
    d, values = bf.weighted(dict(enumerate(p.tolist()))), np.arange(size)
    return Job(
        f"A million draws from {size:,} integers",
        lambda: np.asarray(bf.sample(d, 10**6, 0)),
        {"NumPy": lambda: np.random.default_rng(0).choice(values, 10**6, p=p)},
        goal=goal,
        agree=np.array_equal,
    )


def jobs():
    sys.setrecursionlimit(10_000)  # icepool recurses once for each die
    for exact in (False, True):
        table, suffix = rows(exact), ", in fractions" * exact
        for name, seen in [("Maia from scratch", SEEN), ("1,000 single updates", MANY)]:
            peers = {"lea": partial(lea_maia, table, seen, exact)}
            plain = {} if exact else {"arrays": partial(numpy_maia, table, seen)}
            if not exact:
                peers["empiricaldist"] = partial(pmf_maia, table, seen)
            ours = partial(our_maia, table, seen, exact, seen is MANY)
            yield Job(name + suffix, ours, peers, goal=2 if exact else 5, plain=plain)
        peers = {"lea": partial(lea_walk, exact), "icepool": icepool_walk}
        plain = {} if exact else {"a fold of `convolve`": numpy_walk}
        name = "A 200-step walk, bind by bind" + suffix
        yield Job(name, partial(our_walk, exact), peers, plain=plain)
        yield dice(100, exact)
        yield dice(1000, exact)
    for name, ours, theirs in small_models():
        yield Job(f"{name}, from scratch", ours, {"lea": theirs}, 5, group="Small models")
    yield draws(3, goal=2)
    yield draws(10_000, goal=3)
    maia = """
import sys
from bayesfold import observe, predict, uniform
from bayesfold.maia import Action, Attitude, maia
uniform(Attitude).pipe(observe(maia, [Action.SMILE] * 7)).pipe(predict(maia))
assert not {"scipy", "numba", "matplotlib"} & sys.modules.keys()
"""
    peers = {"`import numpy`": fresh_python("import numpy")}
    yield Job("Start Python, import, run Maia", fresh_python(maia), peers, 0.4, operator.eq)
