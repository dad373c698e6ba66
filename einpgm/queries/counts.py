"""Derivatives of the log evidence with respect to the tables, added up over rows, and the expected counts they give."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from einpgm.errors import EvidenceError, QueryError
from einpgm.evidence import Evidence
from einpgm.evidence.sequences import Chain
from einpgm.model import DynamicNetwork, Model, Network, factorising
from einpgm.queries import on_host
from einpgm.queries.chains.on_host import in_batches
from einpgm.queries.chains.passes import Passes, as_inputs
from einpgm.queries.request import Options, request_of
from einpgm.runtime.binding import feed_of
from einpgm.runtime.levels import levelled
from einpgm.runtime.plans import by_structure
from einpgm.runtime.request import FRAMEWORKS, Request
from einpgm.runtime.totals import totals

_ROOM = 2.0**100  # a count is at most the rows' weight, but its derivative is larger by one over the entry


class Totals(NamedTuple):
    log_evidence: np.ndarray  # of each row, or of each sequence
    tables: list[np.ndarray]  # like the model's stored tables


def table_derivatives(model: Model, evidence: Any = None, weights: Any = None, **options: Unpack[Options]) -> Totals:
    """The sum over rows of weight * d ln P(row) / d entry, with the entries as free numbers."""
    request, weights = _checked(model, evidence, weights, options)
    return _derivatives(model, request, weights, sparse=False)


def expected_counts(model: Model, evidence: Any = None, weights: Any = None, **options: Unpack[Options]) -> Totals:
    """For each entry of each table, the weighted number of times that it is used, given the evidence."""
    request, weights = _checked(model, evidence, weights, options)
    if (weights < 0).any():
        raise EvidenceError("The weights of rows cannot be negative.")
    logs, derivatives = _derivatives(model, request, weights / _ROOM, sparse=True)
    tables = model._concrete_tables()
    return Totals(logs, [_ROOM * table * np.where(table > 0, x, 0) for table, x in zip(tables, derivatives)])


def _checked(model: Model, evidence: Any, weights: Any, options: Options) -> tuple[Request, np.ndarray]:
    request = request_of(model, evidence, "derivatives", None, options)
    if not model._structure.directed:
        raise QueryError("This needs a directed model, whose tables are conditional probabilities.")
    if request.chain and (request.chain.steps or request.chain.model is not model):
        raise QueryError("This takes a row for each step, with no padding and no weights across two steps.")
    on_host.fetch(request.evidence)
    weights = np.ones(request.cases) if weights is None else np.asarray(weights, np.float64)
    if weights.shape != (request.cases,) or not np.isfinite(weights).all():
        raise EvidenceError(f"weights needs {request.cases:,} finite numbers, one for each case; got {weights.shape}.")
    return request, weights


def _derivatives(model: Any, request: Request, weights: np.ndarray, sparse: bool) -> Totals:
    if request.chain is not None:
        return _over_time(request, request.chain, weights, sparse)
    evidence, levels = levelled(request.evidence)
    logs, tables = _of_network(model, request, evidence, weights, sparse)
    return Totals(logs + sum(levels.values()), tables)


def _over_time(request: Request, chain: Chain, weights: np.ndarray, sparse: bool) -> Totals:
    """Given the messages on either side, the steps are independent rows."""
    model = chain.model
    assert isinstance(model, DynamicNetwork)

    def solve(passes: Passes, sequences: slice, _: slice) -> tuple[np.ndarray, list[np.ndarray]]:
        (logs, forward, back), evidence, starts = passes.messages(), passes.request.evidence, passes.starts
        counted, back = np.where(logs > -np.inf, weights[sequences], 0), np.roll(back, -1, 0)
        first = replace(evidence.part(starts, len(starts)), extras=as_inputs(back[starts]))
        asked = replace(request, question=passes.question._replace(messages=(passes.now,)))
        initial = _of_network(model.initial, *_at_first_step(asked, first), counted, sparse).tables
        rest, counted = (
            replace(evidence, extras=as_inputs(np.roll(forward, 1, 0), back)),
            counted.repeat(passes.lengths),
        )
        counted[starts], asked.question = 0, passes.question._replace(messages=(passes.past, passes.now))
        later = _of_network(model._step, asked, rest, counted, sparse).tables
        shared = [x + later[i] if i in model._shared else x for i, x in enumerate(initial)]
        return logs, shared + [later[i] for i in model._own]

    logs, parts = in_batches(request, chain, solve)
    return Totals(logs, [np.sum(xs, 0) for xs in zip([np.zeros(table.shape) for table in model._tables], *parts)])


def _at_first_step(request: Request, evidence: Evidence) -> tuple[Request, Evidence]:
    """Without any weights on the step before it."""
    count = len(request.stated.variables)
    weights, logs = (
        {site: x for site, x in given.items() if max(site.scope) < count}
        for given in (evidence.weights, evidence.log_weights)
    )
    question = request.question._replace(weighted=tuple(sorted(weights)), log_weighted=tuple(sorted(logs)))
    return replace(request, question=question), replace(evidence, weights=weights, log_weights=logs)


def _support(model: Network, tables: Sequence[np.ndarray], sparse: bool) -> Network:
    """A model of ones, and of zeros where `sparse` tables have them. What is prepared for it serves all of EM."""
    key, masks = (model._structure, "support", sparse), [(table != 0) | (not sparse) for table in tables]
    known = by_structure.get(key)
    if known is None or not all((mask <= table).all() for mask, table in zip(masks, known._tables)):
        known = by_structure.put(key, model._from(model._structure, [1.0 * mask for mask in masks], True), 10_000)
    return known


def _of_network(model: Network, request: Request, evidence: Evidence, weights: np.ndarray, sparse: bool) -> Totals:
    """If `sparse`, the derivatives at zero entries are not wanted."""
    flat = model._factorised()
    question = request.question._replace(targets=tuple(range(len(flat.variables))))
    tables, backend = flat._concrete_tables(), "auto" if request.backend in FRAMEWORKS else request.backend
    request = replace(
        request, model=_support(flat, tables, sparse), question=question, evidence=evidence, backend=backend
    )
    prepared = request.source.prepared(request, request.rows, 1)
    program, limit = prepared.choice.plan.program, prepared.choice.limit
    feed = feed_of(program.signature, evidence)
    logs, sums = totals(program, prepared.executable(request.rows), tables, feed, weights, limit)
    parts = np.split(sums, np.cumsum([table.size for table in tables]))
    found = [part.reshape(table.shape) for part, table in zip(parts, tables)]
    for i, chain in factorising.factorised(model._structure)[1].items():
        found[i] = factorising.pulled_back(model._structure, i, [found[k] for k in chain])
    return Totals(logs, found[: len(model.variables)])
