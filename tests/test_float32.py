"""dtype="float32" on the CPU: the same answers to that precision, however small they are."""

import pickle

import numpy as np
import pytest
from support import leaf_codes, log_joint, log_posterior, log_sum, random_evidence, random_model

import einpgm as ep
from einpgm.backends.numba import single

pytestmark = pytest.mark.filterwarnings("ignore::einpgm.ImpossibleEvidenceWarning")
ASIA = ep.example("asia")


def near(found, logs):
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, logs, rtol=2e-6, atol=2e-5)


@pytest.mark.parametrize("backend", ["numba", "numpy"])
@pytest.mark.parametrize("seed", range(18))
def test_against_the_joint(seed, backend):
    rng, spread = np.random.default_rng([seed, 32]), (0, 20, 200)[seed % 3]
    model = random_model(rng, seed % 2, spread)
    codes, soft = random_evidence(rng, model, 7, 1 + spread)
    joint, rows = log_joint(model, codes, **soft), np.arange(333) // 40 % 7
    options = {key: {name: x[rows] if x.ndim == 2 else x for name, x in own.items()} for key, own in soft.items()}
    result = ep.marginals(model, codes[rows], **options, backend=backend, dtype=np.float32)
    near(result.log_partition, log_sum(model, joint)[rows])
    for name in result:
        near(result[name].log_values, logs := log_posterior(model, joint, [name])[rows])
        near(result[name].values, np.exp(logs))


@pytest.mark.parametrize(("weight", "redone"), [(1e-3, 0), (1e-60, 1), (1e60, 1)])
def test_only_a_block_that_leaves_the_range_is_done_again(weight, redone, monkeypatch):
    pack, packed = single.in_float32, []
    monkeypatch.setattr(single, "in_float32", lambda x: packed.append(x.shape[1]) or pack(x))
    monkeypatch.setattr("einpgm.costs.HASHING_ROW", np.inf)
    codes, weights = leaf_codes(ASIA, 640), np.ones((640, 2))
    weights[70, 0] = weight
    score = ep.compile(ep.marginals, ASIA, codes.columns, likelihoods="lung", dtype="float32", backend="numba")
    result = pickle.loads(pickle.dumps(score))(codes, likelihoods={"lung": weights})
    assert sum(packed) in (32 * redone, 64 * redone)
    near(result["lung"].log_values, ep.marginals(ASIA, codes, likelihoods={"lung": weights})["lung"].log_values)


def test_every_verb_for_posteriors_takes_it():
    field = ep.MarkovNetwork({"a": [0, 1], "b": [0, 1]}, [ep.Factor(["a", "b"], [[1, 2], [3, 4]])])
    near(ep.log_evidence(field, {"a": 0}, dtype="float32"), np.log(0.3))
    near(ep.log_partition(field, {"a": [0, 1] * 500}, dtype="float32"), np.log([3, 7] * 500))
    near(ep.query(field, ["b", "a"], dtype="float32").values, [[0.1, 0.3], [0.2, 0.4]])
    near(ep.joints(field, ["b"], dtype=np.dtype("f4"))[0].values, [0.4, 0.6])
    assert ep.marginals(field, dtype=float).stacked.dtype == np.float64


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ep.marginals(ASIA, dtype="float16"), "'float32' or 'float64'"),
        (lambda: ep.marginals(ASIA, dtype="float32", backend="jax"), "arrays that you pass"),
        (lambda: ep.map_query(ASIA, dtype="float32"), "posteriors"),
        (lambda: ep.marginals(ep.BayesianNetwork([ep.Gaussian("x", 0, 1)]), dtype="float32"), "discrete"),
        (lambda: ep.marginals(ep.DynamicMarkovNetwork({"y": [0, 1]}), lengths=[2], dtype="float32"), "static"),
        (lambda: ep.log_evidence(ASIA, log_likelihoods={"tub": [1e40, 0]}, dtype="float32"), "too large"),
        (lambda: ep.compile(ep.marginals, ASIA)(dtype="float32"), "settled by compile"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(ep.QueryError, match=cause):
        call()
