"""A verb's arguments, checked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress
from numbers import Real
from typing import Any, Literal, TypedDict, get_args

import numpy as np

from einpgm.arrays import Array, has_derivative, is_jax, is_traced
from einpgm.errors import EvidenceError, QueryError, listing, suggestion
from einpgm.evidence import Evidence, read_evidence
from einpgm.evidence.likelihoods import log_factors
from einpgm.model import Dynamic, Model, Network, Structure
from einpgm.model.decisions import InfluenceDiagram
from einpgm.planning import Question
from einpgm.queries import over_time
from einpgm.runtime.request import FRAMEWORKS, Request
from einpgm.runtime.streams import STREAMS

Names = str | Sequence[str]
Backend = Literal["auto", "numpy", "numba", "narrow", "jax", "torch"]
Lowering = Literal["auto", "dense", "tape"]
_CHOICES = {"backend": get_args(Backend), "lowering": get_args(Lowering)}
_POSTERIORS = "marginals", "joint", "joints"


class Options(TypedDict, total=False):
    """The keywords that every verb takes.

    likelihoods: variable -> weights of shape (states,) or (rows, states), which are multiplied in. A tuple of
        variables takes weights with an axis for each.
    log_likelihoods: the same in logs.
    ignore: columns, or variables, of the evidence to leave alone.
    missing: the marks of a missing cell, in place of "", "?", "*", "NA" and "N/A".
    unknown: "missing" takes a cell that is no state for a missing one, and lists it in the result's `.unknown`.
    memory_limit: bytes of working memory. By default, half of what is available.
    order: variables to eliminate first, in order; or an opt_einsum optimiser or its name.
    backend: "auto", "numpy", "numba", "narrow", "jax" or "torch".
    lowering: under JAX, "auto", "dense" (slow to compile, often faster to run) or "tape".
    dtype: float32 gives posteriors and evidence in that type, and lets a batch on the CPU compute in it.
    lengths: for a dynamic network, how many rows each sequence has. By default, all are one sequence.
        For a padded batch, how many of its steps count.
    sequence: or the column that names each row's sequence.
    """

    likelihoods: Any
    log_likelihoods: Any
    ignore: Any
    missing: Any
    unknown: Literal["error", "missing"]
    memory_limit: float | None
    order: Any
    backend: Backend
    lowering: Lowering
    dtype: Any
    lengths: Any
    sequence: Any
    _compiled: Any  # the compiled query that makes this call
    _ids: Any  # of the sequences, for the discrete part of a model with Gaussian nodes


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise QueryError(f"The first argument must be a model; got {type(model).__name__}.")


def has_gaussians(model: object) -> bool:
    return isinstance(model, Model) and bool(model._structure.gaussians)


def check_discrete(model: object, what: str = "This") -> None:
    if isinstance(model, Model) and model._structure.gaussians:
        raise QueryError(
            f"{what} works on tables of discrete states, but the model has the Gaussian variables"
            f" {listing(model.continuous, 4)}. model.without(model.continuous) is its discrete part."
        )


def request_of(
    model: Model,
    given: Any,
    kind: Any,
    targets: Any,
    options: Options,
    past: Iterable[object] = (),
    goes_on: bool = False,
) -> Request:
    """For the einsum of a discrete model."""
    check_discrete(model)
    return any_request(model, given, kind, targets, options, past, goes_on)


def any_request(
    model: Model,
    given: Any,
    kind: Any,
    targets: Any,
    options: Options,
    past: Iterable[object] = (),
    goes_on: bool = False,
) -> Request:
    """`targets` is None for every variable. The last two are for a dynamic model; see `over_time.read`."""
    check_model(model)
    if options and (unknown := options.keys() - Options.__optional_keys__):
        raise TypeError(f"Unexpected keyword {min(unknown)!r}.{suggestion(min(unknown), Options.__optional_keys__)}")
    structure, get, chain = model._structure, options.get, None
    compiled: Any = get("_compiled")
    if isinstance(model, Dynamic):
        evidence, chain = over_time.read(
            model, given, options, past if compiled is None else (*past, *compiled._past), goes_on
        )
        # Samples take a uniform number for each variable, in whichever step has more.
        network = max(chain.model._step._factorised(), model.initial._factorised(), key=lambda x: len(x.variables))
    else:
        if get("lengths") is not None or get("sequence") is not None:
            raise QueryError("lengths= and sequence= are for a DynamicNetwork. In this model, rows are independent.")
        assert isinstance(model, Network | InfluenceDiagram)
        cells: Any = get("ignore"), get("missing"), get("unknown", "error")
        evidence = read_evidence(structure, given, get("likelihoods"), get("log_likelihoods"), *cells)
        network = model._factorised()
        if isinstance(model, InfluenceDiagram):
            if compiled is None or not compiled._is_rehearsing:  # a rehearsal has no evidence
                _check_decided(model, evidence)
        elif structure.logs:
            evidence.log_weights |= log_factors(model)
    if targets is None:
        asked = tuple(range(len(structure.variables)))
    else:
        structure = chain.model._step._structure if chain and past and not goes_on else structure
        asked = positions(structure, targets, "targets")
        if name := next((structure.variables[v] for v in asked if v in evidence.named), None):
            raise EvidenceError(
                f"{name!r} is a target, but the evidence also gives it, so the answer would only repeat that."
                f" Pass ignore=[{name!r}] to predict it from the rest."
            )
    sliced = tuple(sorted(compress(evidence.variables, evidence.complete)))
    gappy: tuple[int, ...] = ()
    # A missing cell of one case says nothing.
    if len(sliced) < len(evidence.variables) and (evidence.rows is not None or not evidence.concrete):
        gappy = tuple(sorted(set(evidence.variables).difference(sliced)))
    question = Question(
        kind, asked, sliced, gappy, tuple(sorted(evidence.weights)), tuple(sorted(evidence.log_weights))
    )
    backend, lowering = (_choice(options, "backend"), _choice(options, "lowering")) if options else ("auto", "auto")
    if lowering != "auto" and backend not in ("auto", "jax"):
        raise QueryError(f"lowering= applies only under JAX, not to backend={backend!r}.")
    order, limit = (_order(structure, get("order")), _limit(get("memory_limit"))) if options else (None, None)
    if kind == "map" and isinstance(order, tuple) and chain is None:  # hidden variables are summed first
        implied = network._structure.implied_by(asked + sliced)
        order = tuple(v for v in (*range(len(structure.variables), len(network.variables)), *order) if v not in implied)
    source = STREAMS if compiled is None else compiled._store
    request = Request(structure, network, evidence, question, order, limit, backend, lowering, chain, source, model)
    if foreign := request.foreign_arrays + evidence.foreign_numbers:
        request.backend = backend_for(foreign, backend)
    if get("dtype") is not None:
        request.is_single = _is_single(request, get("dtype"))
    if compiled is not None:
        if refused := evidence.numbers.keys() - compiled._store.observed:
            raise EvidenceError(
                f"This query was not compiled to take evidence on {listing([model.variables[v] for v in refused])}."
                " In compile, list it in observed, or leave it out with ignore=."
            )
        compiled._store.admit(request)
    return request


def _is_single(request: Request, dtype: Any) -> bool:
    if dtype not in (np.float32, np.float64, float, "float32", "float64"):
        raise QueryError(f"dtype is 'float32' or 'float64'; got {dtype!r:.40}.")
    if request.backend in FRAMEWORKS:
        raise QueryError("dtype= does not apply under JAX or PyTorch, where the arrays that you pass set the type.")
    is_plain = request.chain is None and not request.structure.gaussians
    if (is_single := np.dtype(dtype) == np.float32) and not (is_plain and request.question.kind in _POSTERIORS):
        raise QueryError("float32 is for the posteriors and evidence of a static, discrete model. Leave out dtype=.")
    return is_single


def _check_decided(diagram: InfluenceDiagram, evidence: Evidence) -> None:
    """A decision has no distribution, so a question about probabilities must be given every one."""
    given = set(compress(evidence.variables, evidence.complete))
    if undecided := [diagram.variables[v] for v in diagram._sees if v not in given]:
        raise QueryError(
            f"{undecided[0]!r} is a decision, so it has no probabilities. Give every decision as evidence, in every"
            f" row{'' if evidence.concrete else ' and not traced'}, or ask solve(diagram).network, which follows the"
            " best policies."
        )


def backend_for(arrays: list[Array], backend: str) -> str:
    """Given some arrays of a framework."""
    own, *others = {"jax" if is_jax(x) else "torch" for x in arrays}
    if others or (backend in FRAMEWORKS and backend != own):
        raise QueryError("One query cannot mix JAX and PyTorch. Convert the arrays to one of them.")
    if backend not in ("auto", own) and any(is_traced(x) or has_derivative(x) for x in arrays):
        raise QueryError(
            f"backend={backend!r} cannot run on traced values, nor give derivatives."
            f" Use backend={own!r}, or leave it out."
        )
    return own if backend == "auto" else backend


def _choice(options: Any, name: str) -> str:
    value = options.get(name, "auto")
    if value not in _CHOICES[name]:
        raise QueryError(f"{name} is one of {listing(_CHOICES[name])}; got {value!r}.")
    return value


def positions(structure: Structure, names: Any, role: str) -> tuple[int, ...]:
    """The positions of distinct variables; a bare string is one name. A set takes the model's order."""
    is_set = isinstance(names, set | frozenset)
    names = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for name in names:
        if not isinstance(name, str) or name not in structure.index:
            raise QueryError(f"{name!r}, in {role}, is not a variable.{suggestion(name, structure.variables)}")
    if len(set(names)) < len(names):
        raise QueryError(f"{Counter(names).most_common(1)[0][0]!r} is repeated in {role}.")
    found = [structure.index[name] for name in names]
    return tuple(sorted(found) if is_set else found)


def _order(structure: Structure, order: Any) -> Any:
    if order is None or isinstance(order, str) or callable(order):
        return order
    return positions(structure, order, "order")


def _limit(limit: Any) -> int | None:
    if limit is None:
        return None
    if isinstance(limit, bool) or not isinstance(limit, Real) or not float(limit) >= 1:
        raise QueryError(f"memory_limit is a positive number of bytes; got {limit!r}.")
    return int(min(float(limit), 2.0**62))
