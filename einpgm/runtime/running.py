"""Runs a request for a static model on the CPU, on what its source has prepared. Repeated rows are run once.

A plain verb that has no general query yet may first reshape the request, where that saves more than it costs.
"""

import math
from dataclasses import replace
from itertools import accumulate, product

import numpy as np

from einpgm import costs
from einpgm.backends.base import LANES
from einpgm.backends.numpy.dense import Dense
from einpgm.planning import Question
from einpgm.program import Role
from einpgm.progress import progress
from einpgm.runtime import repeats
from einpgm.runtime.binding import feed_of
from einpgm.runtime.implied import with_implied_states
from einpgm.runtime.plans import planning_seconds, rough_cost
from einpgm.runtime.prepared import Prepared
from einpgm.runtime.request import Request
from einpgm.runtime.slices import Numbers, log_entries
from einpgm.runtime.streams import STREAMS

_LONGEST_APART = 3600  # seconds that planning row by row may take
_MOST_FOR_ANY_DRAW = 3e8  # terms


def numbers(request: Request) -> Numbers:
    if len(request.evidence.codes) >= LANES and (found := repeats.distinct(request.evidence, _row_seconds(request))):
        return repeats.spread(_of_each_row(replace(request, evidence=found[0])), found[1])
    return _of_each_row(request)


def _row_seconds(request: Request) -> float:
    """Roughly, and without the writing of its answers."""
    structure, question, rows = request.model._structure, request.question, request.rows
    prepared = (
        STREAMS.general(request, rows) if request.source is STREAMS else request.source.prepared(request, rows, 1)
    )
    if prepared is None:
        return rough_cost(structure, question) * costs.TAPE_TERM
    return (
        prepared.executable(rows).footprint.row_seconds
        - costs.TAPE_OUTPUT * prepared.choice.plan.program.output_starts[-1]
    )


def _of_each_row(request: Request) -> Numbers:
    rows, question = request.rows, request.question
    if request.source is not STREAMS:
        return request.source.prepared(request, rows, 1).run(request.evidence, rows)
    if question.kind == "sample":
        return _drawn(request)
    if general := STREAMS.general(request, rows):
        if general.answers(question):
            return general.run(request.evidence, rows)
        if (found := _from_marginals(general, request)) is not None:
            return found
    if is_better_apart(request):
        return row_by_row(request)
    exact = with_implied_states(request) if rows == 1 and request.order is None and _is_hard(request) else request
    return STREAMS.first(request, rows, exact=exact).run(exact.evidence, rows)


def _from_marginals(general: Prepared, request: Request) -> Numbers | None:
    """One case's posteriors from a query for more. A joint takes a row for each state of all its targets but one."""
    asked, offered, sizes = request.question, general.question, general.structure.sizes
    starts = dict(zip(offered.targets, accumulate((sizes[v] for v in offered.targets), initial=0)))
    if offered.kind != "marginals" or not starts.keys() >= {*asked.targets}:
        return None
    if asked.kind == "marginals" or len(asked.targets) == 1:
        wanted = [k for v in asked.targets for k in range(starts[v], starts[v] + sizes[v])]
        total, entries, logs = general.run(request.evidence, 1)
        return total, entries[wanted], None if logs is None else logs[wanted]
    *fixed, last = order = sorted(asked.targets, key=sizes.__getitem__)
    rows = math.prod(sizes[v] for v in fixed)
    if not {*fixed}.issubset(offered.gappy) or general.seconds(rows) > 1e-3 + planning_seconds(general.structure):
        return None
    evidence, states = request.evidence, np.array(list(product(*(range(sizes[v]) for v in fixed))))
    codes = np.hstack([evidence.codes.repeat(rows, 0), states])
    found = general.run(replace(evidence, codes=codes, variables=[*evidence.variables, *fixed]), rows)
    totals, logs = found[0], log_entries(found)[starts[last] : starts[last] + sizes[last]]
    with np.errstate(all="ignore"):
        logs = np.where(totals == -np.inf, totals, logs + (totals - (total := np.logaddexp.reduce(totals))))
        logs = logs.T.reshape([sizes[v] for v in order]).transpose([*map(order.index, asked.targets)]).reshape(-1, 1)
        logs = logs if total > -np.inf else logs * np.nan
        return np.array([total]), np.exp(logs), logs


def _is_hard(request: Request) -> bool:
    """Whether one row takes longer than a plan does, so that a plan for its very states may repay."""
    structure, question = request.model._structure, request.question
    seconds = rough_cost(structure, question) * costs.term_seconds(1, not question.is_joint)
    return seconds > planning_seconds(structure) / 2 + 0.01


def row_of(request: Request, row: int) -> Request:
    """One row alone, with every cell that it has sliced."""
    evidence = request.evidence.part(slice(row, row + 1), 1)
    sliced = tuple(sorted(v for v, code in zip(evidence.variables, evidence.codes[0].tolist()) if code >= 0))
    return replace(request, evidence=evidence, question=request.question._replace(sliced=sliced, gappy=()))


def is_better_apart(request: Request) -> bool:
    """Whether a plan for each row takes less time than one for all, which can slice no column that has a gap."""
    structure, question, rows = request.model._structure, request.question, request.rows
    if rows < 2 or not question.gappy or request.order is not None or request.backend not in ("auto", "numpy"):
        return False
    alone, planning = costs.term_seconds(1, not question.is_joint), planning_seconds(structure)

    def together(question: Question) -> float:
        """On the dense engine or a new tape. A search gains several times on a rough cost."""
        on_tape = 10 * alone + costs.term_seconds(rows, not question.is_joint)
        return rough_cost(structure, question) / 3 * min(rows * alone, on_tape)

    if rows * planning > _LONGEST_APART or together(question) < rows * planning + 0.1:
        return False
    some = sorted(rough_cost(structure, row_of(request, row).question) for row in range(0, rows, -(-rows // 5)))
    return rows * (planning + alone * some[len(some) // 2]) < min(together(question), _LONGEST_APART)


def row_by_row(request: Request) -> Numbers:
    """The rows make a stream of single cases."""
    parts = []
    with progress(request.rows, "rows") as advance:
        for row in range(request.rows):
            parts.append(numbers(row_of(request, row)))
            advance(1)
    totals, entries, logs = zip(*parts)
    is_plain = all(part is None for part in logs)
    return np.concatenate(totals), np.hstack(entries), None if is_plain else np.hstack(list(map(log_entries, parts)))


def _drawn(request: Request) -> Numbers:
    """A seed's draws depend on the plan. So a few draws take one plan for all evidence, from their first call on."""
    structure, evidence, rows = request.model._structure, request.evidence, request.rows
    general = request.question._replace(sliced=(), gappy=tuple(range(len(request.structure.variables))))
    if request.question.evidence and request.order is None and request.memory_limit is None:
        most = _MOST_FOR_ANY_DRAW if rows < LANES else planning_seconds(structure) / costs.term_seconds(rows, True)
        if most > len(structure.scopes) and rough_cost(structure, general) < most:
            return STREAMS.prepared(replace(request, question=general), rows).run(evidence, rows)
    given = [evidence.codes, *evidence.weights.values(), *evidence.log_weights.values()]
    if rows > 1 and all(len(x) == 1 for x in given) and rough_cost(structure, request.question) > 20_000:
        return _contracted_once(STREAMS.first(replace(request, backend="numpy"), rows), request).run(evidence, rows)
    return STREAMS.prepared(request, rows).run(evidence, rows)


def _contracted_once(prepared: Prepared, request: Request) -> Prepared:
    """For many draws from one case. Its evidence becomes tables, so that only the traceback is repeated."""
    program, tables = prepared.choice.plan.program, list(request.model._concrete_tables())
    values, signature = np.empty((program.signature.entries + 1, 1)), program.signature
    feed_of(signature, request.evidence)(values, slice(0, 1))
    fixed = [i for i, x in enumerate(program.inputs) if x.role not in (Role.NOISE, Role.CUT)]
    given = [values[slice(*signature.starts[i : i + 2])] for i in fixed]
    executable = Dense(program.with_inputs_as_tables(fixed, len(tables)), tables + given)
    return replace(prepared, for_few=executable, for_many=executable)
