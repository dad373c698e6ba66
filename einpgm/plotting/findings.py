"""The one case that a picture shows."""

from typing import Any, NamedTuple

import numpy as np

from einpgm.arrays import concrete, is_traced
from einpgm.errors import EvidenceError, QueryError
from einpgm.model import Label, Network
from einpgm.queries.request import Options, any_request


class Findings(NamedTuple):
    observed: dict[str, Label]  # a state, or a Gaussian variable's number
    weighted: set[str]  # by a set or a likelihood
    options: Any  # a verb's keywords, with those weights


def findings_of(model: Network, given: Any, options: Options) -> Findings:
    request, names, structure = any_request(model, given, "joint", (), options), model.variables, model._structure
    evidence = request.evidence
    if any(map(is_traced, request.foreign_arrays + evidence.foreign_numbers)):
        raise QueryError("draw needs concrete numbers, so it cannot run under jit, grad or vmap.")
    if request.rows != 1:
        raise EvidenceError(f"draw takes one case, such as a dict of states; got {request.rows:,} rows.")
    codes = zip(evidence.variables, concrete(evidence.codes)[0].tolist())
    observed = {names[v]: structure.states[v][code] for v, code in codes if code >= 0}
    numbers = {names[v]: concrete(x, np.float64).item() for v, x in evidence.numbers.items()}
    observed |= {name: number for name, number in numbers.items() if not np.isnan(number)}
    own: dict[str, Any] = {key: x for key, x in options.items() if key not in ("ignore", "missing", "unknown")}
    for key, weights in ("likelihoods", evidence.weights), ("log_likelihoods", evidence.log_weights):
        own[key] = {
            model._names(site.scope): concrete(x, np.float64).reshape([structure.sizes[v] for v in site.scope])
            for site, x in weights.items()
            if site.factor < 0
        }
    return Findings(observed, set().union(*own["likelihoods"], *own["log_likelihoods"]), own)
