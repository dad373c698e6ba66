"""A network with placeholder tables, from edges among which some variables are Gaussian."""

from collections.abc import Callable, Mapping
from typing import Any

from einpgm.errors import ModelError
from einpgm.labels.names import names_in
from einpgm.learning.checks import known
from einpgm.learning.skeletons import parents_in
from einpgm.model import BayesianNetwork, DynamicNetwork, Gaussian, Model, previous


def check_apart(edges: Any, continuous: Any, options: Mapping[str, Any]) -> None:
    """The `options` are for discrete variables, so none may name a Gaussian one, or be left with nothing to do."""
    if isinstance(continuous, bool):
        raise ModelError("With edges, continuous= lists the Gaussian variables. Only learn_structure chooses them.")
    names = set(names_in(continuous))
    are_all = bool(names) and parents_in(edges).keys() <= names.union(map(previous, names))
    for option, value in options.items():
        named = value if isinstance(value, Mapping) else [value] * isinstance(value, str)
        if both := [name for name in named if name in names]:
            raise ModelError(f"{both[0]!r} is in continuous=, but {option}= is for discrete variables. Leave out one.")
        if are_all and value is not None and not (isinstance(value, Mapping) and not value):
            raise ModelError(f"{option}= is for discrete variables, but all are in continuous=. Leave it out.")


def with_gaussians(edges: Any, continuous: Any, latent: Any, discrete: Callable[[list[Any], Any], Any]) -> Model:
    """`discrete` makes the model of the other variables, from their edges and those of them that are latent."""
    parents = parents_in(edges)
    past = {name: now for name in parents if previous(now := name.removesuffix(previous(""))) == name}
    if wrong := [name for name in past if parents[name]]:
        raise ModelError(f"An edge leads into {wrong[0]!r}. The previous step can only be a parent.")
    parents = {now: parents.get(now, []) for now in map(past.get, parents, parents)}
    names = set(known(parents, names_in(continuous), "continuous"))
    gaussians = names.union(map(previous, names))
    others = [name for name in parents if name not in names]
    kept = [(parent, name) for name in others for parent in parents[name]]
    if wrong_edges := [edge for edge in kept if edge[0] in gaussians]:
        raise ModelError(
            f"The edge {wrong_edges[0]} leads from a Gaussian variable to a discrete one, so no answer would be exact."
            " Turn it round, or leave the first out of continuous= to have it binned."
        )
    hidden = {x: k for x, k in latent.items() if x not in names} if isinstance(latent, Mapping) else None
    hidden_names = [name for name in names_in(latent) if name not in names]
    rest = discrete([*others, *kept], hidden_names if hidden is None else hidden) if others else BayesianNetwork([])
    first, later = (rest.initial.cpts, rest.transition) if isinstance(rest, DynamicNetwork) else (rest.cpts, rest.cpts)

    def nodes(tables: Mapping[str, Any], absent: Mapping[str, str]) -> list[Any]:
        found = {}
        for name in parents:
            own = [parent for parent in parents[name] if parent not in absent]
            weights, switches = {x: 0.0 for x in own if x in gaussians}, [x for x in own if x not in gaussians]
            found[name] = Gaussian(name, 0, 1, weights, switches) if name in names else tables[name]
        return list({**found, **tables}.values())

    return DynamicNetwork(nodes(first, past), nodes(later, {})) if past else BayesianNetwork(nodes(first, {}))
