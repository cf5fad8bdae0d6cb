"""Studies of an `async def main(sim)`, in a file or handed over as from a notebook."""

import asyncio
import gc
import json
import math
import re
import shlex
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from study_support import in_process  # noqa: F401

import netsim
from netsim.study import isolation, pools
from netsim.study.commands import run_again
from netsim.study.pools import LocalPool

PING = """
import asyncio, netsim

scenario = {
    "network": {"topology": {"kind": "ring", "nodes": 5}, "delay": "10ms"},
    "study": {"replications": 2, "sweep": {"script.size": [10, 20], "network.delay": ["10ms", "30ms"]}},
}


class Echo(asyncio.DatagramProtocol):
    def connection_made(self, transport):
        self.transport, self.heard = transport, asyncio.Queue()

    def datagram_received(self, data, sender):
        self.heard.put_nowait(data)
        if sender[1] != 7:
            self.transport.sendto(data, sender)


async def main(sim, size=10, pings=3, timeout=1.0, pause: netsim.Seconds = 0):
    loop = asyncio.get_running_loop()
    await loop.create_datagram_endpoint(Echo, (sim.address(2), 7))
    transport, client = await loop.create_datagram_endpoint(Echo, (sim.address(0), 9))
    for _ in range(pings):
        began = sim.now
        transport.sendto(bytes(size), (sim.address(2), 7))
        await asyncio.wait_for(client.heard.get(), timeout)
        sim.record("rtt", sim.now - began)
        await asyncio.sleep(pause)
    return {"took": sim.now, "words": "are no metric"}
"""


@pytest.fixture
def story(tmp_path):
    def write(text=PING):
        (tmp_path / "story.py").write_text(text)
        return tmp_path / "story.py"

    return write


def ask(path, out=None, **study):
    return netsim.study.run(path, out, overrides={"study": {"replications": 1, **study}})


def test_a_sweep_measures_what_is_recorded_and_returned(story):
    runs = (study := netsim.study.run(story())).runs
    delay = runs["network.delay"].map({"10ms": 0.01, "30ms": 0.03})
    assert study.metric == "took" and "words" not in runs and study.curves.empty
    np.testing.assert_allclose([runs.rtt_p99, runs.took / 3], [4 * delay] * 2)
    assert (runs.rtt_count == 3).all() and (runs.bytes_sent == 12 * runs["script.size"]).all()
    assert study.plot("rtt_p50", x="script.size").axes[0].lines
    with pytest.raises(netsim.InputError, match="took has no history"):
        study.plot("took", x="time")


def test_every_question_can_be_asked_of_a_script(story):
    found = ask(story(), breaking_point={"key": "script.pings", "between": [1, 64], "limit": 0.5}).answer
    assert 12 <= found.value[0] <= 13
    found = ask(story(), critical="links", metric="rtt_max").answer
    assert dict(zip(map(tuple, found.nodes), found.effect_mean.round(9), strict=True)) == {
        link: 0.02 * (link in [(0, 1), (1, 2)]) for link in nx.cycle_graph(5).edges
    }
    ranges = {"script.pause": ["0s", "1s"], "script.timeout": [1, 2]}
    found = ask(story(), sensitivity={"ranges": ranges, "samples": 4}).answer
    assert found.set_index("key").mu_star.round(6).to_dict() == {"script.pause": 3, "script.timeout": 0}
    cases = [{"name": "few", "script.pings": 1}, {"name": "many"}]
    found = ask(story(), cases=cases, tune={"script.timeout": [0.01, math.inf]}).summary
    assert list(found["script.timeout"]) == [math.inf] * 2 and list(found.took_mean.round(9)) == [0.04, 0.12]


def test_the_study_in_a_script_may_be_edited_but_nothing_else(story, tmp_path):
    needed = []
    netsim.study.run(story(), tmp_path / "out")
    more = story(PING.replace("[10, 20]", "[10, 20,\n 30]"))
    netsim.study.run(more, tmp_path / "out", progress=lambda done, total: needed.append(total))
    assert set(needed) == {4}
    with pytest.raises(netsim.InputError, match=r"story\.py has changed"):
        netsim.study.run(story(PING.replace("pings=3", "pings=4")), tmp_path / "out")
    reads_it = PING.replace("range(pings)", 'scenario["study"]["sweep"]["script.size"]')
    netsim.study.run(story(reads_it), tmp_path / "other")
    with pytest.raises(netsim.InputError, match=r"story\.py has changed"):
        netsim.study.run(story(reads_it.replace("[10, 20]", "[10]")), tmp_path / "other")


STATEFUL = """
import asyncio, decimal, email.policy, itertools, random, networkx as nx, netsim

STARTED, DRAWN = [], random.random()

class Mine(netsim.Agent):
    def __init__(self, node):
        pass
    def on_start(self, net):
        STARTED.append(net.id)

scenario = {
    "protocol": Mine,
    "network": {"topology": nx.path_graph(3)},
    "study": {"replications": 3, "sweep": {"network.topology": [nx.path_graph(3), nx.path_graph(4)]}},
}

async def main(sim, seen=[]):
    await asyncio.sleep(1)
    assert isinstance(sim.agents[0], Mine)
    seen.append(1)
    runs = next(vars(email.policy).setdefault("runs", itertools.count(1)))
    return {"started": len(STARTED), "seen": len(seen), "library": runs, "drawn": DRAWN + random.random()}
"""


def test_each_run_starts_afresh_on_real_workers_and_replays(story, tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "LocalPool", LocalPool)
    runs = (study := netsim.study.run(story(STATEFUL), tmp_path / "out", workers=1)).runs
    assert list(runs.started) == [3, 3, 3, 4, 4, 4] and set(runs.seen) == {1}
    assert set(runs.library) == {1} or not isolation.IS_POSSIBLE
    assert runs.drawn.nunique() == 3 and list(runs.drawn[:3]) == list(runs.drawn[3:])
    replay = shlex.split(run_again(study.manifest, study.points[1].settings, 2))
    done = subprocess.run([sys.executable, "-m", *replay, "--json"], capture_output=True, check=True)
    assert json.loads(done.stdout)["returned"] == dict(runs.iloc[5][["started", "seen", "library", "drawn"]])


def test_without_forking_the_users_own_state_is_still_renewed(story, monkeypatch):
    monkeypatch.setattr(isolation, "IS_POSSIBLE", False)
    runs = netsim.study.run(story(STATEFUL.replace("vars(email.policy)", "{}"))).runs
    assert list(runs.started) == [3, 3, 3, 4, 4, 4] and set(runs.seen) == {1} and runs.drawn.nunique() == 3


def test_a_function_with_failed_runs_and_samples_that_only_some_runs_have(tmp_path):
    async def main(sim, retries=0, limit: "netsim.Seconds" = 9):
        for _ in range(retries * (sim.replication % 2)):
            sim.record("retry", 1)
        await asyncio.sleep(sim.replication)
        assert sim.now < limit, "too late"
        return sim.network.topology.nodes

    study = {"replications": 4, "sweep": {"script.retries": [0, 2]}, "metric": "retry_count"}
    found = netsim.study.run({"script": main, "study": study}, overrides={"script.limit": "3s"})
    np.testing.assert_array_equal(found.runs.retry_count, [0, 0, 0, np.nan, 0, 2, 0, np.nan])
    assert list(found.runs.status) == ["ok", "ok", "ok", "failed"] * 2 and found.runs.returned[0] == 5
    assert re.search(r"line \d+, at 3 s: too late", found.runs.reason[3])

    async def other(sim, retries=0):
        return -retries

    study = {"replications": 1, "cases": [{"script": other}], "sweep": {"script.retries": [4]}}
    assert list(netsim.study.run({"script": main, "study": study}).runs.returned) == [-4]
    assert netsim.load({"script": {"main": main, "retries": 3}}).run(1).metrics["retry_count"] == 3


def test_curves_join_records_by_their_time_and_end_with_the_first_run():
    async def main(sim):
        await asyncio.sleep(0.75 + sim.replication / 2)
        sim.cut(0, 1)
        await asyncio.sleep(5 - 2 * sim.replication)

    ring = {"topology": {"kind": "ring", "nodes": 6}}
    scenario = {"script": main, "network": ring, "protocol": {"name": "average"}}
    curves = netsim.study.run(scenario | {"study": {"replications": 2}}).curves.set_index("time")
    one, other = (netsim.load(scenario).run(k).history.set_index("time").error for k in (0, 1))
    expected = ((one + other) / 2).dropna()
    assert len(expected) < len(other) and list(curves.index) == list(expected.index)
    np.testing.assert_allclose(curves.error_mean, expected)


@pytest.mark.skipif(not isolation.IS_POSSIBLE, reason="the worker itself would die")
def test_a_run_that_kills_its_process_is_a_failed_run(story):
    runs = ask(story("import os\nasync def main(sim): sim.replication and os._exit(3)"), replications=2).runs
    assert list(runs.status) == ["ok", "failed"] and "died" in runs.reason[1]


@pytest.mark.parametrize(
    ("study", "complaint"),
    [
        ({"sweep": {"script.timout": [1]}}, "script.timout: unknown key. Did you mean 'timeout'"),
        ({"sweep": {"script.pings": [1, 1.5]}}, r"script.pings: .* write pings=3\.0"),
        ({"sweep": {"script.timeout": [None, 1]}}, "None stands for the default"),
        ({"sweep": {"script.pause": [1]}}, "with a unit"),
        ({"sweep": {"slots": [1]}}, "slots has no effect"),
        ({"metric": "rtt_p95"}, "no metric is named 'rtt_p95'"),
        ({"target": 1}, "took has none"),
    ],
)
def test_mistakes_are_named(story, study, complaint):
    with pytest.raises(netsim.InputError, match=f"^story.py: .*{complaint}"):
        ask(story(), **study)


def test_a_returned_number_never_replaces_a_recorded_one(story):
    runs = ask(story(PING.replace('"took"', '"rtt_max"'))).runs
    assert runs.status[0] == "failed" and "main returns 'rtt_max'" in runs.reason[0]


@pytest.mark.filterwarnings("error")
def test_a_study_with_no_folder_cleans_up_without_a_word():
    scenario = {
        "slots": 1,
        "network": {"topology": {"kind": "path", "nodes": 2}},
        "protocol": {"name": "average"},
    }
    folder = netsim.study.run(scenario | {"study": {"replications": 1}}, workers=1).folder
    gc.collect()
    assert not folder.exists()
