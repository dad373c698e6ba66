"""Answers a request with PyTorch."""

from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import torch

from einpgm import machine, tensors
from einpgm.arrays import Array, concrete, is_torch, namespace
from einpgm.backends.torch import contract, on_cpu, run
from einpgm.errors import TooLargeError
from einpgm.queries.answer import labels_of
from einpgm.queries.tracing import TracedAnswer, for_total, prepared, without_evidence
from einpgm.runtime import sweeping
from einpgm.runtime.request import Request
from einpgm.runtime.traced import Arrays, Recipe, whole

swept = partial(sweeping.swept, run)


def swept_on_numpy(xp: Any, recipe: Recipe, shape: sweeping.Shape, arrays: Arrays, *rest: Any) -> Any:
    vectors = {name: concrete(x) for name, x in arrays.vectors.items()}
    with np.errstate(all="ignore"):
        return sweeping.swept(on_cpu, xp, recipe, shape, Arrays(arrays.tables, concrete(arrays.codes), vectors), *rest)


@dataclass(eq=False)
class TorchAnswer(TracedAnswer):
    def log_entries(self, span: slice) -> Array:
        if self._logs is None:
            self._logs = _run(namespace(self.entries), self.recipe, self.arrays, self.entries.shape[-1], True)[1]
        return self._logs[self.start + span.start : self.start + span.stop]

    def log_total(self) -> Array:
        total = _run(namespace(self.entries), for_total(self.recipe), without_evidence(self.arrays), 1)[0]
        return total[0] if self.labels.single else total


def answer(request: Request) -> TorchAnswer:
    xp, dtype = numbers_of(request)
    recipe, (tables, codes, vectors) = prepared(request, dtype, default_memory())
    # The answer may read them after an optimiser has changed them in place.
    arrays = Arrays(tuple(map(_copy, tables)), _copy(codes), {name: _copy(x) for name, x in vectors.items()})
    log_partition, entries = _run(xp, recipe, arrays, request.rows)
    log_partition = log_partition[0] if request.evidence.rows is None else log_partition
    return TorchAnswer(labels_of(request), log_partition, entries, recipe, arrays)


def _copy(x: Array) -> Array:
    return x.clone() if is_torch(x) else x


def _run(xp: Any, recipe: Recipe, arrays: Arrays, rows: int, logs: bool = False) -> tuple[Array, Array]:
    if recipe.plan.question.cut:
        raise TooLargeError("One row of this query does not fit in memory. Raise memory_limit, or pass NumPy arrays.")
    if rows == 0:
        return xp.zeros(0, recipe.dtype), xp.zeros((recipe.plan.program.output_starts[-1] - 1, 0), recipe.dtype)
    return whole(xp, contract, recipe, arrays, rows, logs)


def numbers_of(request: Request) -> tuple[Any, Any]:
    """The namespace and the type to compute with. A tensor on the CPU may go with those on another device."""
    given = request.foreign_arrays
    floats = [x.dtype for x in given if x.is_floating_point()] or [torch.get_default_dtype()]
    devices = sorted((x.device for x in given), key=lambda device: device.type == "cpu") or [torch.get_default_device()]
    is_double = reduce(torch.promote_types, floats) == torch.float64
    return tensors.on(devices[0]), np.dtype(np.float64 if is_double else np.float32)


@cache
def default_memory() -> int:
    return machine.available_memory() // 4
