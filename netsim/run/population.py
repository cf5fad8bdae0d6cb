"""Builds a protocol's agents."""

import inspect
from difflib import get_close_matches

from netsim.core.agent import Agent, Node
from netsim.core.arrays import no_collection
from netsim.core.errors import InputError, suggest
from netsim.run.protocol import Protocol


class AgentBuilder:
    def __init__(self, protocol: Protocol) -> None:
        self._make = protocol.agent
        self._topology = protocol.network.topology

    def one(self, node: int) -> Agent:
        first, last = self._topology.offsets[node : node + 2]
        return self._make(
            Node(node, tuple(self._topology.targets[first:last].tolist()), self._topology.nodes)
        )

    @no_collection()
    def all(self) -> list[Agent]:
        count, targets = self._topology.nodes, tuple(self._topology.targets.tolist())
        offsets = self._topology.offsets.tolist()
        agents = [
            self._make(Node(node, targets[offsets[node] : offsets[node + 1]], count)) for node in range(count)
        ]
        for cls in set(map(type, agents)):
            _check_class(cls)
        return agents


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
