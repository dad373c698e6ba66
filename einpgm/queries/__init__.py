"""The public verbs and their results."""

from einpgm.queries.compiling import Compiled, compile
from einpgm.queries.decoding import map_query, sample, top_k
from einpgm.queries.explaining import Plan, explain
from einpgm.queries.forecasts import filtering, forecast
from einpgm.queries.results import Distribution, Marginals, Moments
from einpgm.queries.states import Assignment, Samples
from einpgm.queries.verbs import joints, log_evidence, log_partition, marginals, query

__all__ = [
    "Assignment",
    "Compiled",
    "Distribution",
    "Marginals",
    "Moments",
    "Plan",
    "Samples",
    "compile",
    "explain",
    "filtering",
    "forecast",
    "joints",
    "log_evidence",
    "log_partition",
    "map_query",
    "marginals",
    "query",
    "sample",
    "top_k",
]
