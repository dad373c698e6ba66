"""Layers beside code by hand in JAX, and beside pytorch-crf: python -m benchmarks.layers --help"""

import argparse
import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.nn import logsumexp

import einpgm as ep
from benchmarks.report import best_times, print_table, seconds

PAIR = ep.previous("y"), "y"
RNG = np.random.default_rng(0)


def normal(*shape):
    return jnp.asarray(RNG.normal(size=shape), jnp.float32)


def in_logs(logs, pairs):
    """One step of a forward pass. As exact as einpgm, but for its gradients at -inf."""
    return logsumexp(logs[..., None] + pairs, -2)


def shifted(logs, pairs):
    """The same as a matrix product. It is faster, but loses any entry that is 87 below the largest."""
    top, most = lax.stop_gradient(logs.max(-1, keepdims=True)), lax.stop_gradient(pairs.max())
    return jnp.log(jnp.einsum("...i,...ij->...j", jnp.exp(logs - top), jnp.exp(pairs - most))) + top + most


def forward(step, start, emissions, pairs):
    by_step = pairs.swapaxes(0, 1)[1:] if pairs.ndim > 2 else None

    def advance(logs, given):
        return step(logs, pairs if by_step is None else given[1]) + given[0], None

    return logsumexp(lax.scan(advance, start + emissions[:, 0], (emissions.swapaxes(0, 1)[1:], by_step))[0], -1)


def hmm(rows, steps, states):
    labels, uniform = range(states), np.full((states, states), 1 / states)
    dbn = ep.DynamicNetwork([ep.CPT("y", labels, uniform[0])], [ep.CPT("y", labels, uniform, [PAIR[0]])])

    def ours(start, pairs, emissions):
        model = dbn.with_tables({"y": jax.nn.softmax(pairs)}, initial={"y": jax.nn.softmax(start)})
        return ep.log_evidence(model, log_likelihoods={"y": emissions})

    def by_hand(step, start, pairs, emissions):
        return forward(step, jax.nn.log_softmax(start), emissions, jax.nn.log_softmax(pairs))

    return ours, by_hand, (normal(states), normal(states, states), normal(rows, steps, states))


def crf(rows, steps, states, by_step=True):
    model = ep.DynamicMarkovNetwork({"y": range(states)})
    return (
        lambda emissions, pairs: ep.log_partition(model, log_likelihoods={"y": emissions, PAIR: pairs}),
        lambda step, emissions, pairs: forward(step, 0, emissions, pairs),
        (normal(rows, steps, states), normal(*(rows, steps) * by_step, states, states)),
    )


def viterbi(rows, steps, states):
    model = ep.DynamicMarkovNetwork({"y": range(states)})

    def ours(emissions, pairs):
        return ep.map_query(model, log_likelihoods={"y": emissions, PAIR: pairs}).codes[..., 0]

    def by_hand(_, emissions, pairs):
        def advance(logs, given):
            scores = logs[..., None] + given[1]
            return scores.max(1) + given[0], scores.argmax(1)

        def back(state, pointers):
            return jnp.take_along_axis(pointers, state[:, None], 1)[:, 0], state

        logs, pointers = lax.scan(advance, emissions[:, 0], (emissions.swapaxes(0, 1)[1:], pairs.swapaxes(0, 1)[1:]))
        first, rest = lax.scan(back, logs.argmax(1), pointers, reverse=True)
        return jnp.concatenate([first[None], rest]).T

    return ours, by_hand, crf(rows, steps, states)[2]


def tree(rows, depth, states):
    """A binary tree with scores for each row and node, and shared ones for each edge. By hand, a level is one step."""
    names = [f"x{i}" for i in range(2**depth - 1)]
    model = ep.MarkovNetwork(dict.fromkeys(names, range(states)), [])

    def ours(nodes, edges):
        scores = dict(zip(names, jnp.unstack(nodes, axis=1)))
        scores |= {(names[i], names[(i - 1) // 2]): x for i, x in enumerate(jnp.unstack(edges), 1)}
        return ep.log_partition(model, log_likelihoods=scores)

    def by_hand(step, nodes, edges):
        below = 0
        for first in (2**level - 1 for level in range(depth - 1, 0, -1)):
            messages = step(nodes[:, first : 2 * first + 1] + below, edges[first - 1 : 2 * first])
            below = messages.reshape(rows, -1, 2, states).sum(2)
        return logsumexp((nodes[:, :1] + below)[:, 0], -1)

    return ours, by_hand, (normal(rows, len(names), states), normal(len(names) - 1, states, states))


def addition(rows, digits):
    """ln P(the sum's digits), given logits for those of two numbers."""
    ten, carry, given = range(10), [0, 1], RNG.integers(0, 10, (rows, digits))

    def column(*earlier):
        return [
            *(ep.CPT(name, ten, np.full(10, 0.1)) for name in "ab"),
            ep.Deterministic("sum", ten, lambda *xs: sum(xs) % 10, ["a", "b", *earlier]),
            ep.Deterministic("carry", carry, lambda *xs: sum(xs) // 10, ["a", "b", *earlier]),
        ]

    model = ep.DynamicNetwork(column(), column(ep.previous("carry")))

    def ours(a, b, sums):
        return ep.log_evidence(model, ep.Codes(sums[..., None], ["sum"]), log_likelihoods={"a": a, "b": b})

    def by_hand(step, a, b, sums):
        # For each carry in and first digit, only one second digit gives the sum's.
        first = np.arange(10) + np.arange(2)[:, None]
        second = (sums[..., None, None] - first) % 10
        scores = a[..., None, :] + jnp.take_along_axis(b[..., None, :], second, -1) - math.log(100)
        allowed = ((first + second) // 10)[..., None, :] == np.arange(2)[:, None]
        pairs = logsumexp(jnp.where(allowed, scores[..., None, :], -1e9), -1)
        return forward(step, pairs[:, 0, 0], jnp.zeros((rows, digits, 2)), pairs)

    return ours, by_hand, (normal(rows, digits, 10), normal(rows, digits, 10), jnp.asarray(given))


JOBS = {
    "HMM B32 T50 K16": partial(hmm, 32, 50, 16),
    "HMM B1 T1000 K4": partial(hmm, 1, 1000, 4),
    "HMM B1024 T50 K16": partial(hmm, 1024, 50, 16),
    "CRF by step B32 T50 K16": partial(crf, 32, 50, 16),
    "Viterbi by step B32 T50 K16": partial(viterbi, 32, 50, 16),
    "Tree of 31 B128 K8": partial(tree, 128, 5, 8),
    "Addition of 15 digits B128": partial(addition, 128, 15),
    "CRF B32 T128 K17": partial(crf, 32, 128, 17, False),
    "CRF B256 T20 K5": partial(crf, 256, 20, 5, False),
    "CRF B16 T100 K64": partial(crf, 16, 100, 64, False),
}


def on_jax(name, rounds):
    ours, by_hand, arguments = JOBS[name]()
    floats = tuple(k for k, x in enumerate(arguments) if x.dtype == jnp.float32)

    def call(function):
        step = jax.value_and_grad(lambda *xs: function(*xs).mean(), floats)
        jitted = jax.jit(function if name.startswith("Viterbi") else step)
        return lambda: jax.block_until_ready(jitted(*arguments))

    calls = [call(function) for function in (ours, partial(by_hand, in_logs), partial(by_hand, shifted))]
    first = list(map(seconds, calls))
    jax.tree.map(partial(np.testing.assert_allclose, rtol=2e-3, atol=2e-3), calls[0](), calls[1]())
    times = dict(zip(["einpgm ms", "in logs ms", "shifted ms"], best_times(calls, rounds)))
    ratios = {f"ratio, {rival}": times[f"{rival} ms"] / times["einpgm ms"] for rival in ("in logs", "shifted")}
    return {"job": name, **times, **ratios, "first s": first[0], "first in logs s": first[1]}


def on_torch(rows, rounds, steps=128, states=17):
    import torch
    from torchcrf import CRF

    rival, model = CRF(states, batch_first=True), ep.DynamicMarkovNetwork({"y": range(states)})
    for ends in rival.start_transitions, rival.end_transitions:
        torch.nn.init.zeros_(ends)
    emissions, tags = torch.randn(rows, steps, states, requires_grad=True), torch.randint(states, (rows, steps))
    lengths = torch.cat([torch.tensor([steps]), torch.randint(steps // 2, steps + 1, (rows - 1,))])
    mask, scores = torch.arange(steps) < lengths[:, None], {"y": emissions, PAIR: rival.transitions}
    given = {"log_likelihoods": scores, "lengths": lengths}

    def trained(loss):
        return lambda: (value := loss(), *torch.autograd.grad(value, list(scores.values())))

    def our_loss():
        return (
            ep.log_partition(model, ep.Codes(tags[..., None], ["y"]), **given) - ep.log_partition(model, **given)
        ).sum()

    training = trained(our_loss), trained(lambda: rival(emissions, tags, mask))
    decoding = [
        torch.no_grad(call)
        for call in (lambda: ep.map_query(model, **given).codes, lambda: rival.decode(emissions, mask))
    ]
    torch.testing.assert_close(training[0](), training[1](), rtol=1e-3, atol=1e-2)
    paths = [
        decoding[0](),
        torch.zeros_like(tags).masked_scatter(mask, torch.tensor(np.concatenate(decoding[1]())))[..., None],
    ]
    # In float32, the rival's rounding can decide a near tie.
    torch.testing.assert_close(*(ep.log_partition(model, ep.Codes(path, ["y"]), **given) for path in paths))
    line = {"rows": rows}
    for name, calls in ("step", training), ("decoding", decoding):
        ours, theirs = best_times(calls, rounds)
        line |= {f"{name} ms": ours, f"pytorch-crf's {name} ms": theirs, f"ratio, {name}": theirs / ours}
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="*", default=list(JOBS), choices=list(JOBS), help="on JAX")
    parser.add_argument("--torch", nargs="*", type=int, default=[], help="batch sizes; needs pytorch-crf")
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    if args.jobs:
        print_table("Jitted value and gradient in float32", [on_jax(name, args.rounds) for name in args.jobs])
    if args.torch:
        print_table("A CRF in PyTorch, T128 K17", [on_torch(rows, args.rounds) for rows in args.torch])


if __name__ == "__main__":
    main()
