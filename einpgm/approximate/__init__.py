"""Approximate answers for models that are too large for exact ones. Each says how wrong it may be."""

from einpgm.approximate.results import (
    Assignment,
    ConvergenceWarning,
    Distribution,
    LogPartition,
    Marginals,
    Samples,
)
from einpgm.approximate.verbs import log_partition, map_query, marginals, sample

__all__ = [
    "Assignment",
    "ConvergenceWarning",
    "Distribution",
    "LogPartition",
    "Marginals",
    "Samples",
    "log_partition",
    "map_query",
    "marginals",
    "sample",
]
