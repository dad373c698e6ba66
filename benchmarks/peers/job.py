"""What both sides of the benchmark are given: a network and its tasks, as plain arrays."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Net:
    """A Bayesian network over variables 0..n-1, in any order.

    `tables[v]` is float64, with one axis for each of `parents[v]` in order and then one for `v`.
    """

    sizes: Sequence[int]
    parents: Sequence[Sequence[int]]
    tables: Sequence[np.ndarray]


@dataclass(frozen=True)
class Task:
    """One question asked of each row of `codes`: the states of the variables in `columns`, -1 if missing.

    kind       a row's answer
    marginals  every variable's posterior, end to end in variable order; observed ones are one-hot
    soft       the same, with `likelihood` in place of each finding
    evidence   the log of the probability of the row
    target     the posterior of `target`, which is not among the columns; no cell is missing
    mpe        every variable's state in the most probable explanation
    sample     every variable's state in a forward sample; `codes` has shape (rows, 0)
    one sample the same, drawn and read in a call of its own
    """

    name: str
    kind: Literal["marginals", "soft", "evidence", "target", "mpe", "sample", "one sample"]
    columns: Sequence[int]
    codes: np.ndarray
    target: int | None = None


def evidence(columns: Sequence, codes: np.ndarray) -> list[dict]:
    """Each row as {column: state}, without its missing cells."""
    return [{column: state for column, state in zip(columns, row) if state >= 0} for row in codes.tolist()]


def likelihood(codes, size: int) -> np.ndarray:
    """A soft finding for one code, or for each of many."""
    return np.where(np.asarray(codes)[..., None] == np.arange(size), 1.0, 0.2)


def save(path: Path, net: Net, tasks: Sequence[Task]) -> None:
    header = {
        "sizes": list(net.sizes),
        "parents": [list(parents) for parents in net.parents],
        "tasks": [(task.name, task.kind, list(task.columns), task.target) for task in tasks],
    }
    tables = {f"table{v}": table for v, table in enumerate(net.tables)}
    codes = {f"codes{i}": task.codes for i, task in enumerate(tasks)}
    np.savez(path, header=json.dumps(header, default=int), **tables, **codes)


def load(path: Path) -> tuple[Net, list[Task]]:
    with np.load(path) as arrays:
        header = json.loads(arrays["header"].item())
        tables = [arrays[f"table{v}"] for v in range(len(header["sizes"]))]
        tasks = [
            Task(name, kind, columns, arrays[f"codes{i}"], target)
            for i, (name, kind, columns, target) in enumerate(header["tasks"])
        ]
    return Net(header["sizes"], header["parents"], tables), tasks
