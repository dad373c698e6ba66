"""What a request needs on any framework.

Each has a module with `answer`, `swept`, `numbers_of` and `default_memory`.
"""

import sys
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Self

import numpy as np

from einpgm import loading
from einpgm.arrays import Array, fits, is_foreign
from einpgm.backends.base import Settings
from einpgm.backends.numpy import dense
from einpgm.errors import QueryError
from einpgm.evidence import Evidence
from einpgm.planning import Question
from einpgm.program import Role
from einpgm.queries.answer import Answer
from einpgm.runtime.binding import code_places
from einpgm.runtime.choosing import Use
from einpgm.runtime.constants import constants_of
from einpgm.runtime.limits import check_fits
from einpgm.runtime.plans import plan_of
from einpgm.runtime.request import Request
from einpgm.runtime.slices import fitted
from einpgm.runtime.traced import Arrays, Recipe


def framework_of(backend: str) -> ModuleType:
    if sys.modules.get(backend) is None and find_spec(backend) is None:
        name = {"jax": "JAX", "torch": "PyTorch"}[backend]
        raise QueryError(
            f'backend="{backend}" needs {name}. Install einpgm with its {backend} extra, or run: pip install {backend}'
        )
    return loading.load(f"einpgm.queries.on_{backend}")


@dataclass(eq=False)
class TracedAnswer(Answer):
    """It keeps its inputs, since exact logs take another pass that most callers never need."""

    recipe: Recipe
    arrays: Arrays
    start: int = 0  # of `entries`, among all that the recipe yields
    _logs: Array = field(default=None, init=False)

    def narrowed(self, span: slice) -> Self:
        return replace(self, entries=self.entries[..., span, :], start=self.start + span.start)


def for_total(recipe: Recipe) -> Recipe:
    """For ln Z of the model alone."""
    question = Question("joint", (), log_weighted=tuple(x for x in recipe.plan.question.log_weighted if x.factor >= 0))
    plan = plan_of(recipe.structure, question, Use({1: 1}).search(question))
    return replace(recipe, plan=fitted(recipe.structure, plan, recipe.settings.memory), columns=())


def without_evidence(arrays: Arrays) -> Arrays:
    factors = {
        name: x
        for name, x in arrays.vectors.items()
        if name[0] is Role.LOG_WEIGHTS and getattr(name[1], "factor", -1) >= 0
    }
    return Arrays(arrays.tables, np.zeros((1, 0), np.int8), factors)


def prepared(request: Request, dtype: Any, memory: int) -> tuple[Recipe, Arrays]:
    """What is compiled in, and what is passed. `memory` is the default limit."""
    model, evidence = request.model, request.evidence
    evidence = replace(evidence, weights=dict(evidence.weights), log_weights=dict(evidence.log_weights))
    _move_extremes_to_logs(evidence, dtype)
    question = request.question._replace(
        weighted=tuple(sorted(evidence.weights)), log_weighted=tuple(sorted(evidence.log_weights))
    )
    plan, memory = request.source.plan(replace(request, question=question)), request.memory_limit or memory
    plan = plan if request.repeat else fitted(model._structure, plan, memory)
    check_fits(dense.estimate(plan.program), memory)

    codes, columns = evidence.codes, tuple(evidence.variables)
    if not is_foreign(codes):  # put in the plan's order here, so that the order given does not cause a compile
        columns = tuple(plan.program.signature.codes)
        codes = np.full((len(columns) + 1, len(codes)), -1, model._structure.code_dtype(columns))
        codes[code_places(plan.program.signature, evidence.variables)] = evidence.codes.T
        codes = codes[:-1].T
    constants = constants_of(model, dtype)
    tables = tuple(
        table if is_foreign(table) else model._concrete_table(i)
        for i, table in enumerate(model._tables)
        if constants[i] is None
    )
    arrays = Arrays(
        tables, codes, {name: x if is_foreign(x) else _cast(x, dtype) for name, x in evidence.vectors.items()}
    )
    return Recipe(model._structure, plan, constants, columns, dtype, Settings(memory, request.lowering)), arrays


def _cast(x: np.ndarray, dtype: Any) -> np.ndarray:
    """A copy in which a finite number stays finite."""
    top = np.finfo(dtype).max
    return np.where(x == -np.inf, x, np.clip(x, -top, top)).astype(dtype)


def _move_extremes_to_logs(evidence: Evidence, dtype: Any) -> None:
    for v, weights in list(evidence.weights.items()):
        if not is_foreign(weights) and not fits(weights, dtype):
            with np.errstate(divide="ignore"):
                evidence.log_weights[v] = evidence.log_weights.get(v, 0) + np.log(evidence.weights.pop(v))
