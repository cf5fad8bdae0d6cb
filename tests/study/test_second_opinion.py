"""A study runs each compiled program beside the reference engine."""

import pytest
from study_support import in_process  # noqa: F401

import netsim
from netsim.engines.compiled.engine import CompiledEngine
from netsim.study import second_opinion, worker
from protocols.averaging import Average

# With these it shares a program with test_averaging.py.
IDLE = {"failure": {"kind": "iid", "p": 0}, "delay": {"kind": "exponential", "mean": "1ms"}}
SCENARIO = {
    "slots": 50,
    "engine": "compiled",
    "network": {"topology": {"kind": "ring", "nodes": 6}, "loss": 0.1, **IDLE},
    "protocol": {"name": "average"},
    "study": {"replications": 3, "sweep": {"network.loss.p": [0.1, 0.2]}},
}


@pytest.fixture(autouse=True)
def nothing_checked(monkeypatch):
    monkeypatch.setattr(worker, "_checked_programs", set())


def test_each_program_is_checked_once(monkeypatch):
    checked, check = [], second_opinion.check
    monkeypatch.setattr(second_opinion, "check", lambda *given: checked.append(check(*given)) or checked[-1])
    assert (netsim.study.run(SCENARIO, workers=1).runs["status"] == "ok").all()
    assert checked == [True]


def test_a_study_stops_and_keeps_nothing_if_the_engines_differ(monkeypatch, tmp_path):
    run = CompiledEngine.run

    def slightly_wrong(self, *arguments):
        run(self, *arguments)
        self.rest()
        self.kernel.agents[2].value *= 1 + 2**-52

    monkeypatch.setattr(CompiledEngine, "run", slightly_wrong)
    with pytest.raises(netsim.SimulationError, match=r"disagree: their estimates"):
        netsim.study.run(SCENARIO, tmp_path / "out", workers=1)
    monkeypatch.setattr(CompiledEngine, "run", run)
    needed = []
    netsim.study.run(SCENARIO, tmp_path / "out", workers=1, progress=lambda done, total: needed.append(total))
    assert needed[0] == 6


class OwnAverage(Average):
    """A user's protocol, for which a scenario is read anew before each run."""


@pytest.mark.parametrize(
    "pause", [{"kind": "pause", "nodes": [0], "until": "1s"}, netsim.Pause([0], until=1)]
)
def test_a_run_with_a_pause_is_checked_without_it(pause):
    scenario = netsim.load(SCENARIO | {"engine": "auto", "protocol": OwnAverage(), "fault": [pause]})
    assert second_opinion.check(scenario, 0)


def test_a_check_that_was_skipped_is_made_on_a_smaller_network(monkeypatch):
    compared, reference = [], second_opinion._reference

    def noted(scenario, replication):
        compared.append(scenario.network.topology.nodes)
        return reference(scenario, replication)

    monkeypatch.setattr(second_opinion, "_MOST_ARCS", 30)
    monkeypatch.setattr(second_opinion, "_reference", noted)
    netsim.study.run(SCENARIO | {"study": {"replications": 2, "sweep": {"network.topology.nodes": [20, 6]}}})
    assert compared == [6]
