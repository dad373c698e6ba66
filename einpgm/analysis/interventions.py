"""Pearl's do()."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from einpgm.errors import ModelError, listing
from einpgm.labels.cells import code_of
from einpgm.labels.frames import is_from
from einpgm.model import BayesianNetwork, Gaussian, Label


def intervene(net: BayesianNetwork, settings: Mapping[str, Any]) -> BayesianNetwork:
    """do(settings): a new network in which each variable named has no parents, and is set by force.

    A setting is a state; or a distribution, as a list in the order of the states or labelled with them. For a Gaussian
    variable, it is a number, or an `einpgm.Gaussian` of that name with no parents.
    """
    if not isinstance(net, BayesianNetwork):
        raise ModelError(f"intervene needs a BayesianNetwork, whose edges are causes; got {type(net).__name__}.")
    if not isinstance(settings, Mapping):
        raise ModelError(f"intervene takes a dict from variables to states or distributions; got {settings!r:.80}.")
    structure, forced = net._structure, set(map(net._position, settings))
    scopes = tuple((i,) if i in forced else scope for i, scope in enumerate(structure.scopes))
    # with_tables then fills in the new tables, and leaves the others as they are: noisy, traced or on a device.
    cut = net._from(replace(structure, scopes=scopes), net._tables, net._checked)._keep(net._counts)
    return cut.with_tables({name: _distribution(name, net.states[name], given) for name, given in settings.items()})


def _distribution(name: str, states: tuple[Label, ...], given: Any) -> Any:
    if not states:
        return given if isinstance(given, Gaussian) else Gaussian(name, given, 0)
    if (
        isinstance(given, Mapping | list | tuple)
        or getattr(given, "shape", None)
        or is_from(given, "pyarrow", "Array", "ChunkedArray")
    ):
        return given
    if (code := code_of(given, states)) < 0:
        raise ModelError(f"Cannot set {name!r} to {given!r:.80}: its states are {listing(states, 40)}.")
    return np.arange(len(states)) == code
