"""Distributed averaging, in four variants."""

from protocols.averaging.agents import Averager, Flow, FlowUpdating, LastHeard, Paper, PushSum, Sums
from protocols.averaging.flows import Flows
from protocols.averaging.protocol import Average, Averaging

__all__ = [
    "Average",
    "Averager",
    "Averaging",
    "Flow",
    "FlowUpdating",
    "Flows",
    "LastHeard",
    "Paper",
    "PushSum",
    "Sums",
]
