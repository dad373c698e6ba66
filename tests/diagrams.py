"""Influence diagrams for the tests, and their answers by brute force."""

import math
from itertools import product

import numpy as np

import einpgm as ep

SEISMIC = [[0.1, 0.3, 0.6, 0], [0.3, 0.4, 0.3, 0], [0.5, 0.4, 0.1, 0]]


def wildcatter():
    return ep.InfluenceDiagram(
        [
            ep.CPT("oil", ["dry", "wet", "soaking"], [0.5, 0.3, 0.2]),
            ep.Decision("test", ["no", "yes"]),
            ep.CPT("result", ["closed", "open", "diffuse", "untested"], [[[0, 0, 0, 1]] * 3, SEISMIC], ["test", "oil"]),
            ep.Decision("drill", ["no", "yes"], ["result"]),
            ep.Utility("fee", [0, -10], ["test"]),
            ep.Utility("payoff", [[0, -70], [0, 50], [0, 200]], ["oil", "drill"]),
        ]
    )


def pigs(months):
    """Lauritzen and Nilsson's pig breeding."""
    nodes = [ep.CPT("h1", [0, 1], [0.9, 0.1]), ep.Utility("sale", [1000, 300], [f"h{months}"])]
    for t in range(1, months):
        nodes += [
            ep.CPT(f"t{t}", [0, 1], [[0.9, 0.1], [0.2, 0.8]], [f"h{t}"]),
            ep.Decision(f"d{t}", [0, 1], [f"t{t}"]),
            ep.Utility(f"u{t}", [0, -100], [f"d{t}"]),
            ep.CPT(f"h{t + 1}", [0, 1], [[[0.8, 0.2], [0.1, 0.9]], [[0.9, 0.1], [0.5, 0.5]]], [f"d{t}", f"h{t}"]),
        ]
    return ep.InfluenceDiagram(nodes)


def random_diagram(rng, chance=5, decisions=3, ordered=True, zeros=True, most=3):
    """With zeros, noisy tables and gates. Each decision is a parent of the next, if they are `ordered`."""
    kinds = rng.permutation(["x"] * chance + ["d"] * decisions)
    sizes, nodes, last = {}, [], []

    def some(count):
        return [str(x) for x in rng.permutation(list(sizes))[: rng.integers(count + 1)]]

    for k, kind in enumerate(kinds):
        name, size, parents = f"{kind}{k}", int(rng.integers(2, most + 1)), some(2 + (kind == "x"))
        shape, style = [sizes[x] for x in parents], rng.random() if zeros and parents else 1
        if kind == "d":
            nodes.append(ep.Decision(name, range(size), list(dict.fromkeys(parents + last * ordered))))
            last = [name]
        elif style < 0.15:
            nodes.append(ep.NoisyMax(name, range(size), {x: rng.dirichlet(np.ones(size), sizes[x]) for x in parents}))
        elif style < 0.25:
            nodes.append(ep.Deterministic(name, range(size), lambda *x, size=size: sum(x) % size, parents))
        else:
            table = rng.random([*shape, size]) * (rng.random([*shape, size]) > 0.25 * zeros)
            table[..., 0] += table.sum(-1) == 0
            nodes.append(ep.CPT(name, range(size), table / table.sum(-1, keepdims=True), parents))
        sizes[name] = size
    for k in range(rng.integers(1, 5)):
        parents = some(3)
        nodes.append(ep.Utility(f"u{k}", rng.normal(0, 10, [sizes[x] for x in parents]), parents))
    return ep.InfluenceDiagram([nodes[k] for k in rng.permutation(len(nodes))])


def spread(diagram, table, names):
    """With an axis for each variable of the diagram."""
    axes = [diagram.variables.index(x) for x in names]
    shape = [len(states) if v in axes else 1 for v, states in enumerate(diagram.states.values())]
    return np.asarray(table, float).transpose(np.argsort(axes)).reshape(shape)


def joint_tables(diagram, case=(), likelihoods=()):
    """The weight and the total utility of every joint state."""
    weight, tables = np.ones([len(x) for x in diagram.states.values()]), diagram.tables
    for name in diagram.cpts:
        weight = weight * spread(diagram, tables[name], [*diagram.parents[name], name])
    for name, state in dict(case).items():
        weight = weight * spread(diagram, [x == state for x in diagram.states[name]], [name])
    for name, given in dict(likelihoods).items():
        weight = weight * spread(diagram, given, [name])
    return weight, sum(spread(diagram, tables[name], diagram.parents[name]) for name in diagram.utilities)


def by_tree(diagram, case=(), likelihoods=()):
    """The best expected utility without forgetting, by rolling back the whole decision tree."""
    case, (weight, utility) = dict(case), joint_tables(diagram, case, likelihoods)
    order = list(dict.fromkeys(x for d in diagram.decisions for x in (*diagram.parents[d], d)))
    total = weight * utility
    for name in reversed([*order, *(x for x in diagram.variables if x not in order)]):
        axis, reduce = (
            diagram.variables.index(name),
            np.max if name in diagram.decisions and name not in case else np.sum,
        )
        total, weight = reduce(total, axis, keepdims=True), reduce(weight, axis, keepdims=True)
    return total.item() / weight.item() if weight.item() else np.nan


def worth(diagram, policies, tables):
    """Of following policies, each a pair of its parents and its table. `tables` is from `joint_tables`."""
    weight, utility = tables
    for name, (parents, table) in policies.items():
        weight = weight * spread(diagram, table, [*parents, name])
    return (weight * utility).sum() / weight.sum()


def all_policies(diagram, name, parents):
    shape, size = [len(diagram.states[x]) for x in parents], len(diagram.states[name])
    for choices in product(range(size), repeat=math.prod(shape)):
        yield parents, np.eye(size)[np.reshape(choices, shape)]


def by_policies(diagram, sees):
    """The best expected utility over every combination of policies, where each decision `sees` these variables."""
    tables, choices = joint_tables(diagram), product(*(all_policies(diagram, *item) for item in sees.items()))
    return max(worth(diagram, dict(zip(sees, policies)), tables) for policies in choices)


def count_policies(diagram, sees):
    return math.prod(len(diagram.states[d]) ** math.prod(len(diagram.states[x]) for x in sees[d]) for d in sees)


def remembered(diagram):
    known, sees = [], {}
    for d in diagram.decisions:
        sees[d] = known = list(dict.fromkeys([*known, *diagram.parents[d]]))
        known = [*known, d]
    return sees


def policies_of(solution):
    return {name: (policy.parents, policy.table) for name, policy in solution.policies.items()}


def in_pyagrum(gum, diagram, sees):
    theirs = gum.InfluenceDiagram()
    kinds = dict.fromkeys(diagram.utilities, theirs.addUtilityNode) | dict.fromkeys(sees, theirs.addDecisionNode)
    for name in diagram.parents:
        kinds.get(name, theirs.addChanceNode)(gum.LabelizedVariable(name, name, len(diagram.states.get(name, [0]))))
    for name, parents in (diagram.parents | sees).items():
        for parent in reversed(parents):  # its first axis is the fastest
            theirs.addArc(parent, name)
    for name, table in diagram.tables.items():
        (theirs.utility if name in diagram.utilities else theirs.cpt)(name).fillWith(table.ravel().tolist())
    return theirs
