"""Static networks with Gaussian nodes."""

import json
import pickle

import numpy as np
import pytest
from gaussian_support import check, forward, published, random_network, truth, with_gaps
from support import shared

import einpgm as ep

PEOPLE = ep.BayesianNetwork(
    [
        ep.CPT("sex", ["f", "m"], [0.4, 0.6]),
        ep.Gaussian("height", [165, 178], 49, parents=["sex"]),
        ep.Gaussian("weight", [-60, -70], [30, 40], {"height": [0.7, 0.8]}, ["sex"]),
    ]
)
SUM = ep.BayesianNetwork([ep.Gaussian("a"), ep.Gaussian("b"), ep.Gaussian("total", 0, 0, {"a": 1, "b": 1})])
KINDS = {"plain": {}, "zeros": {"zeros": 0.4}, "scales": {"spread": 10, "discrete": 0}}


@pytest.mark.parametrize("name", ["waste", "healthcare", "ecoli70", "magic-niab", "arth150"])
def test_published_answers(name):
    net, cases = published(name), json.loads(shared("gaussian/answers.json").read_text())
    assert (cases := [case for case in cases if case["network"] == name])
    for case in cases:
        found = ep.marginals(net, case["evidence"])
        assert found.log_evidence == pytest.approx(case["log_evidence"], abs=1e-9)
        for key, p in case["probabilities"].items():
            assert found[key].values == pytest.approx(p, abs=1e-9)
        for key, mean in case["mean"].items():
            assert (found[key].mean, found[key].variance ** 0.5) == pytest.approx((mean, case["sd"][key]), abs=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(12))
def test_random_networks(seed, kind):
    """A few rows share formulas with any other call, and many get their own, which use the complete columns."""
    rng = np.random.default_rng(seed)
    net = random_network(rng, **KINDS[kind])
    complete = [name for name in net.variables if rng.random() < 0.3]
    table = with_gaps([forward(net, rng) for _ in range(3)], rng, complete)
    table.pop(net.variables[0])
    group = [str(name) for name in rng.permutation(net.continuous)[:3]]
    truths = [truth(net, {name: x[row] for name, x in table.items()}) for row in range(3)]
    for copies, backend in (1, "numpy"), (30, "auto"):
        given = {name: x * copies for name, x in table.items()}
        found, (joint,) = ep.marginals(net, given, backend=backend), ep.joints(net, [group], given, backend=backend)
        logs = ep.log_evidence(net, given, backend=backend)
        for row, expected in enumerate(truths, -3):
            check(found, expected, row)
            assert (found.log_evidence[row], logs[row]) == pytest.approx([expected.log_evidence] * 2, 1e-9, 1e-9)
            covariance = expected.moments(group)[1]
            scales = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
            assert (abs(joint.covariance[row] - covariance) <= 1e-8 * scales + 1e-14).all()


@pytest.mark.parametrize("seed", range(8))
def test_best_states_and_draws(seed):
    rng = np.random.default_rng(seed)
    while len((net := random_network(rng, zeros=0.3 * (seed % 2))).continuous) == len(net.variables):
        pass
    case = {name: x for name, x in forward(net, rng).items() if name in net.continuous and rng.random() < 0.5}
    expected, best = truth(net, case), ep.top_k(net, 3, case)
    ranked = sorted(expected.states.values(), reverse=True)[:3]
    assert [x.log_score for x in best] == pytest.approx(np.log(ranked) + expected.log_evidence)
    single = ep.map_query(net, case)
    assert expected.states[tuple(single[name] for name in expected.discrete)] == ranked[0]
    assert single.log_score == pytest.approx(best[0].log_score)
    draws = ep.sample(net, 20_000, case, seed=seed)
    numbers = np.array([draws[name] for name in expected.continuous])
    scales = np.sqrt(expected.covariance.diagonal()) + 1e-6
    assert (abs(numbers.mean(1) - expected.mean) < 0.04 * scales).all()
    assert (abs(np.cov(numbers) - expected.covariance) < 0.2 * np.outer(scales, scales)).all()
    name = expected.discrete[-1]
    assert [np.mean(draws[name] == x) for x in net.states[name]] == pytest.approx(
        expected.marginal(name, net.states[name]), abs=0.015
    )
