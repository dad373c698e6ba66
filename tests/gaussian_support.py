"""Random models with Gaussian nodes, and their answers by enumeration and dense conditioning in exact fractions."""

import json
import math
from fractions import Fraction
from graphlib import TopologicalSorter
from itertools import product
from typing import NamedTuple

import numpy as np
from support import shared

import einpgm as ep


def published(name):
    nodes = []
    for key, x in json.loads(shared(f"gaussian/{name}.json").read_text())["nodes"].items():
        if "states" in x:
            nodes.append(ep.CPT(key, x["states"], x["table"], x["parents"]))
        else:
            weights = {parent: np.array(x["weights"])[..., k] for k, parent in enumerate(x["continuous_parents"])}
            nodes.append(ep.Gaussian(key, x["intercept"], x["variance"], weights, x["discrete_parents"]))
    return ep.BayesianNetwork(nodes)


def some(rng, names, most):
    return [str(name) for name in rng.permutation(names)[: rng.integers(most + 1)]]


def random_nodes(rng, sizes, continuous, switches=(), past=(), zeros=0.0, spread=0.0):
    """Each node's parents are earlier ones, or among `switches` and `past`. Numbers are eighths, so sums are exact."""
    nodes, size = [], lambda name: sizes[name.removesuffix("[t-1]")]
    for k, name in enumerate(sizes):
        parents = some(rng, [*list(sizes)[:k], *switches], 2)
        table = rng.dirichlet(np.ones(sizes[name]), [size(parent) for parent in parents])
        nodes.append(ep.CPT(name, [f"s{i}" for i in range(sizes[name])], table, parents))
    for k, name in enumerate(continuous):
        parents = some(rng, [*sizes, *switches], 2)
        shape = [size(parent) for parent in parents]
        variance = (
            rng.integers(1, 17, shape) / 8 * (rng.random(shape) >= zeros) * 4.0 ** rng.integers(-spread, spread + 1)
        )
        inputs = some(rng, continuous[:k], 3) + some(rng, past, 2)
        weights = {parent: rng.integers(-10, 11, shape) / 8 for parent in inputs}
        nodes.append(ep.Gaussian(name, rng.integers(-16, 17, shape) / 8, variance, weights, parents))
    return [nodes[k] for k in rng.permutation(len(nodes))]


def random_network(rng, discrete=3, **kinds):
    sizes = {f"d{k}": int(rng.integers(2, 4)) for k in range(rng.integers(discrete + 1))}
    return ep.BayesianNetwork(random_nodes(rng, sizes, [f"g{k}" for k in range(rng.integers(2, 7))], **kinds))


def forward(net, rng):
    """One possible case, in which each noise is a short binary fraction."""
    case = {}
    for name in TopologicalSorter(net.parents).static_order():
        node = net.cpts[name]
        at = tuple(net.states[parent].index(case[parent]) for parent in node.parents)
        if isinstance(node, ep.Gaussian):
            noise = rng.integers(-16, 17) / 8 * 2.0 ** (math.frexp(node.variance[at])[1] // 2) * (node.variance[at] > 0)
            case[name] = float(node.intercept[at] + sum(w[at] * case[x] for x, w in node.weights.items()) + noise)
        else:
            case[name] = node.states[rng.choice(len(node.states), p=node.table[at])]
    return case


def with_gaps(cases, rng, complete=()):
    """As a dict of columns."""
    return {
        name: [case[name] if name in complete or rng.random() < 0.5 else None for case in cases] for name in cases[0]
    }


class Truth(NamedTuple):
    log_evidence: float
    states: dict  # the posterior of each joint state of the discrete variables
    discrete: list
    continuous: list
    mean: np.ndarray
    covariance: np.ndarray

    def marginal(self, name, labels):
        k = self.discrete.index(name)
        return [sum(p for states, p in self.states.items() if states[k] == label) for label in labels]

    def moments(self, names):
        at = [self.continuous.index(name) for name in names]
        return self.mean[at], self.covariance[np.ix_(at, at)]


def truth(net, case):
    case = {name: x for name, x in case.items() if x is not None}
    discrete, continuous = [x for x in net.variables if net.states[x]], []
    while left := [x for x in net.continuous if x not in continuous]:  # in the order declared, but parents first
        continuous.append(next(x for x in left if set(left).isdisjoint(net.parents[x])))
    nodes, found = dict(net.cpts), {}
    for states in product(*([case[name]] if name in case else net.states[name] for name in discrete)):
        codes = {name: net.states[name].index(state) for name, state in zip(discrete, states)}
        p = math.prod(net.tables[x][tuple(codes[y] for y in (*net.parents[x], x))] for x in discrete)
        if p and (component := _conditioned([nodes[name] for name in continuous], codes, case)):
            found[states] = component[0], component[1] + math.log(p), *component[2:]
    most = max(atoms for atoms, *_ in found.values())
    found = {states: x[1:] for states, x in found.items() if x[0] == most}  # a probability beats a density
    logs, means, covariances = map(np.array, zip(*found.values()))
    p = np.exp(logs - (total := np.logaddexp.reduce(logs)))
    apart = means - means[p.argmax()]
    apart -= (shift := p @ apart)
    covariance = np.tensordot(p, covariances + apart[:, :, None] * apart[:, None], 1)
    return Truth(total, dict(zip(found, p)), discrete, continuous, means[p.argmax()] + shift, covariance)


def _conditioned(nodes, codes, case):
    names, count = [node.name for node in nodes], len(nodes)
    mean, covariance = np.full(count, Fraction(0)), np.full((count, count), Fraction(0))
    for k, node in enumerate(nodes):
        at, row = tuple(codes[parent] for parent in node.parents), np.full(count, Fraction(0))
        for parent, weight in node.weights.items():
            row[names.index(parent)] = Fraction(float(weight[at]))
        used = np.flatnonzero(row)
        mean[k] = Fraction(float(node.intercept[at])) + row[used] @ mean[used]
        covariance[k] = covariance[:, k] = row[used] @ covariance[used]
        covariance[k, k] = row[used] @ covariance[k, used] + Fraction(float(node.variance[at]))
    atoms, log = 0, 0.0
    for k in (k for k, name in enumerate(names) if name in case):
        error, variance = Fraction(case[names[k]]) - mean[k], covariance[k, k]
        if variance:
            log -= (error**2 / variance + math.log(2 * math.pi * variance)) / 2
            gain = covariance[k] / variance
            mean, covariance = mean + gain * error, covariance - np.outer(gain, covariance[k])
        elif error:
            return None
        atoms += not variance
    return atoms, log, mean.astype(float), covariance.astype(float)


def check(found, expected, rows=(), name=lambda x: x):
    """Marginals, or one row of them. A mean is right to a small share of its size or its deviation."""
    for key, part in found.items():
        if name(key) in expected.continuous:
            mean, variance = (x.item() for x in expected.moments([name(key)]))
            assert abs(part.mean[rows] - mean) <= 1e-8 * (abs(mean) + math.sqrt(variance)) + 1e-12
            np.testing.assert_allclose(part.variance[rows], variance, 1e-8, 1e-20)
        else:
            np.testing.assert_allclose(part.values[rows], expected.marginal(name(key), part.states[key]), 1e-8, 1e-12)


def unrolled(columns, rows=slice(None)):
    """Some rows of a table, as a case for the unrolled network."""
    return {f"{name}[{t}]": x for name, column in columns.items() for t, x in enumerate(column[rows])}
