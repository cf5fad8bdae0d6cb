"""Scenario files: reading them, checking them, and building what they describe."""

from netsim.scenario.loading import load
from netsim.scenario.registry import protocol_class, protocol_names, shipped
from netsim.scenario.scenario import Scenario

__all__ = ["Scenario", "load", "protocol_class", "protocol_names", "shipped"]
