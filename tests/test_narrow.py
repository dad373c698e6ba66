"""The narrow engine. The property tests also run it against a brute-force joint."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import close, forward_codes, hmm, hmm_forward, shared

import einpgm as ep
from einpgm.engines.narrow import bounds, splitting
from einpgm.engines.narrow.engine import Narrow
from einpgm.engines.narrow.steps import row_for, steps_of
from einpgm.planning import Question, make_plan
from einpgm.planning.order import Race


def banded(seed, count=9):
    """Variables of up to 20 states, most of which their parents rule out."""
    rng, cpts = np.random.default_rng(seed), []
    for v in range(count):
        parents = [cpts[i] for i in rng.permutation(v)[: rng.integers(3)]]
        shape = [*(len(parent.states) for parent in parents), rng.integers(2, 21)]
        *others, own = np.indices(shape)
        table = rng.random(shape) * (abs(sum(others) % shape[-1] - own) <= rng.choice([0, 1, 3, 20]))
        cpts.append(ep.CPT(f"v{v}", range(shape[-1]), table / table.sum(-1, keepdims=True), [p.name for p in parents]))
    return ep.BayesianNetwork(cpts)


def quarters(net, rows, seed=0):
    """Each row observes another quarter of the variables."""
    rng = np.random.default_rng(seed)
    drawn = forward_codes(net, rows, rng)
    full = np.stack([drawn[name] for name in net.variables], 1)
    return ep.Codes(np.where(rng.random(full.shape) < 0.25, full, -1), net.variables)


@pytest.mark.parametrize("seed", range(40))
def test_it_agrees_with_the_dense_engine_on_many_states(seed, narrowing):
    net = banded(seed)
    codes, groups = quarters(net, 12, seed), [["v8", "v0"], ["v3", "v5", "v4"]]

    def answers(**options):
        best = ep.map_query(net, codes, **options)
        close(ep.log_evidence(net, ep.Codes(best.codes, net.variables), backend="numpy"), best.log_score)
        joints = [joint.values for joint in ep.joints(net, groups, codes, **options)]
        return ep.marginals(net, codes, **options).stacked, best.log_score, *joints

    for ours, theirs in zip(answers(), answers(backend="numpy")):
        close(ours, theirs)
    assert sum(narrowing) >= 36


@pytest.mark.parametrize("seed", range(30))
def test_a_row_that_is_split_has_the_same_best_score(seed, narrowing, monkeypatch):
    splits, best = [], splitting.best
    monkeypatch.setattr("einpgm.engines.narrow.engine._LONG", 0)
    monkeypatch.setattr(splitting, "_SHARE", 0)
    monkeypatch.setattr(splitting, "_MOST_STATES", 20)
    monkeypatch.setattr(splitting, "best", lambda *args: splits.append(out := best(*args)) or out)
    net = banded(seed)
    codes = ep.Codes(quarters(net, 12, seed).array[:, -3:], net.variables[-3:])
    for targets in net.variables[:-3], None:  # marginal MAP too
        found = ep.map_query(net, codes, targets=targets)
        close(found.log_score, ep.map_query(net, codes, targets=targets, backend="numpy").log_score)
        given = {name: codes.array[:, k] for k, name in enumerate(codes.columns)} | dict(zip(found, found.codes.T))
        close(ep.log_evidence(net, ep.Codes(np.stack([*given.values()], 1), given), backend="numpy"), found.log_score)
    assert any(out is not None for out in splits)


@pytest.mark.parametrize(("states", "splits"), [(5, 1), (300, 0)])
def test_only_an_axis_with_few_states_is_split(states, splits):
    """The work that lacks the axis is done again for each."""
    sizes = {"hub": states, **{f"v{k}": 200 for k in range(3)}}
    factors = [ep.Factor(["hub", name], np.ones((states, 200))) for name in list(sizes)[1:]]
    model = ep.MarkovNetwork({name: range(size) for name, size in sizes.items()}, factors)
    program = make_plan(model._structure, Question("map", tuple(range(4))), None, Race(0)).program
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitting, "_SHARE", 0.3)
        axes = splitting.axes_to_split(program, steps_of(program, model._concrete_tables()), np.empty(0))
    assert [program.sizes[axis] for axis in axes] == [states] * splits


def test_a_finding_bounds_the_states_of_distant_variables():
    step = np.eye(12) / 2 + np.eye(12, k=1) / 2
    step[-1, -1] = 1
    cpts = [ep.CPT(f"x{t}", range(12), step, [f"x{t - 1}"]) for t in range(1, 5)]
    net = ep.BayesianNetwork([ep.CPT("x0", range(12), np.full(12, 1 / 12)), *cpts])
    plan = make_plan(net._structure, Question("marginals", tuple(range(5)), (), (2,)), None, Race(0))
    steps = steps_of(plan.program, net._concrete_tables())
    bounds.prepare(steps, row := row_for(steps), np.array([5.0]))
    assert sorted(zip(row.lows.tolist(), row.counts.tolist())) == [(3, 3), (4, 2), (5, 1), (5, 2), (5, 3)]


def test_a_row_that_underflows_goes_to_the_dense_engine(narrowing):
    findings = np.array([[1] * 500 + [0] * 500, [0] * 1000])
    found = ep.log_evidence(hmm(1000), ep.Codes(findings, [f"y{t}" for t in range(1000)]))
    close(found, [np.logaddexp.reduce(hmm_forward(row)) for row in findings])
    assert False in narrowing


def test_threads_share_it(narrowing):
    net = banded(1, 14)
    codes = quarters(net, 400)
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda k: ep.marginals(net, codes[k]).stacked, range(400)))
    close(rows, ep.marginals(net, codes, backend="numpy").stacked)
    assert sum(narrowing) >= 400


@pytest.mark.parametrize("name", ["munin1", "link"])
def test_changing_cases_on_a_hard_network_come_to_it(name):
    net = ep.read(shared(f"networks/{name}.bif.gz"))
    codes = quarters(net, 200)
    results = [ep.marginals(net, codes[k]) for k in range(200)]
    assert any(isinstance(route.engine, Narrow) for route in vars(net)["_routes"].values())
    for k in range(197, 200):
        alone = ep.marginals(net, codes[k], backend="numpy")
        close(results[k].stacked, alone.stacked)
        close(results[k].log_evidence, alone.log_evidence)


def test_it_keeps_to_the_memory_limit(narrowing):
    net = banded(3, 14)
    codes = quarters(net, 50)
    expected = ep.marginals(net.with_tables({}), codes).stacked
    used = []
    for limit in (ep.explain(net, gappy=net.variables, rows=50).peak_bytes * times for times in (1.5, 10)):
        narrowing.clear()
        close(ep.marginals(net, codes, memory_limit=limit + 100_000 * len(used)).stacked, expected)
        used.append(any(narrowing))
    assert used == [False, True]


def test_a_stream_whose_rows_come_to_underflow_leaves_its_route(narrowing):
    net, case = hmm(400), {f"y{t}": 0 for t in range(400)}
    weights = dict.fromkeys(["x0", "x1"], np.ones(2))
    for _ in range(40):
        ep.log_evidence(net, case, likelihoods=weights)
    (route,) = vars(net)["_routes"].values()
    assert route.suits(1)
    tiny = {name: 1e-200 * own for name, own in weights.items()}
    for _ in range(3):
        expected = np.logaddexp.reduce(hmm_forward([0] * 400)) + 2 * np.log(1e-200)
        close(ep.log_evidence(net, case, likelihoods=tiny), expected)
    assert not route.suits(1)
