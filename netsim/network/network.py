"""A topology together with what its links do to messages."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np

from netsim.core.errors import InputError, suggest
from netsim.core.random import stream_key
from netsim.network.chances import Crashes, IIDByArc
from netsim.network.changing import ChangingGraph
from netsim.network.clocks import Clocks
from netsim.network.delays import FromTopology, Propagation
from netsim.network.layers import NOTHING, Stack, models_in
from netsim.network.link_settings import (
    Assignment,
    Chances,
    Link,
    LinkSettings,
    arcs_between,
    checked_model,
    measured_losses,
)
from netsim.network.model import Delay, Scope
from netsim.network.queues import Bandwidth
from netsim.network.statistics import LinkStatistics
from netsim.network.topology import Ints, Topology

_FROM_FILES = ("failure", "loss", "delay")


def as_topology(source: Any) -> Topology:
    if isinstance(source, Topology):
        return source
    from netsim.network import readers

    if isinstance(source, str | PathLike):
        return readers.read_named(source)
    if isinstance(source, ChangingGraph):
        raise InputError(f"here, give a {type(source).__name__} as the failure, and leave the topology out")
    if not hasattr(source, "edges"):
        several = isinstance(source, list | tuple) and any(hasattr(each, "edges") for each in source)
        mend = ". For one graph after another, use netsim.GraphSequence(graphs)" * several
        raise InputError(
            f"a topology is a networkx graph, a file or a topohub name, not {source!r:.80}{mend}"
        )
    return readers.from_networkx(source)


def _as_list(chances: Any) -> list[Any]:
    return [] if chances is None else list(chances) if isinstance(chances, list | tuple) else [chances]


def union_of(failure: Any) -> Topology | None:
    """The topology that comes with a failure model, or with one of several, if it is a graph that changes."""
    return next((each.union() for each in _as_list(failure) if isinstance(each, ChangingGraph)), None)


class Network:
    """A topology (a networkx graph, a file, a topohub name or a Topology) and the models of its links.

    The models given here hold on every link, except where the topology has a value of its own (unless
    that setting is in `ignore`) or where one of `links` says otherwise. A graph that changes is a model of
    failure that brings its own topology, and may stand in the place of one.
    """

    def __init__(
        self,
        topology: Any = None,
        *,
        failure: Chances | None = None,
        loss: Chances | None = None,
        duplicate: Chances | None = None,
        delay: Delay | None = None,
        bandwidth: Bandwidth | None = None,
        in_order: bool | None = None,
        crashes: Crashes | None = None,
        links: Sequence[Link] = (),
        ignore: Sequence[str] = (),
        largest_component: bool = False,
        routes: str = "hops",
        clocks: Clocks | None = None,
    ) -> None:
        self.given = {name: x[:] if type(x) is list else x for name, x in locals().items() if name != "self"}
        """The arguments, from which a study makes a network that differs in one of them."""
        if routes not in ("hops", "delay"):
            raise InputError(f'routes must be "hops" or "delay", not {routes!r}')
        self.routes = routes
        """What the paths of TCP and UDP have least of."""
        if isinstance(topology, ChangingGraph):
            topology, failure = None, [topology, *_as_list(failure)]
        if topology is None and (topology := union_of(failure)) is None:
            raise InputError("a network needs a topology, such as a networkx graph, or a graph that changes")
        self.topology = as_topology(topology)
        if largest_component:
            self.topology = self.topology.largest_component()
        if clocks is not None:
            if not isinstance(clocks, Clocks):
                raise InputError(f"clocks must be such as netsim.Clocks(drift=0.01), not {clocks!r:.80}")
            clocks.given(self.topology)
        self.clocks = clocks
        if not isinstance(self.given["topology"], ChangingGraph | None):
            # A graph may be changed later, and so may a file.
            self.given["topology"] = self.topology
        self.crashes: Crashes | None = None if crashes is None else checked_model("crashes", crashes)
        default = LinkSettings(
            failure=failure,
            loss=loss,
            duplicate=duplicate,
            delay=delay,
            bandwidth=bandwidth,
            in_order=in_order,
        )
        self._every_arc = np.arange(self.topology.arcs)
        self.assignments = default.assign(self.topology, self._every_arc)
        self.assignments += self._own_values(default, ignore)
        given = set()
        for link in links:
            if not isinstance(link, Link):
                raise InputError(f"links must be a list of netsim.Link, but holds {link!r}")
            numbers = arcs_between(self.topology, [(link.source, link.target)], link.one_way)
            for assignment in link.assign(self.topology, numbers):
                if (key := (assignment[0], *numbers.tolist())) in given:
                    raise InputError(
                        f"the link {link.source!r}–{link.target!r} is given its {key[0]} twice. "
                        "To make its directions differ, set one_way"
                    )
                given.add(key)
                self.assignments.append(assignment)
        self._given = self.assignments
        self.assignments = self._given + measured_losses(self.topology, self._given)
        self._statistics: dict[float, LinkStatistics] = {}

    def __repr__(self) -> str:
        return f"Network({self.topology})"

    def changing_graphs(self) -> list[ChangingGraph]:
        models = (each for *_, model in self.assignments for each in models_in(model))
        return [each for each in models if isinstance(each, ChangingGraph)]

    def one_way_arc(self) -> int | None:
        """An arc that has no arc back, always or in some graph of a sequence, if there is one."""
        topology = self.topology
        if topology.is_directed:
            return int(topology.forward[topology.one_way.argmax()])
        arcs = (each.lone_arc(topology) for each in self.changing_graphs())
        return next((arc for arc in arcs if arc is not None), None)

    def assign(self, change: LinkSettings, arcs: Ints) -> list[Assignment]:
        """The layers that put other settings in force on some arcs."""
        changed = change.assign(self.topology, arcs)
        return changed + measured_losses(self.topology, self._given + changed, len(self._given))

    def _own_values(self, default: LinkSettings, ignore: Sequence[str]) -> list[Assignment]:
        for role in sorted(set(ignore) - set(_FROM_FILES)):
            raise InputError(f"ignore cannot hold {role!r}. {suggest(role, _FROM_FILES)}")
        reads_delays = isinstance(default.delay, FromTopology) and not isinstance(default.delay, Propagation)
        assignments: list[Assignment] = []
        for role in _FROM_FILES:
            values = self.topology.link_data.get(role)
            if values is None and role in ignore:
                raise InputError(f"ignore would have no effect: the topology gives no {role}")
            if values is None or role in ignore or (role == "delay" and reads_delays):
                continue
            arcs = np.flatnonzero(~np.isnan(values))
            if len(arcs) == len(values) and getattr(default, role) is not None:
                jitter = ', or add jitter with { kind = "topology", jitter = ... }' if role == "delay" else ""
                raise InputError(
                    f"the topology gives every link its own {role}, so the network's {role} would have no "
                    f'effect. Remove it, or replace those values with ignore = ["{role}"]{jitter}'
                )
            if len(arcs):
                assignments.append((role, arcs, FromTopology() if role == "delay" else IIDByArc(values)))
        return assignments

    def stacks(self, slot: float, seed: int = 0, replication: int = 0) -> dict[str, Stack]:
        """Fresh copies of the models for one run."""
        stacks = {
            role: Stack(
                role, Scope(self.topology, self._every_arc, slot, stream_key(seed, replication, role))
            )
            for role in NOTHING
        }
        for role, arcs, model in self.assignments:
            stacks[role].activate(stacks[role].add(arcs, model))
        return stacks

    def started_crashes(self, slot: float) -> Crashes | None:
        crashes = copy.copy(self.crashes)
        if crashes is not None:
            crashes.start(Scope(self.topology, np.arange(self.topology.nodes), slot, 0))
        return crashes

    def notes(self) -> list[str]:
        notes = [
            *self.topology.notes,
            *(note for *_, model in self.assignments if model for note in model.notes),
        ]
        sizes = np.bincount(self.topology.component_labels)
        if len(sizes) > 1:
            state = "not strongly connected" if self.topology.is_directed else "disconnected"
            notes.append(
                f"The network is {state}: it has {len(sizes)} components, the largest with "
                f"{sizes.max()} of its {self.topology.nodes} nodes. To use that one alone, set "
                "largest_component = true."
            )
        return list(dict.fromkeys(notes))

    def statistics(self, slot: float) -> LinkStatistics:
        if slot not in self._statistics:
            self._statistics[slot] = self.work_out_statistics(slot)
        return self._statistics[slot]

    def work_out_statistics(self, slot: float) -> LinkStatistics:
        return LinkStatistics(self.stacks(slot), slot)
