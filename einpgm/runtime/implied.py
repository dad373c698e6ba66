"""The states that one case forces through the tables' zeros. Fixing them can make a hard query far cheaper."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from einpgm.runtime.request import Request


def with_implied_states(request: Request) -> Request:
    """The request with more evidence: each variable that has only one possible state left."""
    question, evidence, structure = request.question, request.evidence, request.model._structure
    given = {v: code for v, code in zip(evidence.variables, evidence.codes[0].tolist()) if code >= 0}
    relevant = structure.ancestors(question.anchors + question.targets) if structure.directed else None
    known = _forced(request, given, range(len(structure.scopes)) if relevant is None else sorted(relevant))
    for v in question.targets if question.is_joint else ():  # a joint keeps its axes
        known.pop(v, None)
    known |= given
    codes = np.array([list(known.values())], np.int32)
    evidence = replace(evidence, codes=codes, variables=list(known), complete=[True] * len(known))
    return replace(request, evidence=evidence, question=question._replace(sliced=tuple(sorted(known)), gappy=()))


def _forced(request: Request, given: dict[int, int], tables: range | list[int]) -> dict[int, int]:
    structure = request.model._structure
    supports = [(structure.scopes[i], request.model._concrete_table(i) > 0) for i in tables]
    # If the case is impossible, the contraction will find that too.
    domains = possible_states(structure.sizes, supports, given) or {}
    return {v: int(domain[0]) for v, domain in domains.items() if len(domain) == 1}


def possible_states(
    sizes: Sequence[int], supports: Iterable[tuple[Sequence[int], np.ndarray]], given: Mapping[int, int]
) -> dict[int, np.ndarray] | None:
    """Arc consistency: drop each state that some table gives no support, until none goes.

    Returns the states left to each variable that meets a zero, or None if the case is impossible.
    """
    strict = [(scope, support) for scope, support in supports if not support.all()]
    holders = defaultdict(set)
    for i, (scope, _) in enumerate(strict):
        for v in scope:
            holders[v].add(i)
    domains = {v: np.array([given[v]]) if v in given else np.arange(sizes[v]) for v in holders}
    waiting = set(range(len(strict)))
    while waiting:
        scope, support = strict[i := waiting.pop()]
        allowed = support[np.ix_(*map(domains.__getitem__, scope))]
        if not allowed.any():
            return None
        for axis, v in enumerate(scope):
            if not (kept := allowed.any(tuple(k for k in range(len(scope)) if k != axis))).all():
                domains[v] = domains[v][kept]
                waiting |= holders[v] - {i}
    return domains
