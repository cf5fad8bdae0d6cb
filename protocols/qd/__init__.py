"""QD-learning (Kar, Moura and Poor): agents learn one MDP, each seeing only its own cost."""

from protocols.qd.protocol import QDLearning

__all__ = ["QDLearning"]
