"""A query as one pure function of a framework's arrays: checks and scaling around its engine.

`xp` is that framework's NumPy.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from einpgm.arrays import Array, by_segment, kind_of, stop_gradient
from einpgm.backends.base import Settings
from einpgm.backends.scaling import near_one
from einpgm.model import Structure
from einpgm.planning import Plan
from einpgm.program import Name, Role, Site
from einpgm.program.function import function_of
from einpgm.runtime.choosing import Use
from einpgm.runtime.plans import plan_of
from einpgm.runtime.slices import fitted

WEIGHTS = Role.WEIGHTS, Role.LOG_WEIGHTS


class Constants(list[np.ndarray | None]):
    """The tables that are compiled in, and None for the others. Equal lists are one object."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__


class Arrays(NamedTuple):
    tables: tuple[Array, ...]  # those that are not constants
    codes: Array  # (rows or 1, columns)
    vectors: dict[Name, Array]  # (rows or 1, entries)

    def stopped(self) -> Arrays:
        """Without their derivatives."""
        vectors = {name: stop_gradient(x) for name, x in self.vectors.items()}
        return Arrays(tuple(map(stop_gradient, self.tables)), self.codes, vectors)

    def shared(self, names: Sequence[Name], rows: int) -> tuple[Name, ...]:
        """The weights among these that are given once for several rows."""
        return tuple(x for x in names if x[0] in WEIGHTS and self.vectors[x].shape[0] == 1 != rows)


@dataclass(frozen=True)
class Recipe:
    structure: Structure
    plan: Plan
    constants: Constants
    columns: tuple[int, ...]  # the variable of each column of codes
    dtype: Any
    settings: Settings

    def __getstate__(self) -> dict[str, Any]:
        """With the question in place of the plan, so that later releases may plan it differently."""
        return vars(self) | {"plan": self.plan.question}

    def __setstate__(self, state: dict[str, Any]) -> None:
        structure, question = state["structure"], getattr(state["plan"], "question", state["plan"])._replace(cut=())
        weighted, log_weighted = (  # release 0.2 had a variable in place of each site
            tuple(x if isinstance(x, Site) else Site((x,)) for x in sites)
            for sites in (question.weighted, question.log_weighted)
        )
        question = question._replace(weighted=weighted, log_weighted=log_weighted)
        plan = plan_of(structure, question, Use({1: 1}).search(question))
        vars(self).update(state, plan=fitted(structure, plan, state["settings"].memory))


class Scaled(NamedTuple):
    """A query's arguments, as its engine takes them."""

    codes: Array  # (rows or 1, codes)
    vectors: list[Array]  # (rows or 1, entries), each for one or more inputs
    shared: Array  # (1, entries): the shared weights, then the tables
    level: Array  # (rows or 1,): the log of what was taken off the weights, or NaN if any argument is not valid
    bound: Array  # (rows or 1,): on the sum of any product of weights and tables


def whole(
    xp: Any, contract: Callable[..., Any], recipe: Recipe, arrays: Arrays, rows: int, logs: bool
) -> tuple[Array, Array]:
    """ln Z of shape (rows,), and the entries, or their logs, of shape (entries, rows)."""
    program, dtype = recipe.plan.program, recipe.dtype
    names = [name for name in program.signature.spans if name in arrays.vectors]
    shared = arrays.shared(names, rows)
    # Like inputs are scaled together, since many small operations are slow to compile and to run.
    alike = groupby((x for x in names if x not in shared), lambda x: (x[0], tuple(arrays.vectors[x].shape)))
    given = scaled(xp, recipe, arrays, list(program.signature.codes), [list(run) for _, run in alike], shared)
    # Adding zeros gives every argument all the rows, and the same type under sharding.
    # None is left empty, since XLA's partitioner can crash on an empty array.
    valid = ~xp.isnan(given.level)
    zeros = xp.zeros_like(valid[None] if valid.shape[0] == rows else xp.broadcast_to(valid, (1, rows)), dtype)
    first, entries = contract(
        given.bound + zeros,
        given.codes.T + xp.astype(zeros, given.codes.dtype) if given.codes.shape[1] else zeros,
        xp.concatenate([x.T + zeros for x in given.vectors] or [zeros]),
        given.shared.T + xp.zeros_like(valid.all(), dtype),
        function=function_of(program, recipe.constants, logs, shared),
        settings=recipe.settings,
    )
    poison = xp.astype(xp.where(valid, 1, np.nan), dtype)  # a product, so that gradients get the NaN too
    return (first[0] + given.level) * poison, xp.where(first == -np.inf, np.nan, entries * poison)


def scaled(
    xp: Any, recipe: Recipe, arrays: Arrays, coded: list[int], groups: Sequence[Sequence[Name]], shared: Sequence[Name]
) -> Scaled:
    """The codes are those of the `coded` variables. The inputs in a group have one role and one shape."""
    question = recipe.plan.question
    arrays = arrays.stopped() if question.decodes or question.stages else arrays
    codes, valid = _codes(xp, recipe, xp.asarray(arrays.codes), coded)
    tables, bound, good = _tables(xp, recipe, arrays.tables)
    level, vectors = xp.astype(xp.where(valid & good, 0, np.nan), recipe.dtype), []
    alike = groupby(shared, lambda name: (name[0], tuple(arrays.vectors[name].shape)))
    for names in (*groups, *(list(run) for _, run in alike)):
        parts = [xp.asarray(arrays.vectors[name], recipe.dtype) for name in names]
        x = xp.stack(parts, 1) if len(parts) > 1 else parts[0][:, None]
        if names[0][0] in WEIGHTS:
            x, taken, top = near_one(xp, x, names[0][0] is Role.LOG_WEIGHTS)
            level, bound = level + xp.sum(taken, 1), bound * xp.prod(xp.maximum(top, 1), 1)
        vectors.append(x.reshape(x.shape[0], x.shape[1] * x.shape[2]))
    together = xp.concatenate([*vectors[len(groups) :], tables[None]], 1)
    together = together if together.shape[1] else xp.zeros((1, 1), recipe.dtype)
    return Scaled(codes, vectors[: len(groups)], together, level, bound)


def _codes(xp: Any, recipe: Recipe, given: Array, coded: list[int]) -> tuple[Array, Array]:
    """The codes of these variables, and which rows are valid."""
    if not recipe.columns and not coded:
        return given, xp.full(1, True, bool)
    sizes = xp.asarray(np.array([recipe.structure.sizes[v] for v in recipe.columns], np.int32))
    is_signed = kind_of(given) != "u"
    codes = given if is_signed else xp.astype(given, int)
    valid = ((codes >= -int(is_signed)) & (codes < sizes)).all(1)
    column = {v: i for i, v in enumerate(recipe.columns)}
    order = [column.get(v, len(column)) for v in coded]
    if order != list(range(len(column))):
        codes = xp.concatenate([codes, xp.full((codes.shape[0], 1), -1, codes.dtype)], 1)[:, np.array(order, int)]
    return codes, valid


def _tables(xp: Any, recipe: Recipe, given: Sequence[Array]) -> tuple[Array, Array, Array]:
    """The entries of the varying tables that the plan uses; a bound on the sum of any product of tables; validity."""
    structure, dtype = recipe.structure, recipe.dtype
    known = [*structure.sizes, *(max(1, table.max()) for table in recipe.constants if table is not None)]
    log_bound = xp.asarray(0 if structure.directed else sum(map(math.log, known)), dtype)
    if not given:
        return xp.zeros(0, dtype), xp.exp(log_bound), True
    numbers = [i for i, table in enumerate(recipe.constants) if table is None]
    flat = xp.concatenate([xp.asarray(table, dtype).ravel() for table in given])
    counts, valid = np.array([math.prod(table.shape) for table in given], int), ((flat >= 0) & (flat < np.inf)).all()
    if structure.directed:
        widths = np.array([structure.sizes[i] for i in numbers], int)
        widths = np.repeat(widths, counts // widths)
        sums = by_segment(flat, widths)
        flat, valid = flat / sums[np.repeat(np.arange(len(widths)), widths)], valid & (sums > 0).all()
    else:
        log_bound = log_bound + xp.log(xp.maximum(by_segment(stop_gradient(flat), counts, True), 1)).sum()
    used = np.repeat(np.isin(numbers, list(recipe.plan.program.tables)), counts)
    return flat if used.all() else flat[np.flatnonzero(used)], xp.exp(log_bound), valid
