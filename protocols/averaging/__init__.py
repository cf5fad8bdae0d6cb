"""Distributed averaging, in four variants."""

from protocols.averaging.agents import Averager, Flow, FlowUpdating, LastHeard, Paper, PushSum, Sums
from protocols.averaging.protocol import Average, Averaging

__all__ = [
    "Average",
    "Averager",
    "Averaging",
    "Flow",
    "FlowUpdating",
    "LastHeard",
    "Paper",
    "PushSum",
    "Sums",
]
