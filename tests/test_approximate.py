"""Approximate answers against brute force, the exact verbs and published answers."""

import math
import pickle
import runpy
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from support import (
    close,
    few,
    grid,
    leaf_codes,
    log_joint,
    log_posterior,
    log_sum,
    random_evidence,
    random_model,
    shared,
)

import einpgm as ep
from einpgm.approximate import ConvergenceWarning, beam, budget, log_partition, map_query, marginals, sample, samplers
from einpgm.approximate.bethe import Bethe
from einpgm.approximate.blocks import Block
from einpgm.approximate.bounds import Bound
from einpgm.approximate.guide import Guide
from einpgm.approximate.product import product_of
from einpgm.approximate.splitting import mini_buckets, orders
from einpgm.cli import main
from einpgm.queries.request import request_of

unwarned = pytest.mark.filterwarnings("ignore::UserWarning")
SEEDS = few(range(12), range(12, 200))


def spin_glass(side, strength, seed=0):
    rng, cells = np.random.default_rng(seed), list(product(range(side), repeat=2))
    pairs = [((i, j), other) for i, j in cells for other in [(i + 1, j), (i, j + 1)] if max(other) < side]
    signs = np.array([[1, -1], [-1, 1]])
    factors = [ep.Factor(list(map(str, pair)), np.exp(rng.uniform(-strength, strength) * signs)) for pair in pairs]
    factors += [ep.Factor([str(cell)], np.exp(rng.uniform(-0.5, 0.5, 2))) for cell in cells]
    return ep.MarkovNetwork({str(cell): [0, 1] for cell in cells}, factors)


def random_case(seed):
    """A model, two rows of evidence, their brute-force joint, and keywords."""
    rng = np.random.default_rng(seed)
    model = random_model(rng, seed % 2, spread=[0, 0, 3, 0, 100][seed % 5])
    codes, soft = random_evidence(rng, model, 2)
    return model, codes, log_joint(model, codes, **soft), soft | {"seed": seed, "max_table": 1 + seed // 2 % 4}


def errors_of(result):
    return np.concatenate(list(result.standard_error.values()), -1)


def assert_honest(result, truth, most):
    assert result.converged
    assert (abs(result.stacked - truth) <= 3 * errors_of(result) + 2e-6).mean() >= 0.95
    assert abs(result.stacked - truth).max() < most


@unwarned
@pytest.mark.parametrize("seed", SEEDS)
def test_auto_is_exact_where_the_rows_of_a_cutset_fit(seed):
    model, codes, joint, options = random_case(seed)
    result, total = (verb(model, codes, samples=100_000, **options) for verb in (marginals, log_partition))
    assert result.method == "exact" and result.converged and not np.nan_to_num(errors_of(result)).any()
    for name in model.variables:
        close(result[name].values, np.exp(log_posterior(model, joint, [name])))
    for found in total.estimate, total.lower, total.upper:
        close(found, log_sum(model, joint))


@unwarned
@pytest.mark.parametrize("method", ["particles", "gibbs"])
def test_errors_are_honest_on_random_models(method):
    within = []
    for model, codes, joint, options in map(random_case, SEEDS):
        result = marginals(model, codes, method=method, samples=6000, **options)
        rows = np.setdiff1d(np.flatnonzero(log_sum(model, joint) > -np.inf), result.unconverged)
        for name, part in result.items():
            missed = abs(part.values - np.exp(log_posterior(model, joint, [name])))
            within += (missed <= 3 * part.standard_error + 1e-9)[rows].ravel().tolist()
    assert len(within) > 150 and np.mean(within) > 0.98


@unwarned
@pytest.mark.parametrize("seed", SEEDS)
def test_bounds_hold_and_states_are_possible(seed):
    model, codes, joint, options = random_case(seed)
    options |= {"method": "particles" if seed % 4 else "auto", "samples": 500}
    total, truth = log_partition(model, codes, **options), log_sum(model, joint)
    assert (total.lower <= truth + 1e-9).all() and (truth <= total.upper + 1e-9).all()
    targets = [name for name in model.variables[::2] if name not in codes.columns] if seed % 3 == 0 else None
    scores = log_sum(model, joint, model.variables if targets is None else targets)
    best = map_query(model, codes, targets=targets, **options | ({} if targets is None else {"max_table": 256}))
    draws = sample(model, 20, codes, **options)
    for row in np.flatnonzero(truth > -np.inf):
        close(best.log_score[row], scores[row][tuple(best.codes[row])])
        close(best.log_score[row], scores[row].max())
        assert best.upper_bound[row] >= scores[row].max() - 1e-9
        assert (joint[row][tuple(draws.codes[row].T)] > -np.inf).all()


@unwarned
@pytest.mark.parametrize("seed", SEEDS)
def test_propagation_is_exact_with_large_tables(seed):
    model, codes, joint, options = random_case(seed)
    result = marginals(model, codes, method="bp", **options | {"max_table": 10**6})
    close(result.log_partition, log_sum(model, joint))
    for name in model.variables:
        close(result[name].values, np.exp(log_posterior(model, joint, [name])))
    assert not errors_of(result).any()


@pytest.mark.parametrize("kind", ["guide", "Bethe", "beam", "annealing", "annealing from scattered particles"])
def test_each_sampler_is_unbiased(kind):
    model, rng = spin_glass(5, 0.2 if "scattered" in kind else 1.5), np.random.default_rng(0)
    case = product_of(request_of(model, None, "joint", (), {}))
    minis = mini_buckets(case.einsum, next(orders(case.einsum)), 4)
    guide = Guide((Bethe if kind == "Bethe" else Bound)(case, minis))
    if "annealing" in kind:
        grow = samplers.annealed(Bound(case, minis), budget.Budget(math.inf, 50_000, 8), rng).grow
        runs = [grow(256, rng) for _ in range(24)]
    else:
        runs = [
            beam.population(guide, 24, rng, 256) if kind == "beam" else guide.population(512, rng, 256)
            for _ in range(48)
        ]
    exact = ep.marginals(model)
    weights = np.exp([run.log_partition - exact.log_partition for run in runs])
    assert abs(weights.mean() - 1) < 4 * weights.std() / math.sqrt(len(runs)) < 0.3
    found = np.average([run.particles.mean(1) for run in runs], 0, weights)
    assert abs(found - exact.stacked[1::2]).max() < 0.05


@pytest.mark.parametrize(("method", "strength"), [("particles", 1), ("particles", 12), ("gibbs", 0.7)])
def test_spin_glasses(method, strength):
    model = spin_glass(8, strength)
    result = marginals(model, method=method, samples=30_000, max_table=16, seed=0)
    assert result.method == method and result.effective_samples > 300 and result.r_hat < 1.1
    assert_honest(result, ep.marginals(model).stacked, 0.05)


def test_ln_z_and_the_best_states_of_a_spin_glass():
    model, options = spin_glass(8, 2), {"samples": 20_000, "max_table": 16, "seed": 0}
    options["method"] = "particles"
    total, truth = log_partition(model, **options), ep.log_partition(model)
    assert total.lower < truth < total.upper and abs(float(total) - truth) < 4 * total.standard_error < 0.3
    with pytest.warns(ConvergenceWarning, match="not proved these states the best"):
        best = map_query(model, **options | {"max_table": 4})
    close(best.log_score, ep.map_query(model).log_score)
    close(best.log_score, ep.log_partition(model, dict(best)))
    assert best.upper_bound > best.log_score and not best.converged


def test_chains_that_are_trapped_say_so_and_particles_weigh_the_modes():
    names = [f"x{i}" for i in range(12)]
    alike = [ep.Factor([a, b], np.exp(3 * np.eye(2))) for a in names for b in names if a < b]
    model = ep.MarkovNetwork(dict.fromkeys(names, (0, 1)), [*alike, ep.Factor(["x0"], [1, 3])])
    with pytest.warns(ConvergenceWarning, match="R-hat"):
        assert not marginals(model, method="gibbs", samples=10_000, max_table=4, seed=0).converged
    result = marginals(model, method="particles", samples=20_000, max_table=4, seed=0)
    assert_honest(result, np.tile([0.25, 0.75], 12), 0.03)


@pytest.mark.parametrize("method", ["auto", "particles", "gibbs"])
def test_draws_follow_the_posterior(method):
    net, case = ep.example("student"), {"G": "g2"}
    draws = sample(net, 4000, case, method=method, samples=10_000, max_table=2, seed=0)
    joint = ep.query(net, ["I", "D", "L"], case).values
    counts = np.zeros(joint.shape)
    np.add.at(counts, tuple(draws.codes[:, net.variables.index(name)] for name in "IDL"), 1 / 4000)
    assert abs(counts - joint).max() < 0.03 and set(draws["G"]) == {"g2"} and len(draws.to_frame()) == 4000


def test_noisy_nodes_gates_and_rare_evidence():
    rng, states = np.random.default_rng(0), ["no", "yes"]
    causes = [f"c{i}" for i in range(10)]
    nodes = [ep.CPT(name, states, [0.999, 0.001]) for name in causes]
    for k in range(8):
        chances = {str(name): {"yes": rng.uniform(0.2, 0.9)} for name in rng.choice(causes, 4, replace=False)}
        nodes.append(ep.NoisyOr(f"e{k}", states, chances, leak=1e-4))
    net = ep.BayesianNetwork([*nodes, ep.AtLeast("many", states, 3, dict.fromkeys(causes, "yes"))])
    case, options = dict.fromkeys(["many", "e0", "e1", "e2", "e3", "e4"], "yes"), {"method": "particles", "seed": 0}
    result, exact = marginals(net, case, samples=60_000, max_table=64, **options), ep.marginals(net, case)
    assert_honest(result, exact.stacked, 0.04)
    assert abs(result.log_evidence - exact.log_evidence) < 0.1 and exact.log_evidence < -15
    close(marginals(net, case, method="bp", max_table=2**20).stacked, exact.stacked)
    with warnings.catch_warnings(action="ignore"):
        best = map_query(net, case, samples=2000, max_table=64, **options)
    close(best.log_score, ep.map_query(net, case).log_score)  # the hidden variables are summed


def test_log_factors_beyond_the_range_of_floats():
    pairs = [["a", "b"], ["b", "c"], ["a", "c"]]
    factors = [ep.Factor(pair, [[k, 2000], [2000.5, -1e30]], log=True) for k, pair in enumerate(pairs)]
    model = ep.MarkovNetwork(dict.fromkeys("abc", (0, 1)), factors)
    close(marginals(model, max_table=2, samples=100).stacked, ep.marginals(model).stacked)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        total = log_partition(model, method="particles", max_table=2, samples=500, seed=0)
    assert total.lower - 1e-9 <= ep.log_partition(model) <= total.upper + 1e-9


def test_a_published_pedigree():
    stem = shared("uai/mar/linkage_27.uai.gz").with_suffix("")
    model, words = ep.read(f"{stem}.gz"), iter(Path(f"{stem}.MAR").read_text().split()[2:])
    truth = np.array([next(words) for _ in model.variables for _ in range(int(next(words)))], float)
    result = marginals(model, samples=60_000, max_table=2**10, seed=0)
    assert_honest(result, truth, 0.1)
    assert result.method == "particles" and abs(result.log_partition / math.log(10) + 63.4735) < 0.05


def test_max_table_is_kept(monkeypatch):
    largest, build = [], Block.__init__

    def watched(self, *args):
        build(self, *args)
        largest.append(max(self.executable.program.entries))

    monkeypatch.setattr(Block, "__init__", watched)
    for method in "auto", "gibbs":
        marginals(grid(5), method=method, samples=10_000, max_table=8, seed=0)
    assert len(largest) > 2 and max(largest) <= 8
    einsum = product_of(request_of(grid(8), None, "joint", (), {})).einsum
    assert all(len(mini.scope) <= 3 for order in orders(einsum) for mini in mini_buckets(einsum, order, 8))


def test_a_seeded_run_repeats_on_any_number_of_threads(monkeypatch):
    found = []
    for threads, seed in ("1", 0), ("3", 0), ("3", 1):
        monkeypatch.setenv("EINPGM_THREADS", threads)
        options = {"samples": 6000, "max_table": 4, "seed": seed}
        found.append([marginals(grid(5), method=method, **options).stacked for method in ("particles", "gibbs")])
    assert np.array_equal(found[0], found[1]) and not np.isclose(found[0], found[2], atol=1e-9).all(1).any()


@pytest.fixture
def ticking(monkeypatch):
    """A clock that moves a millisecond each time that it is read."""
    ticks = iter(range(10**9))
    monkeypatch.setattr(budget.time, "perf_counter", lambda: next(ticks) / 1000)
    return budget.clock


@unwarned
@pytest.mark.parametrize("verb", [marginals, log_partition, map_query])
def test_a_run_stops_by_the_clock(verb, ticking):
    result = verb(spin_glass(6, 1), method="particles", seconds=0.15, max_table=4, seed=0)
    assert 0.1 < ticking() < 0.2 and result.method == "particles"


def test_rows_that_get_no_time_say_so(ticking):
    model = grid(4)
    codes = ep.Codes(np.array(list(product([0, 1], repeat=5))), model.variables[:5])
    with pytest.warns(ConvergenceWarning, match="of 32 rows have not converged"):
        result = marginals(model, codes, method="gibbs", seconds=0.2, max_table=4)
    assert np.isfinite(result.stacked[0]).all() and np.isnan(result.stacked[-1]).all() and 31 in result.unconverged


def loopy(model, rounds=200):
    """Belief propagation on a model of pairs and single variables, as in a textbook."""
    sent = {(k, v): np.ones(2) for k, factor in enumerate(model.factors) for v in factor.variables}

    def belief(v, but=None):
        return math.prod(x for (k, u), x in sent.items() if u == v and k != but) * np.ones(2)

    for _, (k, v) in product(range(rounds), sent):
        scope, table = model.factors[k].variables, model.factors[k].table
        if len(scope) == 2:
            table = table @ belief(scope[1], k) if v == scope[0] else belief(scope[0], k) @ table
        sent[k, v] = table / table.sum()
    return np.concatenate([belief(v) / belief(v).sum() for v in model.variables])


def test_propagation_goes_from_loopy_to_exact():
    model = spin_glass(4, 0.8)
    found = [marginals(model, method="bp", max_table=size) for size in (1, 16, 64)]
    np.testing.assert_allclose(found[0].stacked, loopy(model, 30), atol=1e-6)
    errors = [abs(result.stacked - ep.marginals(model).stacked).max() for result in found]
    assert errors[0] > errors[1] > 1e-12 > errors[2] and np.isinf(errors_of(found[0])).all()
    assert 1e-6 < abs(log_partition(model, method="bp", max_table=1).estimate - ep.log_partition(model)) < 0.1
    with pytest.warns(ConvergenceWarning, match="not settled"):
        assert not marginals(model, method="bp", max_table=1, samples=2).converged


def test_propagation_takes_rows_with_gaps():
    net = ep.example("alarm")
    codes, options = leaf_codes(net, 40), {"method": "bp", "max_table": 27, "samples": 400}
    result, exact = marginals(net, codes, **options), ep.marginals(net, codes)
    assert 1e-9 < abs(result.stacked - exact.stacked).mean() < 0.01
    assert np.median(abs(result.log_evidence - exact.log_evidence)) < 0.1


@pytest.mark.parametrize("framework", ["jax", "torch"])
def test_the_gradient_of_bethes_estimate_is_the_beliefs(framework):
    library, model = pytest.importorskip(framework), spin_glass(2, 1)
    name, logits, options = (
        model.variables[0],
        [[0.3, -0.2], [1.0, 0.0]],
        {"method": "bp", "max_table": 4, "samples": 40},
    )
    beliefs = marginals(model, log_likelihoods={name: logits}, **options | {"samples": 200})[name].values

    def total(x):
        return log_partition(model, log_likelihoods={name: x}, **options).estimate.sum()

    if framework == "jax":
        gradient = library.jit(library.grad(total))(library.numpy.array(logits))
    else:
        (gradient,) = library.autograd.grad(total(x := library.tensor(logits, requires_grad=True)), x)
        with pytest.raises(ep.QueryError, match="nor give derivatives"):
            log_partition(model, log_likelihoods={name: x}, method="particles", samples=10)
    np.testing.assert_allclose(gradient, beliefs, atol=1e-3)


@pytest.mark.parametrize("method", ["auto", "particles"])
def test_tables_keep_their_labels_and_impossible_rows(method):
    pd, net = pytest.importorskip("pandas"), ep.example("asia")
    rows = pd.DataFrame({"lung": ["yes", None, "yes", None], "either": ["no", "yes", "yes", "yes"]}, list("abcd"))
    options = {"method": method, "samples": 4000, "seed": 0}
    with pytest.warns(ep.ImpossibleEvidenceWarning) as caught:
        result = marginals(net, rows, targets="smoke", **options)
        best, draws = map_query(net, rows, **options), sample(net, 3, rows, **options)
    frame = pickle.loads(pickle.dumps(result)).to_frame()
    assert len(caught) == 3 and result.impossible.tolist() == best.impossible.tolist() == draws.impossible.tolist() == [
        0
    ]
    assert list(frame) == ["P(smoke=yes)", "P(smoke=no)", "SE(smoke=yes)", "SE(smoke=no)", "log_evidence", "converged"]
    assert frame.loc["b"].equals(frame.loc["d"]) and abs(frame.loc["c", "P(smoke=yes)"] - 1 / 1.1) < 0.02
    assert list(draws.to_frame().index) == list("aaabbbcccddd") and best.to_frame()["MAP(smoke)"]["c"] == "yes"
    assert marginals(net, rows[:0], **options).stacked.shape == (0, 16)
    with pytest.raises(ep.ImpossibleEvidenceError):
        marginals(net, {"lung": "yes", "either": "no"}, **options)


def test_finding_nothing_is_not_taken_for_impossible():
    names = [f"x{i}" for i in range(5)]  # which cannot all differ, though any three can
    differ = [ep.Factor([a, b], 1 - np.eye(4)) for a in names for b in names if a < b]
    model = ep.MarkovNetwork(dict.fromkeys(names, range(4)), differ)
    with pytest.warns(ConvergenceWarning, match="may be impossible"):
        total = log_partition(model, method="particles", samples=200, max_table=16, seed=0)
    assert math.isnan(total.estimate) and total.lower == -math.inf and "NOT CONVERGED" in repr(total)
    assert log_partition(model, samples=200, max_table=16).estimate == -math.inf


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        (marginals, {"method": "mcmc"}, "method is one of"),
        (marginals, {"seconds": 1, "samples": 5}, "not both"),
        (marginals, {"seconds": 0}, "positive number"),
        (marginals, {"seconds": math.nan}, "positive number"),
        (marginals, {"samples": 0.5}, "samples is a whole number"),
        (marginals, {"max_table": 0}, "max_table is a whole number"),
        (marginals, {"seed": "x"}, "not a seed"),
        (marginals, {"targets": "lugn"}, "nearest name is 'lung'"),
        (log_partition, {"method": "gibbs"}, "cannot estimate ln Z"),
        (map_query, {"method": "bp"}, "cannot bound the best score"),
        (lambda *args, **options: sample(*args, 1, **options), {"method": "bp"}, "cannot draw"),
        (lambda *args: sample(*args, -1), {}, "n is a whole number"),
    ],
)
def test_bad_options(verb, options, message):
    with pytest.raises(ep.QueryError, match=message):
        verb(ep.example("asia"), **options)


def test_other_models_and_keywords_are_refused():
    with pytest.raises(ep.QueryError, match="unroll"):
        marginals(ep.DynamicMarkovNetwork({"y": range(3)}), {"y": [0, 1]})
    with pytest.raises(TypeError, match="'backend'"):
        marginals(ep.example("asia"), backend="numba")
    with pytest.raises(ep.TooLargeError, match=r"einpgm\.approximate"):
        ep.log_partition(grid(8), order=grid(8).variables[::-1][::2], memory_limit=10)


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("id,I,D\n7,i0,d0\n8,i0,\n")

    def run(command, status=0):
        assert main(command.split()) == status
        out, err = capsys.readouterr()
        return out.replace('"', "").splitlines(), err

    (header, row, _), _ = run("marginals student in.csv -t L -s mode --approximate 5")
    cells = dict(zip(header.split(","), row.split(",")))
    assert round(float(cells["P(L=l1)"]), 9) == 0.513
    assert [cells[name] for name in ("id", "SE(L=l1)", "mode(L)", "converged")] == ["7", "0.0", "l1", "true"]
    assert run("map student in.csv -t L --approximate 5")[0][0].endswith("MAP(L),log_score,upper_bound,converged")
    assert (
        run("partition student -e I=i0 --approximate 5")[0][0] == "log_partition,standard_error,lower,upper,converged"
    )
    assert len(run("sample student in.csv -n 3 --approximate 5")[0]) == 7
    for verb in "marginals", "map", "partition":
        (task, found), err = run(f"{verb} student -e L=l1 --uai --approximate 5 --max-table 2")
        exact = run(f"{verb} student -e L=l1 --uai")[0]
        close(np.array(found.split(), float), np.array(exact[1].split(), float))
        assert task == exact[0] and "exact" in err
    assert "by bp" in run("partition student --uai --approximate 5 --method bp")[1]
    assert "without --approximate" in run("marginals student --method bp", 2)[1]
    assert "--memory-limit does not apply" in run("marginals student --approximate 1 --memory-limit 1GB", 2)[1]


@unwarned
@pytest.mark.parametrize(("name", "least"), [("denoise", 0.97), ("many_causes", 0.7)])
def test_examples(name, least, capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
    assert float(capsys.readouterr().out.split()[-1]) > least


def test_gaussian_nodes_and_diagrams_are_refused():
    with pytest.raises(ep.QueryError, match="'x' is continuous"):
        marginals(ep.BayesianNetwork([ep.Gaussian("x", 0, 1)]))
    with pytest.raises(ep.QueryError, match="got InfluenceDiagram"):
        marginals(ep.InfluenceDiagram([ep.Decision("d", [0, 1]), ep.Utility("u", [0, 1], ["d"])]), {"d": 0})
