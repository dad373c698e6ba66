"""pyAgrum: one engine per query, reused between rows."""

from functools import partial

import numpy as np
import pyagrum as gum

from .job import evidence, likelihood
from .timing import Plan, Setting


def network(net):
    # From arrays, because pyAgrum's readers round to float32.
    bn = gum.BayesNet()
    for v, size in enumerate(net.sizes):
        bn.add(gum.RangeVariable(f"v{v}", "", 0, size - 1), v)
    for v, (parents, table) in enumerate(zip(net.parents, net.tables)):
        for parent in reversed(parents):  # Its first axis varies fastest.
            bn.addArc(parent, v)
        bn.cpt(v).fillWith(table.ravel().tolist())
    return bn


def inference(engine_type, threads, net, tasks, device):
    gum.setNumberOfThreads(threads)
    bn = network(net)
    variables = range(len(net.sizes))

    def compile_plan(kind, target):
        engine = engine_type(bn)
        if kind == "target":
            engine.setTargets({target})

        def posteriors(row):
            if kind != "target":
                engine.setEvidence(row)
            else:
                engine.updateEvidence(row)  # The same variables are observed, so the join tree is kept.
            engine.makeInference()
            if kind == "evidence":
                return [np.log(engine.evidenceProbability())]
            return [engine.posterior(v).toarray() for v in (variables if target is None else [target])]

        def explanation(row):
            engine.setEvidence(row)
            states = engine.mpe().todict(withLabels=False)
            return [states[f"v{v}"] for v in variables]

        def stage(columns, codes):
            rows = evidence(columns, codes)
            if kind == "soft":
                rows = [{v: likelihood(code, net.sizes[v]).tolist() for v, code in row.items()} for row in rows]
            if engine.hardEvidenceNodes() - set(columns):  # Left by an earlier task.
                engine.eraseAllEvidence()
            return lambda: list(map(explanation if kind == "mpe" else posteriors, rows))

        return Plan(stage, lambda rows, n: [np.hstack(row) for row in rows[:n]])

    return compile_plan


def sampler(net, tasks, device):
    bn = network(net)
    generator = gum.BNDatabaseGenerator(bn)
    generator.network = bn  # it only borrows it
    variables = range(bn.size())
    generator.setVarOrder([f"v{v}" for v in variables])

    def unpack(_, n):
        # Cell by cell is the only way out of the generator, so that is left out of a batch's timing.
        return [[generator.samplesAt(row, v) for v in variables] for row in range(n)]

    def one():
        generator.drawSamples(1)
        return unpack(None, 1)[0]

    singly = Plan(lambda _, codes: lambda: [one() for _ in range(len(codes))])
    together = Plan(lambda _, codes: partial(generator.drawSamples, len(codes)), unpack)
    return lambda kind, target: together if kind == "sample" else singly


ENGINES = {
    gum.LazyPropagation: ("marginals", "soft", "evidence", "target", "mpe"),
    gum.ShaferShenoyInference: ("marginals", "soft", "evidence", "target"),
    gum.VariableElimination: ("target",),  # It starts afresh for each variable.
}
SETTINGS = [
    Setting(f"{engine.__name__}, threads={threads}", kinds, partial(inference, engine, threads))
    for engine, kinds in ENGINES.items()
    for threads in (1, 2)
] + [Setting("BNDatabaseGenerator", ("sample", "one sample"), sampler)]
