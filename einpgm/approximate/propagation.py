"""The method "bp": belief propagation by deleting edges (Choi and Darwiche, 2006).

Variables are split into clones, as mini-buckets split them, until every table fits. Each clone and its original then
trade likelihoods until they agree. With every edge cut that is loopy belief propagation, and with none it is exact.
A round is one exact query, so it takes any rows of evidence, and has the derivatives of JAX and PyTorch.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np

from einpgm.approximate.blocks import markov_network
from einpgm.approximate.budget import Budget
from einpgm.approximate.splitting import mini_buckets, orders
from einpgm.arrays import Array, is_foreign, is_jax, is_traced, namespace, with_usual_promotion
from einpgm.planning import Question
from einpgm.planning.expression import express
from einpgm.program import Site
from einpgm.queries.dispatch import answer
from einpgm.runtime.request import Request

_TABLE = 1 << 10  # by default
_ROUNDS, _TRACED_ROUNDS = 1000, 50  # at most, by default
_MANY = 3000  # tables, from which comparing orders takes longer than it saves
_DAMPING = 0.4  # the share of a message that stays


class Beliefs(NamedTuple):
    log_partition: Array  # of each row: Bethe's estimate
    entries: Array  # (the targets' states, rows)
    is_settled: Array  # for each row
    is_exact: bool


class Relaxed(NamedTuple):
    request: Request
    edges: list[tuple[int, int]]  # each original, with a clone of it


def relaxed(request: Request, max_table: int) -> Relaxed:
    structure, question, evidence = request.model._structure, request.question, request.evidence
    operands, einsum = express(structure, question._replace(kind="marginals", reply=True))
    tried = islice(orders(einsum), None if len(operands) < _MANY else 1)
    minis = min((mini_buckets(einsum, order, max_table) for order in tried), key=len)
    sizes, edges, names, seen = list(structure.sizes), list[tuple[int, int]](), list[int](), set[int]()
    for v in (mini.scope[0] for mini in minis):
        names.append(len(sizes) if v in seen else v)
        if v in seen:
            edges.append((v, len(sizes)))
            sizes.append(sizes[v])
        seen.add(v)
    # A table's variable becomes the clone of the mini-bucket where it is summed out.
    renaming: list[dict[int, int]] = [{} for _ in minis]
    of_operand: dict[int, dict[int, int]] = {}
    for r, mini in reversed(list(enumerate(minis))):
        renaming[r] = {v: renaming[r].get(v, names[r]) for v in mini.scope}
        for child in mini.children:
            renaming[child] = {v: renaming[r][v] for v in minis[child].scope[1:]}
        of_operand |= dict.fromkeys(mini.tables, renaming[r])
    scopes, tables, sites = [], [], dict[str, dict[Site, Array]](weighted={}, log_weighted={})
    for k, operand in enumerate(operands):
        scope = tuple(of_operand.get(k, {}).get(v, v) for v in operand.scope(structure, question))
        if operand.kind == "table":
            scopes.append(scope)
            tables.append(_table(request, operand.number))
        elif operand.kind in sites:
            given = evidence.weights if operand.kind == "weighted" else evidence.log_weights
            sites[operand.kind][Site(scope, k)] = given[getattr(question, operand.kind)[operand.number]]
    for v in set(range(len(structure.sizes))).difference(seen, question.sliced):  # pruned, so it must not count
        sizes[v] = 1
    model, weights, logs = markov_network(sizes, scopes, tables), sites["weighted"], sites["log_weighted"]
    targets = tuple(dict.fromkeys([*question.targets, *(v for edge in edges for v in edge)]))
    question = Question("marginals", targets, question.sliced, question.gappy, (), tuple(sorted(logs)))
    evidence = replace(evidence, weights=weights, log_weights=logs)
    changes: Any = {"structure": model._structure, "model": model, "stated": model, "order": tuple(names)}
    return Relaxed(replace(request, evidence=evidence, question=question, **changes), edges)


def _table(request: Request, i: int) -> Array:
    if not is_foreign(table := request.model._tables[i]):
        return request.model._concrete_table(i)
    return table / table.sum(-1)[..., None] if request.structure.directed else table


@with_usual_promotion
def beliefs(request: Request, budget: Budget) -> Beliefs:
    split, edges = relaxed(request, budget.max_table or _TABLE)
    foreign, rows, sizes = request.foreign_arrays, request.rows, split.structure.sizes
    xp, wanted = namespace(*foreign), sum(request.structure.sizes[v] for v in request.question.targets)
    # Messages have the shape (originals and clones, edges, states, rows), padded with zeros to the most states.
    ends, width = np.array(edges, int).reshape(-1, 2).T, max((sizes[v] for v, _ in edges), default=1)
    starts = dict(zip(split.question.targets, accumulate((sizes[v] for v in split.question.targets), initial=0)))
    is_state = np.arange(width) < np.array(sizes, int)[ends][..., None]
    places = (
        np.array([starts[v] for v in ends.flat], int).reshape(ends.shape)[..., None] + np.arange(width)
    ) * is_state
    sites = {Site((int(v),), -2 - k): np.unravel_index(k, ends.shape) for k, v in enumerate(ends.flat)}
    question = split.question._replace(weighted=tuple(sorted([*split.evidence.weights, *sites])))

    def ask(messages: Array) -> tuple[Array, Array]:
        by_site = zip(sites, messages.reshape(len(sites), width, rows))
        weights = split.evidence.weights | {site: x[: sizes[site.scope[0]]].T for site, x in by_site}
        found = answer(replace(split, question=question, evidence=replace(split.evidence, weights=weights)))
        return found.log_partition.reshape(rows), found.entries

    def trade(messages: Array) -> tuple[Array, Array]:
        """The next messages, and for each row whether originals and clones agreed already."""
        found = ask(messages)[1][places]
        found = xp.where(is_state[..., None], xp.where(found >= 0, found, 0), 0)  # an impossible row has NaN
        new = _quotient(found, messages)[np.array([1, 0])]
        new = _quotient(new, new.sum(2)[:, :, None])
        tolerance = 1e-8 if found.dtype.itemsize == 8 else 1e-5
        agrees = (abs(found[0] - found[1]) <= tolerance).reshape(len(edges) * width, rows).all(0)
        return _DAMPING * messages + (1 - _DAMPING) * new, agrees

    messages = (is_state / is_state.sum(2, keepdims=True))[..., None].repeat(rows, 3)
    if foreign:
        floats = [x.dtype for x in foreign if "float" in str(x.dtype)]
        messages = xp.asarray(messages, floats[0] if floats and floats[0].itemsize == 8 else np.float32)
    is_settled = np.ones(rows, bool)
    if edges and rows:
        messages, is_settled = _iterated(trade, messages, foreign, budget)
    log_partition, entries = ask(messages)
    overlaps = (messages[0] * messages[1]).sum(1)
    return Beliefs(
        log_partition - xp.log(xp.where(overlaps > 0, overlaps, 1)).sum(0), entries[:wanted], is_settled, not edges
    )


def _iterated(
    trade: Callable[[Array], tuple[Array, Array]], messages: Array, foreign: list[Array], budget: Budget
) -> tuple[Array, Array]:
    """Traced values cannot say when to stop, so they take every round."""
    is_blind = any(is_traced(x) or is_jax(x) for x in foreign)
    rounds = int(budget.samples or (_TRACED_ROUNDS if is_blind else _ROUNDS))
    if is_jax(messages):
        messages, agreements = sys.modules["jax"].lax.scan(lambda x, _: trade(x), messages, length=rounds)
        return messages, agreements[-1]
    for _ in range(rounds):
        before = budget.left
        messages, agrees = trade(messages)
        if not is_blind and (agrees.all() or (not budget.samples and budget.left < 2 * (before - budget.left))):
            break
    return messages, agrees


def _quotient(x: Array, y: Array) -> Array:
    """Zero where `y` is, with a finite derivative."""
    return x / namespace(x, y).where(y > 0, y, 1)
