"""QD-learning (Kar, Moura and Poor): agents learn one MDP, each seeing only its own cost."""

from protocols.qd.agents import (
    CostFlow,
    Entry,
    LastHeardAgent,
    Learner,
    PaperAgent,
    QTable,
    Sample,
    TrackingAgent,
)
from protocols.qd.protocol import QDLearning
from protocols.qd.steps import Steps
from protocols.qd.world import MDPWorld

__all__ = [
    "CostFlow",
    "Entry",
    "LastHeardAgent",
    "Learner",
    "MDPWorld",
    "PaperAgent",
    "QDLearning",
    "QTable",
    "Sample",
    "Steps",
    "TrackingAgent",
]
