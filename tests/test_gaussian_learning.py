"""Fitting Gaussian nodes."""

import numpy as np
import pytest
from gaussian_support import random_network
from support import shared
from test_gaussian_time import random_dynamic

import einpgm as ep
from einpgm.learning import expectations

EDGES = [("group", "y"), ("a", "y"), ("b", "y")]


def regression_rows(count=200, offset=0.0, noise=1.0):
    rng = np.random.default_rng(0)
    group, a, b = rng.integers(2, size=count), rng.normal(size=count) + offset, rng.normal(size=count)
    return {"group": group, "a": a, "b": b, "y": 5 * group + (1 + group) * a - b + noise * rng.normal(size=count)}


@pytest.mark.parametrize(("offset", "noise"), [(0, 1), (1e6, 1), (0, 1e-6)])
def test_complete_rows_give_least_squares(offset, noise):
    rows = regression_rows(offset=offset, noise=noise)
    weights = np.arange(200) % 3
    halves = [{name: x[part] for name, x in (rows | {"n": weights}).items()} for part in (slice(70), slice(70, None))]
    net = ep.fit(EDGES, iter(halves), continuous=["a", "b", "y"], weights="n")
    for group in 0, 1:
        a, b, y = (rows[name].repeat(weights * (rows["group"] == group)) for name in "aby")
        (level, *slopes), (squares,), *_ = np.linalg.lstsq(np.c_[np.ones(len(a)), a - offset, b], y)
        expected = [level - offset * slopes[0], squares / len(a), *slopes]
        assert net.tables["y"][group] == pytest.approx(expected, 1e-6, 0)
    assert net.counts["group"].sum() == weights.sum() + 2 and net.counts["y"] is None


def likelihood_is_flat(model, table, **options):
    """At a maximum, a small step in any number of a Gaussian node changes the log likelihood only to second order."""
    rng, tables = np.random.default_rng(0), model._tables
    step = [1e-5 * x * rng.normal(size=x.shape) * (name in model.continuous) for name, x in zip(model._owners, tables)]
    up, down = (model._replaced(x + sign * dx for x, dx in zip(tables, step)) for sign in (1, -1))
    return abs(ep.log_evidence(up, table, **options).sum() - ep.log_evidence(down, table, **options).sum()) < 2e-6


@pytest.mark.parametrize("kind", ["static", "kalman", "hmm", "autoregressive", "controlled"])
def test_em_climbs_to_a_maximum(kind):
    rng = np.random.default_rng(2)
    model, complete = (random_network(rng), []) if kind == "static" else random_dynamic(rng, kind)
    options = {} if kind == "static" else {"lengths": [3] * 150}
    if kind == "static":
        draws = dict(ep.sample(model, 450, seed=0))
    else:
        each = ep.sample(model.unroll(3), 150, seed=0)
        draws = {name: np.c_[*(each[f"{name}[{t}]"] for t in range(3))].ravel() for name in model.variables}
    table = {
        name: np.where(rng.random(450) < 0.1 * (name not in complete), None if x.dtype == object else np.nan, x)
        for name, x in draws.items()
    }
    history = []
    fitted = ep.fit(model, table, callback=history.append, tolerance=1e-12, **options)
    assert (np.diff([line.objective for line in history]) > -1e-8).all()
    assert history[-1].log_likelihood == pytest.approx(ep.log_evidence(fitted, table, **options).sum())
    assert likelihood_is_flat(fitted, table, **options) and not likelihood_is_flat(model, table, **options)


def test_either_way_of_counting_gives_the_same_fit(monkeypatch):
    model, table = random_dynamic(np.random.default_rng(2), "hmm")[0], regression_rows()
    assert any("[t-1]" in str(model.transition[name].parents) for name in model.continuous)
    table, options = (
        {"g0": table["a"], "g1": table["b"]},
        {"lengths": [4] * 50, "weights": np.arange(50), "max_iterations": 2},
    )
    summed = ep.fit(model, table, **options)
    monkeypatch.setattr(expectations, "_FEW_ENTRIES", 0)
    for ours, theirs in zip(summed._tables, ep.fit(model, table, **options)._tables):
        assert ours == pytest.approx(theirs)


def test_the_nile():
    flow = np.genfromtxt(shared("gaussian/nile.csv"), delimiter=",", names=True)["volume"]
    start = ep.state_space(1, 5000, 1, 5000, 0, 1e7)
    fitted = ep.fit(start, {"y0": flow}, learn="variance")
    assert [node.variance for node in fitted.transition.values()] == pytest.approx([1469.1, 15099], 0.01)
    assert fitted.initial.cpts["x0"].variance == 1e7 and fitted.transition["y0"].weights["x0"] == 1


def test_em_equals_hmmlearn():
    rng, lengths = np.random.default_rng(0), [150, 50, 100]
    start, move, means = [0.2, 0.3, 0.5], rng.dirichlet([3] * 3, 3), rng.normal(size=(3, 2))
    peer = pytest.importorskip("hmmlearn.hmm").GaussianHMM(3, "full", covars_prior=0, n_iter=6, tol=0, init_params="")
    peer.startprob_, peer.transmat_, peer.means_, peer.covars_ = start, move, means, np.tile(np.eye(2), (3, 1, 1))
    rows = rng.normal(size=(300, 2)) + 2 * rng.integers(3, size=(30, 1)).repeat(10, 0)
    outputs = [ep.Gaussian("u", means[:, 0], parents=["z"]), ep.Gaussian("v", means[:, 1], 1, {"u": 0}, ["z"])]
    model = ep.DynamicNetwork(
        [ep.CPT("z", range(3), start), *outputs], [ep.CPT("z", range(3), move, [ep.previous("z")]), *outputs]
    )
    fitted = ep.fit(model, dict(zip("uv", rows.T)), 0, lengths=lengths, max_iterations=6)
    peer.fit(rows, lengths)
    assert fitted.transition["z"].table == pytest.approx(peer.transmat_, abs=1e-9)
    emissions = ep.query(fitted.initial, ["u", "v"], {"z": [0, 1, 2]})
    assert emissions.mean == pytest.approx(peer.means_) and emissions.covariance == pytest.approx(peer.covars_)


def test_hidden_variables_from_edges():
    rng = np.random.default_rng(0)
    cause, cluster = rng.normal(size=(2, 1000))
    rows = {name: weight * cause + rng.normal(size=1000) for name, weight in zip("abc", [1, 2, -2])}
    factor = ep.fit([("f", name) for name in rows], rows, continuous=["f", *rows], latent="f", tolerance=1e-7)
    assert ep.query(factor, list(rows)).covariance == pytest.approx(np.cov(list(rows.values()), ddof=0), 0.01)
    mixture = ep.fit([("k", "x")], {"x": cause + 10 * (cluster > 0)}, continuous="x", latent={"k": 2}, restarts=1)
    assert sorted(mixture.cpts["x"].intercept) == pytest.approx([0, 10], abs=0.2)


def test_a_variance_never_collapses():
    rows = {"group": ["one", "same", "same", "other", "other"], "x": [1, 0.1, 0.1, 2, 4]}
    with pytest.warns(UserWarning, match="'x' would fall to zero"):
        node = ep.fit([("group", "x")], rows, continuous="x").cpts["x"]
    assert sorted(node.variance) == pytest.approx([np.var(rows["x"]) / 3, 1, np.var(rows["x"]) / 2])
    x = np.r_[np.random.default_rng(0).normal(size=50), 0 * np.arange(20)]
    start = ep.BayesianNetwork([ep.CPT("k", [0, 1], [0.5, 0.5]), ep.Gaussian("x", 0, [0.01, 1], parents=["k"])])
    with pytest.warns(UserWarning, match="would fall to zero"):
        assert ep.fit(start, {"x": x}).cpts["x"].variance.min() > 1e-4


def test_what_stays_as_it_was():
    rows = regression_rows(noise=0)
    exact = ep.Gaussian("y", [0, 5], 0, {"a": [1, 2], "b": -1}, ["group"])
    net = ep.BayesianNetwork([ep.CPT("group", [0, 1], [0.5, 0.5]), ep.Gaussian("a"), ep.Gaussian("b"), exact])
    fitted = ep.fit(net, rows, fixed="b", learn={"a": "intercept"})
    assert fitted.tables["a"] == pytest.approx([rows["a"].mean(), 1])
    assert all(np.array_equal(fitted.tables[name], net.tables[name]) for name in "by")
    with pytest.raises(ep.ImpossibleEvidenceError, match="In row 0"):
        ep.fit(net, regression_rows())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"continuous": ["a"]}, "from a Gaussian variable to a discrete one"),
        ({"continuous": ["z"]}, "'z', in continuous="),
        ({"continuous": list("aby"), "learn": "mean"}, "learn= takes"),
        ({"continuous": list("aby"), "prior": {"a": 1}}, "is Gaussian"),
        ({"continuous": list("aby"), "ignore": "a"}, "'a' has no cells"),
        ({"learn": "variance"}, "this model has none"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ep.EinpgmError, match=message):
        ep.fit(EDGES, regression_rows(), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"continuous": "y", "states": {"y": [1, 2]}},
        {"continuous": "y", "bins": {"y": 3}},
        {"continuous": ["x", "y"], "bins": 3},
        {"continuous": ["x", "y"], "target": "z"},
        {"continuous": True},
    ],
)
def test_an_option_for_discrete_variables_is_not_dropped(options):
    with pytest.raises(ep.ModelError, match="continuous="):
        ep.fit([("x", "y")], {"x": [1, 2, 1, 2], "y": [1, 2, 2, 1]}, **options)


def test_blocks_of_rows_give_the_same_fit(monkeypatch):
    rng = np.random.default_rng(0)
    kind, x = ep.CPT("kind", ["a", "b"], [0.4, 0.6]), ep.Gaussian("x", [0, 2], 1, parents=["kind"])
    net = ep.BayesianNetwork([kind, x, ep.Gaussian("y", 0, 1, {"x": 0.5})])
    table = {name: np.where(rng.random(200) < 0.3, np.nan, rng.normal(1, 2, 200)) for name in "xy"}
    options = {"weights": rng.random(200), "max_iterations": 3, "tolerance": 0}
    whole = ep.fit(net, table, **options)
    monkeypatch.setattr("einpgm.learning.gaussians._MOST_MOMENTS", 1000)
    for ours, theirs in zip(ep.fit(net, table, **options)._tables, whole._tables):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10)
