"""Linear Gaussian state-space models, from their matrices."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from einpgm.arrays import Array, concrete, is_foreign, is_traced, namespace, with_usual_promotion
from einpgm.errors import ModelError
from einpgm.labels.numbers import Axis, arranged, blaming
from einpgm.model.dynamic import DynamicNetwork, previous
from einpgm.model.gaussians import Gaussian
from einpgm.model.names import checked_names

_ROUNDING = 64  # units in the last place, within which a matrix counts as singular


@with_usual_promotion
def state_space(
    transition: Any,
    process_noise: Any,
    observation: Any,
    observation_noise: Any,
    mean: Any,
    covariance: Any,
    *,
    states: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
) -> DynamicNetwork:
    """x[t] = transition @ x[t - 1] + noise and y[t] = observation @ x[t] + noise, with x[0] ~ N(mean, covariance).

    The variables are "x0", "x1", ... and "y0", "y1", ..., unless `states` and `outputs` name them. A covariance may be
    singular, or a vector for its diagonal. A number in place of a square matrix is that times the identity.
    """
    xs = _names(states, "x", "states", [transition, process_noise, mean, covariance])
    is_row = len(xs) > 1 and _shape(observation) == (len(xs),)
    ys = _names(outputs, "y", "outputs", [0 if is_row else observation])
    x, y = Axis("the states", xs), Axis("the outputs", ys)
    move = _matrix(transition, "transition", x, Axis("the earlier states", xs))
    reading = _matrix(observation, "observation", y, x)
    start = _array(mean, "mean", [x])
    if tuple(start.shape) not in ((), (len(xs),)):
        raise ModelError(f"mean has shape {tuple(start.shape)}, but there are {len(xs)} states.")
    first = _nodes(xs, _covariance(covariance, "covariance", x), {}, namespace(start).broadcast_to(start, (len(xs),)))
    later = _nodes(xs, _covariance(process_noise, "process_noise", x), dict(zip(map(previous, xs), move.T)))
    seen = _nodes(ys, _covariance(observation_noise, "observation_noise", y), dict(zip(xs, reading.T)))
    return DynamicNetwork(first + seen, later + seen)._apart(xs)


def _shape(given: Any) -> tuple[int, ...]:
    if isinstance(given, list | tuple | Mapping):
        parts = list(given.values() if isinstance(given, Mapping) else given)
        return (len(parts), *(_shape(parts[0]) if parts else ()))
    return tuple(getattr(given, "shape", ()))


def _names(given: Sequence[str] | None, letter: str, role: str, arrays: list[Any]) -> tuple[str, ...]:
    if given is not None:
        return checked_names(given, f"the {role}")
    return tuple(f"{letter}{k}" for k in range(next((shape[0] for shape in map(_shape, arrays) if shape), 1)))


def _array(given: Any, role: str, axes: list[Axis]) -> Array:
    with blaming(ModelError, role):
        array = arranged(given, axes[: len(_shape(given)) or None]) * 1.0
    if not is_traced(array) and not np.isfinite(concrete(array)).all():
        raise ModelError(f"{role} holds a number that is not finite.")
    return array


def _matrix(given: Any, role: str, rows: Axis, columns: Axis, diagonal: bool = False) -> Array:
    array, shape = _array(given, role, [rows, columns]), (len(rows.labels or ()), len(columns.labels or ()))
    xp = namespace(array)
    if shape[0] == shape[1] and (array.ndim == 0 or (diagonal and tuple(array.shape) == shape[:1])):
        return array * xp.asarray(np.eye(shape[0]), array.dtype)
    if array.ndim == 1 and 1 in shape and len(array) == max(shape):
        return array.reshape(shape)
    if tuple(array.shape) != shape:
        raise ModelError(f"{role} has shape {tuple(array.shape)}, but needs {shape}: {rows.name} by {columns.name}.")
    return array


def _covariance(given: Any, role: str, axis: Axis) -> Array:
    matrix = _matrix(given, role, axis, axis._replace(name=f"{axis.name} again"), diagonal=True)
    if not is_traced(matrix):
        numbers, slack = concrete(matrix, np.float64), _precision(matrix) ** 0.5
        scales = np.sqrt(np.abs(np.diag(numbers)))
        bounds = np.outer(scales, scales)
        if (np.abs(numbers - numbers.T) > slack * bounds).any():
            raise ModelError(f"{role} is a covariance, so it must be symmetric.")
        correlations = numbers / np.where(bounds > 0, bounds, 1)
        if numbers[bounds == 0].any() or np.linalg.eigvalsh(correlations).min(initial=0) < -slack:
            raise ModelError(f"{role} is not a covariance: it gives some sum of {axis.name} a negative variance.")
    return (matrix + matrix.T) / 2


def _precision(x: Array) -> float:
    return 2.0**-52 if x.dtype.itemsize == 8 else 2.0**-23


def _nodes(names: Sequence[str], noise: Array, columns: dict[str, Array], means: Array = None) -> list[Gaussian]:
    """Each variable given those before it, so that noise that is correlated becomes edges between them."""
    xp, nodes = namespace(noise), []
    negligible = _ROUNDING * _precision(noise) * xp.diag(noise)
    # Row j of `mixing` is what is left of variable j once those before it are regressed out.
    mixing = xp.asarray(np.eye(len(names)), noise.dtype)
    for j, name in enumerate(names):
        is_noisy, row = noise[j, j] > negligible[j], mixing[j]
        weights = {parent: _dot(row, column) for parent, column in columns.items()} | dict(zip(names[:j], -row))
        weights = {parent: x for parent, x in weights.items() if is_foreign(x) or x != 0}
        nodes.append(Gaussian(name, 0 if means is None else _dot(row, means), noise[j, j] * is_noisy, weights))
        gains = (noise[:, j] * is_noisy / xp.where(is_noisy, noise[j, j], 1))[:, None]
        mixing, noise = mixing - gains * row, noise - gains * noise[j]
    return nodes


def _dot(a: Array, b: Array) -> Array:
    xp, dtype = namespace(a, b), (a if is_foreign(a) else b).dtype
    return (xp.asarray(a, dtype) * xp.asarray(b, dtype)).sum()
