"""Models to and from other libraries, checked against those libraries' own answers."""

import sys

import numpy as np
import pytest
from diagrams import wildcatter

import einpgm as ep

RNG = np.random.default_rng(0)
NET = ep.BayesianNetwork(
    [
        ep.CPT("wet grass", ["z", "None", "<5"], RNG.dirichlet([1] * 3, (2, 4, 1)), ["rain", "hose", "one"]),
        ep.CPT("hose", ["3", "1", "2", "0"], RNG.dirichlet([1] * 4)),
        ep.CPT("one", ["only"], [1]),
        ep.CPT("rain", ["1", "0"], RNG.dirichlet([1] * 2)),
        ep.CPT("alone", ["é", "a"], [0.25, 0.75]),
    ],
    {"rain": "Did it rain?"},
)
STATES = {"c": ["y", "x"], "a": ["p", "r", "q"], "b": ["1", "0"]}
FIELD = ep.MarkovNetwork(STATES, [ep.Factor(["a", "c"], RNG.random((3, 2))), ep.Factor(["b", "a"], RNG.random((2, 3)))])


@pytest.fixture
def gum():
    return pytest.importorskip("pyagrum", reason="pyagrum is not installed")


@pytest.fixture
def pgmpy():
    pytest.importorskip("pgmpy.inference", reason="pgmpy is not installed")
    return sys.modules["pgmpy"]


@pytest.fixture(params=["pgmpy", "pyagrum"])
def there_and_back(request):
    pytest.importorskip(request.param, reason=f"{request.param} is not installed")
    return lambda model: getattr(ep, f"from_{request.param}")(getattr(ep, f"to_{request.param}")(model))


@pytest.mark.parametrize("model", [NET, FIELD, ep.example("alarm")])
def test_a_round_trip_is_exact(there_and_back, model):
    assert there_and_back(model) == model


def test_noisy_tables_are_expanded(there_and_back):
    net = ep.BayesianNetwork([NET.cpts["rain"], ep.NoisyOr("wet", ["no", "yes"], {"rain": [0, 0.8]}, leak=0.1)])
    assert np.array_equal(there_and_back(net).tables["wet"], net.tables["wet"])
    with pytest.raises(ep.ModelError, match="cannot convert this str"):
        there_and_back("asia")


def test_repeated_constant_and_absent_factors_keep_the_distribution(there_and_back):
    factors = [ep.Factor([], 3.0), FIELD.factors[0], ep.Factor(["c", "a"], RNG.random((2, 3)))]
    model = ep.MarkovNetwork(STATES, factors)
    back = there_and_back(model)
    assert ep.log_partition(back) == pytest.approx(ep.log_partition(model))
    assert np.allclose(ep.query(back, list(STATES)), ep.query(model, list(STATES)))


@pytest.mark.parametrize(("model", "target", "case"), [(NET, "hose", {"wet grass": "<5"}), (FIELD, "a", {"b": "0"})])
class TestThePeerAgrees:
    def test_pgmpy(self, pgmpy, model, target, case):
        theirs = ep.to_pgmpy(model)
        assert theirs.check_model()
        weights = pgmpy.inference.VariableElimination(theirs).query([target], case, show_progress=False).values
        assert np.allclose(weights / weights.sum(), ep.query(model, target, case))

    def test_pyagrum(self, gum, model, target, case):
        theirs = ep.to_pyagrum(model)
        engine = (gum.LazyPropagation if model is NET else gum.ShaferShenoyMRFInference)(theirs)
        engine.setEvidence(case)
        assert np.allclose(engine.posterior(target).toarray(), ep.query(model, target, case))


def test_pgmpy_tables_are_read_by_label(pgmpy):
    cpd, model = pgmpy.factors.discrete.TabularCPD, pgmpy.models.DiscreteBayesianNetwork([("a", "b")])
    model.add_cpds(cpd("a", 2, [[0.3], [0.7]], state_names={"a": ["x", "y"]}))
    with pytest.raises(ep.ModelError, match="no table for 'b'"):
        ep.from_pgmpy(model)
    model.add_cpds(cpd("b", 2, [[0.9, 0.2], [0.1, 0.8]], ["a"], [2], {"a": ["y", "x"], "b": [1, 0]}))
    net = ep.from_pgmpy(model)
    assert net.states["b"] == (1, 0) and net.tables["b"].tolist() == [[0.2, 0.8], [0.9, 0.1]]
    model.add_cpds(cpd("b", 2, [[0.9, 0.2], [0.1, 0.8]], ["a"], [2]))
    with pytest.raises(ep.ModelError, match="same state_names"):
        ep.from_pgmpy(model)
    model.add_cpds(cpd("b", 2, [[0.9], [0.1]]))
    with pytest.raises(ep.ModelError, match="edges come from"):
        ep.from_pgmpy(model)


@pytest.mark.parametrize("kind", ["DynamicBayesianNetwork", "FactorGraph"])
def test_other_pgmpy_models_are_refused_by_name(pgmpy, kind):
    with pytest.raises(ep.ModelError, match=f"this {kind}"):
        ep.from_pgmpy(getattr(pgmpy.models, kind)())


def test_pyagrum_variables_and_tables_of_every_kind(gum):
    theirs = gum.fastBN("a[3]->b{y|x}<-c[1,4];d[0.0,1.5,3]->b;p;q")
    theirs.addNoisyOR(gum.LabelizedVariable("noisy", "", 2), 0.1)
    theirs.addOR(gum.LabelizedVariable("any", "", 2))
    for cause, weight in ("p", 0.6), ("q", 0.3):
        theirs.addWeightedArc(cause, "noisy", weight)
        theirs.addArc(cause, "any")
    net, engine = ep.from_pyagrum(theirs), gum.LazyPropagation(theirs)
    assert net.parents["b"] == ("a", "c", "d") and net.states["d"] == ("[0;1.5[", "[1.5;3]")
    for name, ours in ep.marginals(net).items():
        assert np.allclose(ours, engine.posterior(name).toarray())
    with pytest.raises(ep.ModelError, match="this DAG"):
        ep.from_pyagrum(gum.DAG())


def test_pyagrum_labels_are_text(gum):
    assert ep.to_pyagrum(ep.MarkovNetwork({"a": [1, 0]}, [])).variable("a").labels() == ("1", "0")
    with pytest.raises(ep.ModelError, match="two states of 'a'"):
        ep.to_pyagrum(ep.MarkovNetwork({"a": [1, "1"]}, []))


def test_networkx():
    graph = ep.to_networkx(NET)
    assert tuple(graph) == NET.variables and tuple(graph.predecessors("wet grass")) == NET.parents["wet grass"]
    assert graph.nodes["rain"] == {"states": ("1", "0"), "display_name": "Did it rain?"}
    assert not ep.to_networkx(FIELD).is_directed()


def test_an_absent_peer_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyagrum", None)
    with pytest.raises(ImportError, match="pip install pyagrum"):
        ep.to_pyagrum(NET)


def test_linear_gaussian_networks_go_to_and_from_pgmpy(pgmpy):
    nodes = [ep.Gaussian("c", 3, 0.25, {"b": -2, "a": 0.5}), ep.Gaussian("a", 1, 9), ep.Gaussian("b", 0, 4, {"a": 3})]
    net = ep.BayesianNetwork(nodes, {"a": "The first"})
    theirs = ep.to_pgmpy(net)
    assert theirs.check_model() and theirs.get_cpds("a").std == 3 and ep.from_pgmpy(theirs) == net
    mean, covariance = theirs.to_joint_gaussian()
    ours = ep.query(net, ["a", "b", "c"])
    assert np.allclose(ours.mean, mean) and np.allclose(ours.covariance, covariance)
    theirs.get_cpds("a").std = -3
    with pytest.raises(ep.ModelError, match="std=-3"):
        ep.from_pgmpy(theirs)
    theirs.add_node("bare")
    with pytest.raises(ep.ModelError, match="no table for 'bare'"):
        ep.from_pgmpy(theirs)


def test_what_a_peer_cannot_hold_is_refused():
    mixed = ep.BayesianNetwork([ep.CPT("s", [0, 1], [0.5, 0.5]), ep.Gaussian("x", [0, 1], parents=["s"])])
    for convert, model, message in [
        (ep.to_pgmpy, mixed, "all discrete or all Gaussian"),
        (ep.to_pyagrum, mixed, "'x' are Gaussian"),
        (ep.to_pgmpy, wildcatter(), "this InfluenceDiagram"),
    ]:
        with pytest.raises(ep.ModelError, match=message):
            convert(model)
    graph = ep.to_networkx(mixed)
    assert list(graph.edges) == [("s", "x")] and graph.nodes["x"]["states"] == ()


def test_influence_diagrams_go_to_and_from_pyagrum(gum):
    oil = wildcatter().with_cpts([ep.Decision("drill", ["no", "yes"], ["test", "result"])])
    theirs = ep.to_pyagrum(oil)
    engine = gum.ShaferShenoyLIMIDInference(theirs)
    engine.makeInference()
    assert engine.MEU()["mean"] == pytest.approx(ep.solve(oil).expected_utility)
    assert ep.from_pyagrum(theirs) == oil
    cut = ep.InfluenceDiagram([ep.Decision("dose", ep.Intervals([0, 1, 5])), ep.Utility("gain", [1, 2], ["dose"])])
    assert ep.from_pyagrum(ep.to_pyagrum(cut)).intervals["dose"].edges == (0, 1, 5)
    with pytest.raises(ep.ModelError, match="intervals of 'oil'"):
        ep.to_pyagrum(oil.with_intervals({"oil": [0, 1, 2, 3]}))


def test_a_diagram_as_a_graph():
    graph = ep.to_networkx(oil := wildcatter())
    assert set(graph.edges) == set(oil.edges)
    assert [graph.nodes[name]["kind"] for name in ("oil", "drill", "fee")] == ["chance", "decision", "utility"]
