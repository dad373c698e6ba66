"""A compiled tape is rewritten with fewer terms, and gives the same answers."""

from functools import partial

import numpy as np
import pytest
from support import (
    close,
    compiled,
    leaf_codes,
    log_joint,
    log_posterior,
    log_sum,
    random_evidence,
    random_model,
    shared,
)

import einpgm as ep
from einpgm.backends import base
from einpgm.backends.numba.tape import build
from einpgm.backends.numpy.dense import Dense
from einpgm.circuit import factoring, polishing, substitution
from einpgm.circuit import nodes as circuit
from einpgm.circuit.nodes import circuit_of
from einpgm.planning import make_plan
from einpgm.queries.request import request_of
from einpgm.runtime.binding import feed_of
from einpgm.runtime.sparse import with_fewest_terms

pytestmark = pytest.mark.filterwarnings("ignore::einpgm.ImpossibleEvidenceWarning")


def random_circuit(rng, coefficients):
    """Few arguments and few coefficients, so that terms, pairs and whole sums recur, even within one sum."""
    nodes = [(circuit.LITERAL, [(0, 0, 1.0)]), *((circuit.READ, [(0, 0, k)]) for k in range(3))]
    kinds = [[circuit.SUM], [circuit.MAX], [circuit.SUM, circuit.MAX]][rng.integers(3)]
    for _ in range(rng.integers(2, 6)):
        pool, linear = [0, *rng.integers(1, len(nodes), rng.integers(1, 6))], rng.choice([0.3, 0.8, 1])
        kind = rng.choice(kinds)
        for _ in range(rng.integers(1, 30)):
            pairs = [sorted(rng.choice(pool, 2) * [1, rng.random() > linear]) for _ in range(rng.integers(1, 6))]
            nodes.append((kind, [(a, b, rng.choice(coefficients)) for b, a in pairs]))
    nodes += [(circuit.WRITE, [(k, 0, 1.0)]) for k in range(1, len(nodes)) if k == 1 or rng.random() < 0.4]
    a, b, c = zip(*(term for _, terms in nodes for term in terms))
    return circuit.Circuit(
        np.array([kind for kind, _ in nodes], np.int8),
        np.cumsum([0, *(len(terms) for _, terms in nodes)]),
        np.array(a, np.int32),
        np.array(b, np.int32),
        np.array(c, float),
        np.arange(len(nodes), dtype=np.int32),
    )


def log_outputs(own):
    logs = np.zeros(len(own.kinds))
    for node, kind in enumerate(own.kinds):
        a, b, c = (part[own.starts[node] : own.starts[node + 1]] for part in (own.a, own.b, own.c))
        join = np.maximum if kind == circuit.MAX else np.logaddexp
        logs[node] = np.sin(1 + c[0]) if kind == circuit.READ else join.reduce(np.log(c) + logs[a] + logs[b])
    return logs[own.kinds == circuit.WRITE]


@pytest.mark.parametrize("cells", [2, 1 << 13])
@pytest.mark.parametrize("coefficients", [[1.0], [1.0, 2.0], [1.0, 1 + 1e-8, 0.3], [1.0, 2.0**-290, 2.0**290]], ids=str)
def test_each_pass_keeps_the_function(coefficients, cells, monkeypatch):
    monkeypatch.setattr(substitution, "_TERM_CELLS", cells)
    passes = [
        factoring.factored,
        substitution.substituted,
        partial(substitution.substituted, inline=True),
        partial(substitution.substituted, inline=True, flatten=True),
        lambda own, _: polishing.polished(own),
    ]
    for seed in range(80):
        rng = np.random.default_rng(seed)
        own = random_circuit(rng, coefficients)
        expected = log_outputs(own)
        for k in rng.integers(len(passes), size=5):
            own = passes[k](own, rng.choice([circuit.SUM, circuit.MAX]))
            np.testing.assert_allclose(log_outputs(own), expected, rtol=1e-13, atol=1e-11)


@pytest.mark.parametrize("seed", range(24))
def test_against_the_joint(seed):
    rng, spread = np.random.default_rng([seed, 7]), 200 * (seed % 3 == 0)
    model = random_model(rng, seed % 2, spread)
    codes, soft = random_evidence(rng, model, 19, 1 + 5 * spread)
    joint, result = log_joint(model, codes, **soft), compiled(ep.marginals, model, codes, backend="numba", **soft)
    close(result.log_partition, log_sum(model, joint))
    for name in result:
        close(result[name].log_values, log_posterior(model, joint, [name]))
    close(compiled(ep.map_query, model, codes, backend="numba", **soft).log_score, joint.reshape(19, -1).max(1))
    if targets := [name for name in model.variables if name not in codes.columns][:2]:
        best = compiled(ep.map_query, model, codes, targets=targets, backend="numba", **soft)
        close(best.log_score, ep.map_query(model, codes, targets=targets, backend="numpy", **soft).log_score)


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("name", ["alarm", "hailfinder", "win95pts", "pathfinder", "andes"])
def test_published_networks(name, missing):
    net = ep.read(shared(f"networks/{name}.bif.gz"))
    codes = leaf_codes(net, 40, missing)
    quick = {"backend": "numba", "order": ep.OrderSearch(1e-8)}
    tape, dense = compiled(ep.marginals, net, codes, **quick), ep.marginals(net, codes, backend="numpy")
    np.testing.assert_allclose(tape.stacked, dense.stacked, rtol=1e-12)
    assert tape.stacked.max() == 1
    for column, states in zip(codes.columns, codes.array.T):
        assert (tape[column].values[states >= 0, states[states >= 0]] == 1).all()
    best = compiled(ep.map_query, net, codes, **quick)
    close(best.log_score, ep.map_query(net, codes, backend="numpy").log_score)
    close(ep.log_evidence(net, ep.Codes(best.codes, net.variables), backend="numpy"), best.log_score)
    draws = [
        compiled(ep.sample, net, codes, n=2, seed=0, **quick | {"backend": name}).codes for name in ("numba", "numpy")
    ]
    np.testing.assert_array_equal(*draws)


def test_a_polished_tape_is_shorter():
    """Everything above a lone finding is linear in its few states."""
    rng, cpts = np.random.default_rng(0), []
    for k, size in enumerate([30] * 5 + [3]):
        cpts.append(ep.CPT(f"v{k}", range(size), rng.dirichlet([1] * size, [30][:k]), [f"v{k - 1}"][:k]))
    net, codes = ep.BayesianNetwork(cpts), ep.Codes(rng.integers(-1, 3, (100, 1)), ["v5"])
    score = ep.compile(ep.marginals, net, "v5", backend="numba")
    close(score(codes).stacked, ep.marginals(net, codes, backend="numpy").stacked)
    tape = next(iter(score._store.queries.values()))[0].for_many
    assert tape.terms < build(tape.program, net._concrete_tables(), 1 << 30).terms / 4


def test_a_pedigree_gets_a_tree_that_leaves_fewer_terms():
    net = ep.read(shared("networks/pigs.bif.gz"))
    codes = leaf_codes(net, 3)
    request = request_of(net, codes, "marginals", None, {})
    question = request.question._replace(sliced=(), gappy=tuple(sorted(request.evidence.variables)))
    first = make_plan(net._structure, question, ep.OrderSearch(1e-5, dense=False))
    best, tables = with_fewest_terms(net, first), net._concrete_tables()
    terms = [len(circuit_of(plan.program, tables, 1 << 30).c) for plan in (best, first)]
    assert terms[0] < 0.9 * terms[1]
    found = base.run(Dense(best.program, tables), feed_of(best.program.signature, request.evidence), 3, 1 << 30)[0]
    close(found[1:].T, ep.marginals(net, codes).stacked)
