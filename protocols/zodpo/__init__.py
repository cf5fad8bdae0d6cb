"""Zero-order distributed policy optimisation for linear quadratic control, and its two subroutines."""

from protocols.zodpo.agents import CostEstimator, Learner, SphereSampler
from protocols.zodpo.descent import BaselineDescent, Descent, Tuning
from protocols.zodpo.episodes import EpisodicWorld
from protocols.zodpo.own_plants import PlantArrays, PlantFile
from protocols.zodpo.problems import HVAC, Relay
from protocols.zodpo.protocol import ZODPO
from protocols.zodpo.subroutines import GlobalCostEst, SampleUSphere
from protocols.zodpo.world import PlantWorld

__all__ = [
    "HVAC",
    "ZODPO",
    "BaselineDescent",
    "CostEstimator",
    "Descent",
    "EpisodicWorld",
    "GlobalCostEst",
    "Learner",
    "PlantArrays",
    "PlantFile",
    "PlantWorld",
    "Relay",
    "SampleUSphere",
    "SphereSampler",
    "Tuning",
]
