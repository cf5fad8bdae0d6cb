"""Theory speaks only of the rule, and of the run, that it was written for."""

import functools
from unittest import mock

import networkx as nx
import numpy as np
import pytest

import netsim
from protocols.averaging import Average, Paper
from protocols.qd import MDPWorld, PaperAgent, QDLearning, QTable
from protocols.zodpo import ZODPO, GlobalCostEst, Relay, SampleUSphere

SLOTS = np.arange(11)


def run(protocol, **options):
    network = netsim.Network(nx.cycle_graph(4), loss=netsim.IID(0.01), delay=netsim.Exponential(0.02))
    return netsim.Simulation(network, protocol, slot=0.1, engine="simpy", **options).run(10)


def logged(method):
    return functools.wraps(method)(lambda *args: method(*args))


class Halver(netsim.Agent):
    value = 1.0

    @logged
    def on_slot_end(self, net):
        self.value /= 2

    def estimate(self):
        return self.value


class Halving(netsim.Protocol):
    def agent(self, node):
        return Halver(node)

    def truth(self):
        return 0.0

    def theory(self):
        return {"limit_error": 0.0}

    def predict(self, slots):
        return {"error": 0.5**slots}

    def notes(self):
        return ["It halves."]


class Relabelled:
    def truth(self):
        return None


PLANT = {"problem": Relay()}
BASES = [
    (Halving, {}),
    (Average, {}),
    (QDLearning, {}),
    (SampleUSphere, {}),
    (GlobalCostEst, PLANT),
    (ZODPO, PLANT),
]


@pytest.mark.parametrize("method", ["agent", "world", "truth"])
@pytest.mark.parametrize(("base", "settings"), BASES)
def test_a_subclass_that_overrides_the_rule_inherits_no_claim(base, settings, method):
    own = type("Own", (base,), {"__module__": __name__, method: lambda *args: getattr(base, method)(*args)})
    result = run(type("Deeper", (own,), {"__module__": __name__})(**settings))
    assert result.theory == result.predict(SLOTS) == result.protocol.predict(SLOTS) == {}
    (note,) = result.notes
    assert f"Own.{method}" in note


@pytest.mark.parametrize(("base", "settings"), BASES)
def test_a_subclass_that_only_measures_more_keeps_every_claim(base, settings):
    class More(base):
        scale: float = 2.0

        def metrics(self, state):
            return super().metrics(state) | {"scaled": self.scaled(state)}

        def scaled(self, state):
            return self.scale * state.slot

    own, plain = run(More(**settings)), run(base(**settings))
    assert own.theory and own.notes
    np.testing.assert_equal(*((each.theory, each.predict(SLOTS), each.notes) for each in (own, plain)))


def test_a_part_of_the_rule_or_a_mixin_changes_it_too():
    class OwnAverager(Average):
        def averager(self, node, value=0.0):
            return Paper(node, 0.0, *self.weights_of(node))

    class Mixed(Relabelled, Average):
        pass

    assert run(OwnAverager).theory == run(Mixed).theory == {}


def test_a_changed_rule_has_its_own_claims_and_those_that_it_vouches_for():
    class Own(Halving):
        def agent(self, node):
            return Halver(node)

        def theory(self):
            return super().theory() | {"own": 1}

    class Vouched(Own):
        keeps_theory = True

    class ChangedAgain(Relabelled, Vouched):
        pass

    assert [run(each).theory for each in (Own, Vouched, ChangedAgain)] == [
        {"own": 1},
        {"limit_error": 0, "own": 1},
        {},
    ]


def test_a_metric_that_is_given_another_meaning_loses_its_prediction():
    class Squared(Average):
        def metrics(self, state):
            return {"error": ((state.estimates - 1.5) ** 2).mean()}

    own, plain = (netsim.Simulation(nx.path_graph(4), each).run(10) for each in (Squared, Average))
    assert set(own.predict(SLOTS)) == {"disagreement"} < set(plain.predict(SLOTS))
    assert plain.theory.keys() - own.theory.keys() == {"limit_error"}


@pytest.mark.parametrize(
    ("cls", "method"),
    [(PaperAgent, "on_slot_end"), (QTable, "update"), (MDPWorld, "settle"), (QDLearning, "truth")],
)
def test_a_patched_class_loses_the_claims_even_once_it_is_restored(cls, method, monkeypatch):
    monkeypatch.setattr(cls, method, functools.wraps(getattr(cls, method))(lambda *args: None))
    result = run(QDLearning)
    monkeypatch.undo()
    assert result.theory == result.predict(SLOTS) == {}
    assert f"{cls.__name__}.{method} has been patched" in result.notes[0]
    assert run(QDLearning).theory["rate"] == 0.5


def test_predictions_end_at_the_first_scripted_fault():
    result = run(Halving, faults=[netsim.Crash([0], at=0.3, until=0.5)], record_every=0.1)
    predicted, measured = result.predict(SLOTS)["error"], result.history["error"]
    np.testing.assert_array_equal(predicted[:4], measured[:4])
    assert np.isnan(predicted[4:]).all() and result.theory == {}
    assert result.notes[0] == "Scripted faults aside: It halves."
    assert run(Halving, faults=[netsim.Crash([0], at=50)]).theory == {"limit_error": 0}


@pytest.mark.parametrize(
    ("cls", "name", "patch"),
    [
        (Paper, "on_slot_end", functools.partialmethod(lambda *args: None, 1)),
        (Paper, "on_slot_end", staticmethod(lambda net: None)),
        (Paper, "on_slot_end", mock.Mock(return_value=None)),
        (Average, "inputs", property(lambda self: np.ones(4))),
    ],
)
def test_a_patch_need_not_be_a_plain_function(cls, name, patch, monkeypatch):
    monkeypatch.setattr(cls, name, patch)
    result = run(Average)
    assert result.theory == {} and f"{cls.__name__}.{name} has been patched" in result.notes[0]


def test_an_agent_that_is_swapped_in_gets_no_claim_unless_a_subclass_vouches_for_it(monkeypatch):
    class Idle(PaperAgent):
        def on_slot_end(self, net):
            pass

    class Vouched(QDLearning):
        keeps_theory = True

    monkeypatch.setattr("protocols.qd.protocol.PaperAgent", Idle)
    result = run(QDLearning)
    assert result.theory == {} and "PaperAgent has been patched" in result.notes[0]
    assert run(Vouched).theory["rate"] == 0.5
