"""The speed and memory of simulated TCP: `python benchmarks/tcp.py [SCALE]`.

The same coroutines, on asyncio's streams, run over a link of 10 ms here and, if it is installed, on simloop
(Python 3.12 or later). Rates are per second of CPU time, and each is the best of five runs taken in turn.
"""

import asyncio
import importlib.util
import platform
import sys
import time
from functools import partial

import networkx as nx
import psutil

import netsim

DELAY, PORT = 0.01, 80


async def echo(reader, writer):
    while data := await reader.read(65_536):
        writer.write(data)
        await writer.drain()
    writer.close()


async def sink(reader, writer):
    while await reader.read(65_536):
        pass
    writer.close()


async def requests(host, count, clients):
    async def client():
        reader, writer = await asyncio.open_connection(host, PORT)
        for _ in range(count // clients):
            writer.write(bytes(100))
            await writer.drain()
            await reader.readexactly(100)
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))


async def connections(host, count):
    for _ in range(count):
        await requests(host, 1, 1)


async def bulk(host, count):
    reader, writer = await asyncio.open_connection(host, PORT)
    for _ in range(count * 20):
        writer.write(bytes(50_000))
        await writer.drain()
    writer.write_eof()
    await reader.read()
    writer.close()


def on_netsim(handler, client):
    async def main(sim):
        await asyncio.start_server(handler, sim.address(1), PORT)
        with netsim.aio.at_node(0):
            await client(sim.address(1))
        await asyncio.sleep(1)

    netsim.aio.run(main, netsim.Simulation(netsim.Network(nx.path_graph(2), delay=netsim.Constant(DELAY))))


def on_simloop(handler, client):
    import simloop

    async def main():
        server = await loop.net.host("server").create_task(asyncio.start_server(handler, port=PORT))
        await loop.net.host("client").create_task(client("server"))
        await asyncio.sleep(1)
        server.close()

    loop = simloop.SimLoop(seed=0)
    loop.net.set_defaults(latency=(DELAY, DELAY))
    loop.run_until_complete(main())
    loop.close()


def cpu_seconds(run, *args):
    started = time.process_time()
    run(*args)
    return time.process_time() - started


def megabytes():
    return psutil.Process().memory_info().rss / 1e6


async def crowd(host, count):
    before = megabytes()
    streams = await asyncio.gather(*(asyncio.open_connection(host, PORT) for _ in range(count)))
    for reader, writer in streams:
        writer.write(bytes(100))
        await reader.readexactly(100)
    await asyncio.sleep(2)
    print(f"{count:,} open connections: {megabytes() - before:.0f} MB more, {megabytes():.0f} MB in all")
    started = time.process_time()
    await asyncio.sleep(86_400)
    print(f"a simulated day with all of them idle: {(time.process_time() - started) * 1e3:.2f} ms")
    for _, writer in streams:
        writer.close()


def main(scale=1.0):
    print(f"Python {platform.python_version()}")
    on_netsim(echo, partial(crowd, count=int(10_000 * scale)))
    loops = [on_netsim, on_simloop] if importlib.util.find_spec("simloop") else [on_netsim]
    cases = {
        "round trips of 100 bytes, 1 client": (echo, partial(requests, clients=1), 20_000),
        "round trips of 100 bytes, 100 clients": (echo, partial(requests, clients=100), 20_000),
        "connections with one round trip": (echo, connections, 2_000),
        "megabytes one way": (sink, bulk, 50),
    }
    print(f"{'per second':40}{'netsim':>9}" + f"{'simloop':>9}{'ratio':>7}" * (len(loops) - 1))
    for name, (handler, client, count) in cases.items():
        count = max(int(count * scale), 1)
        runs = [
            [cpu_seconds(loop, handler, partial(client, count=count)) for loop in loops] for _ in range(5)
        ]
        ours, *others = (count / min(seconds) for seconds in zip(*runs, strict=True))
        print(f"{name:40}{ours:9,.0f}" + "".join(f"{rate:9,.0f}{ours / rate:7.2f}" for rate in others))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
