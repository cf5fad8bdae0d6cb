"""Puts together the kernel of one run."""

from typing import Any

from netsim.core.notebook import Notebook
from netsim.core.random import stream_key
from netsim.core.time import Clock, nanoseconds
from netsim.kernel.backlog import Backlog
from netsim.kernel.kernel import Kernel
from netsim.kernel.post import Post
from netsim.network.network import Network
from netsim.run.inside import Inside
from netsim.run.population import AgentBuilder
from netsim.run.protocol import Protocol


def assemble(
    network: Network,
    protocol: Protocol,
    slot: float,
    inside: Inside,
    seeds: tuple[int, int],
    *,
    has_agents: bool,
    trace: bool,
    memory_limit: int,
) -> Kernel:
    topology, clock = network.topology, Clock(nanoseconds(slot))

    def key(purpose: str) -> int:
        return stream_key(*seeds, purpose)

    clocks = network.clocks.start(topology, key("clocks")) if network.clocks else None
    inside.notebook = notebook = Notebook(topology, trace, clocks)
    no_scheduler_yet: Any = None
    post = Post(topology, key("links"), clock, Backlog(topology, memory_limit), no_scheduler_yet, trace)
    if (world := protocol.world()) is not None:
        world.key = key("world")
    builder = AgentBuilder(protocol, notebook)
    agents = builder.all() if has_agents else []
    return Kernel(agents, builder.one, world, post, network.started_crashes(slot), key("agents"), notebook)
