"""The Python twin of `netsim inspect`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError
from netsim.network.network import Network
from netsim.network.readers import read_named
from netsim.network.statistics import delay_quantile
from netsim.network.survey import survey
from netsim.scenario.loading import load
from netsim.scenario.scenario import Scenario

_QUANTILES = {"p5": 0.05, "median": 0.5, "p95": 0.95, "p99": 0.99}


def network_of(source: Any, overrides: Mapping[str, Any] | None) -> tuple[Network, float]:
    """The network, and the slot, of a scenario, a Network, or anything that Network takes as a topology."""
    if isinstance(source, str | Path):
        path = Path(source)
        if path.suffix.lower() in (".toml", ".py") or (
            len(path.parts) == 1 and not path.suffix and not path.is_file()
        ):
            source, overrides = load(source, overrides), None
        elif overrides and overrides.keys() == {"directed"} and isinstance(overrides["directed"], bool):
            source, overrides = read_named(source, overrides["directed"]), None
    if overrides:
        raise InputError("settings can be changed in a scenario only, and this is a topology")
    if isinstance(source, Scenario):
        return source.network, source.slot
    return source if isinstance(source, Network) else Network(source), 1e-3


def describe(network: Network, slot: float) -> dict[str, Any]:
    facts = survey(network.topology)
    delays = network.stacks(slot)["delay"]
    quantiles = {name: delay_quantile(delays, share) for name, share in _QUANTILES.items() if delays.model()}
    facts["delay"] = quantiles or None
    facts["notes"] = list(dict.fromkeys(facts.pop("notes") + network.notes()))
    if network.changing_graphs():
        facts["notes"].append("The graph changes. These facts are of all the links that it may ever have.")
    return facts


def inspect(source: Any, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Size, components, bridges, degrees, λ₂ and the quantiles of one-way delay in seconds."""
    return describe(*network_of(source, overrides))
