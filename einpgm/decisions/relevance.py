"""Which variables, tables and findings bear on a question."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from einpgm.arrays import Array, concrete, is_traced, namespace
from einpgm.evidence import Evidence
from einpgm.model import Structure
from einpgm.model.decisions import Scope


class Requisite(NamedTuple):
    known: set[int]  # the known variables on which the expectation depends
    tables: set[int]
    variables: set[int]  # all that those tables and the findings among them hold


def descendants(structure: Structure, variables: Iterable[int]) -> set[int]:
    """The given variables and all their descendants."""
    children, found = _children(structure), set(variables)
    stack = list(found)
    while stack:
        new = [child for child in children[stack.pop()] if child not in found]
        found.update(new)
        stack += new
    return found


def requisite(structure: Structure, asked: Iterable[int], known: Set[int], findings: Sequence[Scope]) -> Requisite:
    """What P(asked | known, findings) needs: all that can be reached from them without crossing a known variable.

    `findings` has the scopes of the evidence that does not fix a variable in every row.
    """
    reached, tables, children = set(asked), set[int](), _children(structure)
    alive = structure.ancestors(reached.union(known, *findings))  # any other table sums to one
    joined = defaultdict(list)
    for scope in findings:
        for v in scope:
            joined[v].append(scope)
    stack = [v for v in reached if v not in known]
    while stack:
        v = stack.pop()
        holding = [u for u in (v, *children[v]) if u in alive and u not in tables]
        tables.update(holding)
        new = set().union(*(structure.scopes[u] for u in holding), *joined[v]) - reached
        reached |= new
        stack += [u for u in new if u not in known]
    return Requisite(reached & known, tables, reached)


def informative(evidence: Evidence, among: set[int]) -> dict[int, Array]:
    """For each of these variables that has evidence, the rows in which that says something."""
    codes = evidence.codes if is_traced(evidence.codes) else concrete(evidence.codes)
    found = {v: codes[:, k] >= 0 for k, v in enumerate(evidence.variables) if v in among}
    found |= {v: x == x for v, x in evidence.numbers.items() if v in among}
    for site, x in *evidence.weights.items(), *evidence.log_weights.items():
        for v in among.intersection(site.scope):
            rows = np.ones(1, bool) if is_traced(x) else (concrete(x) != concrete(x)[:, :1]).any(1)
            found[v] = found[v] | namespace(found[v]).asarray(rows) if v in found else rows
    return found


@lru_cache(maxsize=16)
def _children(structure: Structure) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in structure.variables]
    for *parents, v in structure.scopes:
        for parent in parents:
            children[parent].append(v)
    return children
