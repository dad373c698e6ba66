"""Derivatives through Gaussian nodes, against finite differences of the NumPy answers."""

import numpy as np
import pytest

import einpgm as ep

NAN = np.nan


def mixed(x, stack):
    nodes = [
        ep.CPT("d", [0, 1], stack([x[0], 1 - x[0]])),
        ep.CPT("known", [0, 1], [0.5, 0.5]),
        ep.Gaussian("a", x[1:3], x[3:5], parents=["d"]),
        ep.Gaussian("b", x[5], x[6:8], {"a": x[8]}, ["known"]),
        ep.Gaussian("c", 0.5, x[9], {"a": x[10:12], "b": 0.3}, ["d"]),
    ]
    rows = np.arange(64) % 2  # enough for the complete column to pick rows of b's table
    table = {"known": rows, "b": stack([x[12], x[12] * 0 + NAN])[rows], "c": x[13:15][rows]}
    found = ep.marginals(ep.BayesianNetwork(nodes), table)
    return (found.log_evidence + found["a"].mean * found["b"].variance + found["d"][0]).mean()


def singular(x, stack):
    """At a weight of zero in a node whose variance is zero."""
    move = stack([stack([x[0], x[1] - 0.5]), x[2:4]])
    model = ep.state_space(move, stack([0 * x[0], x[4]]), x[5:7], x[7], x[8:10], x[10:12])
    table, options = {"y0": stack([x[12], x[0] * 0 + NAN, x[13], x[14], x[12]])}, {"lengths": [4, 1]}
    found, first = ep.marginals(model, table, **options), ep.filtering(model, table, **options)
    later = ep.filtering(model, table, after=first, **options)
    return found.log_evidence.sum() + (found["x0"].mean * found["x1"].variance + later["x0"].mean).sum()


def hidden_markov(x, stack):
    emission = ep.Gaussian("y", x[1:3], x[3:5], parents=["z"])
    move = ep.CPT("z", [0, 1], stack([stack([p, 1 - p]) for p in (x[5], x[6])]), [ep.previous("z")])
    model = ep.DynamicNetwork([ep.CPT("z", [0, 1], [0.5, 0.5]), emission], [move, emission])
    return ep.log_evidence(model, {"y": x[7:15].reshape(2, 4)}, lengths=[4, 3]).sum()


LOSSES = [mixed, singular, hidden_markov]
POINT = np.where(np.arange(15) == 1, 0.5, np.random.default_rng(0).uniform(0.2, 0.9, 15))


def differences(function):
    return np.array([(function(POINT + step) - function(POINT - step)) / 2e-6 for step in 1e-6 * np.eye(len(POINT))])


@pytest.mark.parametrize("loss", LOSSES)
def test_jax(loss, x64):
    import jax

    value, gradient = jax.jit(jax.value_and_grad(lambda x: loss(x, jax.numpy.stack)))(POINT)
    assert value == pytest.approx(loss(POINT, np.stack), 1e-10)
    assert np.asarray(gradient) == pytest.approx(differences(lambda x: loss(x, np.stack)), 1e-6, 1e-7)


@pytest.mark.parametrize("loss", LOSSES)
def test_torch(loss):
    torch = pytest.importorskip("torch")

    def gradient(point, **options):
        x = torch.tensor(point, requires_grad=True)
        return x, torch.autograd.grad(loss(x, torch.stack), x, **options)[0]

    x, first = gradient(POINT, create_graph=True)
    assert first.detach().numpy() == pytest.approx(differences(lambda x: loss(x, np.stack)), 1e-6, 1e-7)
    second = torch.autograd.grad(first.sum(), x)[0].numpy()
    assert second == pytest.approx(differences(lambda x: gradient(x)[1].sum().item()), 1e-5, 1e-6)


def test_models_and_results_are_pytrees_in_float32():
    jax = pytest.importorskip("jax")
    net = ep.BayesianNetwork([ep.Gaussian("x", 1, 4), ep.Gaussian("y", 0, 0, {"x": 2})])
    # ln N(y; 2, 16), at y = 6. The derivative by y's own variance is that by the total.
    node = jax.grad(lambda net: ep.log_evidence(net, {"y": 6}))(net).cpts["y"]
    assert (node.intercept, node.variance, node.weights["x"]) == pytest.approx((0.25, 0, 0.25), abs=1e-6)
    assert jax.grad(lambda net: ep.log_evidence(net, {"y": 2}))(net).cpts["y"].variance == pytest.approx(-1 / 32)
    found = jax.jit(jax.vmap(lambda y: ep.marginals(net, {"y": y})))(jax.numpy.arange(3.0))
    assert found["x"].mean.dtype == np.float32 and found["x"].mean.tolist() == [0, 0.5, 1]
    draws = jax.jit(lambda key: ep.sample(net, 2000, seed=key))(jax.random.key(0))
    assert draws["y"].std() == pytest.approx(4, 0.1)


def test_a_traced_variance_is_guarded_like_any_other(x64):
    import jax

    def variance(prior):
        return ep.marginals(ep.state_space(1, 1, 1, prior * 0 + 0.7, 0, prior), {"y0": [None, 3.0]})["x0"].variance[0]

    assert jax.jit(variance)(1e9) == pytest.approx(1.7, 1e-7)
    with pytest.raises(Exception, match="rounding would decide"):
        float(jax.jit(variance)(1e30))
