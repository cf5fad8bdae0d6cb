"""Classic bugs are found and shrunk, and their mended versions pass."""

from pathlib import Path

import pytest
from hunt_support import hunt, on

import netsim

PLANTED = Path(__file__).parent / "planted"
CASES = {
    "lease": (on({"name": f"{PLANTED}/lease.py:Planted"}, 4), "protocol", "an old holder of the lock"),
    "commit": (on({"name": f"{PLANTED}/commit.py:Planted"}, duration="1s"), "protocol", "one committed and"),
    "bank": (PLANTED / "bank.py", "script", "4 payments were made as"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_planted_bug_is_found_and_its_mend_holds(name, tmp_path):
    scenario, table, message = CASES[name]
    found = hunt(scenario, tmp_path)
    assert (found.finding.kind, len(found.finding.trial.faults)) == ("assertion", 1)
    assert found.finding.is_verified and message in found.finding.text
    with pytest.raises(AssertionError, match=message):
        netsim.load(tmp_path / "failure.toml").run()
    netsim.load(tmp_path / "failure.toml", {f"{table}.mended": True}).run()
    # These are the runs that found it, and more.
    mended = hunt(scenario, runs=found.coverage.runs + 30, overrides={f"{table}.mended": True})
    assert mended.finding is None and mended.coverage.outcomes.keys() == {"passed"}


def test_raft_elects_two_leaders_only_if_it_forgets_its_vote(monkeypatch):
    monkeypatch.setattr("netsim.hunt.shrinking._MESSAGES", 0)
    brief = {"duration": "2s", "hunt.faults": ["crash"], "engine": "simpy"}
    found = hunt("raft", overrides=brief | {"protocol.forgets_vote": True})
    assert "both lead term" in found.finding.text and found.finding.is_verified
    assert len(found.finding.faults) < found.faults_at_first
    assert found.finding.scenario.with_settings({"protocol.forgets_vote": False}).run().status == "ok"
    assert hunt("raft", runs=40, overrides={"engine": "simpy"}).coverage.outcomes == {"passed": 40}


def test_one_crash_spoils_the_papers_average_and_nothing_spoils_flow_updating(tmp_path):
    ring = {"slots": 40, "engine": "simpy", "network": {"topology": {"kind": "ring", "nodes": 4}}}
    finding = hunt(ring | {"protocol": {"name": "average"}}, tmp_path).finding
    assert (finding.kind, [fault.kind for fault in finding.faults]) == ("wrong answer", ["crash"])
    with pytest.raises(AssertionError, match=r"error ends at .*, beyond the limit of 0\.01"):
        netsim.load(tmp_path / "failure.toml").run()
    much_later = netsim.load(tmp_path / "failure.toml", {"slots": 2000, "expect": None}).run()
    assert abs(much_later.estimates - 1.5).min() > 0.015 and much_later.metrics["disagreement"] < 1e-9
    sound = hunt(ring | {"protocol": {"name": "average", "variant": "flow-updating"}}, runs=60)
    assert sound.finding is None and sound.coverage.outcomes.keys() <= {"passed", "late"}
