"""Each feature through Python, the command line and a study: python benchmarks/features.py [NAME]...

Times are CPU seconds of all the processes, the better of two, so that compiling is left out.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from job import LOSS, MEAN_DELAY, print_table, processor_time

import netsim
from netsim.scenario.plain import toml

Settings = dict[str, Any]
REPLICATIONS = 4
DRAFTS = Path(__file__).with_name("drafts.py")
JOB = f"""
slot = "100ms"
slots = 5000
[network]
loss = {LOSS}
delay = {{ kind = "exponential", mean = "{MEAN_DELAY}s" }}
[protocol]
name = "average"
"""


def job(settings: Settings, topology: str = "ring") -> Callable[[int], tuple[str, Settings]]:
    def sized(scale: int) -> tuple[str, Settings]:
        return "job.toml", {"network.topology": {"kind": topology, "nodes": 20 * scale}} | settings

    return sized


def optimiser(name: str, topology: str = "ring", **settings: Any) -> Callable[[int], tuple[str, Settings]]:
    problem = {"kind": "logistic", "dimension": 50}
    return job({"slots": 1000, "protocol": {"name": name, "problem": problem} | settings}, topology)


def moving(scale: int) -> tuple[str, Settings]:
    walk = {"kind": "random-waypoint", "nodes": 20 * scale, "radio_range": 0.4 / scale**0.5, "speed": 0.01}
    return "job.toml", {"slots": 1000, "network.failure": walk}


FEATURES = {
    "`average`, the baseline": job({}),
    "`hybrid`: a class with strings": job({"protocol.name": f"{DRAFTS}:Epidemic"}, "exponential"),
    "`qd`, `tracking`": job({"protocol": {"name": "qd", "variant": "tracking"}}),
    "`zodpo`, `baseline`": lambda scale: (
        "zodpo-hvac",
        {"protocol.gradient": "baseline", "protocol.iterations": 1000 * scale},
    ),
    "`gradient-tracking`": optimiser("gradient-tracking"),
    "`admm`": optimiser("admm"),
    "`choco`, top 5": optimiser("choco", compression={"kind": "top-k", "k": 5}),
    "`push-diging`, directed": optimiser("push-diging", "exponential"),
    "moving nodes": moving,
    "wrong clocks": job({"network.clocks": {"drift": 0.01}}),
    "a crash": job({"fault": [{"kind": "crash", "nodes": [0], "at": "10s", "until": "20s"}]}),
    "a pause": job({"fault": [{"kind": "pause", "nodes": [0], "at": "10s", "until": "20s"}]}),
    "a trace": job({"slots": 250, "trace": True}),
    "Raft, with an invariant": lambda scale: ("raft", {"duration": f"{scale}min"}),
    "a TCP service": lambda scale: ("replicated-service", {"script.requests": 10 * scale}),
}


def through_each(source: str, settings: Settings) -> list[float]:
    def command(verb: str, settings: Settings, *options: str) -> None:
        sets = [f"--set={key}={toml(value)}" for key, value in settings.items()]
        with tempfile.TemporaryDirectory() as out:
            line = [sys.executable, "-m", "netsim", verb, source, *sets, "--out", out, *options]
            if (done := subprocess.run(line, capture_output=True, text=True)).returncode:
                sys.exit(done.stderr)

    def python() -> None:
        netsim.load(source, settings).run()

    study = settings | {"study": {"replications": REPLICATIONS}}
    ways = python, lambda: command("run", settings), lambda: command("study", study, "--workers", "1")
    return [min(processor_time(way) for _ in range(2)) for way in ways]


def main(parts: list[str]) -> None:
    rows = []
    for name, sized in FEATURES.items():
        if not parts or any(part in name for part in parts):
            # The larger goes first, since `auto` may not find the smaller worth compiling for.
            larger = through_each(*sized(10))
            pairs = zip(through_each(*sized(1)), larger, strict=True)
            rows.append([name, *(f"{small:.2f} / {large:.2f}" for small, large in pairs)])
            print(*rows[-1], sep="   ", file=sys.stderr)
    print_table(
        ["usual size / ten times", "Python", "`netsim run`", f"`netsim study`, {REPLICATIONS} runs"], rows
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("job.toml").write_text(JOB)
        main(sys.argv[1:])
