"""Pauses, clocks, storage, invariants and failures, for asyncio code."""

import asyncio
import logging
import time
from contextlib import nullcontext

import networkx as nx
import pytest

import netsim
from netsim.aio import at_node


def simulation(protocol=None, clocks=None, **options):
    network = netsim.Network(nx.path_graph(2), delay=netsim.Constant(0.01), clocks=clocks)
    return netsim.Simulation(network, protocol, **options)


async def ask(sim, answer):
    async def serve(reader, writer):
        writer.write(answer(await reader.readline()))
        await asyncio.sleep(100)

    await asyncio.start_server(serve, sim.address(1), 80)
    with at_node(0):
        reader, writer = await asyncio.open_connection(sim.address(1), 80)
        writer.write(b"ping\n")
        return await asyncio.wait_for(reader.readline(), 10), sim.now


def test_a_paused_server_is_connected_to_but_answers_only_afterwards():
    sim = simulation(faults=[netsim.Pause([1], at=0.005, until=5)], trace=True)
    assert netsim.aio.run(lambda sim: ask(sim, bytes.upper), sim) == (b"PING\n", 5.01)
    sends = [(each.time, each.label) for each in sim.result().events if each.kind == "send"]
    assert sends[:2] == [(0, "TCP SYN"), (0.01, "TCP SYN-ACK")] and (5, "TCP DATA") in sends
    assert any("10.0.0.2:80" in each.text and "b'ping\\n'" in each.text for each in sim.result().events)


def test_a_script_ends_although_a_node_is_still_paused():
    heard = []

    class Listener(asyncio.DatagramProtocol):
        def datagram_received(self, data, sender):
            heard.append(time.monotonic())

    async def tick():
        while True:
            await asyncio.sleep(1)
            heard.append(time.monotonic())

    async def main(sim):
        make = asyncio.get_running_loop().create_datagram_endpoint
        sender, _ = await make(Listener, local_addr=(sim.address(0), 9))
        with at_node(1):
            await make(Listener, local_addr=(sim.address(1), 9))
            ticker = asyncio.create_task(tick())
        for verb, wait in ((sim.pause, 1.5), (sim.resume, 2), (sim.pause, 1.25)):
            await asyncio.sleep(wait)
            verb(1)
            sender.sendto(b"x", (sim.address(1), 9))
        await asyncio.sleep(3)
        assert heard == [1, 3.5, 3.5, 3.51, 4.5]
        return ticker

    assert netsim.aio.run(main, sim := simulation(trace=True)).cancelled()
    assert "UDP 10.0.0.1:9 → port 9 of node 1 (1 bytes) b'x'" in str(sim.result().events)


class Saver(netsim.aio.CoroutineAgent):
    async def run(self, net):
        disk = net.storage
        try:
            while True:
                await asyncio.sleep(1)
                disk.setdefault("times", []).append(net.now)
        finally:
            disk["last words"] = net.storage["more"] = True
            disk.get("times", []).append("too late")


def test_a_coroutine_agent_that_crashes_in_a_pause_writes_no_more():
    sim = simulation(Saver, faults=[netsim.Pause([1], at=1.5, until=4), netsim.Crash([1], at=3, until=3.5)])
    sim.run(duration=5.5)
    assert [sim.storage(0), sim.storage(1)] == [{"times": [1, 2, 3, 4, 5]}, {"times": [1, 5]}]


def test_the_invariant_sees_what_coroutine_agents_do():
    class Few(netsim.Protocol):
        def agent(self, node):
            return Saver(node)

        def invariant(self, state):
            assert len(state.storage[1].get("times", ())) < 3

    with pytest.raises(AssertionError) as caught:
        simulation(Few).run(100)
    assert (netsim.explain(caught.value).time, netsim.explain(caught.value).node) == (3, 1)


def test_tasks_have_their_nodes_clock(caplog):
    async def main(sim):
        loop = asyncio.get_running_loop()
        with at_node(1):
            await asyncio.sleep(3)
            assert (sim.now, loop.time(), time.monotonic()) == (2, 103, 103)
            assert loop.call_later(3, print).when() == 106
            with pytest.raises(TimeoutError):
                async with asyncio.timeout_at(103.7):
                    await asyncio.sleep(1)
            assert loop.time() >= 103.7 and sim.now == pytest.approx(3.7 / 1.5, abs=1e-9)
            logging.getLogger("app").warning("late")
        assert time.monotonic() == sim.now

    netsim.aio.run(main, simulation(clocks=netsim.Clocks(rate={1: 1.5}, offset={1: 100})))
    assert "[2.466667 s, node 1] late" in caplog.text


def test_a_handler_that_nothing_awaits_is_blamed_with_its_own_time():
    def answer(line):
        raise AssertionError("no")

    with pytest.raises(AssertionError) as caught:
        netsim.aio.run(lambda sim: ask(sim, answer), simulation())
    failure = netsim.explain(caught.value)
    assert (failure.time, failure.node) == (0.03, 1) and "TCP DATA" in failure.story


def test_a_server_that_is_cancelled_at_the_end_logs_nothing(caplog):
    netsim.aio.run(lambda sim: ask(sim, bytes.upper), sim := simulation())
    assert not caplog.records and not sim.result().notes


@pytest.mark.parametrize("node", [1, None])
def test_an_error_that_is_awaited_late_is_blamed_on_where_it_was_raised(node):
    async def fail_after(seconds):
        await asyncio.sleep(seconds)
        raise ValueError

    async def main(sim):
        with nullcontext() if node is None else at_node(node):
            first = asyncio.create_task(fail_after(1))
        with at_node(0):
            await asyncio.gather(fail_after(2), return_exceptions=True)
            await first

    with pytest.raises(ValueError) as caught:
        netsim.aio.run(main, simulation())
    failure = netsim.explain(caught.value)
    assert (failure.time, failure.node, failure.stopped_at) == (1, node, 2)


def test_of_agents_that_fail_at_once_the_one_whose_error_is_raised_is_named():
    class Faulty(netsim.aio.CoroutineAgent):
        async def run(self, net):
            raise KeyError(net.id)

    with pytest.raises(KeyError) as caught:
        simulation(Faulty).run(1)
    assert netsim.explain(caught.value).node == caught.value.args[0]


def test_wait_until_keeps_to_the_slots_on_a_slow_clock():
    async def main(sim):
        tried = []
        with at_node(1):
            await netsim.aio.wait_until(lambda metrics: tried.append(sim.now) or len(tried) == 4)
        return tried

    assert netsim.aio.run(main, simulation(clocks=netsim.Clocks(rate=0.37, skew=5))) == [0, 0.1, 0.2, 0.3]
