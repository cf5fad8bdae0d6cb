"""What goes into a timeline, and who writes one."""

import networkx as nx
import pytest
from support import Probe
from typer.testing import CliRunner

import netsim
from netsim.cli.app import app
from netsim.report.timeline_record import record_of


class Relay(netsim.Agent):
    """Each handler logs what called it, so the causes have an answer that owes nothing to their inference."""

    def on_start(self, net):
        net.set_timer(0.01, 0)

    on_restart = on_start

    def on_timer(self, net, tag):
        net.log(f"timer {tag}")
        net.broadcast(net.random())
        net.set_timer(0.03, 0)

    def on_message(self, net, sender, number):
        net.log(f"message {number!r}")
        if number < 0.2:
            net.cancel_timer(0)
            net.set_timer(0.03, 0)


def relay(**options):
    network = netsim.Network(nx.complete_graph(4), delay=netsim.Constant(0.01), loss=netsim.IID(0.1))
    return netsim.Simulation(network, Relay, seed=1, **options).run(duration=3)


def test_each_log_line_leads_back_to_what_called_its_handler():
    pauses = [netsim.Pause([1], at=at / 10 + 0.005, until=at / 10 + 0.065) for at in range(29)]
    log = relay(trace=True, faults=[*pauses, netsim.Crash([1], at=1.04, until=1.05)]).events
    steps, waits = record_of(log)["toCause"], 0
    for index in (index for index, event in enumerate(log) if event.kind == "log"):
        line, cause = log[index], index - steps[index]
        if log[cause].kind == "handle":
            held = cause - steps[cause]
            cause, waits = held - steps[held], waits + 1
            assert log[held].kind == "held" and 0 <= line.time - log[cause].time <= 0.06 + 1e-9
        event, start = log[cause], log[cause - steps[cause]]
        assert (event.node, start.id) == (line.node, event.id)
        if event.kind == "timer":
            assert (line.text, start.kind) == (f"timer {event.label}", "set_timer")
        else:
            assert (line.text, start.kind, start.node) == (f"message {event.text}", "send", event.peer)
    assert waits > 50


def probed(*faults):
    """Each event with its cause, or None. All messages are alike, and all are sent as a slot starts."""
    network = netsim.Network(nx.path_graph(2), delay=netsim.Constant(0.01))
    log = netsim.Simulation(network, Probe, trace=True, faults=faults).run(8).events
    return [(log[n], log[n - step] if step else None) for n, step in enumerate(record_of(log)["toCause"])]


def test_what_a_slot_handler_sends_is_not_put_down_to_an_earlier_message():
    assert [cause for event, cause in probed() if event.kind == "send"] == [None] * 16


def test_what_a_crash_discarded_in_a_pause_causes_nothing():
    pairs = probed(netsim.Pause([1], at=0.05, until=0.55), netsim.Crash([1], at=0.25, until=0.27))
    held = [cause.time for event, cause in pairs if event.kind == "handle" and event.text == "1.0"]
    assert held == pytest.approx([0.31, 0.41, 0.51])


def test_no_cause_is_guessed_where_the_order_in_an_instant_is_unknown():
    log = relay(trace=True).events
    log.gaps = "The order is unknown."
    steps = record_of(log)["toCause"]
    assert {event.kind for event, step in zip(log, steps, strict=True) if step} == {
        "deliver",
        "drop",
        "timer",
    }


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (relay, "t.html", "trace=True"),
        (lambda: AssertionError(), "t.html", "netsim.explain"),
        (lambda: relay(trace=True), ".", "is a folder"),
        (lambda: relay(trace=True), "file/t.html", "cannot make the folder"),
    ],
)
def test_what_cannot_be_written_is_refused(tmp_path, source, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(netsim.InputError, match=message):
        netsim.report.write_timeline(source(), tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(("is_traced", "fails"), [(True, False), (False, True), (False, False)])
def test_the_command_writes_one_for_a_traced_or_failed_run(tmp_path, is_traced, fails):
    script = tmp_path / "story.py"
    script.write_text(f"async def main(sim):\n    sim.log('here')\n    assert {not fails}\n")
    words = ["run", str(script), "--out", str(tmp_path / "out"), *["--set", "trace=true"] * is_traced]
    assert CliRunner().invoke(app, words).exit_code == fails
    assert (tmp_path / "out" / "timeline.html").exists() == (is_traced or fails)
