"""Structure search and scores with Gaussian variables, against least squares, pgmpy and known graphs."""

import numpy as np
import pandas as pd
import pytest
from gaussian_support import published

import einpgm as ep
from einpgm.cli import main
from einpgm.learning.gaussian_scores import Cells, MixedScorer
from einpgm.learning.scores import BIC

EDGES = [("s", "y"), ("x", "y"), ("y", "z")]


def table(rows=400, gaps=0.0):
    rng = np.random.default_rng(0)
    s, x = rng.integers(2, size=rows), rng.normal(size=rows)
    y = 3 * s + (1 + s) * x + rng.normal(size=rows)
    frame = pd.DataFrame({"x": x, "s": np.array(["a", "b"])[s], "y": y, "z": y + rng.normal(size=rows)})
    return frame.mask(rng.random(frame.shape) < gaps)


def skeleton(edges):
    return set(map(frozenset, edges))


def least_squares(rows, child, regressors=()):
    design = np.c_[np.ones(len(rows)), rows[list(regressors)]]
    variance = np.linalg.lstsq(design, rows[child])[1][0] / len(rows)
    return -len(rows) / 2 * (np.log(2 * np.pi * variance) + 1)


@pytest.mark.parametrize(("name", "penalty"), [("bic", np.log(400) / 2), ("aic", 1), ("log-likelihood", 0)])
def test_scores_equal_least_squares(name, penalty):
    rows = table()
    expected = least_squares(rows, "x") + least_squares(rows, "z", "y") - 12 * penalty
    expected += sum(least_squares(x, "y", "x") + len(x) * np.log(len(x) / 400) for _, x in rows.groupby("s"))
    assert ep.score(EDGES, rows, name, continuous=True) == pytest.approx(expected, 1e-10)
    net = ep.fit(EDGES, rows, continuous=["x", "y", "z"])
    assert ep.score(net, rows, name) == pytest.approx(expected, 1e-10)
    if name != "bic":  # a row with no cells adds nothing, but is scored by EM
        assert ep.score(net, rows.reindex(range(401)), name) == pytest.approx(expected, 1e-8)


def test_scores_equal_pgmpys():
    scores = pytest.importorskip("pgmpy.structure_score", reason="pgmpy is not installed")
    rows = table().drop(columns="s")
    theirs = scores.BICGauss(rows)
    expected = sum(theirs.local_score(*family) for family in [("x", ()), ("y", ("x",)), ("z", ("x", "y"))])
    assert ep.score([("x", "y"), ("x", "z"), ("y", "z")], rows, continuous=True) == pytest.approx(expected, 1e-10)


def test_gains_are_differences_of_scores():
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(size=(2, 90)), rng.integers(2, size=(2, 90)), rng.normal(size=(1, 90))]
    scorer = MixedScorer(BIC(1.5), Cells(values, rng.random(90), [0, 0, 2, 2, 0]))
    score, gains = scorer.family(0, (1, 2))
    expected = [scorer.family(0, parents)[0] - score for parents in [(2,), (1,), (1, 2, 3), (1, 2, 4)]]
    np.testing.assert_allclose(gains[1:], expected, atol=1e-6)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_the_graph_is_found_at_any_scale(gaps):
    rows = table(gaps=gaps)
    rows = rows.assign(x=rows.x * 1e-6, z=rows.z * 1e6 + 1e12)
    net = ep.learn_structure(rows, continuous=True)
    assert net.variables == tuple(rows) and net.continuous == ("x", "y", "z") and set(net.edges) == set(EDGES)
    assert net.cpts["z"].variance == pytest.approx(1e12, 0.2)
    assert ep.score(net, rows) == pytest.approx(ep.score(EDGES, rows, continuous=True), 1e-7)


def test_a_weight_is_a_number_of_rows():
    rows = table().assign(n=np.arange(400) % 3)
    repeated = rows.loc[rows.index.repeat(rows.n)].drop(columns="n")
    assert ep.score(EDGES, rows, continuous=True, weights="n") == pytest.approx(
        ep.score(EDGES, repeated, continuous=True)
    )
    one, other = ep.learn_structure(rows, continuous=True, weights="n"), ep.learn_structure(repeated, continuous=True)
    assert one.edges == other.edges and np.allclose(one.cpts["y"].variance, other.cpts["y"].variance)


def test_limits_bins_and_trees():
    rows = table()
    net = ep.learn_structure(rows, continuous=True, bins={"x": 3}, required=[("z", "y")], forbidden=[("s", "y")])
    assert net.continuous == ("y", "z") and "z" in net.parents["y"] and "s" not in net.parents["y"]
    tree = ep.learn_structure(rows, continuous=["x", "y", "z"], ignore="s", method="chow-liu", root="z")
    assert set(tree.edges) == {("z", "y"), ("y", "x")}


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_no_variance_falls_to_zero(gaps):
    rows = table(150)
    rows = rows.assign(total=rows.x + rows.z, spent=np.where(rows.s == "a", 0, rows.y**2))
    rows = rows.mask(np.random.default_rng(1).random(rows.shape) < gaps)
    with pytest.warns(UserWarning, match="linear functions of earlier ones: 'total'"):
        net = ep.learn_structure(rows, continuous=True)
    assert min(np.min(net.cpts[name].variance) for name in net.continuous) > 0.01
    with pytest.raises(ep.EvidenceError, match="fit 'spent' exactly"):
        ep.learn_structure(rows, continuous=True, required=[("s", "spent")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "bdeu"}, "'bdeu' has no form"),
        ({"method": "chow-liu"}, "all discrete or all Gaussian"),
        ({"required": [("x", "s")]}, "from a Gaussian variable to a discrete one"),
        ({"bins": 3}, "bins= is a dict"),
        ({"continuous": "one"}, "'one' is constant"),
        ({"continuous": "s"}, "takes a finite number"),
        ({"continuous": "w"}, "not a column"),
        ({"continuous": "x", "bins": {"x": 3}}, "cannot be in"),
        ({"continuous": "x", "ignore": "x"}, "cannot be in"),
        ({"ignore": ["x", "y", "z"]}, "found no column"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ep.ModelError, ep.QueryError, ep.EvidenceError), match=message):
        ep.learn_structure(table(60).assign(one=0.1), **{"continuous": True} | options)


def test_a_classifier_refuses_gaussian_nodes():
    pytest.importorskip("sklearn", reason="scikit-learn is not installed")
    rows = table(60)
    with pytest.raises(ep.QueryError, match="Gaussian variables"):
        ep.Classifier(ep.learn_structure(rows, continuous=True)).fit(rows.drop(columns="s"), rows.s)


def test_ecoli70s_skeleton_is_recovered():
    truth = published("ecoli70")
    net = ep.learn_structure(dict(ep.sample(truth, 2000, seed=0)), continuous=True)
    found, expected = skeleton(net.edges), skeleton(truth.edges)
    assert len(found & expected) >= 65 and len(found - expected) <= 15


def test_the_command_line(tmp_path):
    table().to_csv(rows := tmp_path / "rows.csv", index=False)
    for name, expected in ("all", ("x", "y", "z")), ("z", ("z",)):
        assert not main(["fit", str(rows), "-o", str(out := tmp_path / f"{name}.json"), "--continuous", name])
        assert ep.read(out).continuous == expected
