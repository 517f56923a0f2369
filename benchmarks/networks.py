"""Bayes nets against pyAgrum, whose engines are built once and reused, as an expert would."""

import math
import operator
import tempfile
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
import pyagrum as gum
from harness import Job, close, data, fresh_python, unzipped, wanted

from bayesfold import network as bn
from bayesfold.learning import to_frame

# pyAgrum cannot load `child`, and runs out of 8 GB on all the posteriors of `link`.
NAMES = "asia alarm win95pts hailfinder hepar2 andes pathfinder barley diabetes munin link".split()
HEAVY = {"barley", "diabetes", "munin", "link"}
FOLDER = tempfile.TemporaryDirectory()


@cache
def loaded(name):
    path = unzipped(data(f"networks/{name}.bif.gz"), FOLDER.name)
    return path, bn.read_network(path), gum.loadBN(str(path))


def questions(net, count):
    """Targets, each with five other variables observed in a simulated world."""
    rng, worlds = np.random.default_rng(0), bn.simulate(net, count, 0)
    for i in range(count):
        target, *shown = rng.permutation(list(net))[: 1 + min(5, len(net) // 3)].tolist()
        yield target, {name: worlds[name][i] for name in shown}


def said(net, evidence):
    return [net[name].eq(value) for name, value in evidence.items()]


def afresh(net, f):
    """Forget the plans of earlier runs, so that repeating a job never answers from a cache."""

    def run():
        net.graph.engine._plans.clear()
        return f()

    return run


def one_posterior(name):
    _, net, theirs = loaded(name)
    asked = list(questions(net, 10 if name in HEAVY else 100))

    def ours():
        answers = ((t, bn.query(net[t], said(net, evidence))) for t, evidence in asked)
        return [d(net[t].states[0]) for t, d in answers]

    def peer(engine):
        answers = []
        for target, evidence in asked:
            engine.setEvidence(evidence)
            engine.setTargets({target})
            answers.append(engine.posterior(target)[0])
        return answers

    kinds = [gum.LazyPropagation, gum.VariableElimination]
    peers = {kind.__name__: partial(peer, kind(theirs)) for kind in kinds}
    return afresh(net, ours), peers, 10


def all_posteriors(name):
    _, net, theirs = loaded(name)
    asked = [evidence for _, evidence in questions(net, 2 if name in HEAVY else 40)]
    firsts = {name: x.states[0] for name, x in net.items()}

    def ours():
        results = (bn.posteriors(net, said(net, evidence)) for evidence in asked)
        return [result[name](state) for result in results for name, state in firsts.items()]

    def peer(engine):
        answers = []
        for evidence in asked:
            engine.setEvidence(evidence)
            engine.makeInference()
            answers += [engine.posterior(name)[0] for name in firsts]
        return answers

    kinds = [gum.LazyPropagation, gum.ShaferShenoyInference]
    return afresh(net, ours), {kind.__name__: partial(peer, kind(theirs)) for kind in kinds}, 3


def rows(name):
    _, net, theirs = loaded(name)
    target, *shown = np.random.default_rng(0).permutation(list(net)).tolist()
    worlds = to_frame(bn.simulate(net, 20_000, 0), pd.DataFrame)
    frame = worlds[shown[: max(7, len(net) * 2 // 3 if len(net) < 100 else 20)]]
    frame = pd.concat([frame.drop_duplicates(), frame]).head(1000)  # `asia` has too few to differ
    records = frame.to_dict("records")

    def peer(engine):
        engine.setTargets({target})
        answers = []
        for record in records:
            engine.updateEvidence(record)
            answers.append(engine.posterior(target).toarray())
        return answers

    kinds = [gum.LazyPropagation, gum.VariableElimination]
    peers = {kind.__name__: partial(peer, kind(theirs)) for kind in kinds}
    return afresh(net, lambda: np.asarray(bn.query_rows(net, target, frame))), peers, 3


def simulation(name):
    _, net, theirs = loaded(name)
    last = list(net)[-1]

    def ours():
        return (np.asarray(bn.simulate(net, 100_000, 0)[last]) == net[last].states[0]).mean()

    def peer():
        generator = gum.BNDatabaseGenerator(theirs)
        generator.drawSamples(100_000)
        column = generator.varOrderNames().index(last)
        return np.mean([generator.samplesAt(row, column) == 0 for row in range(2000)])

    return ours, {"BNDatabaseGenerator": peer}, 5


def loading(name):
    path = loaded(name)[0]
    peers = {"loadBN": lambda: gum.loadBN(str(path)).size()}
    return lambda: len(bn.read_network(path)), peers, 2


def fitting(name):
    path, net, theirs = loaded(name)
    csv = path.with_suffix(".csv")
    to_frame(bn.simulate(net, 100_000, 0), pd.DataFrame).to_csv(csv, index=False)
    parents = {name: [parent.name for parent in x.parents] for name, x in net.items()}
    root = next(name for name in net if not parents[name])

    def ours():
        frame = pl.read_csv(csv, infer_schema=False)
        return bn.query(bn.fit_network(parents, frame).model[root])(net[root].states[0])

    def peer():
        learner = gum.BNLearner(str(csv), theirs, ["?"])
        learner.useSmoothingPrior(1)
        fitted = learner.learnParameters(theirs.dag())
        return fitted.cpt(root)[0]

    return ours, {"BNLearner": peer}, 2


def with_gaps(name):
    """EM on 5,000 rows, which we run to a far finer tolerance than pyAgrum's 1e-4."""
    path, net, theirs = loaded(name)
    csv, frame = path.with_suffix(".gaps.csv"), to_frame(bn.simulate(net, 5000, 0), pd.DataFrame)
    frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1, "?").to_csv(csv, index=False)
    parents = {name: [parent.name for parent in x.parents] for name, x in net.items()}
    states = {name: x.states for name, x in net.items()}
    roots = [name for name in net if not parents[name]]

    def ours():
        table = pl.read_csv(csv, infer_schema=False, null_values="?")
        fitted = bn.fit_network(parents, table, states=states).model
        return [fitted[root].model(states[root][0]) for root in roots]

    def peer():
        learner = gum.BNLearner(str(csv), theirs, ["?"])
        learner.useSmoothingPrior(1)
        learner.useEM(1e-4)
        fitted = learner.learnParameters(theirs.dag())
        return [fitted.cpt(root)[0] for root in roots]

    return ours, {"BNLearner": peer}, 10


def held_out(name):
    _, net, theirs = loaded(name)
    frame = to_frame(bn.simulate(net, 100_000, 0), pd.DataFrame)

    def peer():
        world = theirs.completeInstantiation()
        order = [world.variable(i) for i in range(world.nbrDim())]
        codes = [pd.Categorical(frame[x.name()], x.labels()).codes for x in order]
        logs = []
        for row in np.transpose(codes).tolist():
            for i, code in enumerate(row):
                world.chgVal(i, code)
            logs.append(theirs.log2JointProbability(world) * math.log(2))
        return logs

    return afresh(net, lambda: bn.log_prob_rows(net, frame)), {"log2JointProbability": peer}, 10


def best_world(name):
    net = loaded(name)[1]
    asked = [said(net, evidence) for _, evidence in questions(net, 2 if name in HEAVY else 40)]

    def asking(answer):
        return afresh(net, lambda: [len(dict(answer(net, given))) for given in asked])

    ours = asking(lambda net, given: bn.most_probable(net, given).values)
    return ours, {"our `posteriors`": asking(bn.posteriors)}, 1


def jobs():
    first = """
from bayesfold import bernoulli
from bayesfold.network import query, rv
rain = rv(bernoulli(0.2))
query(rain, [rv(lambda r: bernoulli(0.9 if r else 0.1), rain).eq(True)])
"""
    peers = {"`import numpy`": fresh_python("import numpy")}
    yield Job("Start Python, import, one query", fresh_python(first), peers, 0.25, operator.eq)
    if not data("networks"):
        return
    bn.posteriors(loaded("link")[1])  # enough work to compile the kernels
    for title, job, names, agree in [
        ("One posterior", one_posterior, NAMES, close(1e-5)),
        ("All posteriors", all_posteriors, NAMES[:-1], close(1e-5)),
        ("1,000 rows", rows, NAMES, close(1e-5)),
        ("100,000 worlds", simulation, NAMES, close(0.05)),
        ("Loading", loading, NAMES, operator.eq),
        ("Fitting 100,000 rows from CSV", fitting, NAMES[:5], close(1e-5)),
        ("EM, a tenth of the cells missing", with_gaps, NAMES[:2], close(1e-3)),
        ("Scoring 100,000 rows", held_out, NAMES[:4], close(1e-5)),
        ("Most probable", best_world, NAMES, operator.eq),
    ]:
        for name in names:
            if wanted(f"{title}: {name}"):
                ours, peers, goal = job(name)
                yield Job(f"{title}: {name}", ours, peers, goal, agree, title, traced=False)
