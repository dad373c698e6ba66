"""The E step of a model with Gaussian nodes."""

import math
from collections.abc import Collection
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from einpgm.evidence.continuous import has_no_gaps
from einpgm.gaussian.layouts import Group
from einpgm.gaussian.solving import Directed
from einpgm.learning.chunks import Chunk
from einpgm.learning.regressions import Sums, sums_of, together
from einpgm.model import DynamicNetwork, Structure
from einpgm.queries import joints
from einpgm.queries.counts import expected_counts
from einpgm.queries.mixed.mixture import Mixture
from einpgm.queries.mixed.posteriors import posteriors
from einpgm.queries.request import any_request


class Family(NamedTuple):
    """Of a stored Gaussian table."""

    variable: int
    switches: Group
    regressors: Group
    steps: str  # "first" or "later" if it holds at only those, else "all"


def families_of(model: Directed) -> dict[int, Family]:
    """By the table's position."""
    found, index = {}, model._structure.index
    for i, v in enumerate(map(index.__getitem__, model._owners)):
        structure, steps = model._structure, "all"
        if isinstance(model, DynamicNetwork) and v not in model._shared:
            structure, steps = (structure, "first") if i == v else (model._step._structure, "later")
        if v in structure.gaussians:
            found[i] = Family(v, structure.switches(v), structure.regressors(v), steps)
    return found


class Expectations(NamedTuple):
    logs: np.ndarray  # of each case, times its weight
    counts: list[Any]  # for each stored table: its expected counts, its `Sums`, or None if those were not wanted


def expectations(model: Directed, chunk: Chunk, wanted: Collection[int]) -> Expectations:
    options: Any = chunk.options
    request = any_request(model, chunk.codes, "marginals", (), options)
    evidence, chain = request.evidence, request.chain
    evidence.numbers = {model._structure.index[name]: x for name, x in chunk.numbers.items()}
    cells = {v: x for v, x in evidence.numbers.items() if has_no_gaps(x)}
    cells |= compress(zip(evidence.variables, evidence.codes.T), evidence.complete)
    if chain is not None:
        earlier = enumerate(chain.model._interface, len(model.variables))
        cells |= {k: np.roll(cells[v], 1) for k, v in earlier if v in cells}
    families = {i: x for i, x in families_of(model).items() if i in wanted}
    # A family without gaps needs no moments, only the posterior of its switches.
    gappy = {i: members for i, x in families.items() if not cells.keys() >= {*(members := (*x.regressors, x.variable))}}
    free = {i: tuple(v for v in x.switches if v not in cells) for i, x in families.items() if i not in gappy}
    mixture = Mixture(request, options, list(gappy.values()))
    if any(free.values()) or mixture.wanted() or not mixture.has_discrete:
        parts, weights, logs = posteriors(joints, mixture, list(filter(None, free.values())))
        weights = {group: x._answer.entries[x._span] for group, x in parts.items()} | weights
    else:
        weights, logs = {}, None
    counts: list[Any] = [None] * len(model._tables)
    if mixture.has_discrete:
        given = mixture.arguments() | {key: options[key] for key in options.keys() & {"memory_limit", "backend"}}
        discrete, tables = expected_counts(model._discrete, weights=chunk.weights, **given)
        logs = mixture.log_density(discrete)
        for i, table in zip((i for i, name in enumerate(model._owners) if model.states[name]), tables):
            counts[i] = table
    assert logs is not None
    by_case = np.ones(len(logs)) if chunk.weights is None else chunk.weights
    logs = by_case * np.where(by_case > 0, logs, 0)
    if not logs.min(initial=0) > -np.inf:
        return Expectations(logs, counts)
    by_row = None if chunk.weights is None else mixture.by_row(by_case)
    for i, family in families.items():
        g = list(gappy).index(i) if i in gappy else None
        switches = free[i] if g is None else mixture.layout.switches[g]
        p = weights[switches] if switches else np.ones((1, request.rows))
        is_used = np.ones(request.rows, bool) if by_row is None else by_row > 0
        if family.steps != "all":
            is_used &= mixture.rows.is_first == (family.steps == "first")
        if g is None:
            moments = np.stack([cells[v] for v in (*family.regressors, family.variable)], dtype=np.float64)[None]
        else:
            moments = mixture.solution.moments(g)
        table, p = model._tables[i], p if by_row is None else p * by_row
        counts[i] = _sums(table, mixture.structure, family, switches, cells, is_used, p, moments)
    return Expectations(logs, counts)


def _sums(
    table: np.ndarray,
    structure: Structure,
    family: Family,
    switches: Group,
    cells: dict[int, np.ndarray],
    is_used: np.ndarray,
    weights: np.ndarray,
    moments: np.ndarray,
) -> Sums:
    """`weights` and `moments` are for each state of the `switches`. The family's other switches have `cells`."""
    table, width = table.reshape(-1, table.shape[-1]), len(family.regressors) + 1
    strides = {
        v: math.prod(structure.sizes[u] for u in family.switches[k + 1 :]) for k, v in enumerate(family.switches)
    }
    states = np.indices([structure.sizes[v] for v in switches]).reshape(len(switches), len(weights))
    places = np.array([strides.get(v, 0) for v in switches], np.intp) @ states
    runs: list[tuple[Any, Any]] = [(0, slice(None) if is_used.all() else np.flatnonzero(is_used))] * bool(is_used.any())
    if runs and (known := strides.keys() - set(switches)):
        rows = np.flatnonzero(is_used)
        starts = np.sum([strides[v] * cells[v][rows].astype(np.intp) for v in known], 0)
        found, firsts = np.unique(starts[order := starts.argsort(kind="stable")], return_index=True)
        runs = list(zip(found, np.split(rows[order], firsts[1:])))
    parts, into = [Sums(np.zeros(0), np.zeros((0, width)), np.zeros((0, width, width)))], [places[:0]]
    for start, rows in runs:
        p, own = weights[:, rows], moments[:, :, rows]
        spread = np.matvec(own[:, width:], p).reshape(-1, width, width) if own.shape[1] > width else 0.0
        parts.append(sums_of(table[start + places], p, own[:, :width], spread))
        into.append(start + places)
    return together(parts, into, len(table))
