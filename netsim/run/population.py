"""Builds a protocol's agents."""

import inspect
from difflib import get_close_matches

from netsim.core.agent import Agent, Node
from netsim.core.arrays import floats, no_collection
from netsim.core.errors import InputError, suggest
from netsim.core.notebook import NODE, Notebook
from netsim.run.protocol import Protocol


class AgentBuilder:
    def __init__(self, protocol: Protocol, notebook: Notebook) -> None:
        self._protocol, self._notebook, self._disks = protocol, notebook, notebook.disks
        self._topology = topology = protocol.network.topology
        self._weights = floats(topology.mixing_weights())

    def one(self, node: int) -> Agent:
        topology = self._topology
        targets = topology.targets[slice(*topology.offsets[node : node + 2])]
        sources = topology.sources[topology.in_arcs[slice(*topology.in_offsets[node : node + 2])]]
        mixing = self._weights, int(topology.in_offsets[node])
        return self._make_on_its_node(
            Node(node, tuple(targets.tolist()), topology.nodes, tuple(sources.tolist()), mixing, self._disks)
        )

    @no_collection()
    def all(self) -> list[Agent]:
        topology, count = self._topology, self._topology.nodes
        targets, outs = sources, ins = tuple(topology.targets.tolist()), topology.offsets.tolist()
        if topology.is_directed:
            sources, ins = tuple(topology.sources[topology.in_arcs].tolist()), topology.in_offsets.tolist()
        make, weights, disks = self._make_on_its_node, self._weights, self._disks
        agents = [
            make(
                Node(
                    n,
                    targets[outs[n] : outs[n + 1]],
                    count,
                    sources[ins[n] : ins[n + 1]],
                    (weights, ins[n]),
                    disks,
                )
            )
            for n in range(count)
        ]
        for cls in set(map(type, agents)):
            _check_class(cls)
        return agents

    def _make_on_its_node(self, node: Node) -> Agent:
        """Its `__init__` may read the node's clock, log, or raise."""
        token = NODE.set(node.id)
        try:
            return self._protocol.agent(node)
        except Exception as error:
            self._notebook.witness(error, node.id)
            raise
        finally:
            NODE.reset(token)


def _check_class(cls: type) -> None:
    if not issubclass(cls, Agent):
        raise InputError(f"an agent must be a netsim.Agent, but this is a {cls.__name__}")
    handlers = [name for name in vars(Agent) if name.startswith("on_")]
    for name in handlers:
        if inspect.isgeneratorfunction(getattr(cls, name)) or inspect.iscoroutinefunction(getattr(cls, name)):
            raise InputError(
                f"{cls.__name__}.{name} must be a plain method, with no yield or async. To wait, use "
                "net.set_timer, or write a netsim.aio.CoroutineAgent"
            )
    for name in dir(cls):
        if name.startswith("on_") and name not in handlers and get_close_matches(name, handlers, cutoff=0.85):
            raise InputError(f"{cls.__name__}.{name} would never be called. {suggest(name, handlers)}")
