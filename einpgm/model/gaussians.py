"""Continuous variables: normal around a weighted sum of others."""

from collections.abc import Mapping, Sequence
from itertools import islice, product
from types import MappingProxyType
from typing import Any

import numpy as np
lazy import pandas as pd

from einpgm.arrays import Array, concrete, is_traced, namespace, with_usual_promotion
from einpgm.errors import ModelError
from einpgm.labels.frames import is_from
from einpgm.labels.numbers import Axis, Labelled, arranged, blaming
from einpgm.model.names import checked_names
from einpgm.model.nodes import SHOWN, Home, Node
from einpgm.model.tables import held
from einpgm.text import Table


class Gaussian(Node):
    """name ~ Normal(intercept + the sum of weight * variable, variance), for each state of the discrete `parents`.

    `weights` is a dict from Gaussian variables. Each number has an axis for each of `parents`, or broadcasts; the
    network puts labelled ones in order. A variance may be zero.
    """

    intercept: Array
    variance: Array

    def __init__(
        self,
        name: str,
        intercept: Any = 0.0,
        variance: Any = 1.0,
        weights: Mapping[str, Any] | None = None,
        parents: Sequence[str] = (),
    ) -> None:
        name = checked_names([name], "the variable names")[0]
        parents = checked_names(parents, f"the parents of {name!r}")
        weights = {} if weights is None else weights
        if not isinstance(weights, Mapping) and not is_from(weights, "pandas", "Series"):
            raise ModelError(f"The weights of {name!r} are a dict from Gaussian variables; got {weights!r:.80}.")
        inputs = checked_names([*parents, *weights.keys()], f"the parents and weights of {name!r}")[len(parents) :]
        given = intercept, variance, *(x for _, x in weights.items())
        intercept, variance, *rest = (held(x, parents, owner) for x, owner in zip(given, _owners(name, inputs)))
        vars(self).update(name=name, states=(), parents=parents, intercept=intercept, variance=variance)
        vars(self).update(_weights=dict(zip(inputs, rest)))

    @property
    def weights(self) -> Mapping[str, Array]:
        """By Gaussian parent."""
        return MappingProxyType(vars(self)["_weights"])

    @property
    def _inputs(self) -> tuple[str, ...]:
        return (*self.parents, *self.weights)

    @property
    def _numbers(self) -> list[Array]:
        """In the order of a stored table's last axis."""
        return [self.intercept, self.variance, *self.weights.values()]

    @with_usual_promotion
    def _stacked(self, axes: Sequence[Axis]) -> Array:
        """The table to store, given the axes of the discrete parents."""
        shape, columns = tuple(len(axis.labels or ()) for axis in axes), []
        for given, owner in zip(self._numbers, _owners(self.name, self.weights)):
            with blaming(ModelError, owner):
                columns.append(x := arranged(given, axes, broadcast=True))
            if x.ndim > len(shape) or any(n not in (1, size) for n, size in zip(x.shape[::-1], shape[::-1])):
                need = f"its parents {self.parents} need {shape}" if shape else "it has no parents=, so give one number"
                raise ModelError(f"{owner} has shape {tuple(x.shape)}, but {need}.")
        xp = namespace(*columns)
        own = [np if type(x) is np.ndarray else xp for x in columns]
        return xp.stack([library.broadcast_to(x * 1.0, shape) for library, x in zip(own, columns)], -1)

    def _renamed(self, names: Mapping[str, str]) -> Gaussian:
        weights = {names[name]: x for name, x in self.weights.items()}
        return Gaussian(names[self.name], self.intercept, self.variance, weights, [names[x] for x in self.parents])

    def _placed(self) -> Home | None:
        return None

    def _labelled(self) -> tuple[list[Axis], list[str], Array] | None:
        """The axes of the parents, the names of the numbers, and a row of them for each state of the parents."""
        if (self._home is None and self.parents) or any(isinstance(x, Labelled) or is_traced(x) for x in self._numbers):
            return None
        axes = self._home.axes[: len(self.parents)] if self._home else []
        header = ["intercept", "variance", *(f"weight({name})" for name in self.weights)]
        return axes, header, concrete(self._stacked(axes)).reshape(-1, len(header))

    def to_frame(self) -> pd.DataFrame:
        """The intercept, the variance and the weights in pandas, indexed by the parents' states."""
        if (found := self._labelled()) is None:
            raise ModelError("Only a network knows the states of a node's parents. Take it from .cpts.")
        axes, header, rows = found
        levels = [pd.Index(list(axis.labels or ()), object, name=axis.name) for axis in axes]
        index = pd.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0] if levels else None
        return pd.DataFrame(np.array(rows), index, header)

    def _table(self) -> Table:
        if (found := self._labelled()) is None:
            given = (f"{key}={x!r}" for key, x in zip(["intercept", "variance", *self.weights], self._numbers))
            return Table((), (), caption="\n".join([self._caption(), *given]))
        axes, header, rows = found
        labels = product(*(map(str, axis.labels or ()) for axis in axes))
        lines = [[*states, *row] for states, row in islice(zip(labels, rows), SHOWN)]
        return Table([*self.parents, *header], lines, len(rows), self._caption())


def gaussian_at(home: Home) -> Gaussian:
    structure, i, table = home
    parents, inputs = ([structure.variables[v] for v in x] for x in (structure.switches(i), structure.regressors(i)))
    weights = {name: table[..., k] for k, name in enumerate(inputs, 2)}
    return Gaussian(structure.variables[i], table[..., 0], table[..., 1], weights, parents)._at(home)


def check_parents(nodes: Sequence[Node]) -> None:
    continuous = {node.name for node in nodes if isinstance(node, Gaussian)}
    for node in nodes if continuous else ():
        if wrong := [name for name in node.parents if name in continuous]:
            raise ModelError(
                f"{node.name!r} has the Gaussian variable {wrong[0]!r} in parents=, which are discrete."
                f" Give it as weights={{{wrong[0]!r}: ...}}."
                if node.name in continuous
                else f"{node.name!r} is discrete, so it cannot have the Gaussian parent {wrong[0]!r}: no answer would"
                f" be exact. Turn the edge round, or give {wrong[0]!r} Intervals for states."
            )
        if wrong := [name for name in node._inputs[len(node.parents) :] if name not in continuous]:
            raise ModelError(f"{node.name!r} has a weight on {wrong[0]!r}, which is discrete. List it in parents=.")


def _owners(name: str, inputs: Sequence[str] | Mapping[str, Any]) -> list[str]:
    return [
        f"The {what} {name!r}" for what in ("intercept of", "variance of", *(f"weight of {x!r} in" for x in inputs))
    ]
