"""Models: immutable tables over named variables."""

from einpgm.labels.cells import Label
from einpgm.model.dynamic import Dynamic, DynamicMarkovNetwork, DynamicNetwork, previous
from einpgm.model.gates import AtLeast, Deterministic, Parity
from einpgm.model.gaussians import Gaussian
from einpgm.model.intervals import Intervals
from einpgm.model.matrices import state_space
from einpgm.model.networks import BayesianNetwork, MarkovNetwork, Model, Network
from einpgm.model.nodes import Node
from einpgm.model.noisy import NoisyMax, NoisyOr
from einpgm.model.structure import Structure
from einpgm.model.tables import CPT, Factor

__all__ = [
    "CPT",
    "AtLeast",
    "BayesianNetwork",
    "Deterministic",
    "Dynamic",
    "DynamicMarkovNetwork",
    "DynamicNetwork",
    "Factor",
    "Gaussian",
    "Intervals",
    "Label",
    "MarkovNetwork",
    "Model",
    "Network",
    "Node",
    "NoisyMax",
    "NoisyOr",
    "Parity",
    "Structure",
    "previous",
    "state_space",
]
