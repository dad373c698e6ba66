"""Influence diagrams, against enumeration, pyAgrum and published answers."""

import pickle
import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest
from diagrams import (
    all_policies,
    by_policies,
    by_tree,
    count_policies,
    in_pyagrum,
    joint_tables,
    pigs,
    policies_of,
    random_diagram,
    remembered,
    wildcatter,
    worth,
)
from support import few

import einpgm as ep

OIL = wildcatter()
ROWS = {
    "test": ["yes", "yes", "yes", "no", None, None],
    "result": ["closed", "diffuse", None, None, None, None],
    "oil": [None, None, None, None, None, "wet"],
}
WORTH = [[-10, 77.5], [-10, -10 - 12.5 / 0.41], [-10, 10], [0, 20], [0, 20], [0, 50]]


def close(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, tolerance, tolerance)


def random_rows(rng, diagram, rows, asked=None):
    """With gaps, and without evidence on what an open decision acts on."""
    names = [x for x in diagram.variables if x != asked and rng.random() < 0.5]
    table = {
        x: np.where(rng.random(rows) < rng.choice([0, 0.4]), -1, rng.integers(len(diagram.states[x]), size=rows))
        for x in names
    }

    def is_open(x):
        if x in diagram.decisions:
            return table[x] < 0 if x in table else np.ones(rows, bool)
        return np.any([np.zeros(rows, bool), *map(is_open, diagram.parents[x])], 0)

    array = np.array([np.where(is_open(x), -1, table[x]) for x in names], int).reshape(-1, rows).T
    return ep.Codes(array, names), [{x: k for x, k in zip(names, row) if k >= 0} for row in array]


def test_the_example(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "wildcatter.py"))
    assert (text := capsys.readouterr().out).startswith("Expected utility 22.5\n") and text.endswith("worth 12.5\n")


def test_the_wildcatter():
    solution = ep.solve(OIL)
    close(solution.expected_utility, 22.5)
    assert solution.optimal and solution.policies["test"].table.tolist() == [0, 1]
    assert isinstance(drill := solution.policies["drill"], ep.CPT) and drill.parents == ("result", "test")
    assert drill.table[:3, 1, 1].tolist() == [1, 1, 0]
    assert "Expected utility 22.5" in repr(solution) and "diffuse   yes   no" in repr(solution)
    assert len(repr(drill).splitlines()) == 2 + 4
    close(ep.marginals(solution.network)["drill"]["yes"], 0.59)
    close(ep.expected_utility(OIL, "test").values, [20, 22.5])
    result = ep.expected_utility(OIL, "drill", {"test": "yes", "result": "closed"})
    assert result.best == "yes" and "77.5" in repr(result)
    close(result["no"], -10)
    assert dict(ep.value_of_information(OIL, "drill")) == pytest.approx({"oil": 32.5, "result": 0})
    assert dict(ep.value_of_information(OIL, "test")) == pytest.approx({"oil": 32.5})


@pytest.mark.parametrize(
    ("months", "memory", "best"), [(4, "perfect", 729.225), (4, "limited", 726.8121), (10, "perfect", 659.335752)]
)
def test_pigs(months, memory, best):
    solution = ep.solve(pigs(months), memory=memory)
    assert solution.expected_utility == pytest.approx(best, abs=1e-6)
    assert solution.optimal == (memory == "perfect") == ("local optimum" not in repr(solution))


@pytest.mark.parametrize("seed", range(40))
def test_solve_equals_the_best_of_all_policies(seed):
    rng = np.random.default_rng([seed, 1])
    while (
        count_policies(diagram := random_diagram(rng, 4, 2, seed % 2, most=2 + seed % 2), sees := remembered(diagram))
        > 600
    ):
        pass
    with warnings.catch_warnings(action="ignore"):
        solution = ep.solve(diagram)
    close(solution.expected_utility, by_policies(diagram, sees))
    close(solution.expected_utility, worth(diagram, policies_of(solution), joint_tables(diagram)))
    assert all({*policy.parents} <= {*sees[name]} for name, policy in solution.policies.items())


@pytest.mark.filterwarnings("ignore::einpgm.ImpossibleEvidenceWarning")
@pytest.mark.parametrize("seed", few(range(48), range(48, 600)))
def test_rows_with_gaps_equal_the_decision_tree(seed):
    rng = np.random.default_rng([seed, 2])
    diagram = random_diagram(rng)
    decision = str(rng.choice(diagram.decisions))
    codes, cases = random_rows(rng, diagram, 6, decision)
    roots = [x for x in diagram.cpts if not diagram.parents[x]][: seed % 2]
    soft = {x: rng.random((6, len(diagram.states[x]))) for x in roots}
    each = [(case, {x: soft[x][k] for x in soft}) for k, case in enumerate(cases)]
    options = {"log_likelihoods": {x: np.log(soft[x]) for x in soft}} if seed % 4 == 1 else {"likelihoods": soft}
    expected = [
        [by_tree(diagram, case | {decision: x}, given) for x in diagram.states[decision]] for case, given in each
    ]
    backend = ["numpy", "numba", "auto"][seed % 3]
    close(ep.expected_utility(diagram, decision, codes, backend=backend, **options).values, expected)
    close(ep.solve(diagram, codes, **options).expected_utility, [by_tree(diagram, *x) for x in each])
    if not np.isnan(expected[0][0]):
        solution = ep.solve(diagram, cases[0], likelihoods=each[0][1])
        close(worth(diagram, policies_of(solution), joint_tables(diagram, *each[0])), by_tree(diagram, *each[0]))
    if seed % 12 == 0 and not soft:
        for observed in None, codes.columns:
            close(ep.compile(ep.expected_utility, diagram, observed, decision=decision)(codes).values, expected)


@pytest.mark.parametrize("seed", few(range(40), range(40, 400)))
def test_limited_memory_is_a_local_optimum_and_says_when_it_is_global(seed):
    rng = np.random.default_rng([seed, 3])
    diagram = random_diagram(rng, 4, 3, False, most=2)
    solution, sees = ep.solve(diagram, memory="limited"), {d: diagram.parents[d] for d in diagram.decisions}
    policies, tables = policies_of(solution), joint_tables(diagram)
    close(solution.expected_utility, worth(diagram, policies, tables))
    for name, parents in sees.items():
        assert {*policies[name][0]} <= {*parents}
        changed = (worth(diagram, policies | {name: x}, tables) for x in all_policies(diagram, name, parents))
        assert max(changed) < solution.expected_utility + 1e-9
    if solution.optimal and count_policies(diagram, sees) < 1100:
        close(solution.expected_utility, by_policies(diagram, sees))


def test_random_diagrams_agree_with_pyagrum():
    """pyAgrum 3.3.1 sometimes returns policies that are worth less, and fails on a utility without parents."""
    gum, agreed = pytest.importorskip("pyagrum"), 0
    for seed in range(30):
        diagram = random_diagram(np.random.default_rng([seed, 4]), zeros=False)
        diagram = diagram.with_cpts(
            ep.Utility(x, [1, -1, 2][: len(diagram.states[d])], [d])
            for x in diagram.utilities
            for d in diagram.decisions[:1]
            if not diagram.parents[x]
        )
        engine = gum.ShaferShenoyLIMIDInference(theirs := in_pyagrum(gum, diagram, remembered(diagram)))
        engine.makeInference()
        gap = ep.solve(diagram).expected_utility - engine.MEU()["mean"]
        agreed += abs(gap) < 1e-7
        close(gap, by_tree(diagram) - engine.MEU()["mean"])
        assert gap > -1e-7 and theirs.size() == len(diagram.nodes)
    assert agreed >= 26


@pytest.mark.parametrize("seed", range(15))
def test_value_of_information_equals_adding_the_edge(seed):
    rng = np.random.default_rng([seed, 5])
    diagram = random_diagram(rng)
    name = str(rng.choice(diagram.decisions))
    gains = ep.value_of_information(diagram, name)
    assert list(gains.values()) == sorted(gains.values(), reverse=True)
    for seen, gain in gains.items():
        informed = ep.Decision(name, diagram.states[name], list(dict.fromkeys([*diagram.parents[name], seen])))
        close(gain, by_tree(diagram.with_cpts(informed)) - by_tree(diagram))


def test_a_table_in_every_form():
    pd, pl, dd = (pytest.importorskip(name) for name in ("pandas", "polars", "dask.dataframe"))
    frame = pd.DataFrame(ROWS | {"well": list("abcdef")}, index=range(10, 16))
    result = ep.expected_utility(OIL, "drill", frame)
    close(result.values, WORTH)
    assert result.best.tolist() == ["yes", "no", "yes", "yes", "yes", "yes"] and result.unused == ("well",)
    assert list(result.to_frame()) == ["EU(drill=no)", "EU(drill=yes)", "best(drill)"] and "6 rows" in repr(result)
    assert ep.expected_utility(OIL, "drill", pl.DataFrame(ROWS)).to_frame()["best(drill)"].dtype == pl.String
    assert ep.expected_utility(OIL, "drill", frame[:0]).values.shape == (0, 2)
    close(ep.expected_utility(OIL, "drill", frame, memory_limit=3000).values, WORTH)  # a few rows at a time
    close(ep.value_of_information(OIL, "drill", frame)["oil"][3:], [35, 32.5, 0])
    for verb, given in (ep.expected_utility, ["drill"]), (ep.value_of_information, ["drill"]), (ep.solve, []):
        lazy = verb(OIL, *given, dd.from_pandas(frame, 3)).compute(scheduler="sync")
        pd.testing.assert_frame_equal(lazy, verb(OIL, *given, frame).to_frame(), check_dtype=False)


def test_a_raster():
    xr = pytest.importorskip("xarray")
    result = ep.expected_utility(OIL, "test", xr.Dataset({"oil": (("y", "x"), [["dry", "wet", "?"]] * 2)}))
    assert (
        result.values.shape == (2, 3, 2)
        and result.to_xarray()["best(test)"].values.tolist() == [["no", "no", "yes"]] * 2
    )


def test_compiled_queries_plan_nothing_more(monkeypatch):
    decide = ep.compile(ep.expected_utility, OIL, decision="drill")
    ask = ep.compile(ep.marginals, OIL, targets="oil")
    again = pickle.loads(pickle.dumps(decide))
    best, gains = ep.compile(ep.solve, OIL), ep.compile(ep.value_of_information, OIL, decision="drill")
    monkeypatch.setattr("einpgm.runtime.store.prepare", None)
    close(decide(ROWS).values, WORTH)
    close(again({"test": "yes", "result": "closed", "oil": "wet"}).values, [-10, 40])
    close(ask({"test": "no", "drill": "no"}).log_evidence, 0)
    assert decide.plan.cost > 0
    close(best(ROWS).expected_utility, np.max(WORTH, 1) + np.array([0, 0, 12.5, 0, 2.5, 0]))
    assert dict(gains({"test": "no"})) == pytest.approx({"oil": 35, "result": 0}) and "oil" not in gains({"oil": "dry"})
    with pytest.raises(ep.QueryError, match="'test' is a decision"):
        ask()
    with pytest.raises(ep.QueryError, match="settled by compile"):
        decide(decision="test")


def test_a_huge_penalty_that_is_never_paid_costs_no_precision():
    guarded = OIL.with_cpts(ep.Utility("rule", [[0, 0], [0, 0], [0, -1e30], [0, 0]], ["result", "drill"]))
    close(ep.solve(guarded).expected_utility, 22.5, 1e-14)


def test_a_context_whose_weight_underflows_still_gets_its_best_option():
    signs = {f"s{k}": "h" if k < 400 else "x" for k in range(800)}
    nodes = [ep.CPT("h", [0, 1], np.eye(2), ["x"]), ep.CPT("x", [0, 1], [0.5, 0.5]), ep.Decision("d", [0, 1], ["x"])]
    nodes += [ep.CPT(name, [0, 1], [[0.99, 0.01], [0.01, 0.99]], [parent]) for name, parent in signs.items()]
    diagram = ep.InfluenceDiagram([*nodes, ep.Utility("u", [[2, 0], [0, 4]], ["h", "d"])])
    close(ep.solve(diagram, {name: int(parent == "h") for name, parent in signs.items()}).expected_utility, 3)


def test_many_utilities_and_a_long_horizon_stay_small():
    moves, nodes = np.array([[[0.9, 0.1], [0.4, 0.6]], [[0.2, 0.8], [0.1, 0.9]]]), [ep.CPT("s0", [0, 1], [1, 0])]
    rewards, values = np.array([[0, 3], [-1, 1]]), np.zeros(2)
    for t in range(60):
        nodes += [ep.Decision(f"d{t}", [0, 1], [f"s{t}"]), ep.Utility(f"u{t}", rewards, [f"d{t}", f"s{t}"])]
        nodes.append(ep.CPT(f"s{t + 1}", [0, 1], moves, [f"d{t}", f"s{t}"]))
        values = (rewards + moves @ values).max(0)
    for memory in "perfect", "limited":
        solution = ep.solve(ep.InfluenceDiagram(nodes), memory=memory)
        close(solution.expected_utility, values[0])
        assert solution.optimal and solution.policies["d50"].parents == ("s50",)
    with pytest.raises(ep.TooLargeError, match=r"'d39' depends on 77 variables.*memory='limited'"):
        ep.solve(pigs(40))


def test_decisions_without_an_order_warn_only_if_it_matters():
    nodes = [ep.CPT("x", [0, 1], [0.5, 0.5]), ep.Decision("a", [0, 1], ["x"]), ep.Decision("b", [0, 1])]
    with warnings.catch_warnings(action="error"):
        apart = [ep.Utility("u", np.eye(2), ["x", "a"]), ep.Utility("v", [0, 1], ["b"])]
        close(ep.solve(ep.InfluenceDiagram(nodes + apart)).expected_utility, 2)
    for order, best in (nodes, 1), (nodes[::-1], 0.5):
        with pytest.warns(UserWarning, match="No path joins the decisions"):
            close(
                ep.solve(ep.InfluenceDiagram([*order, ep.Utility("u", np.eye(2), ["x", "b"])])).expected_utility, best
            )


def test_impossible_evidence():
    with pytest.raises(ep.ImpossibleEvidenceError):
        ep.solve(OIL, {"test": "no", "result": "open"})
    with pytest.warns(ep.ImpossibleEvidenceWarning):
        result = ep.expected_utility(OIL, "drill", {"test": ["no", "yes"], "result": "open"})
    assert (
        result.impossible.tolist() == [0] and result.best.tolist() == [None, "yes"] and np.isnan(result.values[0]).all()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ep.solve(OIL, {"result": "open"}), "The evidence on 'result' depends on the decision 'test'"),
        (lambda: ep.solve(OIL, likelihoods={"result": [1, 2, 3, 4]}), "depends on the decision 'test'"),
        (lambda: ep.expected_utility(OIL, "drill", {"test": ["yes", None], "result": "open"}), "In row 1, the evid"),
        (lambda: ep.expected_utility(OIL, "test", {"result": [None, "open"]}), "not made yet. Leave 'result' out"),
        (lambda: ep.expected_utility(OIL, "test", {"test": "no"}), r"ignore=\['test'\]"),
        (lambda: ep.expected_utility(OIL, "oil"), "'oil' is not a decision. They are 'test', 'drill'"),
        (lambda: ep.solve(OIL, {"test": {"no", "yes"}}), "takes one state"),
        (lambda: ep.solve(OIL, memory="short"), "'perfect' or 'limited'"),
        (lambda: ep.solve(OIL, ROWS, memory="limited"), "takes one case"),
        (lambda: ep.solve(OIL, ROWS).policies, "Each row has policies of its own"),
        (lambda: ep.solve(ep.example("asia")), "takes an InfluenceDiagram"),
        (lambda: ep.solve(OIL.without("fee", "payoff")), "has no utility"),
        (lambda: ep.value_of_information(OIL, "test", candidates="result"), "depends on the decision 'test'"),
        (lambda: OIL.with_cpts(ep.Decision("test", ["no", "yes"], ["drill"])), "cycle"),
        (lambda: OIL.with_cpts(ep.Decision("sell", [0, 1], ["fee"])), "The utility 'fee' cannot be a parent"),
        (lambda: OIL.with_cpts(ep.Utility("oil", 1)), "cannot be a parent"),
        (lambda: OIL.with_cpts(ep.Utility("tax", [1, 2], ["oill"])), "nearest name is 'oil'"),
        (lambda: OIL.with_cpts(ep.Decision("drill", ["now", "never"])), "unless the utility 'payoff' is new too"),
        (lambda: OIL.with_tables({"fee": [1, 2, 3]}), r"has shape \(3,\)"),
        (lambda: OIL.with_tables({"fee": [0, np.nan]}), "holds nan at \\(test='yes'\\)"),
        (lambda: OIL.with_tables({"fee": {"yes": -10}}), "'no'"),
        (lambda: OIL.with_tables({"test": [0.5, 0.5]}), "is a decision"),
        (lambda: OIL.without("oil"), "is a parent of"),
        (lambda: OIL.renamed({"fee": "oil"}), "repeated"),
        (lambda: ep.BayesianNetwork(OIL.nodes.values()), "einpgm.CPT"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ep.EinpgmError, match=message):
        call()


def test_a_diagram_is_a_value_that_is_read_by_label():
    pytest.importorskip("pandas")
    assert (
        ep.InfluenceDiagram(OIL.nodes.values())
        == OIL
        == pickle.loads(pickle.dumps(OIL))
        != OIL.with_tables({"fee": [0, -9]})
    )
    assert (
        OIL.with_tables({"fee": {"yes": -10, "no": 0}, "payoff": OIL.utilities["payoff"].to_frame().iloc[::-1, ::-1]})
        == OIL
    )
    assert OIL.with_tables({"fee": OIL.utilities["fee"].to_frame()}) == OIL
    close(ep.solve(OIL.with_cpts(ep.Decision("drill", ["yes", "no"], ["result"]))).expected_utility, 22.5)
    assert list(ep.solve(OIL.renamed({"drill": "dig", "fee": "cost"})).policies) == ["test", "dig"]
    assert "soaking  yes    200" in repr(OIL.utilities["payoff"]) and "<td" in OIL._repr_html_()
    with pytest.raises(AttributeError):
        OIL.decisions = ()


def test_the_other_verbs_need_every_decision():
    case = {"test": "yes", "drill": "no", "result": "closed"}
    close(ep.marginals(OIL, case)["oil"].values, np.array([0.05, 0.09, 0.1]) / 0.24)
    close(ep.log_evidence(OIL, case), np.log(0.24))
    assert ep.map_query(OIL, case)["oil"] == "soaking" and set(ep.sample(OIL, 9, case, seed=0)["drill"]) == {"no"}
    rows = {"test": ["yes", None], "drill": ["no", "no"], "oil": ["dry", "wet"]}
    for verb in ep.marginals, ep.log_evidence, ep.map_query, ep.impute, ep.fit, ep.update, ep.conflict:
        with pytest.raises(ep.EinpgmError, match=r"decision|InfluenceDiagram"):
            verb(OIL, rows)
    for verb in ep.graph.moral_graph, ep.explain, ep.to_pgmpy, lambda x: ep.score(x, rows):
        with pytest.raises(ep.EinpgmError, match=r"decision|InfluenceDiagram"):
            verb(OIL)


def total(diagram):
    return ep.expected_utility(diagram, "test", {"oil": [None, "wet"]}).values.sum()


def finite_differences():
    """A traced CPT's rows are normalised, and so are these."""
    found = {}
    for name, table in OIL.tables.items():
        found[name] = np.zeros(table.shape)
        for index in np.ndindex(table.shape):
            moved = table.copy()
            moved[index] += 1e-7
            moved /= 1 if name in OIL.utilities else moved.sum(-1, keepdims=True)
            found[name][index] = (total(OIL.with_tables({name: moved})) - total(OIL)) / 1e-7
    return found


def check_gradients(found):
    for name, expected in finite_differences().items():
        # A result that cannot occur has no best option, so moving weight on to it has only a one-sided derivative.
        smooth = (OIL.tables[name] > 0) | (name != "result")
        close(np.asarray(found[name])[smooth], expected[smooth], 1e-4)


def test_gradients_in_jax(x64):
    jax = pytest.importorskip("jax")
    check_gradients(jax.jit(jax.grad(total))(OIL).tables)
    codes = ep.encode(OIL, {"test": ["yes", None], "result": ["closed", "closed"]})
    close(jax.jit(lambda x: ep.expected_utility(OIL, "drill", x))(codes).values, [WORTH[0], [np.nan, np.nan]])


def test_gradients_in_torch():
    torch = pytest.importorskip("torch")
    tables = {name: torch.tensor(table, requires_grad=True) for name, table in OIL.tables.items()}
    total(OIL.with_tables(tables)).backward()
    check_gradients({name: table.grad for name, table in tables.items()})
    fee = torch.tensor([0.0, -10], requires_grad=True)
    for memory in "perfect", "limited":
        solution = ep.solve(OIL.with_tables({"fee": fee}), memory=memory)
        assert solution.expected_utility.dtype == torch.float32 and "The policy for test" in repr(solution)
        close(torch.autograd.grad(solution.expected_utility, fee)[0], solution.policies["test"].table, 1e-6)
