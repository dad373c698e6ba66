"""A Dask DataFrame as evidence: the same verb on each partition, lazily. Dask is imported only once it is in use."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import numpy as np

from einpgm.errors import EvidenceError, ImpossibleEvidenceWarning, QueryError
from einpgm.evidence import encode, read_evidence
from einpgm.evidence.columns import heeded, match_columns
from einpgm.evidence.rasters import is_lazy_raster
from einpgm.evidence.unknown import Report, extend
from einpgm.labels.cells import DEFAULT_MARKS, lost_by_pandas, marks_of
from einpgm.labels.frames import is_from
from einpgm.model import Network
from einpgm.model.decisions import InfluenceDiagram
from einpgm.queries.blocks import by_block
from einpgm.queries.jobs import Job
from einpgm.queries.results import Result


def is_partitioned(evidence: Any) -> bool:
    return is_from(evidence, "dask.dataframe", "DataFrame") or is_lazy_raster(evidence)


def by_partition(verb: Callable[..., Any], model: Any, evidence: Any, options: Mapping[str, Any], **own: Any) -> Any:
    """A Dask DataFrame with the columns of the verb's `to_frame()`, or a Series where the verb gives numbers."""
    _check_rows_stand_alone(model, options)
    if "seed" in own:  # fixed now, so that a partition that is lost is drawn again the same
        own["seed"] = _entropy(own["seed"])
    job = Job(verb, model, {**own, **options})
    return by_block(job, evidence) if isinstance(evidence, Mapping) else _lazy(job, evidence)


def _lazy(job: Job, evidence: Any, summaries: object = ()) -> Any:
    import dask

    empty = job.answer(evidence._meta, 0)  # raises for any wrong name or option
    # One key in the graph, so that a worker's tasks share one model, and with it the engines.
    shared = dask.delayed(job, traverse=False)
    if doubtful := _doubtful_columns(job, evidence.dtypes):
        parts = evidence[doubtful].to_delayed()
        shared = dask.delayed(_with_nulls_checked)(shared, [dask.delayed(_distinct)(part) for part in parts])
    table, *numbers = _numbered(evidence) if "seed" in job.options else (evidence,)
    meta = _table(job, empty, evidence._meta, summaries)
    own = {"summaries": summaries, "meta": meta, "enforce_metadata": False, "align_dataframes": False}
    lazy = table.map_partitions(_run, shared, *numbers, **own)
    if not isinstance(empty, Result):
        return lazy
    result = _frame_class()(lazy.expr)
    vars(result).update(unused=empty.unused, _asked=(job, evidence))
    return result


def _table(job: Job, result: Any, rows: Any, summaries: object) -> Any:
    import pandas as pd

    if not isinstance(result, Result):
        return pd.Series(np.asarray(result), rows.index, name=job.verb.__name__)
    return result.to_frame(summaries)


def _unknown(job: Job, evidence: Any) -> Report:
    import dask

    report: Report = {}
    if job.options.get("unknown") == "missing":
        # Nulls are checked, over whole columns, when the result is computed.
        job = Job(job.verb, job.model, job.options | {"missing": marks_of(job.options.get("missing"))})
        read, first = dask.delayed(job, traverse=False).unknown, 0
        for part, rows in dask.compute(*((read(x), dask.delayed(len)(x)) for x in evidence.to_delayed())):
            extend(report, part, first)
            first += rows
    return report


def _run(rows: Any, job: Job, number: Any = None, summaries: object = ()) -> Any:
    try:
        result = job.answer(rows, 0 if number is None else int(number.iloc[0]))
    except EvidenceError as error:
        if error.row is None:
            raise
        where = f"the row with index {rows.index[[error.row]].tolist()[0]!r}"  # a position would be the partition's
        raise EvidenceError(str(error).replace(f"row {error.row}", where, 1)) from None
    if isinstance(result, Result) and len(result.impossible) and sys.modules.get("distributed"):
        import distributed  # which waits, if another thread is still importing it

        with suppress(ValueError):  # not on a worker, so the caller has had the verb's own warning
            distributed.get_worker()
            distributed.warn(
                f"{len(result.impossible):,} of a partition's {len(rows):,} rows have probability zero in this model,"
                f" so they have no answer. Their index starts {rows.index[result.impossible[:12]].tolist()}.",
                ImpossibleEvidenceWarning,
            )
    return _table(job, result, rows, summaries)


def _numbered(evidence: Any) -> tuple[Any, Any]:
    """The table, and each partition's number. Dask's `partition_info` starts again at 0 in a selection of them."""
    import dask.dataframe as dd
    import pandas as pd

    evidence = evidence.optimize(fuse=False)  # which may merge partitions, so it must come first
    return evidence, dd.from_pandas(pd.Series(range(evidence.npartitions)), chunksize=1)


@cache
def _frame_class() -> type:
    import dask.dataframe as dd

    class LazyResult(dd.DataFrame):
        def to_frame(self, summaries: object = ()) -> Any:
            """The plain Dask DataFrame, so that code for other kinds of table works unchanged."""
            job, evidence = vars(self)["_asked"]
            return dd.DataFrame((_lazy(job, evidence, summaries) if summaries else self).expr)

        @cached_property
        def unknown(self) -> Report:
            """What `unknown="missing"` sets aside. This reads the table."""
            return _unknown(*vars(self)["_asked"])

    return LazyResult


def _check_rows_stand_alone(model: Any, options: Mapping[str, Any]) -> None:
    advice = "Call .compute() on the table first, or query each part yourself with map_partitions."
    if not isinstance(model, Network | InfluenceDiagram):
        raise QueryError(f"A Dask table needs a Bayesian or Markov network; got {type(model).__name__}. {advice}")
    for name in options.keys() & {"lengths", "sequence"}:
        raise QueryError(f"{name}= joins rows, which a Dask table may hold in different partitions. {advice}")
    for name in options.keys() & {"likelihoods", "log_likelihoods"}:
        given = options[name]
        lazy = isinstance(given, Mapping) and any(hasattr(weights, "__dask_graph__") for weights in given.values())
        if lazy or read_evidence(model._structure, None, **{name: given}).rows is not None:
            raise QueryError(f"With a Dask table, {name}= must be the same for every row, of shape (states,). {advice}")


def _entropy(seed: Any) -> list[int]:
    try:
        return np.random.default_rng(seed).integers(2**32, size=4).tolist()
    except (TypeError, ValueError) as error:
        raise QueryError(f"With a Dask table, seed={seed!r} must be a seed that NumPy takes: {error}") from None


def _doubtful_columns(job: Job, kinds: Any) -> list[Any]:
    """Those in which a null may be a state that pandas has lost, such as "None". Only a whole column can tell."""
    if job.options.get("missing") is not None:
        return []
    structure = job.model._structure
    matches = match_columns(structure, heeded(structure, list(kinds.index), job.options.get("ignore"))[0])
    numeric = {name for name, v in matches.items() if v in structure.intervals_of and kinds[name].kind in "iuf"}
    return [name for name, v in matches.items() if name not in numeric and lost_by_pandas(structure.states[v])]


def _distinct(rows: Any) -> list[Any]:
    return [rows[name].drop_duplicates() for name in rows]


def _with_nulls_checked(job: Job, parts: list[list[Any]]) -> Job:
    import pandas as pd

    for column in zip(*parts):
        try:
            encode(job.model, pd.concat(column).to_frame(), unknown=job.options.get("unknown", "error"))
        except EvidenceError as error:
            if error.row is None:  # a wrong cell is left to its partition, which knows the row
                raise
    return Job(job.verb, job.model, job.options | {"missing": DEFAULT_MARKS})
