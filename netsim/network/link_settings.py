"""The models that are given to some links, and the arcs that they go on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from netsim.core.errors import InputError
from netsim.network.chances import IID
from netsim.network.layers import NOTHING, AnyOf
from netsim.network.model import Chance, Delay, LinkModel
from netsim.network.queues import Bandwidth, InOrder
from netsim.network.topology import Ints, NodeRef, Topology

Chances = Chance | Sequence[Chance]
Assignment = tuple[str, Ints, LinkModel | None]

_EXAMPLES = {"delay": "Constant(0.02)", "bandwidth": "Bandwidth(1e6)", "crashes": "Crashes(0.1, mean_down=5)"}


def checked_model(role: str, model: Any) -> Any:
    if isinstance(model, list | tuple) and model and role in Chance.roles:
        return reduce(AnyOf, [checked_model(role, part) for part in model])
    if not isinstance(model, LinkModel):
        example = _EXAMPLES.get(role, "IID(0.1)")
        raise InputError(f"{role} must be a model such as netsim.{example}, not {model!r}")
    if role not in model.roles:
        raise InputError(f"{type(model).__name__} is a model of {' or '.join(model.roles)}, not of {role}")
    return model


@dataclass(frozen=True, kw_only=True)
class LinkSettings:
    """Models for some links. None leaves a setting as it is; a list of chances means any of them."""

    failure: Chances | None = None
    loss: Chances | None = None
    duplicate: Chances | None = None
    delay: Delay | None = None
    bandwidth: Bandwidth | None = None
    in_order: bool | None = None

    def assign(self, topology: Topology, arcs: Ints) -> list[Assignment]:
        given = {role: value for role in NOTHING if (value := getattr(self, role)) is not None}
        models = {role: checked_model(role, value) for role, value in given.items() if role != "in_order"}
        if self.in_order is not None:
            models["in_order"] = InOrder() if self.in_order else None
        if not models and type(self) is not LinkSettings:
            raise InputError("this needs a setting, such as loss or delay")
        one_way = len(arcs) < topology.arcs and not np.isin(topology.reverse[arcs], arcs).all()
        if "failure" in models and one_way:
            raise InputError("failure takes a link down both ways, so it cannot be set one way; use loss")
        return [(role, arcs, model) for role, model in models.items()]


def measured_losses(topology: Topology, settings: list[Assignment], first: int = 0) -> list[Assignment]:
    """Where a delay of `settings[first:]` was measured with a loss, that loss is added to the arc's own."""
    delays = {n: model for n, (_, _, model) in enumerate(settings[first:], first) if isinstance(model, Delay)}
    measured = {number: IID(loss) for number, delay in delays.items() if (loss := delay.implied_loss())}
    if not measured:
        return []
    in_force = {role: np.full(topology.arcs, -1) for role in ("delay", "loss")}
    for number, (role, arcs, _) in enumerate(settings):
        if role in in_force:
            in_force[role][arcs] = number
    losses: list[Assignment] = []
    for number, model in measured.items():
        arcs = settings[number][1][in_force["delay"][settings[number][1]] == number]
        for other in np.unique(beneath := in_force["loss"][arcs]).tolist():
            given: Any = settings[other][2]
            losses.append(("loss", arcs[beneath == other], model if other < 0 else AnyOf(given, model)))
    return losses


def arcs_between(topology: Topology, pairs: Sequence[tuple[NodeRef, NodeRef]], one_way: bool) -> Ints:
    if any(isinstance(pair, str) or np.shape(np.array(pair, dtype=object)) != (2,) for pair in pairs):
        raise InputError(f"links are pairs of nodes, such as [(0, 1)], not {pairs!r}")
    find = topology.arc if one_way else topology.link
    arcs = np.array([find(*pair) for pair in pairs], dtype=np.int64)
    return np.unique(arcs if one_way else np.concatenate([arcs, topology.reverse[arcs]]))


@dataclass(frozen=True)
class Link(LinkSettings):
    """Settings for the link between two nodes or, with `one_way`, from `source` to `target` only."""

    source: NodeRef
    target: NodeRef
    one_way: bool = False
