"""PyTorch: every verb, and derivatives to second order."""

import numpy as np
import pytest
from support import close, crf_case, crf_reference, log_joint, log_posterior, log_sum
from test_groups import case

import einpgm as ep

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::einpgm.ImpossibleEvidenceWarning")
PAIR = ep.previous("y"), "y"
CRF = ep.DynamicMarkovNetwork({"y": range(3)})
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


def crf(verb, emissions, pairs, lengths, *arguments, **options):
    return verb(CRF, *arguments, log_likelihoods={"y": emissions, PAIR: pairs}, lengths=lengths, **options)


@pytest.fixture(params=["kernels", "dense steps"])
def either_way(request, monkeypatch):
    monkeypatch.setattr("einpgm.backends.torch_steps.repays", lambda *_: request.param != "kernels")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(8))
def test_static_answers_equal_the_joint(seed, device, either_way):
    model, codes, soft = case(seed)
    joint, dtype = log_joint(model, codes, **soft), torch.float32 if seed % 3 else torch.float64
    codes = ep.Codes(torch.tensor(codes.array, device=device), codes.columns)
    soft = {
        role: {k: torch.tensor(x, dtype=dtype, device=device) for k, x in own.items()} for role, own in soft.items()
    }
    result = ep.marginals(model, codes, **soft)
    assert (result.stacked.dtype, result.stacked.device.type) == (dtype, device)
    close(result.log_evidence.cpu(), log_sum(model, joint) - log_sum(model, log_joint(model)))
    for name in model.variables:
        close(result[name].log_values.exp().cpu(), np.exp(log_posterior(model, joint, [name])))
    close(ep.map_query(model, codes, **soft).log_score.cpu(), joint.reshape(5, -1).max(1))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("by_step", "spread"), [(False, 1), (True, 1), (False, 1000), (True, 1000)])
def test_float32_chains_equal_the_reference(by_step, spread, device):
    *scores, lengths = given = crf_case(0, by_step, spread)
    scores = [torch.tensor(x, dtype=torch.float32, device=device, requires_grad=True) for x in scores]
    logs = crf(ep.log_partition, *scores, torch.tensor(lengths))
    for actual, expected in zip([logs, *torch.autograd.grad(logs.sum(), scores)], crf_reference(*given)):
        close(actual.detach().cpu(), expected)
    best = crf(ep.map_query, *scores, lengths)
    close(best.log_score.detach().cpu(), crf(ep.map_query, *given).log_score)
    close(crf(ep.log_partition, *scores, lengths, ep.Codes(best.codes, ["y"])).detach().cpu(), best.log_score.tolist())
    close(torch.autograd.grad(best.log_score.sum(), scores[0])[0].cpu(), best.codes.cpu().numpy() == range(3))


def test_gradcheck(either_way):
    emissions, pairs, _ = crf_case(0, count=3)
    point = [torch.tensor(x, requires_grad=True) for x in (emissions[:, :3], pairs.clip(-1))]
    net = ep.example("sprinkler")
    first, last = net.variables[0], net.variables[-1]

    def chain(*scores):
        result = crf(ep.query, *scores, [3, 1, 2], list(PAIR))
        return result.log_evidence, result.values.sum((0, 1))

    def static(emissions, pairs):
        result = ep.marginals(
            net.with_tables({first: pairs[0, :2].softmax(0)}), log_likelihoods={last: emissions[0, :, :2]}
        )
        return result.log_evidence, result[first].values

    for function in chain, static:
        assert torch.autograd.gradcheck(function, point, check_forward_ad=True, fast_mode=True)
        assert torch.autograd.gradgradcheck(function, point, fast_mode=True)


@pytest.mark.parametrize("device", DEVICES)
def test_rows_that_underflow_keep_their_gradients(device, either_way):
    logits = torch.tensor([[0, 1], [0, -900], [-2000, 0]], dtype=torch.float64, device=device, requires_grad=True)
    table = torch.tensor([0.25, 0.75], dtype=torch.float64, device=device, requires_grad=True)
    net = ep.BayesianNetwork([ep.CPT("a", [0, 1], table), ep.Deterministic("b", [0, 1], lambda a: a, ["a"])])
    found = ep.log_evidence(net, {"b": [1, 1, 0]}, log_likelihoods={"a": logits})
    expected = (logits + (table / table.sum()).log())[range(3), [1, 1, 0]]
    torch.testing.assert_close(*((x, *torch.autograd.grad(x.sum(), [logits, table])) for x in (found, expected)))


def test_vmap_gives_each_sequence_its_own_gradient():
    emissions, pairs, lengths = crf_case(0)

    def one(pairs, emissions, length):
        return crf(ep.log_partition, emissions[None], pairs, length[None])[0]

    found = torch.func.vmap(torch.func.grad(one), (None, 0, 0))(*map(torch.tensor, (pairs, emissions, lengths)))
    close(found, crf_reference(emissions, np.broadcast_to(pairs, (19, 6, 3, 3)), lengths)[2].sum(1))


def test_the_other_verbs_and_results(either_way):
    asia, weights = ep.example("asia"), torch.tensor([0.2, 0.8], dtype=torch.float64, requires_grad=True)
    given, plain = ({"likelihoods": {"xray": x}} for x in (weights, [0.2, 0.8]))
    result, expected = ep.marginals(asia, **given), ep.marginals(asia, **plain)
    assert str(result) == str(expected) and result.mode == expected.mode
    close(result.to_columns("entropy")["entropy(lung)"], expected["lung"].entropy)
    assert [dict(x) for x in ep.top_k(asia, 3, **given)] == [dict(x) for x in ep.top_k(asia, 3, **plain)]
    close((ep.sample(asia, 4000, seed=0, **given)["smoke"] == "yes").mean().round(1), expected["smoke"]["yes"].round(1))
    assert isinstance(ep.compile(ep.log_evidence, asia, backend="torch")({"smoke": "yes"}), torch.Tensor)

    gate = ep.NoisyOr("b", [0, 1], {"a": {1: weights[1]}})
    found = ep.marginals(ep.BayesianNetwork([ep.CPT("a", [0, 1], {1: weights[0], 0: weights[1]}), gate]))["b"][1]
    close([found.item(), *torch.autograd.grad(found, weights)[0]], [0.16, 0.64, 0.04])

    table = torch.tensor([[0.9, 0.1], [0, 1]], dtype=torch.float64, requires_grad=True)
    dbn = ep.DynamicNetwork([ep.CPT("x", [0, 1], [0.5, 0.5])], [ep.CPT("x", [0, 1], table, [ep.previous("x")])])
    close(ep.forecast(dbn, 2, {"x": [0]})["x"].values.detach(), [[0.9, 0.1], [0.81, 0.19]])
    close(ep.filtering(dbn, {"x": [None]}, after=ep.filtering(dbn, {"x": [0]}))["x"].mean.detach(), [0.1])
    assert (ep.sample(dbn, 3, {"x": [1, None]}, seed=0).codes == 1).all()
    with pytest.raises(ep.QueryError, match="nor give derivatives"):
        ep.marginals(asia, **given, backend="numpy")


def test_compile_keeps_one_graph():
    asia = ep.example("asia")

    def layer(emissions, pairs, lengths):
        best = crf(ep.map_query, emissions.detach(), pairs.detach(), lengths).codes
        gold = crf(ep.log_partition, emissions, pairs, lengths, ep.Codes(best, ["y"]))
        posterior = crf(ep.marginals, emissions, pairs, lengths)["y"].values
        net = asia.with_tables({"smoke": emissions[0, 0, :2].softmax(0)})
        return gold.sum() + (posterior**2).sum() + ep.query(net, "lung", {"xray": "yes"})["yes"]

    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for count in 19, 2:
        *scores, lengths = map(torch.tensor, crf_case(0, count=count))
        scores = [x.requires_grad_() for x in scores]
        totals = (function(*scores, lengths) for function in (compiled, layer))
        torch.testing.assert_close(*((x, *torch.autograd.grad(x, scores)) for x in totals))


def test_a_result_that_leaves_a_compiled_function_still_answers():
    *scores, lengths = map(torch.tensor, crf_case(0, count=2))
    found = torch.compile(lambda *given: crf(ep.marginals, *given), backend="eager")(*scores, lengths)
    expected = crf(ep.marginals, *scores, lengths)
    close(found["y"].values, expected["y"].values)
    assert found.variables == ("y",) and list(found) == ["y"]
