"""What would have been."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from einpgm.arrays import concrete, is_traced
from einpgm.cache import Cache
from einpgm.decisions.relevance import descendants, informative
from einpgm.decisions.twins import Twin, twin_of
from einpgm.errors import QueryError
from einpgm.model import BayesianNetwork
from einpgm.queries.answer import Answer
from einpgm.queries.compiling import compilable
from einpgm.queries.dispatch import answer, check_possible
from einpgm.queries.mixed import posteriors as mixed
from einpgm.queries.mixed.rows import Asked
from einpgm.queries.partitions import by_partition, is_partitioned
from einpgm.queries.request import Names, Options, any_request, backend_for, check_discrete, positions
from einpgm.queries.results import Distribution, posterior_of
from einpgm.queries.verbs import joints
lazy from einpgm.analysis import intervene


@compilable
def counterfactual(
    net: BayesianNetwork, targets: Names, evidence: Any = None, *, do: Mapping[str, Any], **options: Unpack[Options]
) -> Distribution:
    """The joint distribution that the targets would have had under `do`, given evidence about what did happen.

    `do` is as in `intervene`. The evidence may give the targets, and the variables in `do`. Where the answer depends on
    more than the model says, which only a plain table can cause, a `QueryError` names that variable.
    """
    if not isinstance(net, BayesianNetwork):
        raise QueryError(f"counterfactual needs a BayesianNetwork, whose edges are causes; got {type(net).__name__}.")
    if not (asked := positions(net._structure, targets, "targets")):
        raise QueryError("counterfactual needs at least one target.")
    if is_partitioned(evidence):
        return by_partition(counterfactual, net, evidence, options, targets=net._names(asked), do=do)
    if "_compiled" in options:
        check_discrete(net, "A compiled counterfactual")
    request = any_request(net, evidence, "joint", (), options)
    twin = _twin(net, do, asked, frozenset([*request.question.evidence, *request.evidence.numbers]))
    network = twin.network
    request = replace(request, structure=network._structure, model=network._factorised(), stated=network)
    if foreign := request.foreign_arrays + request.evidence.foreign_numbers:
        request.backend = backend_for(foreign, options.get("backend", "auto"))
    _check_determined(net, twin, Asked(request, options))
    asked = positions(network._structure, net._names(asked), "targets")
    result = _joint(Asked(request, options), asked)
    check_possible(result.log_partition, request.evidence.rows)
    return posterior_of(result, asked, 0)


def _twin(net: BayesianNetwork, do: Mapping[str, Any], asked: tuple[int, ...], observed: frozenset[int]) -> Twin:
    """Kept with the network, since the verbs find what they have prepared by the model."""
    forced = intervene(net, do)
    set_by_force = positions(net._structure, list(do), "do")
    if forced._foreign_tables:
        return twin_of(net, forced, set_by_force, asked, observed)
    kept = vars(net).setdefault("_twins", Cache(64))
    informed = frozenset(net._structure.ancestors(observed))
    key = tuple((v, forced._tables[v].tobytes()) for v in set_by_force), asked, informed
    return kept.get(key) or kept.put(key, twin_of(net, forced, set_by_force, asked, observed))


def _joint(given: Asked, targets: tuple[int, ...]) -> Answer:
    if (request := given.request).structure.gaussians:
        return mixed.joints(joints, given, [targets])
    question = request.question._replace(targets=targets)
    if not {*targets}.isdisjoint(question.evidence):  # a target that the intervention leaves as it was
        question = question._replace(kind="joints", targets=tuple(sorted(targets)), groups=(targets,))
    return answer(replace(request, question=question))


def _check_determined(net: BayesianNetwork, twin: Twin, given: Asked) -> None:
    request = given.request
    for v, doubt in twin.doubts.items():
        told = informative(request.evidence, descendants(net._structure, [v])).values()
        rows = np.any(np.broadcast_arrays(False, *(True if is_traced(x) else concrete(x) for x in told)), 0)
        if doubt is not None and not is_traced(logs := _joint(given, (doubt,)).log_entries(slice(0, 2))):
            rows = rows & (concrete(logs)[1] > -np.inf)
        if request.rows and len(bad := np.flatnonzero(rows)):
            where = "" if request.evidence.rows is None else f" (first in row {bad[0]})"
            raise QueryError(
                f"The model does not determine this counterfactual{where}. {net.variables[v]!r} has a plain table,"
                " which does not say how its state would change with its parents, and the evidence bears on that state."
                " Give it a mechanism: a Deterministic of its parents and a noise variable, a NoisyOr or a NoisyMax."
            )
