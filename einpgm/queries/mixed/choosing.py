"""Which formulas serve a request. They can be shorter for columns with no gaps, but then serve fewer other calls."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from einpgm.arrays import Array, is_jax, is_traced, namespace
from einpgm.cache import Cache
from einpgm.errors import QueryError, TooLargeError
from einpgm.evidence import Evidence
from einpgm.evidence.continuous import has_no_gaps
from einpgm.gaussian.layouts import Group, Question, Sweep
from einpgm.gaussian.solving import Directed, Ending, Numbers, Solver, zero_variances
from einpgm.model import DynamicNetwork
from einpgm.program import Role
from einpgm.queries.tracing import framework_of
from einpgm.runtime.request import FRAMEWORKS, Request

_FEW_ROWS = 64  # below which one call is likely to be followed by others, with other gaps
_FEW_NODES = 500  # up to which formulas for any evidence cost little more than a row's own
_SOLVERS = Cache[Solver](64, weight=100_000)


def model_of(request: Request) -> Directed:
    model = request.chain.model if request.chain else request.stated
    assert isinstance(model, Directed)
    return model


def numbers_for(request: Request, more: list[Array]) -> Numbers:
    """`more` has any arrays of a framework that the request does not."""
    foreign = [*request.foreign_arrays, *request.evidence.foreign_numbers, *more]
    backend = request.backend if request.backend != "auto" or not more else "jax" if is_jax(more[0]) else "torch"
    if backend not in FRAMEWORKS or not (foreign or backend == "torch"):
        return Numbers(backend)
    # The framework chooses the type and the device from the arrays that a request has.
    evidence = replace(request.evidence, extras={(Role.MESSAGE, k): x for k, x in enumerate(foreign)})
    return Numbers(backend, *framework_of(backend).numbers_of(replace(request, evidence=evidence)))


def cells_of(evidence: Evidence, rows: int) -> dict[int, Array]:
    """The numbers, and the codes of the discrete variables that have no gaps."""
    columns = zip(compress(evidence.variables, evidence.complete), compress(evidence.codes.T, evidence.complete))
    cells = evidence.numbers | dict(columns)
    return {v: x if len(x) == rows else namespace(x).broadcast_to(x, (rows,)) for v, x in cells.items()}


def solver_for(
    request: Request,
    cells: Mapping[int, Array],
    groups: tuple[Group, ...],
    sweep: Sweep,
    compiled: Any = None,
    after: Ending | None = None,
    is_drawn: bool = False,
) -> Solver:
    model = model_of(request)
    structure, (zero, traced) = model._structure, zero_variances(model)
    gaussians, discrete = structure.gaussians, cells.keys() - structure.gaussians
    step, earlier = (model._step._structure, model._interface) if isinstance(model, DynamicNetwork) else (structure, ())

    def solver(observed: Any, known: Any) -> Solver:
        known = frozenset(v for v in known if after is None or v in after.last or v not in earlier)
        own = Sweep.STATIC if request.chain is None else sweep
        key = (
            Question(structure, step, earlier, frozenset(observed), known, zero | traced, groups, own, is_drawn),
            not zero,
        )
        if compiled is not None:
            return compiled._kept(key, lambda: Solver(*key))
        if (found := _SOLVERS.get(key)) is None:
            found = Solver(*key)
            _SOLVERS.put(key, found, found.layout.copies)
        return found

    if compiled is not None:
        return solver(gaussians.intersection(compiled._store.pattern.observed), discrete if is_drawn else ())
    if request.rows < _FEW_ROWS and len(gaussians) <= _FEW_NODES:
        with suppress(QueryError, TooLargeError):
            if (
                general := solver(gaussians - (zero | traced).difference(cells), discrete if is_drawn else ())
            ).layout.copies <= _FEW_NODES:
                return general
    observed = gaussians.intersection(cells)
    known = discrete.union(v for v in observed if has_no_gaps(cells[v]))
    try:
        return solver(observed, known)
    except QueryError, TooLargeError:  # a traced column may have no gaps; if it has, the answers are NaN
        return solver(observed, known.union(v for v in observed if is_traced(cells[v])))


def normals(seed: Any, shape: tuple[int, int]) -> Array:
    if is_jax(seed):
        import jax

        return jax.random.normal(jax.random.fold_in(seed, 1), shape)
    return np.random.default_rng(seed).standard_normal(shape)
