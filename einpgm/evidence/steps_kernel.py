"""The compiled loop of `Steps`. Importing this module loads LLVM."""

import numpy as np

from einpgm.compiler import compiled
from einpgm.labels.cells import MISSING


@compiled
def fill(numbers: np.ndarray, steps: tuple[np.ndarray, ...], out: np.ndarray) -> None:
    """Four steps in each pass over a block, in a loop that the compiler vectorises."""
    starts, codes, singles, single_codes = steps
    last = len(starts) - 1
    for first in range(0, len(out), 2048):
        block, found = numbers[first : first + 2048], out[first : first + 2048]
        found[:] = MISSING
        for k in range(0, len(starts), 4):
            a, b, c, d = k, min(k + 1, last), min(k + 2, last), min(k + 3, last)
            four = (starts[a], codes[a]), (starts[b], codes[b]), (starts[c], codes[c]), (starts[d], codes[d])
            for i in range(len(block)):
                x, code = block[i], found[i]
                code = four[0][1] if x >= four[0][0] else code
                code = four[1][1] if x >= four[1][0] else code
                code = four[2][1] if x >= four[2][0] else code
                found[i] = four[3][1] if x >= four[3][0] else code
        suspects = 0
        for i in range(len(block) if len(singles) else 0):
            suspects += (np.float32(block[i]) == block[i]) & (np.floor(block[i]) != block[i])
        for k in range(len(singles) if suspects else 0):
            single, code = singles[k], single_codes[k]
            for i in range(len(block)):
                found[i] = code if block[i] == single else found[i]
