"""Kalman filters, and hidden Markov models with Gaussian emissions."""

import numpy as np
import pytest
from gaussian_support import check, forward, random_nodes, truth, unrolled, with_gaps
from support import shared

import einpgm as ep
from einpgm.gaussian import pieces

NILE = ep.state_space(1, 1469.1, 1, 15099, 0, 1e7, states="level", outputs="flow")


def test_the_nile():
    flow = np.genfromtxt(shared("gaussian/nile.csv"), delimiter=",", names=True)["volume"]
    answers = np.genfromtxt(shared("gaussian/nile_answers.csv"), delimiter=",", names=True)
    gappy = np.where(np.isin(np.arange(100) // 20, [1, 3]), np.nan, flow)
    for kind, column, log in ("full", flow, -641.585578), ("gaps", gappy, -389.626978):
        assert ep.log_evidence(NILE, {"flow": column}) == pytest.approx(log, abs=1e-6)
        for way, verb in ("filtered", ep.filtering), ("smoothed", ep.marginals):
            level = verb(NILE, {"flow": column})["level"]
            assert level.mean == pytest.approx(answers[f"{kind}_{way}_mean"], 1e-10)
            assert level.variance == pytest.approx(answers[f"{kind}_{way}_var"], 1e-10)


def random_matrices(rng, states, outputs, ranks):
    move = rng.normal(size=(states, states))
    noise, reading_noise, start = (rng.normal(size=x) for x in zip([states, outputs, states], [*ranks, states]))
    move *= 0.95 / abs(np.linalg.eigvals(move)).max()
    return move, noise, rng.normal(size=(outputs, states)), reading_noise, rng.normal(size=states), start


@pytest.mark.parametrize("shape", [(3, 2, (3, 2)), (4, 2, (2, 2)), (3, 2, (0, 2)), (3, 3, (3, 1)), (2, 1, (1, 0))])
def test_state_space_models_agree_with_statsmodels(shape):
    smoothers = pytest.importorskip("statsmodels.tsa.statespace.kalman_smoother")
    rng, lengths, (states, outputs, _) = np.random.default_rng(0), [1, 90, 7, 40, 2], shape
    move, noise, reading, reading_noise, mean, start = random_matrices(rng, *shape)
    matrices = move, noise @ noise.T, reading, reading_noise @ reading_noise.T, mean, start @ start.T
    cells = np.where(rng.random((sum(lengths), outputs)) < 0.3, np.nan, rng.normal(size=(sum(lengths), outputs)))
    model, table = ep.state_space(*matrices), {f"y{k}": column for k, column in enumerate(cells.T)}
    names = [f"x{k}" for k in range(states)]
    smoothed, filtered = ep.query(model, names, table, lengths=lengths), ep.filtering(model, table, lengths=lengths)
    for k, rows in enumerate(np.split(np.arange(len(cells)), np.cumsum(lengths)[:-1])):
        peer = smoothers.KalmanSmoother(outputs, states, states, selection=np.eye(states), tolerance=0)
        peer.bind(cells[rows])
        peer["transition"], peer["state_cov"], peer["design"], peer["obs_cov"] = matrices[:4]
        peer.initialize_known(*matrices[4:])
        expected = peer.smooth()
        assert smoothed.log_evidence[k] == pytest.approx(expected.llf, 1e-9, 1e-9)
        assert smoothed.mean[rows] == pytest.approx(expected.smoothed_state.T, 1e-8, 1e-8)
        assert smoothed.covariance[rows] == pytest.approx(expected.smoothed_state_cov.T, 1e-8, 1e-8)
        assert filtered["x1"].mean[rows] == pytest.approx(expected.filtered_state[1], 1e-8, 1e-8)
        assert filtered["x1"].variance[rows] == pytest.approx(expected.filtered_state_cov[1, 1], 1e-8, 1e-8)


def random_dynamic(rng, kind):
    """The model, and the variables that must be observed at every step for it not to switch."""
    sizes = {} if kind in ("kalman", "zeros", "scales") else {"d0": 2, "d1": 2} if kind == "hmm" else {"d0": 2}
    names, kinds = ["g0", "g1", "g2"], {"zeros": {"zeros": 0.4}, "scales": {"spread": 10}}.get(kind, {})
    past = [] if kind == "hmm" else list(map(ep.previous, names[: 1 if kind == "autoregressive" else 3]))
    later = random_nodes(rng, sizes, names, list(map(ep.previous, sizes)), past, **kinds)
    complete = {"autoregressive": ["g0"], "controlled": ["d0"]}.get(kind, [])
    return ep.DynamicNetwork(random_nodes(rng, sizes, names, **kinds), later), complete


@pytest.mark.parametrize("kind", ["kalman", "zeros", "scales", "hmm", "autoregressive", "controlled"])
@pytest.mark.parametrize("seed", range(3))
def test_random_models_agree_with_their_unrolling(seed, kind):
    rng = np.random.default_rng(seed)
    (model, complete), steps = random_dynamic(rng, kind), 3 if kind == "hmm" else 4
    case = forward(model.unroll(steps), rng)
    table = with_gaps([{x: case[f"{x}[{t}]"] for x in model.variables} for t in range(steps)], rng, complete)
    twice = {name: column[:1] + column for name, column in table.items()}
    truths = [truth(model.unroll(t + 1), unrolled(table, slice(t + 1))) for t in range(steps)]
    smoothed, filtered = (verb(model, twice, lengths=[1, steps]) for verb in (ep.marginals, ep.filtering))
    (pairs,), stream = ep.joints(model, [["g0" if kind == "hmm" else ep.previous("g0"), "g1"]], table), None
    for t, expected in enumerate(truths):
        stream = ep.filtering(model, {name: column[t] for name, column in table.items()}, after=stream)
        for found, row, own in (smoothed, t + 1, truths[-1]), (filtered, t + 1, expected), (stream, 0, expected):
            check(found, own, row, lambda name, t=t: f"{name}[{t}]")
        assert stream.log_evidence == pytest.approx(expected.log_evidence, 1e-9, 1e-9)
        if t:
            assert pairs.covariance[t] == pytest.approx(
                truths[-1].moments([f"g0[{t - (kind != 'hmm')}]", f"g1[{t}]"])[1], 1e-7
            )
    logs = [truths[0].log_evidence, truths[-1].log_evidence]
    for found in smoothed.log_evidence, filtered.log_evidence, ep.log_evidence(model, twice, lengths=[1, steps]):
        assert found == pytest.approx(logs, 1e-9, 1e-9)
    if not complete:
        ahead = ep.forecast(model, 2, {name: column[:1] * 2 for name, column in table.items()}, lengths=[1, 1])
        check(ahead, truth(model.unroll(3), unrolled(table, slice(1))), 3, lambda name: f"{name}[2]")


@pytest.mark.parametrize(
    ("model", "forgets"),
    [
        (ep.state_space([[0.9, 0.3], [-0.3, 0.9]], 0.1, [1, 0.5], 1, 0, 1), True),
        (ep.state_space([[1, 1], [0, 1]], [0.1, 0.01], [1, 0], 1, 0, 1e9), True),
        (ep.state_space(1, 1e-4, 1, 1, 0, 1), False),
        (
            ep.state_space(np.eye(2), 0, [1, 1], 1, 0, 1e12),
            False,
        ),  # only a direction that is hard to see keeps changing
    ],
)
def test_a_long_sequence_runs_in_pieces_only_if_they_agree(model, forgets, monkeypatch):
    rng, lengths, found, run = np.random.default_rng(0), [8 * pieces.STEPS + 1, 7], [], pieces.run
    table = {"y0": np.where(rng.random(sum(lengths)) < 0.3, np.nan, rng.normal(size=sum(lengths)))}

    def answers():
        first = ep.filtering(model, table, lengths=lengths)
        later = ep.filtering(model, table, lengths=lengths, after=first)
        logs = ep.log_evidence(model, table, lengths=lengths)
        return ep.marginals(model, table, lengths=lengths).stacked, later.stacked, later.log_evidence, logs

    monkeypatch.setattr(pieces, "run", lambda *given: found.append(run(*given)) or found[-1])
    cut = answers()
    assert [x is not None for x in found] == [forgets] * 4
    monkeypatch.setattr(pieces, "run", lambda *given: None)
    for ours, whole in zip(cut, answers()):
        np.testing.assert_allclose(ours, whole, 1e-10, 1e-11)


def hmm(**later):
    emission = ep.Gaussian("y", [0, 3], [1, 2], parents=["z"])
    first, move = (
        ep.CPT("z", ["a", "b"], [0.6, 0.4]),
        ep.CPT("z", ["a", "b"], [[0.9, 0.1], [0.3, 0.7]], [ep.previous("z")]),
    )
    return ep.DynamicNetwork([first, emission], [move, ep.Gaussian("y", [0, 3], [1, 2], parents=["z"], **later)])


def test_a_hidden_markov_model_agrees_with_hmmlearn():
    peer = pytest.importorskip("hmmlearn.hmm").GaussianHMM(2)
    peer.startprob_, peer.transmat_, peer.means_, peer.covars_ = (
        [0.6, 0.4],
        [[0.9, 0.1], [0.3, 0.7]],
        np.c_[[0, 3]],
        [[1], [2]],
    )
    y, lengths = peer.sample(300, random_state=0)[0], [200, 1, 99]
    found, best = (verb(hmm(), {"y": y[:, 0]}, lengths=lengths) for verb in (ep.marginals, ep.map_query))
    assert found["z"].values == pytest.approx(peer.predict_proba(y, lengths), abs=1e-10)
    assert found.log_evidence.sum() == pytest.approx(peer.score(y, lengths))
    score, path = peer.decode(y, lengths)
    assert best.codes[:, 0].tolist() == path.tolist() and best.log_score.sum() == pytest.approx(score)


def test_a_switching_filter_is_refused_by_name():
    model = hmm(weights={ep.previous("y"): 0.5})
    for verb in ep.marginals, ep.filtering, ep.log_evidence, ep.map_query:
        with pytest.raises(ep.QueryError, match=r"switching Kalman filter: 'y'.*'z'"):
            verb(model, {"y": [1, None, 2]})
    assert ep.sample(model, 1, {"y": [1, 0, 2]})["y"].ravel().tolist() == [1, 0, 2]


def test_a_vague_start_with_gaps():
    model = ep.state_space([[1, 1], [0, 1]], [0, 1], [1, 0], 1, 0, 1e12)
    table = {"y0": [None, 3.0, None, None, 8.0, 9.5]}
    expected, smoothed, stream = truth(model.unroll(6), unrolled(table)), ep.marginals(model, table), None
    for t, cell in enumerate(table["y0"]):
        check(smoothed, expected, t, lambda name, t=t: f"{name}[{t}]")
        stream = ep.filtering(model, {"y0": cell}, after=stream)
    check(stream, expected, 0, lambda name: f"{name}[5]")
    with pytest.raises(ep.QueryError, match="rounding would decide"):
        ep.marginals(ep.state_space([[1, 1], [0, 1]], [0, 1], [1, 0], 1, 0, 1e17), table)


def test_a_constant_that_is_read_exactly():
    model = ep.state_space(1, 0, 0.3, 0, 0, 7)
    found = ep.marginals(model, {"y0": [None, 0.6, 0.6, None]})["x0"]
    assert found.mean == pytest.approx([2] * 4) and not found.variance.any()
    assert ep.log_evidence(model, {"y0": [0.6, 0.6, 0.6, 0.7]}, lengths=[2, 2]).tolist() == [
        pytest.approx(ep.log_evidence(model, {"y0": 0.6})),
        -np.inf,
    ]


@pytest.mark.parametrize("model", [NILE.renamed({"flow": "y"}), hmm()])
def test_padded_batches_streams_and_compile(model):
    padded, lengths, name = np.random.default_rng(0).normal(size=(3, 5)), [5, 2, 4], model.variables[0]
    is_live = np.arange(5) < np.c_[lengths]
    padded[~is_live] = np.inf
    table = {"y": padded[is_live], "id": np.repeat(["p", "q", "r"], lengths)}

    def numbers(result):
        return result[name].mean if name == "level" else result[name].log_values[..., 0]

    for verb in ep.marginals, ep.filtering:
        expected, found = verb(model, table, sequence="id"), verb(model, {"y": padded}, lengths=lengths)
        assert numbers(found)[is_live] == pytest.approx(numbers(expected)) and not found.stacked[~is_live].any()
        assert found.log_evidence == pytest.approx(expected.log_evidence)
        assert numbers(ep.compile(verb, model)(table, sequence="id")) == pytest.approx(numbers(expected))
    ahead = ep.forecast(model, 2, {"y": padded}, lengths=lengths)
    assert numbers(ahead).ravel() == pytest.approx(numbers(ep.forecast(model, 2, table, sequence="id")))
    later = ep.filtering(model, {"y": [np.nan] * 3, "id": ["r", "p", "q"]}, sequence="id", after=expected)
    assert numbers(later) == pytest.approx(numbers(ahead)[[2, 0, 1], 0])
    assert later.log_evidence == pytest.approx(expected.log_evidence[[2, 0, 1]])
    assert np.array_equal(
        ep.sample(model, 2, {"y": padded}, lengths=lengths)["y"][is_live], table["y"].repeat(2).reshape(-1, 2)
    )


def test_draws_of_whole_sequences():
    table = {"flow": [1100, None, None, 900, 1000]}
    draws = ep.sample(NILE, 20_000, table, lengths=[4, 1], seed=0)["level"]
    pairs = ep.query(NILE, [ep.previous("level"), "level"], table, lengths=[4, 1])
    assert draws.mean(1) == pytest.approx(pairs.mean[:, 1], abs=4)
    assert np.cov(draws[1:3]) == pytest.approx(pairs.covariance[2], 0.05)
    assert np.isnan(pairs.mean[[0, 4], 0]).all()


@pytest.mark.parametrize(
    ("position", "matrix", "message"),
    [
        (1, [[1, 2], [2, 1]], "negative variance"),
        (1, [[0, 1], [1, 1]], "negative variance"),
        (5, [[1, 0.5], [0, 1]], "symmetric"),
        (2, [[1, 0, 0]], r"observation has shape \(1, 3\)"),
        (4, [0, np.nan], "not finite"),
    ],
)
def test_bad_matrices(position, matrix, message):
    matrices = [np.eye(2), 1, [1, 0], 1, 0, 1]
    matrices[position] = matrix
    with pytest.raises(ep.ModelError, match=message):
        ep.state_space(*matrices)


def test_matrices_are_read_by_label():
    pd, names = pytest.importorskip("pandas"), ["position", "speed"]
    move = pd.DataFrame([[1, 1], [0, 0.9]], names, names).iloc[::-1]
    labelled = ep.state_space(
        move, {"speed": 2, "position": 1}, [1, 0], 1, {"speed": 5, "position": 0}, 1, states=names
    )
    assert labelled == ep.state_space([[1, 1], [0, 0.9]], [1, 2], [1, 0], 1, [0, 5], 1, states=names)
