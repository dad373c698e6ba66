"""Learning graphs, and the classifier."""

import itertools
import math
import pickle

import numpy as np
import pytest
from support import close, shared
from test_learning import ASIA, EDGES, STUDENT, drawn, pd

import einpgm as ep


def edges_of(net):
    return {(parent, name) for name, parents in net.parents.items() for parent in parents}


def skeleton(net):
    return set(map(frozenset, edges_of(net)))


def neighbours(net, table, score):
    """The score of each acyclic graph that is one move away."""
    edges = edges_of(net)
    for u, v in itertools.permutations(net.variables, 2):
        for changed in edges ^ {(u, v)}, edges - {(v, u)} | {(u, v)}:
            try:
                yield ep.score(changed, table, score)
            except ep.ModelError:
                continue


def test_scores_equal_their_definitions():
    table, bic, bdeu = drawn(STUDENT, 60), 0, 0
    for name, parents in STUDENT.parents.items():
        counts = table.groupby([*parents, name], observed=False).size().to_numpy()
        rows, prior = counts.reshape(-1, len(STUDENT.states[name])), 3 / counts.size
        for row in rows:
            bic += sum(n * math.log(n / row.sum()) for n in row if n) - math.log(60) / 2 * (len(row) - 1)
            bdeu += math.lgamma(prior * len(row)) - math.lgamma(prior * len(row) + row.sum())
            bdeu += sum(math.lgamma(prior + n) - math.lgamma(prior) for n in row)
    close(ep.score(STUDENT, table), bic)
    close(ep.score(EDGES, table, "bdeu", sample_size=3), bdeu)


def test_bic_with_gaps_uses_the_likelihood_of_the_observed_cells():
    table = drawn(STUDENT, 500, 0.2)
    likelihood = ep.log_evidence(ep.fit(STUDENT, table, 0, tolerance=1e-12), table).sum()
    assert ep.score(STUDENT, table) == pytest.approx(likelihood - 15 * math.log(500) / 2, abs=1e-3)


@pytest.mark.parametrize("tabu", [0, 10])
@pytest.mark.parametrize("score", ["bic", "bdeu"])
def test_no_single_move_is_better(score, tabu):
    table = ep.encode(ASIA, drawn(ASIA, 2000))
    net = ep.learn_structure(table, score=score, tabu=tabu)
    assert max(neighbours(net, table, score)) <= ep.score(net, table, score) + 1e-4
    assert net == ep.fit(net, table)


@pytest.mark.parametrize("name", ["alarm", "insurance"])
@pytest.mark.parametrize("score", ["bic", "bdeu"])
def test_at_least_as_good_as_pyagrum(name, score):
    table = drawn(ep.read(shared(f"networks/{name}.bif.gz")), 20_000, seed=7)
    learner = pytest.importorskip("pyagrum").BNLearner(table)
    learner.useGreedyHillClimbing()
    learner.useScoreBIC() if score == "bic" else learner.useScoreBDeu()
    theirs = [tuple(map(learner.nameFromId, arc)) for arc in learner.learnDAG().arcs()]
    assert ep.score(ep.learn_structure(table, score=score), table, score) >= ep.score(theirs, table, score)


def test_limits():
    table = drawn(STUDENT, 3000)
    required, forbidden = {("L", "D"), ("S", "L")}, {("I", "S"), ("S", "I"), ("G", "I")}
    net = ep.learn_structure(table, max_parents=1, required=required, forbidden=forbidden)
    assert required <= edges_of(net) and not forbidden & edges_of(net)
    assert max(map(len, net.parents.values())) == 1
    assert not edges_of(ep.learn_structure(table, max_parents=0))


def test_chow_liu_is_the_best_tree():
    nx, table = pytest.importorskip("networkx"), drawn(ASIA, 3000)
    graph = nx.Graph()
    for pair in itertools.combinations(table, 2):
        graph.add_edge(*pair, weight=ep.score([pair], table))  # all are binary, so every pair has one penalty
    tree = ep.learn_structure(table, method="chow-liu", root="xray")
    assert skeleton(tree) == set(map(frozenset, nx.maximum_spanning_tree(graph).edges))
    assert [name for name in tree.variables if len(tree.parents[name]) != 1] == ["xray"]


def test_weights_are_repeats():
    table = drawn(STUDENT, 2000)
    distinct = table.value_counts().reset_index()
    assert edges_of(ep.learn_structure(distinct, weights="count")) == edges_of(ep.learn_structure(table))


def test_gaps_favour_no_family():
    table, rng = drawn(STUDENT, 5000, 0.2), np.random.default_rng(1)
    table["noise"] = np.where(rng.random(5000) < 0.9, None, rng.choice(["a", "b"], 5000))
    table["coin"] = pd.Series(rng.choice(["a", "b"], 5000)).mask(table["I"] == "i0")  # missing at random
    assert skeleton(ep.learn_structure(table)) == skeleton(STUDENT)


def test_ids_are_left_out():
    table = drawn(STUDENT, 100).assign(id=range(100), day=pd.date_range("2020", periods=100), empty=None, constant=1)
    with pytest.warns(UserWarning, match="'id', 'day', 'empty'"):
        net = ep.learn_structure(table)
    assert net.variables == (*STUDENT.variables, "constant") and not any("constant" in e for e in edges_of(net))
    assert "id" in ep.learn_structure(table, states={"id": range(100)}, ignore=["day", "empty"]).variables


def test_columns_too_wide_to_join():
    column = np.arange(3000) % 600
    assert not edges_of(ep.learn_structure({"a": column, "b": column}, method="chow-liu", bins=False))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "k2"}, "'bic' or 'bdeu'"),
        ({"method": "pc"}, "chow-liu"),
        ({"required": [("D", "I"), ("I", "D")]}, "cycle"),
        ({"required": [("D", "I")], "forbidden": [("D", "I")]}, "both"),
        ({"required": [("D", "I")], "max_parents": 0}, "max_parents is 0"),
        ({"forbidden": [("D", "Z")]}, "'Z', in forbidden="),
        ({"method": "chow-liu", "forbidden": [("D", "I")]}, "no limits"),
        ({"ignore": STUDENT.variables}, "nothing to learn"),
        ({"ignore": "dd"}, "not a column"),
        ({"weights": np.zeros(20)}, "every weight"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ep.EinpgmError, match=message):
        ep.learn_structure(drawn(STUDENT, 20), **options)


@pytest.fixture
def sklearn():
    for name in "model_selection", "naive_bayes", "pipeline", "preprocessing":
        pytest.importorskip(f"sklearn.{name}")
    return pytest.importorskip("sklearn")


def test_naive_bayes_equals_scikit_learn(sklearn):
    codes = ep.encode(STUDENT, drawn(STUDENT, 200)).array
    X, y = codes[:, 1:], codes[:, 0]
    peer = sklearn.naive_bayes.CategoricalNB(class_prior=(np.bincount(y) + 1) / 202).fit(X, y)
    close(ep.Classifier("naive").fit(X, y).predict_proba(X), peer.predict_proba(X))


@pytest.mark.parametrize("structure", ["naive", "tan", "learned", STUDENT])
def test_the_classifier_takes_gaps_and_new_states(sklearn, structure):
    table = drawn(STUDENT, 400, 0.1).astype(object)
    X, y = table.drop(columns="I"), table["I"]
    model = pickle.loads(pickle.dumps(sklearn.clone(ep.Classifier(structure, target="I")).fit(X, y)))
    assert model.classes_.tolist() == ["i0", "i1"] and model.score(X[y.notna()], y.dropna()) > 0.8
    expected = ep.query(model.network_, "I", X.assign(S=None)).values
    for gap in None, np.nan, "?":
        close(model.predict_proba(X.assign(S=gap)), expected)
    close(model.predict_proba(X.assign(S=X.S.mask(X.index < 9, "never seen")))[:9], expected[:9])
    on_arrays = ep.Classifier(structure, target="I").fit(X.to_numpy(), y.tolist())
    close(on_arrays.predict_proba(X.to_numpy().tolist()), model.predict_proba(X))


def test_a_row_that_no_class_explains_gets_the_prior(sklearn):
    model = ep.Classifier("naive", prior=0).fit([[0, 0], [1, 1], [1, 1]], [5, 7, 7])
    close(model.predict_proba([[0, 1], [0, 0]]), [[1 / 3, 2 / 3], [1, 0]])
    assert model.predict([[0, 1]]).dtype.kind == "i"


def test_in_a_pipeline(sklearn):
    votes = pd.read_csv(shared("tables/vote_missing.csv"))
    numbers = sklearn.preprocessing.OrdinalEncoder(
        categories=[["n", "y"]] * 16, handle_unknown="use_encoded_value", unknown_value=np.nan
    )
    X, y = votes.drop(columns="Class"), votes["Class"]
    scores = sklearn.model_selection.cross_val_score(
        sklearn.pipeline.make_pipeline(numbers, ep.Classifier()), X, y, cv=3
    )
    assert scores.mean() > 0.92
