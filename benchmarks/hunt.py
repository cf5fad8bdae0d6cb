"""How soon a hunt finds Raft's forgotten vote, and how many runs a second it makes.

python benchmarks/hunt.py find [FIRST_SEED] [SCENARIO]   # ten hunts; by default in the shipped Raft
python benchmarks/hunt.py survive [SCENARIO]             # 10,000 runs; by default the shipped Raft
python benchmarks/hunt.py peer                           # beside simloop, which needs Python 3.12 or later
python benchmarks/hunt.py shipped [WORD] [RUNS]          # every shipped protocol and variant
"""

import asyncio
import pickle
import random
import resource
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import netsim
from netsim.hunt.drawing import Range, Swarm
from netsim.hunt.judge import Judge, Rules
from netsim.hunt.results import told
from netsim.hunt.settings import HuntSettings
from netsim.hunt.trial import Outcome
from scenarios.raft import Raft, Server

PORT, SECONDS, LOSS, DELAY = 7, 4.0, 0.05, (0.01, 0.05)


def timed(scenario, **options):
    """A hunt, its wall seconds, and the CPU seconds of this process and its workers."""

    def cpu():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    wall, used = time.perf_counter(), cpu()
    hunt = netsim.hunt.run(scenario, workers=2, **options)
    return hunt, time.perf_counter() - wall, cpu() - used


def find(first=0, scenario=None):
    bug = {} if scenario else {"protocol.forgets_vote": True}
    print("seed  runs to find  faults at first  at last  runs to shrink  wall s  CPU s")
    for seed in range(int(first), int(first) + 10):
        hunt, wall, cpu = timed(scenario or "raft", overrides=bug | {"seed": seed})
        last = len(hunt.finding.trial.faults) if hunt.finding and hunt.finding.is_verified else "-"
        counts = f"{hunt.coverage.runs:14}{hunt.faults_at_first:17}{last:>9}{hunt.shrinking_runs:16}"
        print(f"{seed:4}{counts}{wall:8.1f}{cpu:7.1f}", flush=True)


def survive(scenario="raft"):
    hunt, wall, cpu = timed(scenario, runs=10_000)
    print(
        hunt,
        f"{wall:.0f} s, and {cpu:.0f} s of CPU: {hunt.coverage.runs / cpu:.0f} runs a CPU second",
        sep="\n",
    )


class Host(asyncio.DatagramProtocol):
    """The shipped server on any event loop. This is its `net`."""

    def __init__(self, number, addresses, state, chance):
        self.id, self.addresses, self.state, self.random = number, addresses, state, chance.random
        self.storage, self.timers, self.crashes = {}, {}, 0
        self.neighbors, self.count = [other for other in range(3) if other != number], 3
        self.settings = Raft()

    def connection_made(self, transport):
        self.transport = transport

    def start(self):
        self.state.agents[self.id] = Server(self, self.settings)
        self.call("on_start")

    def crash(self, change):
        self.crashes += change
        for tag in list(self.timers):
            self.cancel_timer(tag)
        if not self.crashes:
            self.start()

    def call(self, handler, *arguments):
        if not self.crashes:
            getattr(self.state.agents[self.id], handler)(self, *arguments)
            self.state.node = self.id
            self.settings.invariant(self.state)

    def datagram_received(self, data, address):
        self.state.delivered += not self.crashes
        self.call("on_message", *pickle.loads(data))

    def send(self, node, message):
        self.transport.sendto(pickle.dumps((self.id, message)), (self.addresses[node], PORT))

    def broadcast(self, message):
        for node in self.neighbors:
            self.send(node, message)

    def set_timer(self, seconds, tag):
        self.timers[tag] = asyncio.get_running_loop().call_later(seconds, self.call, "on_timer", tag)

    def cancel_timer(self, tag):
        if tag in self.timers:
            self.timers.pop(tag).cancel()

    def log(self, text):
        pass


async def cluster(trial, addresses, on_host):
    loop, chance = asyncio.get_running_loop(), random.Random(trial.seed)
    state = SimpleNamespace(agents=[None] * 3, seen={}, node=None, delivered=0)
    hosts = [Host(number, addresses, state, chance) for number in range(3)]
    for host, address in zip(hosts, addresses, strict=True):
        await on_host(address, loop.create_datagram_endpoint(lambda host=host: host, (address, PORT)))
        host.start()
    for fault in trial.faults:
        for node in fault.nodes:
            loop.call_later(fault.at, hosts[node].crash, 1)
            loop.call_later(fault.until, hosts[node].crash, -1)
    await asyncio.sleep(SECONDS)
    return state.delivered


def peer(runs=150):
    import simloop

    delay = {"kind": "uniform", "low": f"{DELAY[0]}s", "high": f"{DELAY[1]}s"}
    scenario = netsim.load("raft", {"network.delay": delay, "network.loss": LOSS})
    allowed = Range(HuntSettings(faults=["crash"]), scenario.network, Outcome("passed", SECONDS))
    trials = [replace(each, length=SECONDS) for each in map(Swarm(allowed, 0, SECONDS, False), range(runs))]
    judge = Judge(trials.__getitem__, Rules(None))

    def with_handlers(number):
        assert judge(scenario, number).about["outcome"].kind == "passed"

    def on_netsim(number):
        sim = netsim.Simulation(scenario.network, seed=number)
        return netsim.aio.run(cluster(trials[number], [*map(sim.address, range(3))], lambda _, job: job), sim)

    def on_simloop(number):
        loop = simloop.SimLoop(seed=number)
        loop.net.set_defaults(latency=DELAY, drop=LOSS)
        main = cluster(
            trials[number], ["a", "b", "c"], lambda name, job: loop.net.host(name).create_task(job)
        )
        delivered = loop.run_until_complete(main)
        loop.close()
        return delivered

    spent = {job: [] for job in (with_handlers, on_netsim, on_simloop)}
    for _ in range(3):
        for job, seconds in spent.items():
            started = time.process_time()
            delivered = sum(job(number) or 0 for number in range(runs))
            seconds.append((time.process_time() - started, delivered))
    for job, rounds in spent.items():
        seconds, delivered = min(rounds)
        print(
            f"{job.__name__:15}{runs / seconds:6.0f} runs a CPU second",
            f"{delivered:,} delivered" * bool(delivered),
        )


def _shipped():
    """Small runs of each, long enough to come near the answer: a name, the protocol and the slots."""
    for variant in ("paper", "last-heard", "push-sum", "flow-updating"):
        yield f"average {variant}", {"name": "average", "variant": variant}, 100
    problem = {"kind": "least-squares", "dimension": 2}
    for name in ("dgd", "gradient-tracking", "admm", "push-diging", "choco"):
        yield name, {"name": name, "problem": problem}, 200
    yield "gradient-tracking next", {"name": "gradient-tracking", "variant": "next", "problem": problem}, 200
    problem = {"kind": "random", "states": 2, "actions": 2, "gamma": 0.5}
    for variant in ("paper", "last-heard", "tracking"):
        yield f"qd {variant}", {"name": "qd", "variant": variant, "problem": problem}, 500
    yield "sample-usphere", {"name": "sample-usphere", "size": 2}, 60
    yield "global-cost-est", {"name": "global-cost-est", "problem": {"kind": "hvac", "zones": 4}}, 100
    for gradient in ("paper", "baseline"):
        relay = {"problem": {"kind": "relay", "agents": 4}, "iterations": 4, "gradient": gradient}
        yield f"zodpo {gradient}", {"name": "zodpo", **relay}, None


def shipped(word="", runs=200):
    for name, protocol, slots in (case for case in _shipped() if word in case[0]):
        scenario = {"protocol": protocol, "network": {"topology": {"kind": "ring", "nodes": 4}}}
        scenario |= {"slots": slots} if slots else {}
        metrics = netsim.load(scenario).run().metrics
        # What a run with no faults comes to is not held against the protocol.
        calm = metrics.get("error", metrics.get("disagreement"))
        limit = {} if calm is None else {"hunt.limit": max(0.01, float(f"{3 * calm:.1g}"))}
        hunt, wall, cpu = timed(scenario, runs=int(runs), overrides=limit)
        finding = hunt.finding and told(hunt.finding.kind, hunt.finding.text, hunt.finding.trial)
        print(f"== {name}, {limit}, {wall:.0f} s, {cpu:.0f} s of CPU", finding or hunt, sep="\n", flush=True)


if __name__ == "__main__":
    {"find": find, "survive": survive, "peer": peer, "shipped": shipped}[sys.argv[1]](*sys.argv[2:])
