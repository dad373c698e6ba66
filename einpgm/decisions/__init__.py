"""What to do, and what would have been."""

from einpgm.decisions.counterfactuals import counterfactual
from einpgm.decisions.results import ExpectedUtility, Gains, Policy, Solution
from einpgm.decisions.verbs import expected_utility, solve, value_of_information

__all__ = [
    "ExpectedUtility",
    "Gains",
    "Policy",
    "Solution",
    "counterfactual",
    "expected_utility",
    "solve",
    "value_of_information",
]
