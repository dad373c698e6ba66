"""Padded batches of shape (sequences, steps, ...). Inside, each step is a row, padding included."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from einpgm.arrays import Array, concrete, is_torch, is_traced, kind_of, namespace, with_usual_promotion
from einpgm.errors import EvidenceError
from einpgm.evidence.codes import Codes
from einpgm.evidence.frames import Origin
from einpgm.evidence.grid import Grid
from einpgm.evidence.likelihoods import site_of, unmasked
from einpgm.evidence.sequences import checked_lengths
from einpgm.labels.numbers import Axis, arranged, blaming
from einpgm.model import Dynamic
from einpgm.model.nodes import axes_of


class Padded(NamedTuple):
    """A verb's arguments, with one axis for the sequences and their steps."""

    given: Any
    weights: list[Any]  # the likelihoods, then the log likelihoods
    lengths: Array
    steps: int

    def located(self, error: EvidenceError) -> EvidenceError:
        """With a sequence and a step in place of the row."""
        if error.row is None:
            return error
        place = "sequence {}, step {}".format(*divmod(error.row, self.steps))
        return EvidenceError(str(error).replace(f"row {error.row}", place, 1), error.row)


@lru_cache(maxsize=64)
def padded_origin(sequences: int, steps: int) -> Origin:
    """One object for each shape, so that results of one shape are the same kind of pytree."""
    return Origin(grid=Grid((sequences, steps), ("sequence", "step"), {}))


def unpadded(model: Dynamic, given: Any, weights: list[Any], lengths: Any, goes_on: bool) -> Padded | None:
    """None if nothing is padded. Unless each sequence `goes_on` from earlier steps, step 0 has no previous step."""
    structure, found = model._step._structure, {}
    if isinstance(given, Codes) and given.array.ndim == 3:
        found["the Codes"] = given.array.shape[:2]
    weights = [dict(by_key) if isinstance(by_key, Mapping) else by_key for by_key in weights]
    padded = []
    for k, by_key in enumerate(weights):
        for key, x in by_key.items() if isinstance(by_key, dict) else ():
            scope = site_of(structure, key).scope
            if _rank(x) == len(scope) + 2:
                with blaming(EvidenceError, f"The likelihood of {key!r}"):
                    axes = [Axis("sequences"), Axis("steps"), *axes_of(structure, scope)]
                    x = arranged(unmasked(x, 1.0 - k, len(scope)), axes)
                found[f"the {'log ' * k}likelihood of {key!r}"] = x.shape[:2]
                padded.append((by_key, key, x, 1 - k, not goes_on and max(scope) >= len(model.variables)))
    if not found:
        return None
    (first, (count, steps)), *others = found.items()
    if not isinstance(count, int) or not isinstance(steps, int):
        raise EvidenceError("A padded batch cannot have a symbolic shape. Query one sequence, and jax.vmap that.")
    for name, shape in others:
        if tuple(shape) != (count, steps):
            raise EvidenceError(
                f"The (sequences, steps) are {tuple(shape)} for {name}, but {(count, steps)} for {first}."
            )
    lengths = checked_padded_lengths(np.full(count, steps) if lengths is None else lengths, count, steps)
    if "the Codes" in found:
        given = Codes(_flat(given.array, -1, lengths, False), given.columns)
    for by_key, key, x, blank, skips_first in padded:
        by_key[key] = _flat(x, blank, lengths, skips_first)
    return Padded(given, weights, lengths, steps)


def _rank(x: Any) -> int:
    if isinstance(x, list | tuple):
        return 1 + (_rank(x[0]) if x else 0)
    return len(getattr(x, "shape", ()))


def checked_padded_lengths(lengths: Any, count: int, steps: int) -> Array:
    lengths = lengths if is_traced(lengths) else checked_lengths(lengths, None)
    if tuple(lengths.shape) != (count,) or kind_of(lengths) not in "iu":
        raise EvidenceError(
            f"lengths needs a whole number for each of {count} sequences; got {lengths.dtype} of shape"
            f" {tuple(lengths.shape)}."
        )
    if not is_traced(lengths) and lengths.max(initial=0) > steps:
        raise EvidenceError(f"Sequence {lengths.argmax()} has the length {lengths.max()}, but only {steps} steps.")
    return lengths


@with_usual_promotion
def _flat(x: Array, blank: int, lengths: Array, skips_first: bool) -> Array:
    """Numbers that will be checked get a blank wherever they are not used, since anything may be there."""
    is_valid = is_torch(x) and blank == 0 and not is_traced(x) and concrete(x).max(initial=0) < np.inf
    if not is_valid and not is_traced(x) and (skips_first or is_traced(lengths) or (lengths < x.shape[1]).any()):
        xp, step = namespace(x, lengths), namespace(lengths).arange(x.shape[1])
        used = (lengths[:, None] > step) & (step >= skips_first)
        x = xp.astype(x, np.int32) if kind_of(x) == "u" else x
        x = xp.where(used.reshape(*used.shape, *[1] * (x.ndim - 2)), x, blank)
    return x.reshape(x.shape[0] * x.shape[1], *x.shape[2:])
