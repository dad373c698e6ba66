"""Posteriors and evidence. Each verb takes one case or a table of them, and the keywords in `Options`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Unpack

from einpgm.arrays import Array
from einpgm.errors import QueryError
from einpgm.loading import in_graph
from einpgm.model import Dynamic, Model
from einpgm.queries.answer import Answer
from einpgm.queries.dispatch import answer, check_possible
from einpgm.queries.over_time import names_of
from einpgm.queries.partitions import by_partition, is_partitioned
from einpgm.queries.request import Names, Options, has_gaussians, positions, request_of
from einpgm.queries.results import Distribution, Marginals, posterior_of
lazy from einpgm.queries.mixed import posteriors as mixed
lazy from einpgm.queries.mixed.rows import asked


@in_graph("Marginals")
def marginals(
    model: Model, evidence: Any = None, *, targets: Names | None = None, **options: Unpack[Options]
) -> Marginals:
    """P(v | evidence) for each target v, by default every variable, from one forward and one backward pass.

    >>> import einpgm as ep
    >>> print(round(ep.marginals(ep.example("asia"), {"smoke": "yes"})["lung"]["yes"], 3))
    0.1
    """
    if is_partitioned(evidence):
        return by_partition(marginals, model, evidence, options, targets=targets)
    if has_gaussians(model):
        request = (given := asked(model, evidence, targets, options)).request
        result: Answer = mixed.joints(joints, given, [(v,) for v in request.question.targets])
    else:
        result = answer(request := request_of(model, evidence, "marginals", targets, options))
    check_possible(result.log_partition, request.evidence.rows)
    return Marginals(result, request.question.targets)


@in_graph("Distribution")
def query(model: Model, targets: Names, evidence: Any = None, **options: Unpack[Options]) -> Distribution:
    """The joint P(targets | evidence), with its axes in the order asked. Gaussian targets get their `Moments`."""
    if is_partitioned(evidence):
        return by_partition(query, model, evidence, options, targets=targets)
    targets = () if targets is None else tuple(targets) if isinstance(targets, Iterator) else targets
    past = _past(model, [targets])
    given = asked(model, evidence, targets, options, past) if has_gaussians(model) else None
    request = given.request if given else request_of(model, evidence, "joint", targets, options, past)
    if not request.question.targets:
        raise QueryError("query needs at least one target. For the probability of the evidence, use log_evidence.")
    result = mixed.joints(joints, given, [request.question.targets]) if given else answer(request)
    check_possible(result.log_partition, request.evidence.rows)
    return posterior_of(result, request.question.targets, 0)


def joints(
    model: Model, groups: Iterable[Names], evidence: Any = None, **options: Unpack[Options]
) -> list[Distribution]:
    """The joint posterior of each group of variables, all from one forward and one backward pass.

    A group may hold observed variables, which are certain.
    """
    if is_partitioned(evidence):
        raise QueryError("joints does not take a Dask table. Call query for each group.")
    groups = [tuple(group) if isinstance(group, Iterator) else group for group in groups]
    past = _past(model, groups)
    given = asked(model, evidence, (), options, past) if has_gaussians(model) else None
    request = given.request if given else request_of(model, evidence, "joints", (), options, past)
    scopes = tuple(positions(request.structure, group, "a group") for group in groups)
    request.question = request.question._replace(targets=tuple(sorted(set().union(*scopes))), groups=scopes)
    result = mixed.joints(joints, given, scopes) if given else answer(request)
    check_possible(result.log_partition, request.evidence.rows)
    parts = list[Distribution]()
    for scope in scopes:
        parts.append(posterior_of(result, scope, parts[-1]._span.stop if parts else 0, True))
    return parts


def _past(model: Model, groups: Iterable[Names]) -> list[str]:
    """The variables in these groups that are of the previous step."""
    if not isinstance(model, Dynamic):
        return []
    return [name for name in names_of(groups) if isinstance(name, str) and name in model._earlier]


@in_graph("Tensor")
def log_evidence(model: Model, evidence: Any = None, **options: Unpack[Options]) -> Array:
    """ln P(evidence): a number for one case, an array for a table, and -inf where the evidence is impossible.

    With evidence on Gaussian variables, it is a log density.
    """
    if is_partitioned(evidence):
        return by_partition(log_evidence, model, evidence, options)
    if has_gaussians(model):
        return mixed.log_evidence(log_evidence, asked(model, evidence, (), options))
    return answer(request_of(model, evidence, "joint", (), options)).log_evidence


@in_graph("Tensor")
def log_partition(model: Model, evidence: Any = None, **options: Unpack[Options]) -> Array:
    """ln Z: the log of the product of the tables, summed over the states that the evidence allows."""
    if is_partitioned(evidence):
        return by_partition(log_partition, model, evidence, options)
    if has_gaussians(model):
        return log_evidence(model, evidence, **options)
    request = request_of(model, evidence, "joint", (), options)
    request.chain = request.chain and replace(request.chain, needs_total=False)
    result = answer(request)
    return result.per_case(result.log_partition)
