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
    cases = [case for case in cases if case["network"] == name]
    assert cases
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


def test_a_vague_prior_beside_a_sharp_reading():
    nodes = [ep.Gaussian("a", 0, 1e12), ep.Gaussian("b", 0, 1e-2, {"a": 1}), ep.Gaussian("c", 0, 1e-4, {"b": 1})]
    net = ep.BayesianNetwork([*nodes, ep.Gaussian("gap", 0, 1e-3, {"a": 1, "b": -1})])
    for case in {}, {"c": 3.0}, {"c": 3.0, "gap": 0.1}:
        check(ep.marginals(net, case), truth(net, case))
    with pytest.raises(ep.QueryError, match="rounding would decide"):
        ep.marginals(net.with_cpts(ep.Gaussian("a", 0, 1e30)), {"c": 3.0})


@pytest.mark.parametrize("power", range(0, 41, 4))
def test_a_vague_prior_beside_an_exact_reading_is_right_or_refused(power):
    nodes = [ep.Gaussian("a", 0, 3 * 10.0**power), ep.Gaussian("b", 0, 0.7, {"a": 1}), ep.Gaussian("c", 0, 0, {"b": 1})]
    try:
        variance = ep.marginals(ep.BayesianNetwork(nodes), {"c": 3.0})["a"].variance
    except ep.QueryError as error:
        assert power > 12 and "rounding would decide" in str(error)
    else:
        assert variance == pytest.approx(1 / (1 / 0.7 + 10.0**-power / 3), 1e-7)


def test_a_chain_that_doubles():
    """Its precision matrix is too badly conditioned to use, although no pivot shows that."""
    links = (ep.Gaussian(f"x{k}", 1, 1.1, {f"x{k - 1}": 2.1}) for k in range(1, 60))
    last = ep.query(ep.BayesianNetwork([ep.Gaussian("x0", 1, 1.1), *links]), "x59")
    assert (last.mean, last.variance) == pytest.approx(((2.1**60 - 1) / 1.1, 1.1 * (2.1**120 - 1) / (2.1**2 - 1)))


def test_cost_follows_the_width():
    """A ladder that folds back has width 2, although in any order of parents first half of it is held at once."""

    def terms(rungs):
        up = [ep.Gaussian(f"x{k}", weights={f"x{k - 1}": 0.5} if k else {}) for k in range(rungs)]
        down = [ep.Gaussian(f"y{k}", weights={f"x{k}": 1, f"y{k + 1}": 0.5}) for k in range(rungs)]
        run = ep.compile(ep.marginals, ep.BayesianNetwork([*up, *down, ep.Gaussian(f"y{rungs}")]), "y0")
        assert run()["x0"].variance == pytest.approx(1)
        (solver,) = run._parts.values()
        return len(solver.first.ways[0].tape.code)

    assert terms(40) < 4.4 * terms(10)


def test_a_variance_of_zero():
    found = ep.marginals(SUM, {"a": 0.1, "total": 0.3})
    assert (found["b"].mean, found["b"].variance, found["a"].mean) == (pytest.approx(0.2), 0, 0.1)
    assert ep.log_evidence(SUM, {"a": 0.1, "b": 0.2, "total": 0.3}) == pytest.approx(found.log_evidence)
    wrong = {"a": 0.1, "b": 0.2, "total": 0.3000001}
    assert ep.log_evidence(SUM, wrong) == -np.inf
    with pytest.raises(ep.ImpossibleEvidenceError):
        ep.marginals(SUM, wrong)
    table = {"a": [1, 1], "b": [2, 2], "total": [3, 4]}
    for verb, n in (ep.marginals, ()), (ep.sample, (2,)):
        with pytest.warns(ep.ImpossibleEvidenceWarning, match="1 of 2 rows"):
            found = verb(SUM, *n, table)
        assert (
            found.impossible.tolist() == [1]
            and np.isnan(getattr(x := found["a"], "values", x) if n else found["a"].mean)[1].all()
        )


def test_of_cells_that_settle_each_other_the_first_declared_has_the_density():
    a, b = (ep.Gaussian(name, 0, 0, {"h": weight}) for name, weight in [("a", 2), ("b", 5)])
    for nodes, scale in ([a, b], 2), ([b, a], 5):
        net = ep.BayesianNetwork([*nodes, ep.Gaussian("h")])
        for table in {"a": 0, "b": 0}, {"b": [0] * 99, "a": [0] * 99}:
            assert ep.log_evidence(net, table) == pytest.approx(-np.log(2 * np.pi * scale**2) / 2)


def test_a_probability_beats_a_density():
    stay = ep.Gaussian("days", [0, 1], [0, 1e-6], parents=["admitted"])
    net = ep.BayesianNetwork([ep.CPT("admitted", ["no", "yes"], [0.01, 0.99]), stay])
    found = ep.marginals(net, {"days": [0, 1, 0], "admitted": [None, None, "yes"]})
    assert found["admitted"]["no"].tolist() == [1, 0, 0]
    peak = np.log(0.99 / np.sqrt(2e-6 * np.pi))
    assert found.log_evidence == pytest.approx([np.log(0.01), peak, peak - 5e5], 1e-12)


def test_every_kind_of_table():
    pd, pl, pa = (pytest.importorskip(name) for name in ("pandas", "polars", "pyarrow"))
    cells = {"weight": [80, None, 55], "sex": [None, "m", "f"], "id": [1, 2, 3]}
    expected = ep.marginals(PEOPLE, cells, targets="height")["height"].mean
    assert expected[1] == 178
    for table in pd.DataFrame(cells), pl.DataFrame(cells), pa.table(cells), cells | {"weight": ["80", "?", " 55.0"]}:
        found = ep.marginals(PEOPLE, table, targets="height")
        assert found.unused == ("id",) and np.array_equal(found.to_frame()["mean(height)"], expected)
        filled = ep.impute(PEOPLE, table)
        assert (np.asarray(filled["sex"])[0], float(np.asarray(filled["weight"])[1])) == ("m", pytest.approx(72.4))
    for odd, options in (-999, {"missing": [-999]}), ("n.a.", {"unknown": "missing"}), (np.inf, {"unknown": "missing"}):
        found = ep.marginals(PEOPLE, cells | {"weight": [80, odd, 55]}, **options)
        assert np.array_equal(found["height"].mean, expected) and bool(found.unknown) == ("unknown" in options)
    assert list(found.to_frame("mode")) == [
        *["P(sex=f)", "P(sex=m)", "mean(height)", "variance(height)", "mean(weight)", "variance(weight)"],
        *["mode(sex)", "log_evidence"],
    ]
    assert ep.marginals(PEOPLE, pd.DataFrame(cells)[:0])["height"].mean.shape == (0,)
    raster = ep.query(PEOPLE, "height", {"weight": np.full((2, 3), 80.0)})
    assert raster.mean == pytest.approx(np.full((2, 3), expected[0]))
    drawn = ep.impute(PEOPLE, pd.DataFrame(cells), "sample", seed=0)
    assert not drawn.isna().any(axis=None) and drawn["weight"][0] == 80


def test_dask():
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    table = pd.DataFrame({"weight": [80, None, 55, 60]})
    for verb, options in (ep.marginals, {}), (ep.map_query, {}), (ep.query, {"targets": "height"}):
        lazy = verb(PEOPLE, evidence=dd.from_pandas(table, 2), **options).compute()
        pd.testing.assert_frame_equal(lazy, verb(PEOPLE, evidence=table, **options).to_frame(), check_dtype=False)
    assert ep.sample(PEOPLE, 2, dd.from_pandas(table, 2), seed=0).compute()["sample(weight)"].iloc[0] == 80


@pytest.mark.parametrize(
    ("verb", "fixed", "given"),
    [
        (ep.marginals, {}, {}),
        (ep.map_query, {}, {}),
        (ep.query, {"targets": "height"}, {}),
        (ep.sample, {}, {"n": 2, "seed": 0}),
    ],
)
def test_compile(verb, fixed, given):
    run = ep.compile(verb, PEOPLE, ["weight", "sex"], likelihoods=["sex"], **fixed)
    prepared, given = len(run._parts), given | {"evidence": {"weight": [80, None] * 40}, "likelihoods": {"sex": [2, 1]}}
    expected = verb(PEOPLE, **fixed, **given).to_columns()
    for own in run, pickle.loads(pickle.dumps(run)):
        for name, column in own(**given).to_columns().items():
            assert column.tolist() == pytest.approx(expected[name].tolist())
    assert len(run._parts) == prepared
    with pytest.raises(ep.EvidenceError, match="height"):
        run(**given | {"evidence": {"height": 170}})


def test_likelihoods_and_logs():
    found = ep.marginals(PEOPLE, {"height": 5000}, likelihoods={"sex": [1, 2]})
    odds = np.log(0.4 / 1.2) - (4835**2 - 4822**2) / 98
    assert found["sex"].log_values == pytest.approx([odds, 0]) and found["sex"]["f"] == 0
    assert ep.query(PEOPLE, "height", {"sex": {"m"}}).mean == 178


def test_intervene():
    found = ep.marginals(ep.intervene(PEOPLE, {"height": 200}))
    assert (found["sex"]["f"], found["height"].variance) == (pytest.approx(0.4), 0)
    assert found["weight"].mean == pytest.approx(0.4 * 80 + 0.6 * 90)
    assert ep.query(
        ep.intervene(PEOPLE, {"sex": "f", "height": ep.Gaussian("height", 100, 100)}), "weight"
    ).variance == pytest.approx(79)


def test_models_are_values():
    labelled = ep.Gaussian("weight", {"m": -70, "f": -60}, [30, 40], {"height": {"m": 0.8, "f": 0.7}}, ["sex"])
    assert PEOPLE.with_cpts(labelled) == PEOPLE.with_tables({"weight": labelled}) == pickle.loads(pickle.dumps(PEOPLE))
    flipped = PEOPLE.with_cpts(ep.CPT("sex", ["m", "f"], [0.6, 0.4]))
    assert flipped.cpts["weight"].weights["height"].tolist() == [0.8, 0.7]
    assert ep.join(PEOPLE.without("weight"), flipped) == PEOPLE
    assert PEOPLE.renamed({"height": "h"}).cpts["weight"].weights.keys() == {"h"}
    assert PEOPLE.continuous == ("height", "weight") and "weight(height)" in str(PEOPLE.cpts["weight"])
    found = pickle.loads(pickle.dumps(ep.marginals(PEOPLE)))
    assert found.mean == pytest.approx({"height": 172.8, "weight": 65.64}) and "mean(height)" in str(found)
    assert ep.graph.markov_blanket(PEOPLE, "height") == {"sex", "weight"}
    assert len(ep.graph.junction_tree(PEOPLE, ["weight"])) == 1


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (lambda: [ep.Gaussian("x", 0, [1, -1], parents=["sex"])], "variance of 'x' is -1.0 at sex='m'"),
        (lambda: [ep.Gaussian("x", np.nan)], "intercept of 'x' is nan"),
        (lambda: [ep.Gaussian("x", [1, 2, 3], parents=["sex"])], r"shape \(3,\)"),
        (lambda: [ep.Gaussian("x", parents=["height"])], "Give it as weights"),
        (lambda: [ep.Gaussian("x", weights={"sex": 1})], "List it in parents"),
        (lambda: [ep.Gaussian("x", weights={"hieght": 1})], "nearest name is 'height'"),
        (lambda: [ep.Gaussian("height", weights={"weight": 1})], "cycle"),
        (lambda: [ep.CPT("tall", [0, 1], [0.5, 0.5], ["height"])], "cannot have the Gaussian parent"),
    ],
)
def test_bad_nodes(nodes, message):
    with pytest.raises(ep.ModelError, match=message):
        PEOPLE.with_cpts(nodes())


@pytest.mark.parametrize(
    ("evidence", "options", "message"),
    [
        ({"height": "tall"}, {}, "'tall', but the variable is Gaussian"),
        ({"height": [1, np.inf]}, {}, "In row 1, the column 'height' has inf"),
        ({"height": {170}}, {}, "not a set"),
        ({"heigth": [170.5], "sex": ["f"]}, {}, "numbers, like 'height'"),
        ({"height": 170}, {"targets": "height"}, "is a target"),
        (ep.Codes([0], ["height"]), {}, "Codes hold states"),
        (None, {"likelihoods": {"height": [1]}}, "observe a Gaussian child"),
    ],
)
def test_bad_evidence(evidence, options, message):
    with pytest.raises(ep.EvidenceError, match=message):
        ep.marginals(PEOPLE, evidence, **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ep.explain(PEOPLE),
        lambda: ep.compile(ep.log_evidence, PEOPLE).plan,
        lambda: ep.sensitivity(PEOPLE, {"sex": "f"}),
        lambda: ep.mutual_information(PEOPLE, "sex"),
        lambda: ep.impact(PEOPLE, {"sex": "f"}, {"height": 170}),
        lambda: ep.conflict(PEOPLE, {"height": 170}),
        lambda: ep.credible_interval(PEOPLE, "sex"),
        lambda: ep.update(PEOPLE, {"sex": ["f"]}, experience=1),
        lambda: ep.graph.calibrate(PEOPLE),
        lambda: ep.graph.elimination_cost(PEOPLE),
        lambda: ep.map_query(PEOPLE, targets="height"),
        lambda: ep.top_k(SUM, 2),
        lambda: ep.query(PEOPLE, ["sex", "height"]),
        lambda: ep.query(PEOPLE, "height").values,
        lambda: ep.sample(PEOPLE, 1).codes,
        lambda: ep.marginals(PEOPLE, order=["height"]),
    ],
)
def test_what_has_no_meaning_is_refused(call):
    with pytest.raises(ep.QueryError, match="Gaussian"):
        call()


def test_too_many_components_are_refused_unless_their_switches_are_observed():
    coins = [ep.CPT(f"c{k}", [0, 1], [0.5, 0.5]) for k in range(30)]
    walk = [ep.Gaussian(f"x{k}", [0, 1], 1, {f"x{k - 1}": 1} if k else {}, [f"c{k}"]) for k in range(30)]
    net = ep.BayesianNetwork(coins + walk)
    with pytest.raises(ep.TooLargeError, match="mixture"):
        ep.marginals(net)
    assert ep.query(net, "x29", {coin.name: 1 for coin in coins}).mean == pytest.approx(30)
    assert ep.query(net, "c3", {f"x{k}": k / 2 for k in range(30)})[1] == pytest.approx(0.5)
