"""Machine code for a loop: it gives the other engines' answers, and gives way to them where plain floats fail."""

import numpy as np
import pytest
from support import EMISSION, TRANSITION, close, crf_reference
from test_sequences import CRF, PAIR, case

import einpgm as ep
from einpgm.backends.generated import repeating
from einpgm.backends.loops.runner import Runner

pytestmark = pytest.mark.filterwarnings("ignore::einpgm.ImpossibleEvidenceWarning")


@pytest.fixture
def left_over(monkeypatch):
    """Every sweep on NumPy arrays tries generated code, a few steps at a time. Lists the steps that each left."""
    steps, run = [], repeating.run
    monkeypatch.setattr("einpgm.runtime.prepared._repays_generating", lambda request, *_: request.backend == "auto")
    monkeypatch.setattr(repeating, "_LONGEST", 1e-7)
    monkeypatch.setattr(repeating, "run", lambda *args: steps.append((rest := run(*args)).lengths.sum()) or rest)
    return steps


@pytest.mark.parametrize("seed", range(6))
def test_random_chains_equal_numpy(seed, left_over):
    model, codes, options, _ = case(seed)
    options["log_likelihoods"] = {key: np.tanh(x) for key, x in options["log_likelihoods"].items()}
    for verb, read in (ep.marginals, lambda x: x.stacked), (ep.map_query, lambda x: x.log_score):
        close(*(read(verb(model, codes, **options, backend=backend)) for backend in ("auto", "numpy")))
    assert 0 in left_over


def test_another_engine_takes_over_where_a_message_underflows(left_over):
    y = ep.CPT("y", [0, 1], EMISSION, ["x"])
    dbn = ep.DynamicNetwork([ep.CPT("x", [0, 1], [1, 0]), y], [ep.CPT("x", [0, 1], TRANSITION, [ep.previous("x")]), y])
    findings = [1] * 700 + [0] * 900
    found, expected = (ep.marginals(dbn, {"y": findings}, backend=backend) for backend in ("auto", "numpy"))
    close(found.stacked, expected.stacked)
    close(found.log_evidence, expected.log_evidence)
    assert 0 < left_over[0] < 1400


@pytest.mark.parametrize(
    ("count", "steps", "states", "spread", "needs_python"),
    [(1, 300, 19, 1, False), (21, 140, 11, 1, False), (21, 5, 3, 25, True), (700, 40, 20, 1, None)],
)
def test_float32_gradients_equal_the_reference(count, steps, states, spread, needs_python, monkeypatch):
    jax, rng, calls, call = pytest.importorskip("jax"), np.random.default_rng(count), [], Runner.__call__
    monkeypatch.setattr(Runner, "__call__", lambda *args, **more: calls.append(call(*args, **more)))
    crf, lengths = ep.DynamicMarkovNetwork({"y": range(states)}), rng.integers(1, steps + 1, count)
    scores = 500 + spread * rng.normal(size=(count, steps, states)), spread * rng.normal(size=(states, states))
    scores[1][0, 1] = -np.inf
    scores = [x.astype(np.float32) for x in scores]

    def total(emissions, pairs):
        logs = ep.log_partition(crf, log_likelihoods={"y": emissions, PAIR: pairs}, lengths=lengths)
        return logs.sum(), logs

    gradients, logs = jax.jit(jax.grad(total, (0, 1), has_aux=True))(*scores)
    for actual, expected in zip([logs, *gradients], crf_reference(*(x.astype(float) for x in scores), lengths)):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-6)
    assert needs_python in (None, bool(calls))


def test_a_score_that_is_not_a_number_spoils_its_own_sequence_alone():
    jax = pytest.importorskip("jax")
    emissions = np.zeros((9, 4, 3), np.float32)
    emissions[1, 2, 1], emissions[2, 3, 2], emissions[3, 1], emissions[4, 3] = np.nan, np.inf, -np.inf, np.nan
    logs = jax.jit(lambda x: ep.log_partition(CRF, log_likelihoods={"y": x}, lengths=[4] * 4 + [3] * 5))(emissions)
    close(logs, [4 * np.log(3), np.nan, np.nan, -np.inf, *[3 * np.log(3)] * 5])


def test_an_error_in_python_reaches_the_caller(monkeypatch):
    jax = pytest.importorskip("jax")
    monkeypatch.setattr(Runner, "__call__", lambda *_, **__: 1 / 0)
    with pytest.raises(Exception, match="ZeroDivisionError"):
        np.asarray(ep.log_partition(CRF, log_likelihoods={"y": jax.numpy.arange(18.0).reshape(2, 3, 3) * 400}))
