"""Decentralised optimisers: the yardsticks that a new one is compared with."""

from protocols.optimisation.admm import ADMM, ADMMAgent
from protocols.optimisation.agent import Optimiser
from protocols.optimisation.choco import CHOCO, CHOCOAgent, Quantised, TopK
from protocols.optimisation.dgd import DGD, DGDAgent, TrimmingAgent
from protocols.optimisation.gradient_tracking import DIGingAgent, GradientTracking, NEXTAgent
from protocols.optimisation.liars import Liars
from protocols.optimisation.losses import Loss
from protocols.optimisation.problems import LeastSquares, Logistic
from protocols.optimisation.protocol import Optimisation
from protocols.optimisation.push_diging import PushDIGing, PushDIGingAgent

__all__ = [
    "ADMM",
    "CHOCO",
    "DGD",
    "ADMMAgent",
    "CHOCOAgent",
    "DGDAgent",
    "DIGingAgent",
    "GradientTracking",
    "LeastSquares",
    "Liars",
    "Logistic",
    "Loss",
    "NEXTAgent",
    "Optimisation",
    "Optimiser",
    "PushDIGing",
    "PushDIGingAgent",
    "Quantised",
    "TopK",
    "TrimmingAgent",
]
