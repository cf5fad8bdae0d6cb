"""QD-learning (Kar, Moura and Poor): agents learn one MDP, each seeing only its own cost."""

from protocols.qd.agents import Entry, LastHeardAgent, Learner, PaperAgent, QTable, Sample
from protocols.qd.protocol import QDLearning
from protocols.qd.world import MDPWorld

__all__ = ["Entry", "LastHeardAgent", "Learner", "MDPWorld", "PaperAgent", "QDLearning", "QTable", "Sample"]
