"""A protocol whose answers are known, and a way to run studies without starting processes."""

from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

import pytest

from netsim.study import pools

PROBE = '''
import math, os, signal, time
from pathlib import Path

import netsim
from probe_helper import OFFSET


class Draw(netsim.Agent):
    def __init__(self, node):
        self.z = self.w = 0.0

    def on_start(self, net):
        self.z, self.w = net.normal(), net.normal()


class Probe(netsim.Protocol):
    """A linear function of its settings, with the noise z and w drawn by replication."""

    shift: float = 0.0
    other: float = 0.0
    slope: float = 1.0
    unused: float = 0.0
    count: int = 0
    wait: netsim.Seconds = 0.0
    sd: float = 1.0
    own: float = 0.0
    fall: float = 0.0
    spike_at: int = -1
    diverges_above: float = 1e9
    raises_above: float = 1e9
    kills_above: float = 1e9
    kills_once: str = ""
    log: str = ""
    pause: float = 0.0
    data: Path | None = None
    metric_name: str = "value"

    def agent(self, node):
        return Draw(node)

    def metrics(self, state):
        agent = state.agents[0]
        value = self.shift + self.slope * self.other + self.count + self.wait + self.sd * agent.z + OFFSET
        value += self.own * self.shift * agent.w + self.fall / (state.slot + 1)
        value += 99 * (state.slot == self.spike_at)
        return {self.metric_name: value + (float(self.data.read_text()) if self.data else 0)}

    def diverged(self, state):
        return state.agents[0].z > self.diverges_above

    def details(self, state):
        z = state.agents[0].z
        if self.log:
            with open(self.log, "a") as file:
                print(os.getpid(), self.shift, z, file=file)
        time.sleep(self.pause)
        if z > self.raises_above:
            raise ValueError("=too high")
        if z > self.kills_above and not (self.kills_once and os.path.exists(self.kills_once)):
            if self.kills_once:
                Path(self.kills_once).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return {}
'''


def probe(folder, study, slots=1, **settings):
    """A scenario of the Probe protocol, whose files are written to `folder` if they are not there."""
    for name, text in (("probe.py", PROBE), ("probe_helper.py", "OFFSET = 0.0\n")):
        if not (folder / name).exists():
            (folder / name).write_text(text)
    return {
        "slots": slots,
        "network": {"topology": {"kind": "path", "nodes": 2}},
        "protocol": {"name": f"{folder / 'probe.py'}:Probe", **settings},
        "study": study,
    }


class ThreadPool:
    death = BrokenExecutor

    def __init__(self, workers, runs):
        self.executor = ThreadPoolExecutor(1)

    def workers(self):
        return 1

    def close(self):
        self.executor.shutdown()


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    """Starting workers takes a second or two. test_study_execution.py uses real ones."""
    monkeypatch.setattr(pools, "LocalPool", ThreadPool)
