"""Textbook answers, and the cases that go wrong in naive implementations."""

import itertools
import tracemalloc

import numpy as np
import pytest
from support import THOROUGH, chain, grid, hmm, hmm_forward, star

import einpgm as ep


def test_chain_under_every_order(backend):
    net = ep.BayesianNetwork(
        [
            ep.CPT("A", [0, 1], [0.8, 0.2]),
            ep.CPT("B", [0, 1], [[0.6, 0.4], [0.3, 0.7]], ["A"]),
            ep.CPT("C", [0, 1], [[0.5, 0.5], [0.8, 0.2]], ["B"]),
            ep.CPT("D", [0, 1], [[0.3, 0.7], [0.4, 0.6]], ["C"]),
        ]
    )
    for order in itertools.permutations("ABCD"):
        result = ep.marginals(net, order=order, backend=backend)
        assert [result[name][0] for name in "BCD"] == pytest.approx([0.54, 0.638, 0.3362], abs=1e-12)


@pytest.mark.parametrize(
    ("target", "state", "evidence", "expected"),
    [
        ("L", "l1", {}, 0.502336),
        ("L", "l1", {"I": "i0"}, 0.3886),
        ("L", "l1", {"I": "i0", "D": "d0"}, 0.513),
        ("I", "i1", {"G": "g2"}, 0.174757),
        ("I", "i1", {"G": "g3"}, 0.078947),
    ],
)
def test_student(backend, target, state, evidence, expected):
    posterior = ep.query(ep.example("student"), target, evidence, backend=backend)
    assert posterior[state] == pytest.approx(expected, abs=1e-6)


def test_many_marginals_build_no_joint(backend):
    net = chain(400, states=5)
    ep.marginals(chain(3, states=5), backend=backend)  # load the engine first
    tracemalloc.start()
    everything = ep.marginals(net, {"x399": 2}, backend=backend)
    twenty = ep.marginals(net, {"x399": 2}, targets=net.variables[:20], backend=backend)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (200e6 if backend == "jax" else 50e6)  # compiling for a GPU takes about 110 MB
    np.testing.assert_allclose(twenty["x19"], everything["x19"], atol=1e-12)


def test_all_cells_missing_and_no_rows(backend):
    net = ep.example("asia")
    blank = ep.marginals(net, {"smoke": [None, None], "xray": ["?", ""]}, backend=backend)
    np.testing.assert_allclose(blank["lung"], [[0.055, 0.945]] * 2, atol=1e-12)
    np.testing.assert_allclose(blank.log_evidence, 0, atol=1e-12)
    empty = ep.marginals(net, {"smoke": []}, backend=backend)
    assert empty["lung"].shape == (0, 2)
    assert empty.to_frame().shape == (0, 17)
    assert ep.query(net, ["lung", "tub"], {"smoke": []}, backend=backend).shape == (0, 2, 2)


def test_contradiction_away_from_the_target(backend):
    net, case = ep.example("asia"), {"lung": "yes", "either": "no"}
    with pytest.raises(ep.ImpossibleEvidenceError):
        ep.query(net, "asia", case, backend=backend)
    assert ep.log_evidence(net, case, backend=backend) == -np.inf
    with pytest.warns(ep.ImpossibleEvidenceWarning, match="1 of 3 rows.* rows 1;") as caught:
        result = ep.marginals(net, {"lung": ["no", "yes", "yes"], "either": ["no", "no", "yes"]}, backend=backend)
    assert [warning.filename for warning in caught] == [__file__]
    assert result.impossible.tolist() == [1]
    for distribution in result.values():
        assert np.isnan(distribution.values).tolist() == [[False] * 2, [True] * 2, [False] * 2]


def test_two_thousand_findings_that_cancel(backend):
    net = star(2000)
    result = ep.marginals(net, {f"f{i}": int(i >= 1000) for i in range(2000)}, backend=backend)
    np.testing.assert_allclose(result["class"], [0.3, 0.7], rtol=1e-9)
    assert result.log_evidence == pytest.approx(1000 * np.log(0.9 * 0.1), rel=1e-12)


def test_logs_of_a_posterior_that_underflows(backend):
    posterior = ep.query(star(2000), "class", {f"f{i}": 0 for i in range(2000)}, backend=backend)
    assert posterior.values.tolist() == [1, 0]
    assert posterior.log_values[1] == pytest.approx(np.log(0.7 / 0.3) - 2000 * np.log(9), rel=1e-12)


@pytest.mark.parametrize(
    "findings",
    [[1] * 700 + [0] * 800, np.random.default_rng(0).integers(0, 2, 10_000)],
    ids=["reversal", "long"],
)
def test_left_to_right_hmm(backend, findings):
    findings = findings[: None if THOROUGH or backend != "jax" else 1500]
    net = hmm(len(findings))
    codes = ep.Codes(findings, [f"y{t}" for t in range(len(findings))])
    last = f"x{len(findings) - 1}"
    result = ep.marginals(net, codes, targets=["x0", last], backend=backend)
    forward = hmm_forward(findings)
    assert result.log_evidence == pytest.approx(np.logaddexp(*forward), rel=1e-11)
    np.testing.assert_allclose(result[last].log_values, forward - np.logaddexp(*forward), rtol=1e-9, atol=1e-9)


def test_huge_partition_function(backend):
    names = [f"v{i}" for i in range(14)]
    factors = [ep.Factor([name], np.exp(100) * np.array([0.25, 0.75])) for name in names]
    mrf = ep.MarkovNetwork(dict.fromkeys(names, (0, 1)), factors)
    assert ep.log_partition(mrf, backend=backend) == pytest.approx(1400, rel=1e-13)
    assert ep.log_evidence(mrf, {"v0": 0}, backend=backend) == pytest.approx(np.log(0.25), rel=1e-10)


def test_many_axes_and_odd_factors(backend):
    ones = [f"u{i}" for i in range(40)]
    pairs = [f"b{i}" for i in range(70)]
    states = dict.fromkeys(ones, ("only",)) | dict.fromkeys([*pairs, "alone"], (0, 1))
    factors = [ep.Factor([name], [1, 3]) for name in pairs]
    factors += [ep.Factor([], 5), ep.Factor([*ones, "b0"], np.reshape([3, 1], [1] * 40 + [2]))]
    mrf = ep.MarkovNetwork(states, factors)
    result = ep.marginals(mrf, {"u3": "only"}, backend=backend)
    assert result.log_partition == pytest.approx(np.log(5 * 2 * 6) + 69 * np.log(4))
    assert [result["b0"][0], result["b1"][0], result["alone"][0], result["u0"]["only"]] == [0.5, 0.25, 0.5, 1]
    assert ep.query(mrf, [*ones, "b1"], backend=backend).shape == (1,) * 40 + (2,)


def test_a_likelihood_is_multiplied_in(backend):
    result = ep.marginals(ep.example("asia"), likelihoods={"lung": [8, 2]}, backend=backend)
    total = 8 * 0.055 + 2 * 0.945
    assert result["lung"]["yes"] == pytest.approx(8 * 0.055 / total)
    assert result.log_evidence == pytest.approx(np.log(total))


@pytest.mark.parametrize("gap", [200, 1e6])
def test_evidence_allows_only_the_lower_log_likelihood(backend, gap):
    net = ep.example("asia")
    result = ep.marginals(net, {"either": "no"}, log_likelihoods={"lung": [gap, 0]}, backend=backend)
    plain = ep.marginals(net, {"either": "no"})
    assert result.log_evidence == pytest.approx(plain.log_evidence, abs=1e-9)
    np.testing.assert_allclose(result["smoke"], plain["smoke"], rtol=1e-9)


def test_log_likelihoods_of_any_magnitude(backend):
    net, logits = ep.example("asia"), {"lung": [0, -1e30]}
    plain = ep.query(net, "smoke", {"lung": "no"})
    np.testing.assert_allclose(ep.query(net, "smoke", {"lung": "no"}, log_likelihoods=logits, backend=backend), plain)
    np.testing.assert_allclose(ep.query(net, "smoke", {"either": "no"}, log_likelihoods=logits, backend=backend), plain)
    assert ep.log_evidence(net, {"either": "no"}, log_likelihoods=logits, backend=backend) == pytest.approx(-1e30)


def test_denormal_entries(backend):
    net = ep.BayesianNetwork([ep.CPT("a", [0, 1], [1, 5e-324]), ep.CPT("b", [0, 1], [[1, 0], [0.7, 0.3]], ["a"])])
    result = ep.marginals(net, {"b": 1}, likelihoods={"a": [1, 1e-320]}, backend=backend)
    assert result["a"].values.tolist() == [0, 1]
    assert result.log_evidence == pytest.approx(np.log([5e-324, 0.3, 1e-320]).sum(), rel=1e-12)


@pytest.mark.parametrize("scale", [0, 2000])
def test_complete_rows_look_up_a_large_table(backend, scale):
    rng = np.random.default_rng(0)
    table = rng.random((7, 3, 9)) * (rng.random((7, 3, 9)) > 0.2) * [[1], [0], [1]]
    mrf = ep.MarkovNetwork({"a": range(7), "b": range(3), "c": range(9)}, [ep.Factor(["a", "b", "c"], table)])
    c, a = rng.integers(0, [9, 7], (50, 2)).T
    logs = np.array([0, 0, -scale])
    result = ep.log_partition(mrf, ep.Codes(np.c_[c, a], ["c", "a"]), log_likelihoods={"b": logs}, backend=backend)
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(result, np.logaddexp.reduce(np.log(table[a, :, c]) + logs, axis=1), rtol=1e-12)


def test_a_large_grid_is_refused(backend):
    with pytest.raises(ep.TooLargeError, match=r"(?i)observe more variables"):
        ep.marginals(grid(40), backend=backend)


def test_logs_and_exponentials_are_exact_over_the_whole_range():
    logs = np.concatenate([-np.geomspace(1e-12, 3000, 4000), [0, -np.inf]])
    net = ep.BayesianNetwork([ep.CPT("a", [0, 1], [0.5, 0.5])])
    result = ep.marginals(net, log_likelihoods={"a": np.stack([logs, 0 * np.arange(4002)], 1)}, backend="numba")
    np.testing.assert_allclose(result["a"][0], np.exp(logs) / (1 + np.exp(logs)), rtol=2e-13, atol=1e-307)
    weights = np.geomspace(1e-320, 1e300, 4000)
    found = ep.log_evidence(net, likelihoods={"a": np.stack([weights, weights], 1)}, backend="numba")
    np.testing.assert_allclose(found, np.log(weights), rtol=1e-15, atol=1e-15)
