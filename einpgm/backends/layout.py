"""Lines two tensors up for a step, with adjacent axes merged: NumPy limits the rank, and XLA is slow at high rank."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import groupby

import numpy as np

from einpgm.arrays import Array, namespace
from einpgm.program import Axes

Shape = tuple[int, ...]
_SMALL, _LARGE = 4096, 1 << 15  # terms of one row


class Layout:
    """Every tensor has the rows as an extra last axis, whose length is 1 where they do not differ.

    `tensors` has the axes of each argument, then those of the result.
    """

    def __init__(self, sizes: Shape, *tensors: Axes) -> None:
        self.sizes, self.tensors, terms = sizes, tensors, math.prod(sizes)
        *args, result = tensors
        self.bits = math.log2(terms // math.prod(map(sizes.__getitem__, result)))  # of the terms in each entry
        self.is_matrix = terms >= _LARGE and len(args) == 2 and {*args[0]} ^ {*args[1]} <= {*result}
        self.equation = ""  # the whole step for np.einsum, if it is so small that calls take longer than terms
        if terms <= _SMALL:
            *inputs, output = ["".join([chr(97 + axis) for axis in tensor]) + "..." for tensor in tensors]
            self.equation = f"{','.join(inputs)}->{output}"

    @cached_property
    def _groups(self) -> list[tuple[list[bool], int]]:
        """For each run of axes that merge, which tensors have it, and its size."""
        runs = groupby(range(len(self.sizes)), lambda axis: [axis in tensor for tensor in self.tensors])
        return [(inside, math.prod(map(self.sizes.__getitem__, run))) for inside, run in runs]

    @property
    def shape(self) -> Shape:
        """Of the product, with its axes merged."""
        return tuple(size for _, size in self._groups)

    @cached_property
    def reduced(self) -> Axes:
        """Among the merged axes."""
        return tuple(i for i, (inside, _) in enumerate(self._groups) if not inside[-1])

    @cached_property
    def moves(self) -> list[tuple[Axes, Shape]]:
        """How to transpose and reshape each argument, and the result."""
        *args, result = self.tensors
        moves = [
            ((*map(arg.index, sorted(arg)), len(arg)), tuple(size if inside[k] else 1 for inside, size in self._groups))
            for k, arg in enumerate(args)
        ]
        kept = sorted(result)
        return [*moves, ((*map(kept.index, result), len(kept)), tuple(map(self.sizes.__getitem__, kept)))]

    def align(self, k: int, x: Array) -> Array:
        """Argument `k`, so that it broadcasts against the other."""
        order, shape = self.moves[k]
        return x.transpose(order).reshape(*shape, x.shape[-1])

    def restore(self, x: Array) -> Array:
        """The result, from the reduced product."""
        order, shape = self.moves[-1]
        return x.reshape(*shape, x.shape[-1]).transpose(order)


_layout = lru_cache(maxsize=4096)(Layout)


def layout_of(sizes: tuple[int, ...], args: list[Axes], result: Axes) -> Layout:
    axes = sorted({*args[0], *args[-1]})
    place = axes.index
    return _layout(tuple(map(sizes.__getitem__, axes)), *[tuple(map(place, tensor)) for tensor in (*args, result)])


def take(x: Array, axes: Sequence[int], fixed: Sequence[int], codes: Sequence[Array]) -> Array:
    """Fix some axes of `x`, which has the rows last, at a code for each row."""
    rest = [k for k, axis in enumerate(axes) if axis not in fixed]
    x = x.transpose(*rest, *map(axes.index, fixed), len(axes))
    return x[(..., *codes, np.arange(x.shape[-1]) if x.shape[-1] > 1 else 0)]


def chosen(weights: Array, uniform: Array | None) -> Array:
    """Along the first axis, the index of the first largest weight, or of a weight drawn with `uniform`."""
    xp = namespace(weights)
    if uniform is None:
        return xp.astype(weights.argmax(0), weights.dtype)
    running = weights.cumsum(0)
    # The last positive weight that starts at or below the mark; so rounding can never pick a zero.
    reached = (weights > 0) & ((running - weights <= uniform * running[-1]) | (running == weights))
    return xp.astype(xp.max(reached * xp.arange(len(weights)).reshape(-1, *[1] * (weights.ndim - 1)), 0), weights.dtype)
