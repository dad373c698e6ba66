"""The tables that users write, and the checks on their numbers."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from einpgm.arrays import Array, concrete, is_foreign, is_traced
from einpgm.errors import ModelError
from einpgm.labels.numbers import Axis, Labelled, arranged, blaming, read
from einpgm.model.names import checked_names
from einpgm.model.nodes import Home, Node, Tabular, axes_of
from einpgm.model.structure import Label, Structure


class CPT(Node):
    """P(name | parents). The table's axes are the parents in order, then the variable.

    The network, which knows the parents' states, checks the numbers and puts labelled ones in order.
    """

    table: Array

    def __init__(self, name: str, states: Sequence[Label], table: Any, parents: Sequence[str] = ()) -> None:
        super().__init__(name, states)
        parents = checked_names(parents, f"the parents of {name!r}")
        table = held(table, (*parents, name), f"The table of {name!r}")
        if isinstance(table, Labelled) and not parents:
            table = as_table(table, f"The table of {name!r}", [Axis(name, self.states)], 0.0)
        vars(self).update(table=table, parents=parents)

    def _placed(self) -> Home | None:
        if self._home or self.parents or self.table.shape != (len(self.states),):
            return self._home
        return Home(Structure((self.name,), (self.states,), ((0,),), True), 0, self.table)

    def _renamed(self, names: Mapping[str, str]) -> CPT:
        return CPT(
            names[self.name], self.intervals or self.states, self.table, [names[parent] for parent in self.parents]
        )


class Factor(Tabular):
    """A table of non-negative weights, with one axis for each of `variables`. With `log`, it holds their logs."""

    variables: tuple[str, ...]
    table: Array
    log: bool = False

    def __init__(self, variables: Sequence[str], table: Any, log: bool = False) -> None:
        names = checked_names(variables, "the variables of a factor")
        vars(self).update(variables=names, table=held(table, names, f"The factor over {names}"), log=bool(log))

    def _weights(self) -> np.ndarray:
        """For a format or a library that has no logs."""
        try:
            with np.errstate(over="raise", under="raise"):
                return np.exp(concrete(self.table, float)) if self.log else concrete(self.table, float)
        except FloatingPointError:
            raise ModelError(f"The factor over {self.variables} has logs beyond the range of plain floats.") from None

    def _caption(self) -> str:
        return f"{'ln ' * self.log}Factor({', '.join(self.variables)})"


def as_table(values: object, owner: str, axes: Sequence[Axis] = (), fill: float | None = None) -> Array:
    """A private, read-only float64 copy, by label if it has any. A JAX array is immutable, and stays on its device."""
    if type(values) is not np.ndarray or values.dtype != np.float64:
        with blaming(ModelError, owner):
            values = arranged(values, axes, fill)
    if is_foreign(values):
        return values
    table = np.array(values, order="C")
    table.flags.writeable = False
    return table


def held(values: Array, names: Sequence[str], owner: str) -> Array | Labelled:
    """A private copy that keeps what a network will need to check it: its labels, or its coarse type."""
    if type(values) is np.ndarray:
        return values.copy() if rounding_of(values) else as_table(values, owner)
    with blaming(ModelError, owner):
        given = values if is_foreign(values) else read(values, names)
    return given if isinstance(given, Labelled) else as_table(given, owner)


def rounding_of(values: object) -> float:
    """By how much a row of 16-bit floats may miss one."""
    kind = getattr(values, "dtype", None)
    return {"float16": 2.0**-8, "bfloat16": 2.0**-5}.get(str(kind), 0.0) if getattr(kind, "itemsize", 0) == 2 else 0.0


def checked_table(structure: Structure, i: int, values: object, rounding: float = 0.0) -> Array:
    """Table `i` of a model, with the rounding of a CPT's rows undone."""
    if i in structure.gaussians:
        return _checked_gaussian(structure, i, values)
    scope = structure.scopes[i]
    names = tuple(structure.variables[v] for v in scope)
    owner = f"The table of {names[-1]!r}" if structure.directed else f"Factor {i} over {names}"
    # A crosstab lacks the states that never occur. In a CPT, the sums show whether they are zeros.
    table = as_table(values, owner, axes_of(structure, scope), 0.0 if structure.directed else None)
    shape = structure.shape(i)

    def place(index: Sequence[int]) -> str:
        if not scope:
            return ""
        *parents, own = ([f"{name}={state!r}" for state in structure.states[v]] for name, v in zip(names, scope))
        axes = [["the leak", *chain(*parents)]] if i in structure.noisy else parents
        return ", ".join(axis[k] for axis, k in zip([*axes, own], index))

    if table.shape != shape:
        hint = _transposed_hint(table, shape) if structure.directed else ""
        raise ModelError(f"{owner} has shape {table.shape}, but its axes {names} need {shape}.{hint}")
    if is_traced(table) or not table.size:
        return table
    numbers = concrete(table, dtype=np.float64)
    least, rule = (-np.inf, "or -inf") if i in structure.logs else (0, "and >= 0")
    if not (numbers.min() >= least and numbers.max() < np.inf):
        index = tuple(np.argwhere(~((numbers >= least) & (numbers < np.inf)))[0])
        raise ModelError(f"{owner} holds {numbers[index]} at ({place(index)}); entries must be finite {rule}.")
    if not structure.directed:
        return table
    with np.errstate(over="ignore"):
        sums = numbers.sum(axis=-1, keepdims=True)
    off = np.abs(sums - 1) > 1e-12
    if not off.any():
        return table
    if not (near := sums_to_one(numbers) | (np.abs(sums[..., 0] - 1) <= max(rounding, rounding_of(values)))).all():
        index = tuple(np.argwhere(~near)[0])
        row = f" in the row ({place(index)})" if index else ""
        raise ModelError(f"{owner} sums to {sums[index][0]:.6g}{row}, not to 1.{_transposed_hint(table, shape)}")
    return table if is_foreign(table) else as_table(numbers / np.where(off, sums, 1), owner)


def _checked_gaussian(structure: Structure, i: int, values: object) -> Array:
    name, shape = structure.variables[i], structure.shape(i)
    if not is_foreign(values) and not isinstance(values, np.ndarray | list | tuple):
        raise ModelError(f"{name!r} is Gaussian, so its table is an einpgm.Gaussian; got {values!r:.80}.")
    table = as_table(values, f"The table of {name!r}")
    if table.shape != shape:
        raise ModelError(
            f"The table of {name!r} has shape {table.shape}, but needs {shape}, whose last axis has the intercept, the"
            " variance and each weight. An einpgm.Gaussian can take its place."
        )
    if is_traced(table):
        return table
    numbers = concrete(table, np.float64)
    is_wrong = ~np.isfinite(numbers)
    is_wrong[..., 1] |= numbers[..., 1] < 0
    if is_wrong.any():
        *row, k = index = tuple(np.argwhere(is_wrong)[0])
        weights = (f"weight of {structure.variables[v]!r} in" for v in structure.regressors(i))
        states = [f"{structure.variables[v]}={structure.states[v][j]!r}" for v, j in zip(structure.switches(i), row)]
        raise ModelError(
            f"The {['intercept of', 'variance of', *weights][k]} {name!r} is {numbers[index]}"
            f"{' at ' * bool(row)}{', '.join(states)}; it must be finite{' and >= 0' * int(k == 1)}."
        )
    return table


def sums_to_one(rows: np.ndarray) -> np.ndarray:
    """Which rows (along the last axis) miss one by no more than rounding explains.

    That is half a unit of the third decimal for each entry, or of the second if no entry has a third.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        half_unit = np.where((rows == rows.round(2)).all(axis=-1), 0.004999, 0.000501)
        return np.abs(rows.sum(axis=-1) - 1) <= np.minimum(half_unit * rows.shape[-1], 0.0201)


def _transposed_hint(table: Array, shape: tuple[int, ...]) -> str:
    if is_traced(table) or table.ndim < 2 or table.shape[0] != shape[-1] or table.size != np.prod(shape):
        return ""
    if not sums_to_one(concrete(table).reshape(shape[-1], -1).T).all():
        return ""
    return (
        " The transposed table (pgmpy's layout, with the variable first) would be valid:"
        f" pass np.moveaxis(table, 0, -1).reshape{shape if len(shape) > 1 else '(-1)'}."
    )
