"""What each finding does to a posterior, and whether the findings agree."""

from collections.abc import Iterator, Mapping
from typing import Any, Unpack

import numpy as np

from einpgm.analysis.case import Cases, batches, check_network, event_of, event_text
from einpgm.errors import suggestion
from einpgm.model import Network
from einpgm.queries import Distribution, log_evidence, marginals, query
from einpgm.queries.partitions import by_partition, is_partitioned
from einpgm.queries.request import Options, check_discrete
from einpgm.queries.results import Result, UnknownKey
from einpgm.text import Table


class Impact(Result, Mapping[str, Any]):
    """By finding: the `posterior`, less the posterior without that finding.

    One case has a number for each, largest in size first. A table has an array, with 0 where the cell is missing.
    """

    def __init__(self, full: Distribution, event: str, posterior: np.ndarray, shifts: dict[str, np.ndarray]) -> None:
        super().__init__(full._answer, full._targets)
        self.posterior, self._event, self._shifts = posterior, event, shifts

    def __getitem__(self, name: str) -> Any:
        if name not in self._shifts:
            raise UnknownKey(f"{name!r} is not among the findings.{suggestion(name, self._shifts)}")
        return self._shifts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._shifts)

    def __len__(self) -> int:
        return len(self._shifts)

    def _columns(self) -> Iterator[tuple[str, Any]]:
        yield f"P({self._event})", self.posterior
        yield from ((f"impact({name})", shift) for name, shift in self.items())

    def _case_table(self) -> Table:
        lines = [[name, shift, self.posterior - shift] for name, shift in self.items()]
        caption = f"P({self._event} | evidence) = {self.posterior:.6g}"
        return Table(["finding", "impact", "P without it"], lines[:60], len(self), caption)


def impact(model: Network, target: Mapping[str, Any], evidence: Any = None, **options: Unpack[Options]) -> Impact:
    """P(target | evidence) - P(target | evidence without f), for each finding f of one case or of each row.

    `target` gives one variable a state, or a set of states: {"lung": "yes"}.
    """
    if is_partitioned(evidence):
        return by_partition(impact, model, evidence, options, target=target)
    check_network(model)
    check_discrete(model, "impact")
    name, inside = event_of(model, target)
    full = query(model, name, evidence, **options)
    cases = Cases("impact", model, evidence, options)
    names, copies = cases.findings, len(cases.findings) + 1
    p = np.full((copies, cases.count), np.nan)  # without each finding in turn, then with them all
    possible = np.delete(np.arange(cases.count), full.impossible)
    for rows in batches(possible, copies * sum(len(model.states[finding]) for finding in [*names, name])):
        given = cases.at(np.tile(rows, copies))
        columns = dict(zip(cases.table.columns, given["evidence"].array.T))
        for k, finding in enumerate(names):
            for cells, nothing in (columns, -1), (given["likelihoods"], 1), (given["log_likelihoods"], 0):
                if finding in cells:
                    cells[finding][k * len(rows) : (k + 1) * len(rows)] = nothing
        p[:, rows] = np.asarray(query(cases.model, name, **given))[:, inside].sum(1).reshape(copies, -1)
    p = p.reshape(copies, *full.shape[:-1])
    shifts = dict(
        zip(names, np.where(np.isclose(p[:-1], p[-1], 1e-14, 0), 0, p[-1] - p[:-1]))
    )  # without rounding noise
    if cases.single:
        shifts = dict(sorted(shifts.items(), key=lambda item: -abs(item[1])))
    return Impact(full, event_text(model, name, inside), p[-1], shifts)


def conflict(model: Network, evidence: Any = None, **options: Unpack[Options]) -> Any:
    """ln(product of the findings' own probabilities / their joint probability), for one case or for each row.

    Above zero, the findings are less likely together than if they were independent: the case is rare, or has an error.
    """
    if is_partitioned(evidence):
        return by_partition(conflict, model, evidence, options)
    cases = Cases("conflict", model, evidence, options)
    priors = marginals(cases.model, targets=cases.findings, **cases.for_running)
    columns, apart = dict(zip(cases.table.columns, cases.table.array.T)), np.zeros(cases.count)
    with np.errstate(divide="ignore", invalid="ignore"):
        for name in cases.findings:
            logs = np.asarray(priors[name].log_values, np.float64)
            logs = logs + cases.log_weights.get(name, 0.0) + np.log(cases.weights.get(name, 1.0))
            logs = np.concatenate([logs, np.logaddexp.reduce(logs, -1, keepdims=True)], -1)  # the last is for a gap
            apart += logs[(*[np.arange(cases.count)] * (logs.ndim - 1), columns.get(name, -1))]
        together = np.asarray(log_evidence(cases.model, evidence, **options))
        return (apart.reshape(together.shape) - together)[()]
