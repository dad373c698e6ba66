"""Which tables EM can learn, and which it cannot start from as they are."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from einpgm.learning.counting import normalised
from einpgm.model import DynamicNetwork, Model, previous


def informed(model: Model, observed: Iterable[str]) -> set[str]:
    """The variables that are observed or have an observed descendant. The rows say nothing about the others."""
    return _upwards(model, observed, lambda i, axis: True)


def symmetric(model: Model, observed: Iterable[str]) -> set[int]:
    """The tables below a hidden variable on which nothing observed depends yet. EM would never change that."""
    tables = model._tables

    def matters(i: int, axis: int) -> bool:
        if not model.states[model._owners[i]] and axis >= tables[i].ndim - 1:  # a Gaussian parent, by its weight
            return bool(tables[i][..., axis - tables[i].ndim + 3].any())
        return i in model._noisy or not tables[i].size or bool(np.ptp(tables[i], axis).max() > 1e-9)

    felt = _upwards(model, observed, matters)
    return {i for i, parents in enumerate(_parents(model)) if not felt.issuperset(parents)}


def at_random(table: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row drawn evenly from the distributions that have its zeros."""
    return normalised(rng.exponential(size=table.shape) * (table > 0), table)


def _upwards(model: Model, names: Iterable[str], follow: Callable[[int, int], bool]) -> set[str]:
    above: dict[str, list[str]] = {name: [] for name in model.variables}
    for i, (owner, parents) in enumerate(zip(model._owners, _parents(model))):
        above[owner] += [parent for axis, parent in enumerate(parents) if follow(i, axis)]
    found = set(names) & above.keys()
    stack = list(found)
    while stack:
        new = set(above[stack.pop()]) - found
        found |= new
        stack += new
    return found


def _parents(model: Model) -> list[list[str]]:
    """Of each stored table, whichever step they are at."""
    names: Mapping[str, str] = {}
    scopes = [[model.variables[v] for v in scope[:-1]] for scope in model._structure.scopes]
    if isinstance(model, DynamicNetwork):
        names = {previous(name): name for name in model.variables}
        scopes += [list(model._step.parents[owner]) for owner in model._owners[len(scopes) :]]
    return [[names.get(name, name) for name in scope] for scope in scopes]
