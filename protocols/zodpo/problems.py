"""The shipped plants: a building's heating and cooling, and a relay that needs the network."""

from __future__ import annotations

import math
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

import netsim
from netsim import SettingError, under
from protocols.averaging.weights import numbers
from protocols.zodpo.plant import Forms, Plant, Structure, spectral_radius

# The building's constants: heat capacity, outdoor and wanted temperature, noise, and the price of an input.
_CAPACITY, _OUTDOORS, _SET_POINT, _NOISE, _PRICE = 200.0, 30.0, 22.0, 2.5, 0.01
_SMALL_BUILDING = {"radius": 0.2, "step_size": 1e-5, "cost_rounds": 300, "iterations": 10_000}
_LARGE_BUILDING = {"radius": 0.5, "step_size": 1e-5, "cost_rounds": 200, "iterations": 100_000}
_MAX_AGENTS = 2_000_000


class Problem(netsim.Settings):
    """Something that makes a plant, and may bring a network, a slot and ZODPO's settings with it."""

    def plant(self, topology: netsim.Topology, slot: float) -> Plant:
        raise NotImplementedError

    def default_topology(self) -> netsim.Topology | None:
        return None

    def default_slot(self) -> float:
        return 0.1

    def tuning(self, agents: int) -> dict[str, float]:
        return {"sphere_rounds": 50, "cost_rounds": 300, "iterations": 10_000}


def building(zones: int) -> netsim.Topology:
    """Floors of 2×2 zones, numbered up each corner in turn."""
    corners = np.arange(zones).reshape(4, -1)
    walls = corners[[0, 0, 1, 2]], corners[[1, 2, 3, 3]]
    ceilings = corners[:, :-1], corners[:, 1:]
    edges = [np.stack(sides, axis=-1).reshape(-1, 2) for sides in (walls, ceilings)]
    return netsim.Topology(zones, np.concatenate(edges))


def _safe_period(walls: netsim.Topology) -> float:
    """The longest sampling period, up to a minute, at which no zone can overshoot its surroundings."""
    period = min(60.0, _CAPACITY / (1 + int(walls.degrees.max())))
    return float(math.floor(period)) or period


class HVAC(Problem):
    """x⁺ = x + (Δ/200)·(−(I + L)x + u + 30 + heat) + (2.5·√Δ/200)·w, where Δ is the slot and L the walls.

    Zone i pays (xᵢ − 22)² + 0.01·uᵢ² and acts with uᵢ = kᵢxᵢ + bᵢ. With neither `zones` nor `floor_plan`, the
    network's links are the walls.
    """

    kind: Literal["hvac"] = "hvac"
    zones: int | None = Field(default=None, ge=4, le=_MAX_AGENTS, multiple_of=4)
    floor_plan: Any = None
    """A graph whose edges are shared walls: a topology file, a networkx graph or a Topology."""
    heat: Any = None
    """π, the heat from people and machines: a number, or one for each zone."""

    @field_validator("floor_plan")
    @classmethod
    def _file(cls, given: Any) -> Any:
        return Path(given) if isinstance(given, str) else given

    @cached_property
    def walls(self) -> netsim.Topology | None:
        if self.zones is not None and self.floor_plan is not None:
            raise netsim.InputError("give zones or a floor_plan, not both")
        if self.floor_plan is not None:
            with under("floor_plan"):
                return netsim.Network(self.floor_plan).topology.two_way()
        return None if self.zones is None else building(self.zones)

    def default_topology(self) -> netsim.Topology:
        return self.walls or building(4)

    def default_slot(self) -> float:
        return _safe_period(self.default_topology())

    def tuning(self, agents: int) -> dict[str, float]:
        tuning = {"sphere_rounds": 50} | (_SMALL_BUILDING if agents <= 4 else _LARGE_BUILDING)
        # A step's noise grows with the number of gains.
        tuning["step_size"] *= min(1, 20 / agents)
        if self.heat is None and agents >= 4:
            tuning["cost_cap"] = 5600 if agents == 4 else 4100
        return tuning

    def plant(self, topology: netsim.Topology, slot: float) -> Plant:
        from scipy.sparse import diags_array, eye_array

        walls = self.walls or topology.two_way()
        zones, rate = walls.nodes, slot / _CAPACITY
        with under("heat"):
            heat = numbers(([1, 2, 3, 4] if zones == 4 else 1) if self.heat is None else self.heat)
            if heat.shape not in ((), (zones,)):
                raise netsim.InputError(f"should be a number, or {zones} numbers, one for each zone")
        identity, own = eye_array(zones, format="csr"), [[zone] for zone in range(zones)]
        leaks = (diags_array(1.0 + walls.degrees) - walls.adjacency()).tocsr()
        plant = Plant(
            A=identity - rate * leaks,
            B=rate * identity,
            Q=Forms.own(zones, 1.0),
            R=Forms.own(zones, _PRICE),
            noise=(_NOISE / _CAPACITY) ** 2 * slot * identity,
            drift=rate * (_OUTDOORS + heat) * np.ones(zones),
            target=np.full(zones, _SET_POINT),
            x0=np.full(zones, _OUTDOORS),
            structure=Structure.of(own, own, zones),
            start=np.zeros(2 * zones),
        )
        if plant.is_stable(plant.start) is False:
            longest = 2 * _CAPACITY / (spectral_radius(leaks) or 1 + 2 * walls.degrees.max())
            raise netsim.InputError(
                f"a slot is the building's sampling period, and {slot:g} s makes this one unstable. "
                f"Use a slot below {longest:.4g} s, such as {_safe_period(walls):g} s"
            )
        return plant


class Relay(Problem):
    """xᵢ⁺ = 0.9·xᵢ + uᵢ₋₁ + wᵢ on a ring. Agent i pays xᵢ² + 0.1·uᵢ², but uᵢ = kᵢ·xᵢ₊₁ helps the next."""

    kind: Literal["relay"] = "relay"
    agents: int | None = Field(default=None, ge=2, le=_MAX_AGENTS)
    """By default, as many as the network has nodes."""

    def default_topology(self) -> netsim.Topology:
        count = self.agents or 4
        # Two agents share one link.
        each = np.arange(count if count > 2 else 1)
        return netsim.Topology(count, np.column_stack([each, (each + 1) % count]))

    def tuning(self, agents: int) -> dict[str, float]:
        return {
            "radius": 0.1,
            "step_size": 1e-4 * min(1, 4 / agents),
            "cost_cap": 150,
            "sphere_rounds": 20,
            "cost_rounds": 100,
            "iterations": 10_000,
        }

    def plant(self, topology: netsim.Topology, slot: float) -> Plant:
        from scipy.sparse import eye_array

        count = topology.nodes
        if self.agents not in (None, count):
            raise SettingError(("agents",), f"this is {self.agents}, but the network has {count} nodes")
        identity, each = eye_array(count, format="csr"), np.arange(count)
        return Plant(
            A=0.9 * identity,
            B=identity[(each - 1) % count],
            Q=Forms.own(count, 1.0),
            R=Forms.own(count, 0.1),
            noise=identity,
            drift=np.zeros(count),
            target=np.zeros(count),
            x0=np.zeros(count),
            structure=Structure(each, (each + 1) % count, np.arange(count + 1)),
            start=np.full(count, -0.15),
        )
