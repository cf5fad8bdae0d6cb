"""Zero-order distributed policy optimisation for linear quadratic control, and its two subroutines."""

from protocols.zodpo.own_plants import PlantArrays, PlantFile
from protocols.zodpo.problems import HVAC, Relay
from protocols.zodpo.protocol import ZODPO
from protocols.zodpo.subroutines import GlobalCostEst, SampleUSphere

__all__ = ["HVAC", "ZODPO", "GlobalCostEst", "PlantArrays", "PlantFile", "Relay", "SampleUSphere"]
