"""The latency of a replicated TCP service on GÉANT, whose clients time out and try again

Each node has a client. It asks the nearest replica, and after each timeout the next nearest, on a new
connection. A request that runs out of attempts has an infinite latency.
"""

import asyncio
import contextlib
import itertools
import math
import random

import netsim

scenario = {
    "description": "A replicated service on GÉANT: is it better to retry soon, or to leave it to TCP?",
    "seed": 1,
    "network": {"topology": {"name": "topozoo/Geant2012"}, "delay": "5ms", "loss": 0.01},
    "study": {
        "replications": 8,
        "metric": "latency_p99",
        "statistic": "median",
        "maximise": ["answered"],
        "sweep": {
            "network.loss": [0, 0.01, 0.03],
            "network.delay": ["2ms", "8ms", "20ms"],
            "script.timeout": ["200ms", "2s"],
        },
    },
}
meanings = {
    "latency": "That is the seconds from a request to its answer, and infinite if none came.",
    "answered": "The share of the requests that got an answer.",
}

REPLICAS, PORT = ("DE", "UK", "GR"), 80
REQUEST, REPLY = bytes(200), bytes(1000)


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
        await reader.readexactly(len(REQUEST))
        writer.write(REPLY)


async def ask(address: str) -> None:
    reader, writer = await asyncio.open_connection(address, PORT)
    with contextlib.closing(writer):
        writer.write(REQUEST)
        await reader.readexactly(len(REPLY))


def nearest_first(sim: netsim.Simulation) -> list[list[str]]:
    """For each node, the addresses of the replicas in order of their hops from it."""
    topology, hops = sim.network.topology, {}
    links = topology.edges.tolist()
    for replica in REPLICAS:
        reached = hops[replica] = {topology.index(replica): 0}
        for node in (queue := list(reached)):
            for neighbor in sorted({end for link in links if node in link for end in link} - reached.keys()):
                reached[neighbor] = reached[node] + 1
                queue.append(neighbor)
    return [
        [sim.address(replica) for replica in sorted(REPLICAS, key=lambda replica: hops[replica][node])]
        for node in range(topology.nodes)
    ]


async def main(
    sim: netsim.Simulation, timeout: netsim.Seconds = 0.2, attempts: int = 4, requests: int = 20
) -> dict[str, float]:
    async def request(due: float, replicas: list[str]) -> bool:
        # It leaves when it is due. Waiting for the last one would leave out the slow times.
        await asyncio.sleep(due)
        began = sim.now
        for address in itertools.islice(itertools.cycle(replicas), attempts):
            with contextlib.suppress(OSError, EOFError):
                async with asyncio.timeout(timeout):
                    await ask(address)
                sim.record("latency", sim.now - began)
                return True
        sim.record("latency", math.inf)
        return False

    for replica in REPLICAS:
        await asyncio.start_server(serve, sim.address(replica), PORT)
    tasks = []
    for node, replicas in enumerate(nearest_first(sim)):
        with netsim.aio.at_node(node):
            tasks += [asyncio.create_task(request(random.uniform(0, 10), replicas)) for _ in range(requests)]
    return {"answered": sum(await asyncio.gather(*tasks)) / len(tasks)}
