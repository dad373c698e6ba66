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
from einpgm.runtime.request import Request

_FEW_ENTRIES = 256  # of the discrete tables, up to which summing their posteriors beats another pass for the counts


class Family(NamedTuple):
    """Of a stored table."""

    variable: int
    switches: Group
    regressors: Group
    steps: str  # "first" or "later" if it holds at only those, else "all"


def families_of(model: Directed, are_gaussian: bool = True) -> dict[int, Family]:
    """Of the Gaussian tables or else of the others, by position."""
    found, index = {}, model._structure.index
    for i, v in enumerate(map(index.__getitem__, model._owners)):
        structure, steps = model._structure, "all"
        if isinstance(model, DynamicNetwork) and v not in model._shared:
            structure, steps = (structure, "first") if i == v else (model._step._structure, "later")
        if (v in structure.gaussians) == are_gaussian:
            found[i] = Family(v, structure.switches(v), structure.regressors(v), steps)
    return found


class Expectations(NamedTuple):
    logs: np.ndarray  # of each case, times its weight
    counts: list[Any]  # for each stored table: its expected counts, its `Sums`, or None if those were not wanted


def expectations(model: Directed, chunk: Chunk, wanted: Collection[int]) -> Expectations:
    options: Any = chunk.options
    request = any_request(model, chunk.codes, "marginals", (), options)
    request.evidence.numbers = {model._structure.index[name]: x for name, x in chunk.numbers.items()}
    cells, families = _complete_columns(request), {i: x for i, x in families_of(model).items() if i in wanted}
    # A family without gaps needs no moments, only the posterior of its switches.
    members = {i: (*x.regressors, x.variable) for i, x in families.items()}
    groups = {i: g for g, i in enumerate(i for i in families if not cells.keys() >= set(members[i]))}
    mixture = Mixture(request, options, [members[i] for i in groups])
    switches = {i: tuple(v for v in x.switches if v not in cells) for i, x in families.items()}
    switches |= {i: mixture.layout.switches[g] for i, g in groups.items()}
    by_case = np.ones(request.cases) if chunk.weights is None else chunk.weights
    logs, counts, weights = _discrete_part(mixture, by_case, [switches[i] for i in families if i not in groups])
    logs, by_row = by_case * np.where(by_case > 0, logs, 0), mixture.by_row(by_case)
    for i, family in families.items() if logs.min(initial=0) > -np.inf else ():
        p = weights[switches[i]] if switches[i] else np.ones((1, request.rows))
        if i in groups:
            moments = mixture.solution.moments(groups[i])
        else:
            moments = np.stack([cells[v] for v in members[i]], dtype=np.float64)[None]
        p, is_used = p if chunk.weights is None else p * by_row, _is_used(mixture, family, by_row)
        counts[i] = _sums(model._tables[i], mixture.structure, family, switches[i], cells, is_used, p, moments)
    return Expectations(logs, [counts.get(i) for i in range(len(model._tables))])


def _complete_columns(request: Request) -> dict[int, np.ndarray]:
    """Those of the previous step too, whose entries at a first step mean nothing."""
    evidence = request.evidence
    cells = {v: x for v, x in evidence.numbers.items() if has_no_gaps(x)}
    cells |= compress(zip(evidence.variables, evidence.codes.T), evidence.complete)
    earlier = enumerate(request.chain.model._interface if request.chain else (), len(request.stated.variables))
    return cells | {k: np.roll(cells[v], 1) for k, v in earlier if v in cells}


def _is_used(mixture: Mixture, family: Family, by_row: np.ndarray) -> np.ndarray:
    return (by_row > 0) & (family.steps == "all" or mixture.rows.is_first == (family.steps == "first"))


def _discrete_part(
    mixture: Mixture, by_case: np.ndarray, groups: list[Group]
) -> tuple[np.ndarray, dict[int, Any], dict[Group, np.ndarray]]:
    """Each case's log density, each table's counts, and the posteriors of these groups and the mixture's switches."""
    model, groups = mixture.model, list(filter(None, groups))
    families = families_of(model, are_gaussian=False)
    tables = [model._tables[i] for i in families]
    is_plain = model._noisy.isdisjoint(families) and all(table.size for table in tables)
    needs_posteriors = bool(groups or mixture.wanted() or not families)
    are_summed = needs_posteriors and is_plain and sum(table.size for table in tables) <= _FEW_ENTRIES
    weights, scopes = (
        dict[Group, np.ndarray](),
        {i: (*x.switches, x.variable) for i, x in families.items() if are_summed},
    )
    if needs_posteriors:
        parts, weights, logs = posteriors(joints, mixture, [*groups, *scopes.values()])
        weights = {group: x._answer.entries[x._span] for group, x in parts.items()} | weights
    if not are_summed:
        settled = {key: mixture.options[key] for key in mixture.options.keys() & {"memory_limit", "backend"}}
        logs, found = expected_counts(model._discrete, weights=by_case, **mixture.arguments(), **settled)
        return mixture.log_density(logs), dict(zip(families, found)), weights
    counts, by_row = {}, mixture.by_row(by_case)
    for i, scope in scopes.items():
        p = weights[scope] if logs.min(initial=0) > -np.inf else np.nan_to_num(weights[scope])
        counts[i] = (p @ (by_row * _is_used(mixture, families[i], by_row))).reshape(model._tables[i].shape)
    return logs, counts, weights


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
