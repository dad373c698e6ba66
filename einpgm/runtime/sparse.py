"""Chooses among trees of about one cost by the terms that the tables' zeros leave, which is what a tape runs."""

import math
from dataclasses import replace

from einpgm import loading
from einpgm.backends.numba import density
from einpgm.model import Network
from einpgm.planning import Plan
from einpgm.planning.elimination import min_fill, tree_of
from einpgm.planning.lowering import lower

_COSTS = 1e5, 2e6  # of a row: a smaller tape is quick in any case, and a larger one is slow to count
_TRIES, _SWEEPS = 6, 3000
_BYTES = 1 << 30


def with_fewest_terms(model: Network, plan: Plan) -> Plan:
    """It gives up after two trees that lose about the same share of their terms as the first."""
    tables, einsum = model._concrete_tables(), plan.tree.einsum
    if not _COSTS[0] < plan.tree.cost < _COSTS[1] or density(tables, plan.program) > 0.5 or not loading.numba_works():
        return plan
    anneal, circuit_of = (
        loading.load("einpgm.planning.annealing").anneal,
        loading.load("einpgm.circuit.nodes").circuit_of,
    )

    def terms(plan: Plan) -> float:
        circuit = circuit_of(plan.program, tables, _BYTES)
        return math.inf if circuit is None else len(circuit.c)

    found = [(terms(plan), plan)]
    for seed in range(1, _TRIES + 1):
        if (order := min_fill(einsum, weighted=seed % 2 == 0, seed=seed)[0]) is not None:
            tree = anneal(tree_of(einsum, order), _SWEEPS, (0.5, 0.15)[seed % 2], seed)
            if tree.cost < 1.3 * plan.tree.cost:
                other = replace(plan, tree=tree, program=lower(model._structure, plan.question, plan.operands, tree))
                found.append((terms(other), other))
        shares = [count / x.tree.cost for count, x in found]
        if seed > 1 and not max(shares) > 1.15 * min(shares):
            break
    return min(found, key=lambda pair: pair[0])[1]
