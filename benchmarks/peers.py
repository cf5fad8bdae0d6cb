"""The benchmark job as people write it without netsim."""

import math
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import simpy
from job import LOSS, MEAN_DELAY, SLOT, Timed


def _rate(work: Callable[[], Any], nodes: int, slots: int) -> float:
    started = time.process_time()
    work()
    return 2 * nodes * slots / (time.process_time() - started)


def usual_simpy(nodes: int, slots: int) -> float:
    """A Store for each node, and a process for each message."""
    env, rng = simpy.Environment(), random.Random(0)
    mailboxes = [simpy.Store(env) for _ in range(nodes)]
    values, pulls = [float(node) for node in range(nodes)], [0.0] * nodes

    def carry(to: int, value: float) -> Iterator[Any]:
        if rng.random() >= LOSS:
            yield env.timeout(rng.expovariate(1 / MEAN_DELAY))
            yield mailboxes[to].put(value)

    def read(node: int) -> Any:
        while True:
            value = yield mailboxes[node].get()
            pulls[node] += value - values[node]

    def talk(node: int) -> Iterator[Any]:
        for _ in range(slots):
            env.process(carry(node - 1, values[node]))
            env.process(carry((node + 1) % nodes, values[node]))
            yield env.timeout(SLOT)
            values[node], pulls[node] = values[node] + pulls[node] / 3, 0.0

    for node in range(nodes):
        env.process(read(node))
        env.process(talk(node))
    return _rate(env.run, nodes, slots)


def tuned_simpy(nodes: int, slots: int) -> float:
    """A bare timeout callback for each message."""
    env, uniform, log = simpy.Environment(), random.Random(0).random, math.log
    values, pulls, after = [float(node) for node in range(nodes)], [0.0] * nodes, env.timeout

    def arrive(event: Any) -> None:
        to, value = event._value
        pulls[to] += value - values[to]

    def talk(node: int) -> Iterator[Any]:
        both = node - 1, (node + 1) % nodes
        for _ in range(slots):
            for to in both:
                if uniform() >= LOSS:
                    after(-MEAN_DELAY * log(1 - uniform()), (to, values[node])).callbacks.append(arrive)
            yield after(SLOT)
            values[node] += pulls[node] / 3
            pulls[node] = 0.0

    for node in range(nodes):
        env.process(talk(node))
    return _rate(env.run, nodes, slots)


def lock_step_numpy(nodes: int, slots: int) -> float:
    """All links at once, a slot at a time. There is no clock: a late message is simply masked out."""
    rng, values = np.random.default_rng(0), np.arange(float(nodes))
    senders = (np.arange(nodes) + np.array([[-1], [1]])) % nodes
    on_time = (1 - LOSS) * (1 - math.exp(-SLOT / MEAN_DELAY))

    def work() -> None:
        for _ in range(slots):
            pulls = (values[senders] - values) * (rng.random((2, nodes)) < on_time)
            values[:] += (pulls[0] + pulls[1]) / 3

    return _rate(work, nodes, slots)


def on_tvopt(nodes: int, slots: int) -> float:
    """tvopt's LossyNetwork, which has no delay and counts a lost message as zero."""
    from tvopt import distributed_solvers, networks

    lossy = networks.LossyNetwork(networks.circle_graph(nodes), LOSS)
    return _rate(
        lambda: distributed_solvers.average_consensus(lossy, np.arange(float(nodes)), slots), nodes, slots
    )


def build_ns3(folder: Path) -> Path | None:
    """None unless g++ and ns-3's headers (Debian's libns3-dev) are installed."""
    source, program = Path(__file__).with_name("ns3_scheduler.cc"), folder / "ns3_scheduler"
    try:
        subprocess.run(
            ["g++", "-O2", "-std=c++17", source, "-lns3-core", "-o", program], check=True, capture_output=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return program


def on_ns3(program: Path, scheduler: str, nodes: int, slots: int) -> Timed:
    return lambda: float(
        subprocess.check_output([program, str(nodes), str(slots), f"ns3::{scheduler}Scheduler"])
    )
