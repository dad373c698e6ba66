"""Answers a request: all its rows at once where that is exact or by propagation, and otherwise one by one."""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from einpgm import costs
from einpgm.approximate import choosing, propagation
from einpgm.approximate.budget import Budget
from einpgm.approximate.enumeration import LARGEST_TABLE
from einpgm.approximate.estimates import Estimate
from einpgm.approximate.results import Quality
from einpgm.arrays import Array, concrete, has_derivative, is_traced
from einpgm.errors import QueryError, TooLargeError
from einpgm.planning import OrderSearch
from einpgm.planning.expression import express
from einpgm.planning.plan import choose_tree
from einpgm.queries.answer import Answer, labels_of
from einpgm.queries.on_host import HostAnswer, fetch
from einpgm.runtime.limits import check_result_fits
from einpgm.runtime.plans import planning_seconds
from einpgm.runtime.request import Request
from einpgm.runtime.running import row_of

_LEAST_SECONDS = 0.05  # that the first rows get, however many wait


class Answered(NamedTuple):
    answer: Answer
    quality: Quality
    doubts: list[str]  # of the first row that has any


def is_for_the_verb(request: Request, budget: Budget) -> bool:
    """Whether an exact verb should take every row, judging by the first order that its search tries.

    A lone case has another exact road, which needs smaller tables and is quicker to rule out.
    """
    structure, question, cap = request.model._structure, request.question, budget.max_table or math.inf
    is_lone = request.rows == 1 and not request.foreign_arrays
    if is_lone and (cap <= LARGEST_TABLE or 20 * planning_seconds(structure) > budget.left):
        return False
    try:
        tree = choose_tree(express(structure, question)[1], OrderSearch(0))
    except TooLargeError:
        return False
    seconds = tree.cost * costs.term_seconds(request.rows, not question.is_joint)
    allowed = budget.work(len(structure.sizes)) * (request.rows if budget.samples else 1 if is_lone else 1 / 2)
    return max(tree.sizes[len(tree.einsum.inputs) :], default=0) <= cap and seconds <= max(allowed, 0.01)


def quality_of(method: str, log_partition: Array, entries: int, is_converged: Array | None = None) -> Quality:
    """Of an exact answer; or, given whether it `is_converged`, of one whose error is not known."""
    log_partition = log_partition.reshape(-1)
    rows, is_exact = len(log_partition), is_converged is None
    ones, error, endless = np.ones(rows), np.float64(0 if is_exact else np.inf), np.full(rows, np.inf)
    lower, upper = (log_partition, log_partition) if is_exact else (-endless, endless)
    r_hat, samples = (ones, endless) if is_exact else (ones * np.nan, ones * np.nan)
    errors = np.broadcast_to(error, (entries, rows))
    return Quality(method, ones > 0 if is_exact else is_converged, r_hat, samples, error * ones, lower, upper, errors)


def by_propagation(request: Request, budget: Budget) -> Answered:
    log_partition, entries, is_settled, is_exact = propagation.beliefs(request, budget)
    quality = quality_of("bp", log_partition, len(entries), None if is_exact else is_settled)
    doubts = [] if is_traced(is_settled) or is_settled.all() else ["its messages have not settled"]
    return Answered(_answer(request, log_partition, entries), quality, doubts)


def one_by_one(request: Request, method: str, budget: Budget, rng: np.random.Generator, draws: int = 1) -> Answered:
    """Each row gets an equal share of the time, or all the samples. Equal rows are answered once."""
    if any(is_traced(x) or has_derivative(x) for x in request.foreign_arrays):
        raise QueryError("Sampling cannot run on traced values, nor give derivatives. Use method='bp'.")
    fetch(request.evidence)
    question, sizes, rows = request.question, request.model._structure.sizes, request.rows
    starts = np.cumsum([0, *sizes])
    places = [k for v in question.targets for k in ([v] if question.decodes else range(*starts[v : v + 2]))]
    check_result_fits(16 * len(places) * rows * draws)
    firsts, which = _distinct(request)
    entries, errors = np.full((len(places), len(firsts), draws), np.nan), np.zeros((len(places), len(firsts)))
    found: list[Estimate] = []
    for k, row in enumerate(firsts):
        if budget.is_spent and k:
            late = "the time ran out before its turn, so it has no answer"
            found.append(Estimate(method, math.nan, math.inf, r_hat=math.nan, effective_samples=0, doubts=[late]))
        else:
            part = budget if budget.samples else budget.share(1 / (len(firsts) - k))
            part = replace(part, seconds=max(part.seconds, min(_LEAST_SECONDS, budget.seconds)))
            found.append(choosing.estimate(row_of(request, row), method, part, rng, draws * question.decodes))
        one = found[-1]
        if (values := one.codes if question.decodes else one.marginals) is not None and one.log_partition != -math.inf:
            entries[:, k] = values[places].reshape(len(places), draws)
        errors[:, k] = np.nan if values is None else 0 if one.errors is None or question.decodes else one.errors[places]
        one.marginals = one.errors = one.codes = None

    def column(name: str) -> np.ndarray:
        return np.array([getattr(one, name) for one in found], float)[which]

    methods = ", ".join(Counter(one.method for one in found if one.effective_samples) or [method])
    is_converged = np.array([not one.doubts for one in found], bool)[which]
    numbers = map(column, ["r_hat", "effective_samples", "log_error", "lower", "upper"])
    quality = Quality(methods, is_converged, *numbers, errors[:, which])  # type: ignore[call-arg]
    by_row = entries[:, which].reshape(len(places), rows * draws)
    if question.kind == "sample":
        origin = request.evidence.origin
        origin = origin if origin.index is None else replace(origin, index=origin.index.repeat(draws))
        request = replace(request, evidence=replace(request.evidence, rows=rows * draws, origin=origin))
    doubts = next((one.doubts for one in found if one.doubts), [])
    return Answered(_answer(request, column("log_partition").repeat(draws), by_row), quality, doubts)


def _distinct(request: Request) -> tuple[list[int], np.ndarray]:
    """The first of each kind of row, and each row's kind."""
    evidence, rows = request.evidence, request.rows
    if request.question.kind == "sample" or rows < 2:
        return list(range(rows)), np.arange(rows)
    parts = [x for x in (evidence.codes, *evidence.vectors.values()) if len(x) == rows]
    kinds: dict[bytes, int] = {}
    which = np.array([kinds.setdefault(row.tobytes(), len(kinds)) for row in np.hstack([np.zeros((rows, 1)), *parts])])
    return np.unique(which, return_index=True)[1].tolist(), which


def _answer(request: Request, log_partition: Array, entries: Array) -> Answer:
    total = log_partition[0] if request.evidence.rows is None else log_partition
    answer = HostAnswer(labels_of(request), total, entries, None, request.stated, None)
    sites = *request.evidence.weights, *request.evidence.log_weights
    if not request.evidence.variables and all(site.factor >= 0 for site in sites) and not is_traced(total):
        answer._log_total = concrete(total)
    return answer
