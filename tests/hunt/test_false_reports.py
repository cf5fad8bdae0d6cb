"""A hunt blames no correct protocol, and does not say "nothing" of what it has not looked at."""

import asyncio
import sys
import types

import numpy as np
import pytest
from hunt_support import hunt, no_workers, on

import netsim
from netsim.hunt.judge import Judge, Rules
from netsim.hunt.trial import DrawnFault, Trial
from netsim.hunt.verdicts import of_error
from netsim.scenario.module_search import SHIPPED
from netsim.scenario.plain import as_toml


class Stopwatch(netsim.Agent):
    """Its estimate is the rate of its clock."""

    def __init__(self, node):
        self.rate, self.last = 1.0, None

    def on_slot_end(self, net):
        if self.last is not None:
            self.rate = (net.now - self.last) / 0.1
        self.last = net.now

    def estimate(self):
        return self.rate


class Timing(netsim.Protocol):
    def agent(self, node):
        return Stopwatch(node)

    def truth(self):
        return 1.0


def timing(protocol=None, **keys):
    return on(protocol or Timing(), slot="100ms", duration="1s", hunt={"most_faults": 2, **keys})


def averaging(**keys):
    return on({"name": "average", "variant": "flow-updating"}, slot="100ms", duration="3s", **keys)


def test_a_clock_that_never_heals_is_blamed_only_if_asked_for():
    done = hunt(timing(runs=60))
    assert done.finding is None and done.coverage.outcomes["wrong clock"]
    assert hunt(timing(faults=["drift"])).finding.kind == "wrong answer"


def test_a_truth_that_the_scenario_puts_out_of_reach_is_no_finding():
    for_good = [{"kind": "partition", "groups": [[0]], "at": "1.5s"}]
    with pytest.raises(netsim.SimulationError, match="own 'partition 0' never ends"):
        hunt(averaging(fault=for_good, hunt={"faults": ["crash"], "between": ["1.4s", "1.5s"]}), runs=3)


def test_a_limit_that_cannot_bite_is_pointed_out_and_none_is_borrowed():
    assert "so a run that gets nowhere passes" in str(hunt(averaging(hunt={"limit": 100}), runs=1))
    other = averaging(expect={"metric": "error", "at_most": 5}, hunt={"metric": "disagreement"})
    said = str(hunt(other, runs=1))
    assert "disagreement stayed above 0.01" in said and "gets nowhere" not in said
    with pytest.raises(netsim.InputError, match=r"expect\.at_most: a run has no error"):
        hunt("raft", overrides={"expect.at_most": 1, "duration": "0.1s"})


def test_runs_that_diverge_have_not_passed():
    class Fragile(Timing):
        def diverged(self, state):
            return any(agent.last is None or agent.rate != pytest.approx(1) for agent in state.agents) and (
                state.time > 0.5
            )

    with pytest.raises(netsim.SimulationError, match="The first: the run diverged"):
        hunt(timing(Fragile(), faults=["drift"], limit=1, runs=3))


def test_an_error_in_the_background_and_an_unchecked_invariant_are_told_of():
    async def careless(sim):
        asyncio.get_running_loop().call_soon([].pop)
        await asyncio.sleep(1)

    class Hopeful(Stopwatch):
        def invariant(self):
            return False

    assert "IndexError" in str(hunt({"script": careless}, runs=1))
    assert "Hopeful.invariant is not checked" in str(hunt(on(Hopeful, duration="1s"), runs=1))


def test_a_slow_run_is_not_endless():
    async def plodding(sim):
        await asyncio.sleep(1)
        while sim.result().faults:
            await asyncio.sleep(1e-3)

    with pytest.raises(netsim.SimulationError, match=r"Raise \[hunt\] give_up_after"):
        hunt({"script": plodding, "hunt": {"give_up_after": "0.2s", "faults": ["cut"]}}, runs=1)


def test_an_error_after_a_script_has_ended_is_no_finding():
    class Tiring(Timing):
        def invariant(self, state):
            assert state.time < 2

    async def brief(sim):
        await asyncio.sleep(1)

    scenario = {key: value for key, value in timing(Tiring(), limit=1e-6).items() if key != "duration"}
    with pytest.raises(netsim.SimulationError, match="after the script had ended"):
        hunt(scenario | {"script": brief}, overrides={"hunt.faults": ["drift"]}, runs=1)


def outcome_of(source, file, module="mine"):
    try:
        exec(compile(source, file, "exec"), {"__name__": module, "np": np})
    except Exception as error:
        error.__traceback__ = error.__traceback__.tb_next
        return of_error(error, None)


def test_whose_error_it_is_and_whether_it_is_the_same(monkeypatch):
    home = SHIPPED["netsim"]
    assert outcome_of("np.linalg.inv(np.zeros((2, 2)))", f"{home}/run/it.py").kind == "unjudged"
    assert outcome_of("np.linalg.inv(np.zeros((2, 2)))", f"{home}_mine/it.py").kind == "error"
    helper = "def check(holds):\n    assert holds\ncheck({})\ncheck({})"
    first, second = helper.format(0, 1), helper.format(1, 0)
    assert not outcome_of(first, "it.py").is_like(outcome_of(second, "it.py"))
    (installed := types.ModuleType("bought")).__file__ = np.__file__
    monkeypatch.setitem(sys.modules, "bought", installed)
    assert not outcome_of(first, "it.py", "bought").is_like(outcome_of(second, "it.py", "bought"))


def test_names_stay_names_in_the_written_file_and_the_users_own_stays_put(tmp_path):
    (tmp_path / "it.py").write_text(
        "import asyncio, netsim\n"
        "async def main(sim, label=''):\n"
        "    with netsim.aio.at_node(0):\n"
        "        await asyncio.create_task(asyncio.sleep(1))\n"
        "    assert sim.now == 1 or label != 'net.gml'\n"
    )
    nodes = " ".join(f'node [ id {n} label "{name}" ]' for n, name in enumerate(["A", "A", "it.py"]))
    (tmp_path / "net.gml").write_text(
        f"graph [ {nodes} edge [ source 0 target 1 ] edge [ source 1 target 2 ] ]"
    )
    scenario = {
        "script": {"main": "it.py", "label": "net.gml"},
        "network": {"topology": {"file": "net.gml"}},
        "fault": [{"kind": "crash", "nodes": ["it.py"]}],
        "hunt": {"faults": ["drift"], "nodes": [0]},
        "description": "\x7f",
    }
    (tmp_path / "faults.toml").write_text(as_toml(scenario, ""))
    assert hunt(tmp_path / "faults.toml", tmp_path).finding.is_verified
    assert (tmp_path / "faults.toml").exists()
    with pytest.raises(AssertionError, match="line 5"):
        netsim.load(tmp_path / "failure.toml").run()


def test_a_study_explains_a_refused_connection():
    async def calling(sim):
        await asyncio.open_connection(sim.address(1), 7, local_addr=(sim.address(0), 0))

    with no_workers():
        study = netsim.study.run({"script": calling, "study": {"replications": 2}})
    assert study.failed == 2 and study.failure.error_type == "ConnectionRefusedError"


@pytest.mark.parametrize(("until", "kind"), [(0.9, "wrong answer"), (1.1, "unjudged")])
def test_a_script_that_ends_during_a_fault_is_not_judged(until, kind):
    async def wrong(sim):
        await asyncio.sleep(1)
        return {"miss": 1.0}

    scenario = netsim.load({"script": wrong, "network": {"topology": {"kind": "path", "nodes": 2}}})
    trial = Trial(0, None, (DrawnFault("pause", 0.5, until, (1,)),))
    assert Judge(lambda _: trial, Rules(0.01, "miss"))(scenario, 0).about["outcome"].kind == kind
