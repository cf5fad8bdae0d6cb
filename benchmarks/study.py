"""What a study costs and whether it can be trusted: python benchmarks/study.py [PART]...

The parts are speedup, cold, overhead, objects, scripts, memory, coverage and kills.
The first two need two idle cores.
"""

import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from job import processor_time
from scipy import stats

import netsim

PAIR = {
    "slots": 5,
    "network": {"topology": {"kind": "path", "nodes": 2}, "loss": {"p": 0.3}},
    "protocol": {"name": "average"},
}


def timed(function, *arguments, **options):
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def in_a_process(scenario, out, then=""):
    call = f"netsim.study.run(json.loads({json.dumps(scenario)!r}), {str(out)!r}, workers=2)"
    return [sys.executable, "-c", f"import json, netsim\n{call}\n{then}"]


def speedup():
    netsim.study.run("link-failure", overrides={"study.replications": 1, "slots": 2000})
    seconds = [timed(netsim.study.run, "link-failure", workers=workers)[0] for workers in (1, 2)]
    print(f"link-failure: {seconds[0]:.1f} s on one worker, {seconds[1]:.1f} s on two: ", end="")
    print(f"{seconds[0] / seconds[1]:.2f}×, at a load average of {os.getloadavg()[0]:.1f}")


def cold():
    for name in ("link-failure", "latency"):
        with tempfile.TemporaryDirectory() as folder:
            options = {"env": os.environ | {"NETSIM_CACHE": folder}, "check": True, "capture_output": True}
            command = [sys.executable, "-m", "netsim", "study", name, "--out"]
            seconds = [timed(subprocess.run, [*command, f"{folder}/{out}"], **options)[0] for out in "ab"]
        print(
            f"netsim study {name}: {seconds[0]:.1f} s with a cold cache, {seconds[1]:.1f} s with a warm one"
        )


def overhead():
    scenario = netsim.load(PAIR)
    for points in (10, 1000):
        settings = {"replications": 10_000 // points, "sweep": {"seed": list(range(points))}}
        bare = processor_time(lambda: all(scenario.run(k) for k in range(10_000)))
        whole = processor_time(netsim.study.run, PAIR | {"study": settings}, workers=1)
        print(
            f"10,000 runs of {bare / 10:.2f} ms at {points:,} points: {(whole - bare) / 10:.2f} ms more each"
        )


class Still(netsim.Agent):
    def __init__(self, x):
        self.x = x

    def estimate(self):
        return self.x


def objects():
    """Each run checks that the last has left the user's globals as they were, which reads all of them."""
    for megabytes in (0, 100):
        table = np.ones(1 + megabytes * 125_000)

        class Mine(netsim.Protocol):
            def agent(self, node, table=table):
                return Still(float(table[0]))

        scenario, counts = (
            PAIR | {"protocol": Mine(), "engine": "simpy"},
            (10, 2010 if not megabytes else 410),
        )
        few, many = (
            processor_time(netsim.study.run, scenario | {"study": {"replications": count}}, workers=1)
            for count in counts
        )
        each = 1e3 * (many - few) / (counts[1] - counts[0])
        print(f"a class with {megabytes} MB of arrays: {few:.1f} s for 10 tiny runs, {each:.1f} ms each more")


async def nap(sim):
    await asyncio.sleep(1)


def scripts():
    """Each run of a script has a process of its own."""
    few, many = (
        processor_time(netsim.study.run, {"script": nap, "study": {"replications": count}}, workers=1)
        for count in (10, 510)
    )
    print(f"a script: {few:.1f} s for 10 tiny runs, {2 * (many - few):.1f} ms each more")


def memory():
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    scenario = PAIR | {"slots": 400, "record_every": "100ms"}
    with tempfile.TemporaryDirectory() as out:
        for replications in (700, 1400, 2800):
            command = in_a_process(scenario | {"study": {"replications": replications}}, out, peak)
            kilobytes = int(subprocess.run(command, capture_output=True, check=True).stdout)
            stored = (Path(out) / "runs.sqlite").stat().st_size
            print(f"{stored / 1e6:.0f} MB of curves stored: peak memory {kilobytes / 1e3:.0f} MB")


def coverage():
    """Of 100 messages, a binomial number are lost, so the true means and the true crossing are known."""
    scenario = PAIR | {"slots": 10, "network": {"topology": {"kind": "ring", "nodes": 5}, "loss": {"p": 0.3}}}

    def study(seeds, **settings):
        settings |= {
            "metric": "dropped_loss",
            "sweep": settings.get("sweep", {}) | {"seed": list(range(seeds))},
        }
        return netsim.study.run(scenario | {"study": settings})

    def show(what, low, high, truth):
        print(f"{what}: {np.mean((low <= truth) & (truth <= high)):.1%} of {len(low):,} intervals cover it")

    paired = study(1000, replications=10, sweep={"network.loss.p": [0.3, 0.5]})
    rows = paired.summary.query("`network.loss.p` == 0.3")
    show("mean", rows.dropped_loss_low, rows.dropped_loss_high, 30)
    _, low, high = np.transpose([paired.paired(1000 + seed, seed, "dropped_loss") for seed in range(1000)])
    show("paired difference", low, high, 20)
    rows = study(500, replications=5, precision=0.07).summary
    show("mean, replicating until ±7%", rows.dropped_loss_low, rows.dropped_loss_high, 30)
    question = {"key": "network.loss.p", "between": [0, 1], "limit": 30.5}
    rows = study(200, replications=9, breaking_point=question).answer
    show("breaking point", rows.low, rows.high, stats.beta.median(31, 70))


def kills():
    settings = {"replications": 400, "sweep": {"network.loss.p": [0.1, 0.5, 0.9]}}
    scenario, chance, killed = PAIR | {"slots": 60, "study": settings}, random.Random(0), 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seconds = timed(subprocess.run, in_a_process(scenario, folder / "calm"), check=True)[0]
        for trial in range(8):
            while True:
                process = subprocess.Popen(
                    in_a_process(scenario, folder / str(trial)), stderr=subprocess.DEVNULL
                )
                try:
                    assert process.wait(chance.uniform(0.1, 1) * seconds) == 0
                    break
                except subprocess.TimeoutExpired:
                    process.kill()
                    process.wait()
                    killed += 1
        tables = {(path / "runs.csv").read_bytes() for path in folder.iterdir()}
    print(f"8 studies, killed {killed} times in all: {'the same' if len(tables) == 1 else 'DIFFERENT'} rows")


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (overhead, objects, scripts, memory, coverage, kills, speedup, cold)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
