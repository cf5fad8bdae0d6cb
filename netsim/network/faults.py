"""Scripted faults. Each starts `at` a time and lasts `until` another, or to the end of the run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from netsim.core.errors import InputError
from netsim.core.time import check_seconds, nanoseconds
from netsim.core.units import Seconds
from netsim.core.words import in_order, listed
from netsim.network.chances import forgets
from netsim.network.layers import Stack
from netsim.network.link_settings import LinkSettings, arcs_between
from netsim.network.model import LinkModel
from netsim.network.network import Network
from netsim.network.topology import Ints, NodeRef, Topology


class Effect(NamedTuple):
    """What a fault does to its targets as it begins, and to some or all of them as it ends."""

    begin: Callable[[Ints], None]
    end: Callable[[Ints], None]


class Stage(Protocol):
    """What a run lets its faults do."""

    network: Network

    def cutting(self) -> Effect: ...
    def crashing(self, forgets: bool) -> Effect: ...
    def pausing(self) -> Effect: ...
    def add_layer(self, role: str, arcs: Ints, model: LinkModel | None) -> tuple[Stack, int]: ...


def _as_list(given: Any, depth: int) -> Any:
    """Collections as lists, so that a set has one order and an iterator serves more than one run."""
    if not depth or isinstance(given, str) or not isinstance(given, Iterable):
        return given
    items = [_as_list(item, depth - 1) for item in given]
    return in_order(items) if isinstance(given, set | frozenset) else items


def _listed_links(pairs: Sequence[tuple[NodeRef, NodeRef]], one_way: bool) -> str:
    return listed([f"{a}{'→' if one_way else '–'}{b}" for a, b in pairs])


@dataclass(frozen=True, kw_only=True)
class Fault:
    kind: ClassVar[str] = "fault"
    """As a scenario file names it."""
    acts_on_nodes: ClassVar[bool] = False

    at: Seconds = 0.0
    until: Seconds | None = None

    def __post_init__(self) -> None:
        start = nanoseconds(check_seconds("at", self.at))
        if self.until is not None and nanoseconds(check_seconds("until", self.until)) <= start:
            raise InputError(f"until ({self.until:g} s) must come after at ({self.at:g} s)")
        for name, depth in (("links", 1), ("nodes", 1), ("groups", 2)):
            if hasattr(self, name):
                object.__setattr__(self, name, _as_list(getattr(self, name), depth))

    def targets(self, topology: Topology) -> Ints:
        """The arcs that the fault acts on or, if it `acts_on_nodes`, those."""
        raise NotImplementedError

    def prepare(self, stage: Stage, targets: Ints) -> Effect:
        """Get one run ready for the fault, before its time has come."""
        raise NotImplementedError

    def named(self) -> list[NodeRef]:
        """The nodes, as they were given."""
        groups = getattr(self, "links", None) or getattr(self, "groups", None) or [getattr(self, "nodes", ())]
        return [node for group in groups for node in group]


@dataclass(frozen=True)
class Cut(Fault):
    """Links that carry nothing, both ways or, with `one_way`, from the first node of each pair."""

    kind = "cut"
    links: Sequence[tuple[NodeRef, NodeRef]]
    one_way: bool = False

    def targets(self, topology: Topology) -> Ints:
        return arcs_between(topology, self.links, self.one_way)

    def prepare(self, stage: Stage, targets: Ints) -> Effect:
        return stage.cutting()

    def __str__(self) -> str:
        return f"cut {_listed_links(self.links, self.one_way)}"


@dataclass(frozen=True)
class Partition(Fault):
    """Groups of nodes that cannot reach one another. The nodes left out form one more group, the last.

    With `one_way`, a group cannot send to those after it, but still hears from them.
    """

    kind = "partition"
    groups: Sequence[Sequence[NodeRef]]
    one_way: bool = False

    def targets(self, topology: Topology) -> Ints:
        side = np.zeros(topology.nodes, dtype=int)
        for number, group in enumerate(self.groups, start=1):
            if not isinstance(group, list):
                raise InputError(f"each group of a partition is a list of nodes, not {group!r}")
            for node in group:
                if side[topology.index(node)] not in (0, number):
                    raise InputError(f"node {node!r} is in two groups of one partition")
                side[topology.index(node)] = number
        side[side == 0] = len(self.groups) + 1
        sources, targets = side[topology.sources], side[topology.targets]
        return np.flatnonzero(sources < targets if self.one_way else sources != targets)

    def prepare(self, stage: Stage, targets: Ints) -> Effect:
        return stage.cutting()

    def __str__(self) -> str:
        if self.one_way:
            return "partition " + " ↛ ".join(
                [*map(listed, self.groups), *["the rest"] * (len(self.groups) == 1)]
            )
        return "partition " + " | ".join(map(listed, self.groups))


@dataclass(frozen=True)
class _OfNodes(Fault):
    acts_on_nodes = True
    nodes: Sequence[NodeRef]

    def targets(self, topology: Topology) -> Ints:
        if not isinstance(self.nodes, list):
            raise InputError(f"a {self.kind} takes a list of nodes, such as [{self.nodes!r}]")
        return np.array(sorted({topology.index(node) for node in self.nodes}), dtype=np.int64)

    def __str__(self) -> str:
        return f"{self.kind} {listed(self.nodes)}"


@dataclass(frozen=True)
class Crash(_OfNodes):
    """Nodes that stop. Each returns to its initial state unless `memory` is "keep"."""

    kind = "crash"
    memory: Literal["lose", "keep"] = "lose"

    def targets(self, topology: Topology) -> Ints:
        forgets(self.memory)
        return super().targets(topology)

    def prepare(self, stage: Stage, targets: Ints) -> Effect:
        return stage.crashing(forgets(self.memory))


@dataclass(frozen=True)
class Pause(_OfNodes):
    """Nodes that freeze. They skip their slots, and their messages, timers and tasks wait."""

    kind = "pause"

    def prepare(self, stage: Stage, targets: Ints) -> Effect:
        return stage.pausing()


@dataclass(frozen=True)
class Change(Fault, LinkSettings):
    """Other settings for some links, or for all if none are named. Of two changes, the later one wins."""

    kind = "change"
    links: Sequence[tuple[NodeRef, NodeRef]] | None = None
    one_way: bool = False

    def targets(self, topology: Topology) -> Ints:
        if self.links is not None:
            return arcs_between(topology, self.links, self.one_way)
        if self.one_way:
            raise InputError("a one-way change must name its links")
        return np.arange(topology.arcs)

    def prepare(self, stage: Stage, targets: Ints) -> Effect:
        layers = [stage.add_layer(*assignment) for assignment in stage.network.assign(self, targets)]

        def begin(arcs: Ints) -> None:
            for stack, number in layers:
                stack.activate(number)

        def end(arcs: Ints) -> None:
            for stack, number in layers:
                stack.deactivate(number)

        return Effect(begin, end)

    def __str__(self) -> str:
        return f"change {'every link' if self.links is None else _listed_links(self.links, self.one_way)}"
