"""The inner loop of lowering: one contraction's terms, with zeros dropped and repeats merged."""

import numpy as np

from einpgm.compiler import compiled

MIX = 0x2545F4914F6CDD1D


@compiled
def fill_offsets(walk: np.ndarray, result: np.ndarray) -> None:
    """Every sum of index * stride, in C order, for the sizes in walk[0] and each later row of strides."""
    for k in range(len(result)):
        result[k, 0], done = 0, 1
        for axis in range(walk.shape[1] - 1, -1, -1):
            for i in range(done, done * walk[0, axis]):
                result[k, i] = result[k, i - done] + walk[k + 1, axis]
            done *= walk[0, axis]


def merge_terms(maximum: bool, *operands: np.ndarray | float) -> tuple[np.ndarray, ...]:
    """Reduce x[x_outer[i] + x_inner[k]] * y[y_outer[i] + y_inner[k]] over k, for each i.

    Returns each entry's coefficient and node; then each new node's number of terms, and those terms.
    """
    entries, inner = len(operands[4]), len(operands[6])  # type: ignore[arg-type]
    coefficients, c = np.zeros(entries), np.empty(entries * inner)
    nodes, ends = np.zeros(entries, np.int32), np.zeros(entries + 1, np.int32)
    a, b = np.empty(len(c), np.int32), np.empty(len(c), np.int32)
    seen_terms, seen_nodes = (np.zeros(4 << min(n.bit_length(), 20), np.int32) for n in (inner, entries))
    new = _merge(maximum, *operands, coefficients, nodes, ends, a, b, c, seen_terms, seen_nodes)
    return (
        coefficients,
        nodes,
        ends[1 : new + 1] - ends[:new],
        *(part[: ends[new]].copy() for part in (a, b, c)),
    )


@compiled
def _merge(
    maximum: bool,
    x_coefficients: np.ndarray,
    x_nodes: np.ndarray,
    y_coefficients: np.ndarray,
    y_nodes: np.ndarray,
    x_outer: np.ndarray,
    y_outer: np.ndarray,
    x_inner: np.ndarray,
    y_inner: np.ndarray,
    first: int,
    limit: float,
    coefficients: np.ndarray,
    nodes: np.ndarray,
    ends: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    seen_terms: np.ndarray,
    seen_nodes: np.ndarray,
) -> int:
    """The two `seen` tables are hashes without probing: a collision costs a merge, never the answer."""
    new = 0
    for i in range(len(x_outer)):
        start = stop = np.int64(ends[new])
        for k in range(len(x_inner)):
            p, q = x_outer[i] + x_inner[k], y_outer[i] + y_inner[k]
            product = x_coefficients[p] * y_coefficients[q]
            if product == 0:
                continue
            high, low = max(x_nodes[p], y_nodes[q]), min(x_nodes[p], y_nodes[q])
            cell = ((high * MIX + low) * MIX >> 32) & (len(seen_terms) - 1)
            t = seen_terms[cell]
            if start <= t < stop and a[t] == high and b[t] == low:
                c[t] = max(c[t], product) if maximum else c[t] + product
            else:
                a[stop], b[stop], c[stop], seen_terms[cell] = high, low, product, stop
                stop += 1
        scale = 0.0
        for t in range(start, stop):
            scale = max(scale, abs(c[t]))
        if scale == 0:
            continue
        if not 1 / limit <= scale <= limit:
            scale = 1.0
        elif stop == start + 1 and b[start] == 0:
            coefficients[i], nodes[i] = c[start], a[start]
            continue
        digest = 0
        for t in range(start, stop):
            c[t] /= scale
            digest = ((digest + a[t]) * MIX + b[t] + np.int64(c[t] * 2.0**40 if abs(c[t]) <= 1 else 0)) * MIX
        cell = (digest >> 32) & (len(seen_nodes) - 1)
        twin = np.int64(seen_nodes[cell])
        same = twin < new and ends[twin + 1] - ends[twin] == stop - start
        for t in range(start, stop if same else start):
            u = ends[twin] + t - start
            same = same and a[u] == a[t] and b[u] == b[t] and c[u] == c[t]
        if not same:
            twin = seen_nodes[cell] = np.int64(new)
            new += 1
            ends[new] = stop
        coefficients[i], nodes[i] = scale, first + twin
    return new
