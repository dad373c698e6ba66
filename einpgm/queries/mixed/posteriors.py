"""Marginals, joints, the log evidence, filters and forecasts. Each is given the plain verb for the discrete part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from einpgm.arrays import Array, concrete, is_traced, with_usual_promotion
from einpgm.errors import QueryError, listing
from einpgm.gaussian.layouts import Group, Sweep
from einpgm.model import CPT, DynamicNetwork
from einpgm.queries.answer import Answer
from einpgm.queries.mixed.answers import MixedAnswer, Stream
from einpgm.queries.mixed.mixture import Mixture
from einpgm.queries.mixed.rows import Asked, extended
from einpgm.queries.results import Distribution
from einpgm.runtime.request import Request

Verb = Callable[..., Any]


@with_usual_promotion
def log_evidence(verb: Verb, asked: Asked) -> Array:
    mixture = Mixture(asked.request, asked.options)
    logs = mixture.log_density(mixture.ask(verb) if mixture.has_discrete else None)
    if (chain := asked.request.chain) is not None:
        return logs[0] if chain.only else logs
    return logs[0] if asked.request.evidence.rows is None else asked.request.evidence.origin.shaped(logs)


@with_usual_promotion
def joints(verb: Verb, asked: Asked, groups: Sequence[Group]) -> MixedAnswer:
    """The entries of each group in turn: probabilities, or means and then covariances."""
    structure = asked.request.chain.model._step._structure if asked.request.chain else asked.request.structure
    continuous = [group for group in groups if not structure.gaussians.isdisjoint(group)]
    for group in (group for group in continuous if not structure.gaussians.issuperset(group)):
        raise QueryError(
            f"{listing([structure.variables[v] for v in group])} are not all discrete or all Gaussian, so their joint"
            " is neither a table nor a mean and a covariance. Give each discrete state as a row of the evidence."
        )
    mixture = Mixture(asked.request, asked.options, continuous)
    parts, weights, logs = posteriors(verb, mixture, [x for x in groups if structure.gaussians.isdisjoint(x)])
    return _answer(asked, mixture, groups, parts, weights, logs)


def posteriors(
    verb: Verb, mixture: Mixture, groups: Sequence[Group]
) -> tuple[dict[Group, Distribution], dict[Group, Array], Array]:
    """Of some discrete groups; of the switches, as `Mixture.moments` takes them; and each case's log density."""
    if not mixture.has_discrete:
        return {}, {}, mixture.log_density(None)
    # With no group to ask about, the first discrete variable serves for the log evidence.
    first = next(v for v in range(len(mixture.model.variables)) if v not in mixture.structure.gaussians)
    groups = list(dict.fromkeys([*groups, *mixture.wanted()])) or [(first,)]
    parts = dict(zip(groups, mixture.ask(verb, groups=tuple(map(mixture.names, groups)))))
    entries = {group: _entries(mixture, parts[group]) for group in mixture.wanted()}
    weights = {switches: mixture.weights(switches, entries) for switches in set(mixture.layout.switches) - {()}}
    return parts, weights, mixture.log_density(parts[groups[0]].log_partition)


def _entries(mixture: Mixture, part: Distribution) -> Array:
    return mixture.numbers.of(part._answer.entries[part._span])


def _answer(
    asked: Asked,
    mixture: Mixture,
    groups: Sequence[Group],
    parts: Mapping[Group, Distribution],
    weights: Mapping[Group, Array],
    logs: Array,
    rows: np.ndarray | None = None,
) -> MixedAnswer:
    """`logs` has each case's log density. Only these `rows` of the mixture are shown."""
    xp, layout, request, own = mixture.xp, mixture.layout, asked.request, {}
    if len(layout.question.groups) == len(groups) and not any(layout.switches):
        entries = mixture.solution.outputs[: layout.moments[-1]]
    else:
        order = iter(range(len(groups)))
        is_discrete = mixture.structure.gaussians.isdisjoint
        blocks = [
            _entries(mixture, parts[x]) if is_discrete(x) else mixture.moments(next(order), weights) for x in groups
        ]
        own = {start: parts[x] for start, x in zip(accumulate(map(len, blocks), initial=0), groups) if is_discrete(x)}
        entries = xp.concatenate(blocks)
    by_row = mixture.by_row(logs)
    if rows is not None:
        entries, by_row = entries[:, rows], by_row[rows]
    if is_traced(logs) or not concrete(logs).min(initial=0) > -np.inf:
        entries = xp.where(by_row > -np.inf, entries, np.nan)
    shown = None if rows is None else (rows, np.ones(len(rows))) if own else None
    shown = asked.places(1) if rows is None and own and asked.steps else shown
    by_row = by_row[0] if request.evidence.rows is None else by_row
    return MixedAnswer(*asked.shown(by_row, entries, 0), own, shown and (shown[0], shown[1] * 1.0))


@with_usual_promotion
def filtering(verb: Verb, asked: Asked, earlier: Answer | None) -> MixedAnswer:
    request, stream = asked.request, None
    assert request.chain is not None
    if isinstance(earlier, MixedAnswer):
        stream, ids = earlier.continued(request.chain)
        request.chain = replace(request.chain, ids=ids)
    return _filtered(verb, asked, request, stream)


@with_usual_promotion
def forecast(verb: Verb, asked: Asked, steps: int) -> MixedAnswer:
    longer, rows = extended(asked.request, steps)
    assert asked.request.chain is not None
    asked.request.chain = replace(asked.request.chain, ahead=steps)
    return replace(_filtered(verb, asked, longer, None, rows), stream=None)


def _filtered(verb: Verb, asked: Asked, request: Request, stream: Stream | None, rows: Any = None) -> MixedAnswer:
    groups, sweep = [(v,) for v in request.question.targets], Sweep.FILTER if stream is None else Sweep.CONTINUE
    continuous = [group for group in groups if group[0] in request.structure.gaussians]
    mixture = Mixture(request, asked.options, continuous, sweep, stream and stream.ending)
    parts, weights, discrete = dict[Group, Distribution](), dict[Group, Array](), None
    if stream is not None:
        mixture.alone = mixture.alone + mixture.numbers.of(stream.alone)
    if mixture.has_discrete:
        model, names = _with_switches(mixture)
        discrete = mixture.ask(verb, model, after=stream and stream.discrete)
        parts = {x: discrete[mixture.names(x)[0]] for x in groups if x[0] not in request.structure.gaussians}
        weights = {switches: _entries(mixture, discrete[name]) for switches, name in names.items()}
    if mixture.penalty is not None and stream is not None and not is_traced(mixture.penalty):
        raise QueryError(
            "after= cannot weigh a cell that is certain in some discrete states, by a variance of zero, and has a"
            " density in others. Filter the whole sequence in one call."
        )
    logs = mixture.log_density(None if discrete is None else discrete.log_partition)
    found = _answer(asked, mixture, groups, parts, weights, logs, rows)
    assert request.chain is not None
    stream = Stream(mixture.solution.ending, mixture.alone, discrete)
    return replace(found, stream=stream, step=mixture.structure, ids=request.chain.ids)


def _with_switches(mixture: Mixture) -> tuple[DynamicNetwork, dict[Group, str]]:
    """A filter gives only marginals. So the discrete part gets a variable for each group of switches, by this name."""
    model, names, sizes = mixture.model._discrete, {}, mixture.structure.sizes
    assert isinstance(model, DynamicNetwork)
    first, later = [], []
    for switches in sorted(set(mixture.layout.switches) - {()}):
        now, size = tuple(v for v in switches if v not in mixture.layout.now), mixture.layout.size(switches)
        names[switches] = name = (
            mixture.names(now)[0] if len(switches) == len(now) == 1 else repr(mixture.names(switches))
        )
        if name not in model.states:
            table = np.eye(size).reshape(*(sizes[v] for v in switches), size)
            later.append(CPT(name, range(size), table, mixture.names(switches)))
            within = table.reshape(*table.shape[: len(now)], -1, size)[..., 0, :]  # as in `Mixture.weights`
            first.append(CPT(name, range(size), within, mixture.names(now)))
    if not later:
        return model, names
    return model.with_cpts(later, first)._reading(model._step.variables), names
