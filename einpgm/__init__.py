"""Fast inference on Bayesian networks, Markov networks and influence diagrams."""

from einpgm import pytrees as _pytrees
from einpgm import stored as _stored
from einpgm.errors import (
    EinpgmError,
    EvidenceError,
    FormatError,
    ImpossibleEvidenceError,
    ImpossibleEvidenceWarning,
    ModelError,
    QueryError,
    TooLargeError,
)
from einpgm.evidence import Codes, encode
from einpgm.formats import example, read, read_evidence, read_query, write
from einpgm.model import (
    CPT,
    AtLeast,
    BayesianNetwork,
    Deterministic,
    DynamicMarkovNetwork,
    DynamicNetwork,
    Factor,
    Gaussian,
    Intervals,
    MarkovNetwork,
    NoisyMax,
    NoisyOr,
    Parity,
    previous,
    state_space,
)
from einpgm.model.decisions import Decision, InfluenceDiagram, Utility
from einpgm.planning import OrderSearch
from einpgm.queries import (
    Assignment,
    Compiled,
    Distribution,
    Marginals,
    Moments,
    Plan,
    Samples,
    compile,
    explain,
    filtering,
    forecast,
    joints,
    log_evidence,
    log_partition,
    map_query,
    marginals,
    query,
    sample,
    top_k,
)
lazy import einpgm.approximate as approximate
lazy import einpgm.graph as graph

# These load on first use, since they import large libraries or are rarely needed.
lazy from einpgm.analysis import (
    conflict,
    credible_interval,
    impact,
    impute,
    intervene,
    join,
    mutual_information,
    sensitivity,
)
lazy from einpgm.case_files import read_table
lazy from einpgm.converters import from_pgmpy, from_pyagrum, to_networkx, to_pgmpy, to_pyagrum
lazy from einpgm.decisions import counterfactual, expected_utility, solve, value_of_information
lazy from einpgm.learning import fit, learn_structure, score, update
lazy from einpgm.learning.classifier import Classifier
lazy from einpgm.plotting import draw, draw_junction_tree

_pytrees.register_when_possible()
_stored.register()

__version__ = "0.3.0"

__all__ = [
    "CPT",
    "Assignment",
    "AtLeast",
    "BayesianNetwork",
    "Codes",
    "Compiled",
    "Decision",
    "Deterministic",
    "Distribution",
    "DynamicMarkovNetwork",
    "DynamicNetwork",
    "EinpgmError",
    "EvidenceError",
    "Factor",
    "FormatError",
    "Gaussian",
    "ImpossibleEvidenceError",
    "ImpossibleEvidenceWarning",
    "InfluenceDiagram",
    "Intervals",
    "Marginals",
    "MarkovNetwork",
    "ModelError",
    "Moments",
    "NoisyMax",
    "NoisyOr",
    "OrderSearch",
    "Parity",
    "Plan",
    "QueryError",
    "Samples",
    "TooLargeError",
    "Utility",
    "compile",
    "encode",
    "example",
    "explain",
    "filtering",
    "forecast",
    "joints",
    "log_evidence",
    "log_partition",
    "map_query",
    "marginals",
    "previous",
    "query",
    "read",
    "read_evidence",
    "read_query",
    "sample",
    "state_space",
    "top_k",
    "write",
]
