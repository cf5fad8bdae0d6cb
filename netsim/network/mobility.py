"""Nodes that move. Two are linked for a slot if they are within radio range as it starts."""

from __future__ import annotations

import math
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.arrays import filled, floats, ints
from netsim.core.errors import InputError
from netsim.core.hints import out_of_line
from netsim.core.random import subkeys, uniform
from netsim.core.time import check_seconds
from netsim.core.units import Seconds
from netsim.network.changing import ChangingGraph, GraphSequence, Order
from netsim.network.generators import complete
from netsim.network.model import Scope, check_count, check_form, check_number
from netsim.network.topology import Floats, Topology

_SAMPLED_PAIRS = 100_000
_MOST_CROSSINGS_IN_A_SLOT = 1000


class Tracks(GraphSequence):
    """Known `positions`, as moments × nodes × coordinates, or that array in an .npz or .mat file.

    Moments are `every` apart, by default one slot. A node whose position is NaN is out of everyone's range.
    """

    def __init__(
        self,
        positions: Any = None,
        *,
        radio_range: float,
        file: Path | None = None,
        every: Seconds | None = None,
        order: Order = "once",
    ) -> None:
        from scipy.spatial import KDTree

        check_form("tracks", {"positions": positions, "file": file}, ("positions",), ("file",))
        # A study varies a model by making it again from these.
        self.positions, self.file, self.order = positions, file, order
        self.radio_range, parts = check_number("radio_range", radio_range), []
        for places in (moments := _checked_positions(positions, file)):
            placed = np.flatnonzero(np.isfinite(places).all(axis=1))
            parts.append(placed[KDTree(places[placed]).query_pairs(radio_range, output_type="ndarray")])
        self._list(list(map(str, range(moments.shape[1]))), parts, [False] * len(parts), every, order)

    def start(self, scope: Scope) -> None:
        if len(self.names) < (nodes := scope.topology.nodes):
            raise InputError(f"there are positions for {len(self.names):,} of the topology's {nodes:,} nodes")
        super().start(scope)


def _checked_positions(positions: Any, file: Path | None) -> Floats:
    if file is not None:
        from netsim.network.readers import read_arrays

        if "positions" not in (arrays := read_arrays(file)):
            raise InputError(f"{file} should hold an array named positions, but holds {', '.join(arrays)}")
        positions = arrays["positions"]
    try:
        moments = np.asarray(positions, dtype=float)
    except (TypeError, ValueError):
        raise InputError("positions must be a rectangular array of numbers") from None
    if moments.ndim != 3 or not moments.size or moments.shape[2] > 3:
        raise InputError(f"positions must be moments × nodes × 1 to 3 coordinates, not {moments.shape}")
    return moments


class _Law(NamedTuple):
    width: float
    height: float
    slowest: float
    fastest: float
    pause: float

    def mean_travel_time(self) -> float:
        a, b, d = self.width, self.height, math.hypot(self.width, self.height)
        # The mean distance between two points of a rectangle.
        logs = b * b / a * math.asinh(a / b) + a * a / b * math.asinh(b / a)
        distance = (3 * d - a * a / (a + d) - b * b / (b + d)) / 15 + logs / 6
        spread = self.fastest - self.slowest
        return distance * (math.log1p(spread / self.slowest) / spread if spread else 1 / self.slowest)

    def under_way(self, count: int, random: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """Nodes as a long run finds them: where they are, their waypoints, and the time until they arrive.

        A moment is likelier to fall in a long or a slow leg (Navidi and Camp, 2004).
        """
        area, legs = np.array([self.width, self.height]), np.zeros((0, 2, 2))
        while len(legs) < count:
            tried = random.random((3 * count, 2, 2)) * area
            lengths = np.linalg.norm(tried[:, 1] - tried[:, 0], axis=1)
            legs = np.concatenate([legs, tried[random.random(len(tried)) * math.hypot(*area) < lengths]])
        goals, done = legs[:count, 1], random.random(count)
        places = legs[:count, 0] + done[:, None] * (goals - legs[:count, 0])
        speeds = self.slowest * (self.fastest / self.slowest) ** random.random(count)
        arrivals = np.linalg.norm(goals - places, axis=1) / speeds
        rests = random.random(count) * (self.pause + self.mean_travel_time()) < self.pause
        places[rests] = goals[rests] = random.random((rests.sum(), 2)) * area
        return places, goals, np.where(rests, -done * self.pause, arrivals)


@lru_cache(maxsize=64)
def _out_of_range(law: _Law, radio_range: float) -> float:
    places = law.under_way(2 * _SAMPLED_PAIRS, np.random.default_rng(0))[0]
    return float((np.linalg.norm(places[::2] - places[1::2], axis=1) > radio_range).mean())


def _two_numbers(name: str, given: Any) -> tuple[float, float]:
    values = list(given) if isinstance(given, tuple | list | np.ndarray) else [given, given]
    if len(values) != 2:
        raise InputError(f"{name} is one number or two, not {given!r:.60}")
    return check_number(name, values[0]), check_number(name, values[1])


class RandomWaypoint(ChangingGraph):
    """Each node heads straight for a random point of the `area`, waits there for `pause`, and goes on.

    `area` is a side, or a width and a height. `speed`, in the same unit a second, is one number or the bounds
    of each leg's. Runs start from the stationary law, and each seed and replication moves differently.
    """

    def __init__(
        self,
        nodes: int | None = None,
        *,
        radio_range: float,
        speed: float | tuple[float, float],
        area: float | tuple[float, float] = 1.0,
        pause: Seconds = 0.0,
    ) -> None:
        self.nodes = None if nodes is None else check_count("nodes", nodes, 1)
        self.radio_range, self.pause = check_number("radio_range", radio_range), check_seconds("pause", pause)
        self.speed, self.area = speed, area
        self.width, self.height = _two_numbers("area", area)
        self.slowest, self.fastest = sorted(_two_numbers("speed", speed))

    def _law(self) -> _Law:
        return _Law(self.width, self.height, self.slowest, self.fastest, self.pause)

    def union(self) -> Topology:
        if self.nodes is None:
            raise InputError("give random-waypoint its number of nodes, or the network a topology")
        return complete(nodes=self.nodes)

    def start(self, scope: Scope) -> None:
        topology, nodes = scope.topology, scope.topology.nodes
        if self.nodes not in (None, nodes):
            raise InputError(f"random-waypoint has {self.nodes:,} nodes, but the topology has {nodes:,}")
        if (self._law().mean_travel_time() + self.pause) * _MOST_CROSSINGS_IN_A_SLOT < scope.slot:
            raise InputError(
                f"at this speed a node would cross the area over {_MOST_CROSSINGS_IN_A_SLOT:,} times in a "
                "slot. Give speed, area and radio_range in one unit of length"
            )
        self.slot, self.reach = float(scope.slot), self.radio_range**2
        # Both ends in one word, since a complete graph's tables outgrow the processor's cache.
        self.pairs = ints(topology.sources[scope.arcs] << 32 | topology.targets[scope.arcs])
        self.keys, self.legs = subkeys(scope.key, np.arange(nodes)), filled(nodes)
        places, goals, arrivals = self._law().under_way(nodes, np.random.default_rng(scope.key))
        self.from_x, self.from_y = map(floats, places.T)
        self.to_x, self.to_y = map(floats, goals.T)
        self.departures, self.arrivals = floats(np.minimum(arrivals, 0)), floats(arrivals)
        self.x, self.y = map(floats, places.T)
        self.known = 0

    def draw(self, arc: int, step: int, key: int) -> bool:
        if step != self.known:
            self.move_on(step)
        one, other = self.pairs[arc] >> 32, self.pairs[arc] & 0xFFFFFFFF
        across, along = self.x[one] - self.x[other], self.y[one] - self.y[other]
        return across * across + along * along > self.reach

    @out_of_line
    def move_on(self, step: int) -> None:
        self.known, now = step, step * self.slot
        for node in range(len(self.x)):
            while now >= self.arrivals[node] + self.pause:
                self.set_off(node)
            done = 1.0
            if now < self.arrivals[node]:
                done = (now - self.departures[node]) / (self.arrivals[node] - self.departures[node])
            self.x[node] = self.from_x[node] + done * (self.to_x[node] - self.from_x[node])
            self.y[node] = self.from_y[node] + done * (self.to_y[node] - self.from_y[node])

    def set_off(self, node: int) -> None:
        key, leg = self.keys[node], self.legs[node]
        self.legs[node] = leg + 1
        self.from_x[node], self.from_y[node] = self.to_x[node], self.to_y[node]
        self.to_x[node], self.to_y[node] = uniform(key, leg) * self.width, uniform(key, leg, 1) * self.height
        across, along = self.to_x[node] - self.from_x[node], self.to_y[node] - self.from_y[node]
        speed = self.slowest + uniform(key, leg, 2) * (self.fastest - self.slowest)
        self.departures[node] = self.arrivals[node] + self.pause
        self.arrivals[node] = self.departures[node] + math.sqrt(across * across + along * along) / speed

    def probability(self, scope: Scope) -> ArrayLike:
        """From a sample of the stationary law, so too rough for theory."""
        return _out_of_range(self._law(), self.radio_range)
