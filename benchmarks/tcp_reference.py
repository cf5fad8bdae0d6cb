"""Transfer times beside a table of reference times: `python benchmarks/tcp_reference.py TABLE.csv`.

The table has the columns bytes, one_way_ms, mbit_per_s, loss, queue, runs, median_s, p10_s and p90_s. A time
runs from `connect` until the receiver has the last byte, over one link with the same loss each way.
"""

import asyncio
import csv
import sys

import networkx as nx
import numpy as np

import netsim


async def transfer(sim, size):
    arrived = asyncio.get_running_loop().create_future()

    async def receive(reader, writer):
        await reader.readexactly(size)
        arrived.set_result(sim.now)

    await asyncio.start_server(receive, sim.address(1), 80)
    with netsim.aio.at_node(0):
        _, writer = await asyncio.open_connection(sim.address(1), 80)
    writer.write(bytes(size))
    return await arrived


def times(row):
    network = netsim.Network(
        nx.path_graph(2),
        delay=netsim.Constant(row["one_way_ms"] / 1000),
        bandwidth=netsim.Bandwidth(row["mbit_per_s"] * 1e6, queue=int(row["queue"])),
        loss=netsim.IID(row["loss"]),
    )
    return [
        netsim.aio.run(lambda sim: transfer(sim, int(row["bytes"])), netsim.Simulation(network, seed=seed))
        for seed in range(int(row["runs"]))
    ]


def main(path):
    with open(path, newline="") as table:
        rows = [{name: float(value) for name, value in row.items()} for row in csv.DictReader(table)]
    print("    bytes   ms Mbit/s  loss queue runs | reference: p10, p50, p90 | netsim: p10, p50, p90 | p50")
    for row in rows:
        low, median, high = np.quantile(times(row), [0.1, 0.5, 0.9])
        print(
            "{bytes:9.0f} {one_way_ms:4g} {mbit_per_s:6g} {loss:5g} {queue:5g} {runs:4g} | "
            "{p10_s:8.4f} {median_s:8.4f} {p90_s:8.4f} |".format(**row),
            f"{low:7.4f} {median:7.4f} {high:7.4f} | {median / row['median_s'] - 1:+6.1%}",
        )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
