import asyncio
import socket
from contextlib import contextmanager

import networkx as nx
import pytest

import netsim
from netsim.aio import at_node
from netsim.run.redirect import redirect_attribute

HOP, DATA, FRAME = 0.01, 1448, 1500
RTT = 2 * HOP
LOSSY = netsim.Network(nx.path_graph(2), delay=netsim.Constant(0.001), loss=netsim.IID(0.02))


def line(nodes=2, delay=HOP, **models):
    return netsim.Network(nx.path_graph(nodes), delay=netsim.Constant(delay), **models)


def on(network, **options):
    """Makes a test of a script, whose clients are on node 0."""

    def decorate(script):
        async def main(sim):
            with at_node(0):
                await script(sim)

        return lambda: netsim.aio.run(main, netsim.Simulation(network, **options))

    return decorate


def on_each_loop(test):
    """The test's clients are on node 0, and its servers on `host`."""

    async def within_reason(host):
        async with asyncio.timeout(100):
            await test(host)

    async def simulated(host):
        with at_node(0):
            await within_reason(host)

    def run(where):
        if where == "stock":
            asyncio.run(within_reason("127.0.0.1"))
        else:
            sim = netsim.Simulation(LOSSY)
            netsim.aio.run(simulated("127.0.0.1" if where == "one node" else sim.address(1)), sim)
            assert not [note for note in sim.result().notes if "nothing to catch" in note]

    return pytest.mark.parametrize("where", ["stock", "one node", "lossy link"])(run)


async def connect(sim, node=1, port=80):
    """The reader and writer of a client, and then those of its server, once that has accepted it."""
    accepted = asyncio.Queue()
    server = await asyncio.start_server(
        lambda *streams: accepted.put_nowait(streams), sim.address(node), port
    )
    streams = *await asyncio.open_connection(sim.address(node), port), *await accepted.get()
    server.close()
    return streams


async def time_to_send(sim, writer, far_reader, size):
    start = sim.now
    writer.write(bytes(size))
    await far_reader.readexactly(size)
    return sim.now - start


def counts(sim):
    return sim.result().engine_report["tcp"]


class Drops(netsim.network.model.Chance):
    """Loses the messages with these numbers, on the arc from node 0 to node 1."""

    def __init__(self, *numbers):
        self.numbers = numbers

    def draw(self, arc, step, key):
        return arc == 0 and step in self.numbers


@contextmanager
def real_calls():
    """Puts mocks beneath the guard, so that nothing can leave even if it fails, and gives their calls."""
    calls = []
    mocks = [
        redirect_attribute(socket.SocketType, verb, lambda real: lambda sock, *args: calls.append(args))
        for verb in ("connect", "connect_ex", "sendto", "sendmsg")
    ]
    for mock in mocks:
        mock.apply()
    try:
        yield calls
    finally:
        for mock in mocks:
            mock.undo()
