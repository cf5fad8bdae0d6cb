"""Clocks that disagree: each node's runs at its own rate, from its own offset."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from netsim.core import random
from netsim.core.arrays import floats
from netsim.core.errors import InputError
from netsim.core.time import MAX_SECONDS, NodeClocks, check_seconds
from netsim.core.units import Seconds
from netsim.network.topology import Floats, NodeRef, Topology


@dataclass(frozen=True, kw_only=True)
class Clocks:
    """At time t a node's clock shows `offset + rate * t`.

    `rate` and `offset` are one value for all, a list with one for each node, or a dict for some nodes. Each
    run also multiplies each rate by a draw within 1 ± `drift`, and adds one up to `skew` to each offset.
    """

    rate: float | Sequence[float] | Mapping[NodeRef, float] = 1.0
    offset: Seconds | Sequence[Seconds] | Mapping[NodeRef, Seconds] = 0.0
    drift: float = 0.0
    skew: Seconds = 0.0

    def __post_init__(self) -> None:
        if not _is_number(self.drift) or not 0 <= self.drift < 1:
            raise InputError(f"drift is a share from 0 to below 1, such as 1e-4, not {self.drift!r}")
        check_seconds("skew", self.skew)

    def given(self, topology: Topology) -> tuple[Floats, Floats]:
        """Each node's rate and offset, before any draw."""
        rates, offsets = (
            _by_node("rate", self.rate, 1.0, topology),
            _by_node("offset", self.offset, 0.0, topology),
        )
        if rates.min() <= 0:
            raise InputError(f"a clock's rate must be above 0, and is 1 if it is right, not {rates.min():g}")
        if abs(offsets).max() > MAX_SECONDS:
            raise InputError(f"a clock's offset is beyond the limit of {MAX_SECONDS:g} s (145 years)")
        return rates, offsets

    def start(self, topology: Topology, key: int) -> NodeClocks:
        rates, offsets = self.given(topology)
        random.fill(draws := np.empty(2 * topology.nodes), random.UNIFORM, key, 0)
        rates *= 1 + self.drift * (2 * draws[::2] - 1)
        return NodeClocks(floats(rates), floats(offsets + self.skew * draws[1::2]))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _by_node(name: str, given: Any, default: float, topology: Topology) -> Floats:
    if isinstance(given, Mapping):
        nodes: Any = [topology.index(node) for node in given]
        values = list(given.values())
    elif isinstance(given, list | tuple | np.ndarray):
        nodes, values = slice(None), list(given)
        if len(values) != topology.nodes:
            raise InputError(f"clocks has {len(values)} values of {name}, for {topology.nodes} nodes")
    else:
        nodes, values = slice(None), [given]
    for value in values:
        if not _is_number(value):
            raise InputError(f"a clock's {name} must be a finite number, not {value!r:.80}")
    table = np.full(topology.nodes, default)
    table[nodes] = values
    return table
