"""Dirichlet priors, as a pseudo-count for each cell of each table."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np

from einpgm.errors import ModelError, QueryError
from einpgm.labels.numbers import Axis, arranged, blaming
from einpgm.learning.checks import known, positive
from einpgm.model import DynamicNetwork, Model
from einpgm.model.tables import axes_of


class Experience(NamedTuple):
    """A prior that is the counts behind each stored table, or None where there are none."""

    counts: list[np.ndarray | None]


def is_bdeu(choice: object) -> bool:
    return isinstance(choice, str) and choice.lower() == "bdeu"


def checked_sample_size(sample_size: object, *choices: object) -> float:
    if sample_size is not None and not any(map(is_bdeu, choices)):
        raise QueryError("sample_size= is BDeu's, so it needs 'bdeu'. For a plain pseudo-count, pass prior=.")
    return 1.0 if sample_size is None else positive(sample_size, "sample_size")


def pseudo_counts(model: Model, prior: object, sample_size: float) -> list[np.ndarray]:
    """A zero of the model is a rule, not an estimate. Only a prior that names its variable adds to it."""
    allowed = [table > 0 for table in model._concrete_tables()]
    if isinstance(prior, Experience):
        return [cells * 0.0 if counts is None else counts for cells, counts in zip(allowed, prior.counts)]
    if is_bdeu(prior):
        return [cells * (sample_size / max(cells.size, 1)) for cells in allowed]
    if not isinstance(prior, Mapping):
        if not isinstance(prior, Real) or not 0 <= float(prior) < math.inf:
            raise ModelError(f"prior is a pseudo-count of 0 or more, a dict by variable, or 'bdeu'; got {prior!r:.60}.")
        return [cells * float(prior) for cells in allowed]
    named = _by_table(model, prior, "prior", lambda i, given: _numbers(model, i, given, "prior", by_row=False))
    return [named.get(i, cells * 1.0) for i, cells in enumerate(allowed)]


def experience_of(model: Model, experience: object) -> Experience:
    tables = model._concrete_tables()

    def counts(i: int, given: object) -> np.ndarray:
        return _numbers(model, i, given, "experience", by_row=True)[..., None] * tables[i]

    if experience is not None and not isinstance(experience, Mapping):
        owners = (owner for owner, table in zip(model._owners, tables) if table.size)
        experience = dict.fromkeys(owners, positive(experience, "experience", zero=True))
    named = _by_table(model, experience or {}, "experience", counts)
    return Experience([named.get(i, kept) for i, kept in enumerate(model._counts)])


def _by_table(
    model: Model, by_name: Mapping[str, object], role: str, read: Callable[[int, object], np.ndarray]
) -> dict[int, np.ndarray]:
    found, tables = {}, defaultdict[str, list[int]](list)
    for i, owner in enumerate(model._owners):  # a variable of a dynamic network may have two
        tables[owner] += [i] * (model._tables[i].size > 0)
    for name, given in zip(known(model.variables, by_name, role), by_name.values()):
        if not model.states[name]:
            raise ModelError(f"{name!r}, in {role}=, is Gaussian, so it has no cells to add counts to.")
        if not tables[name]:
            raise ModelError(f"{name!r}, in {role}=, is a gate, which has no numbers to learn.")
        errors = []
        for i in tables[name]:
            try:
                found[i] = read(i, given)
            except ModelError as error:
                errors.append(error)
        if len(errors) == len(tables[name]):
            raise errors[-1]
    return found


def _numbers(model: Model, i: int, given: object, role: str, by_row: bool) -> np.ndarray:
    """One for each cell of table `i`, or for each of its rows."""
    name, shape, structure = model._owners[i], model._tables[i].shape, model._structure
    if isinstance(model, DynamicNetwork) and i >= len(model.variables):
        structure = model._step._structure
    axes = axes_of(structure, structure.scopes[structure.index[name]])
    if i in model._noisy:
        axes = [Axis("rows"), axes[-1]]
    axes, shape, owner = axes[: len(axes) - by_row], shape[: len(shape) - by_row], f"The {role} of {name!r}"
    with blaming(ModelError, owner):
        counts = np.asarray(arranged(given, axes, broadcast=True), np.float64)
    if not (np.isfinite(counts) & (counts >= 0)).all():
        raise ModelError(f"The pseudo-counts of {name!r} must be finite and not negative.")
    try:
        return np.broadcast_to(counts, shape)
    except ValueError:
        raise ModelError(f"{owner} has shape {counts.shape}, but its table needs {shape}.") from None
