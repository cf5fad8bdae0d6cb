"""The live engine. A busy machine makes slots overrun, so nothing here needs one to end on time."""

import asyncio
import gc
import os
import pickle
import signal
import socket
import time
from typing import NamedTuple

import numpy as np
import pytest
from support import assert_balanced

import netsim
from netsim.engines.live.codec import Codec, Malformed
from netsim.engines.live.wire import HEADER, MAGIC, Wire
from netsim.network.generators import path, ring, star
from protocols.averaging import Average
from protocols.qd import QDLearning

SLOT = 0.01


class Reading(NamedTuple):
    slot: int
    values: np.ndarray


class Chatter(netsim.Agent):
    def __init__(self, node):
        self.heard = []

    def on_slot_start(self, net):
        net.broadcast(Reading(net.slot, np.full(2, net.id)))

    def on_message(self, net, sender, reading):
        assert (reading.slot, *reading.values) == (net.sent_slot, sender, sender)
        self.heard.append((reading.slot, sender))


def simulation(protocol=Chatter, engine="live", topology=None, **options):
    network = netsim.Network(
        topology or ring(nodes=6, reach=2),
        failure=netsim.IID(0.2),
        loss=netsim.IID(0.1),
        delay=netsim.Exponential(mean=SLOT / 4),
    )
    return netsim.Simulation(network, protocol, slot=SLOT, engine=engine, **options)


def leftovers():
    objects = gc.get_objects()
    sockets = [each for each in objects if type(each) is socket.socket and each.fileno() >= 0]
    return len(sockets), sum(type(each) is asyncio.Task and not each.done() for each in objects)


@pytest.mark.parametrize("protocol", [Average, QDLearning])
def test_it_agrees_with_the_simulation_within_its_spread(protocol):
    simulated = [simulation(protocol, "simpy", replication=number).run(60) for number in range(20)]
    live = simulation(protocol).run(60)
    assert (live.engine, live.slots, live.messages.sent) == ("live", 60, simulated[0].messages.sent)
    assert_balanced(live)
    estimates = np.array([each.estimates for each in simulated])
    # The same seed draws the same luck, so the two should be much closer than two replications are.
    assert (abs(live.estimates - estimates[0]) <= estimates.std(axis=0)).all()


def test_links_and_faults_act_as_in_the_simulation():
    faults = [netsim.Partition([[0, 1]], at=0.05, until=0.1), netsim.Crash([4], at=0.125, until=0.2)]
    results = []
    for engine in ("live", "simpy"):
        sim = simulation(engine=engine, faults=faults, trace=True)
        sim.run(duration=0.155)
        sim.cut(2, 3)
        results.append(sim.run(duration=0.145))
    live, simulated = results
    assert live.messages == simulated.messages
    assert all(live.messages.dropped[cause] for cause in ("failure", "loss", "cut", "crash"))
    assert [sorted(agent.heard) for agent in live.agents] == [sorted(a.heard) for a in simulated.agents]
    times = [result.trace.query("event == 'deliver'").sort_values("message").time for result in results]
    assert (times[0].to_numpy() >= times[1].to_numpy()).all()


def test_timers_and_delays_take_real_time():
    class Pinger(netsim.Agent):
        def on_start(self, net):
            net.set_timer(0.05)
            net.set_timer(0.01, tag=1)
            net.cancel_timer(1)

        def on_timer(self, net, tag):
            net.broadcast(time.monotonic())

        def on_message(self, net, sender, sent_at):
            self.times = sent_at - started, time.monotonic() - started

    network, started = netsim.Network(path(nodes=2), delay=netsim.Constant(0.03)), time.monotonic()
    result = netsim.Simulation(network, Pinger, slot=0.05, engine="live").run(6)
    assert time.monotonic() - started >= 0.3
    assert result.messages.delivered == 2
    assert all(agent.times[0] >= 0.05 and agent.times[1] >= 0.08 for agent in result.agents)


def test_a_burst_at_one_socket_is_not_lost():
    class Shouter(netsim.Agent):
        def on_start(self, net):
            for size in [10] * 30 + [60_000]:
                net.broadcast(bytes(size))

    result = netsim.Simulation(star(nodes=30), Shouter, engine="live").run(1)
    assert result.messages.delivered == result.messages.sent == 31 * 58


def test_overrun_slots_are_reported():
    class Slow(Chatter):
        def on_slot_start(self, net):
            if net.id == 0 and net.slot in (1, 3):
                time.sleep(5 * SLOT)

    result = simulation(Slow).run(5)
    assert result.engine_report["overrun_slots"] >= 2
    assert result.to_json()["live"]["worst_overrun"] >= 4 * SLOT
    assert "of 5 slots overran" in result.notes[-1]


def test_malformed_and_foreign_datagrams_are_counted_and_dropped():
    class Interrupted(Chatter):
        def on_start(self, net):
            address = sim.engine.wire.addresses[net.id]
            assert address[0] == "127.0.0.1"
            for data in (b"", b"noise" * 9, pickle.dumps(1.0), HEADER.pack(MAGIC, 1) + Codec().encode(1.0)):
                stranger.sendto(data, address)

    with socket.socket(type=socket.SOCK_DGRAM) as stranger:
        stranger.bind(("127.0.0.1", 0))
        sim = simulation(Interrupted)
        result = sim.run(3)
    assert (result.engine_report["malformed"], result.engine_report["foreign"]) == (18, 6)
    assert "18 malformed and 6 foreign" in result.notes[-1]
    assert result.messages == simulation(engine="simpy").run(3).messages


def test_a_datagram_that_never_arrives_is_accounted_for(monkeypatch):
    monkeypatch.setattr("netsim.engines.live.engine._LOST_AFTER", 1_000_000)
    monkeypatch.setattr(Wire, "send", lambda wire, message: wire.awaited.update({message.order: message}))
    result = simulation().run(2)
    assert result.engine_report["lost"] == result.messages.dropped["queue"] > 0
    assert_balanced(result)


@pytest.mark.parametrize("ending", [None, KeyboardInterrupt, ZeroDivisionError])
def test_nothing_is_left_behind(ending):
    class Ender(Chatter):
        def on_slot_end(self, net):
            if net.id == 0 and net.slot == 2:
                assert leftovers()[0] >= before[0] + 6
                if ending is KeyboardInterrupt:
                    os.kill(os.getpid(), signal.SIGINT)
                elif ending:
                    raise ending

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        before = leftovers()
        if ending is None:
            simulation(Ender).run(4)
        else:
            with pytest.raises(ending):
                simulation(Ender).run(10_000)
        assert leftovers() == before
    finally:
        signal.signal(signal.SIGINT, previous)


def test_it_runs_inside_a_running_loop():
    async def cell():
        return simulation().run(2).slots

    assert asyncio.run(cell()) == 2


@pytest.mark.parametrize(
    ("payload", "complaint"), [(object(), "cannot send"), (bytes(70_000), "does not fit")]
)
def test_payloads_that_cannot_travel_are_refused(payload, complaint):
    class Sender(netsim.Agent):
        def on_start(self, net):
            net.broadcast(payload)

    with pytest.raises(netsim.SimulationError, match=complaint):
        simulation(Sender).run(1)


def test_payloads_survive_encoding():
    codec = Codec()
    table = np.arange(6, dtype=np.float32).reshape(2, 3).T
    payloads = [None, True, 2**70, 0.1 + 0.2, -np.inf, np.nan, "é\n", b"\n\0", table, np.zeros((0, 2), bool)]
    for payload in [*payloads, Reading(1, table), {(1, 2): [{3}, b"x", b"y"]}, ()]:
        assert repr(codec.decode(codec.encode(payload))) == repr(payload)


@pytest.mark.parametrize(
    "data",
    [b"", b"\xff", b"[]", b"{}", b"[0,1]", b'["eval","1"]', b'["array",0,8,"O",[1]]\n12345678', b"[" * 9999],
)
def test_bad_bytes_do_not_decode(data):
    with pytest.raises(Malformed):
        Codec().decode(data)
