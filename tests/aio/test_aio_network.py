"""Datagrams and coroutine agents on the simulated links."""

import asyncio
import errno
import gc
import logging
import math
import random
import socket

import networkx as nx
import pytest
from kademlia.network import Server
from support import assert_balanced, assert_identical

import netsim
from netsim.aio import CoroutineAgent, at_node, run
from netsim.network.generators import path, random_regular, ring

HOP = netsim.Constant(0.01)


class Log(asyncio.DatagramProtocol):
    def __init__(self):
        self.heard, self.errors = [], []

    def datagram_received(self, data, address):
        self.heard.append((asyncio.get_running_loop().time(), data, address))

    def error_received(self, error):
        self.errors.append(error)


async def endpoint(host, port=9000):
    return await asyncio.get_running_loop().create_datagram_endpoint(Log, local_addr=(host, port))


async def transit_time(sim, source, target):
    (sender, _), (receiver, log) = await endpoint(sim.address(source), 0), await endpoint(sim.address(target))
    start = sim.now
    sender.sendto(b"x", (sim.address(target), 9000))
    await asyncio.sleep(1)
    receiver.close()
    return round(log.heard[0][0] - start, 9) if log.heard else None


def test_datagrams_take_as_many_hops_as_networkx_finds():
    graph = nx.connected_watts_strogatz_graph(14, 3, 0.4, seed=1)

    async def main(sim):
        for source, lengths in nx.shortest_path_length(graph):
            for target, hops in lengths.items():
                assert await transit_time(sim, source, target) == pytest.approx(0.01 * hops)

    sim = netsim.Simulation(netsim.Network(graph, delay=HOP))
    run(main, sim)
    assert sim.result().messages.delivered == 2 * nx.wiener_index(graph)


@pytest.mark.parametrize("routes", ["hops", "delay"])
def test_routes_follow_arcs_and_are_those_that_networkx_finds(routes):
    graph, chance = nx.gnp_random_graph(9, 0.25, seed=2, directed=True), random.Random(0)
    for *_, data in graph.edges(data=True):
        data["delay_ms"] = chance.choice([0, 1, 20, 50]) if routes == "delay" else 10

    async def main(sim):
        for source, lengths in nx.shortest_path_length(graph, weight=lambda *arc: arc[2]["delay_ms"] / 1000):
            for target in graph:
                assert await transit_time(sim, source, target) == pytest.approx(lengths.get(target))

    sim = netsim.Simulation(netsim.Network(graph, routes=routes))
    assert not nx.is_strongly_connected(graph)
    run(main, sim)


def test_routes_by_delay_weigh_the_median_and_go_round_any_cut():
    async def main(sim):
        before = await transit_time(sim, 0, 1)
        sim.cut(0, 1)
        return before, await transit_time(sim, 0, 1)

    # The medians are 0.69 times the means, and the way round takes 20 ms.
    for mean, is_direct in ((0.028, True), (0.030, False)):
        direct = netsim.Link(0, 1, delay=netsim.Exponential(mean))
        network = netsim.Network(ring(nodes=3), delay=HOP, links=[direct], routes="delay")
        before, after = run(main, netsim.Simulation(network))
        assert (before != 0.02, after) == (is_direct, 0.02)


def test_routes_avoid_faults_except_between_neighbours():
    async def main(sim):
        assert await transit_time(sim, 0, 2) == 0.02
        sim.cut(1, 2, one_way=True)
        assert await transit_time(sim, 0, 2) == 0.05
        assert await transit_time(sim, 2, 0) == 0.02
        assert await transit_time(sim, 1, 2) is None
        sim.crash(4)
        assert await transit_time(sim, 0, 2) is None
        sim.repair(1, 2, one_way=True)
        assert await transit_time(sim, 0, 2) == 0.02
        assert await transit_time(sim, 0, 4) is None
        asyncio.get_running_loop().call_later(0.015, sim.cut, 1, 2)
        assert await transit_time(sim, 0, 2) is None

    sim = netsim.Simulation(netsim.Network(ring(nodes=7), delay=HOP), trace=True)
    run(main, sim)
    result = sim.result()
    assert (result.messages.dropped["cut"], result.messages.dropped["crash"]) == (3, 1)
    assert (result.trace.event == "drop").sum() == 4
    assert_balanced(result)


@pytest.mark.parametrize("role", ["loss", "failure"])
def test_each_hop_takes_its_own_chance(role):
    async def main(sim):
        (sender, _), (_, log) = await endpoint(sim.address(0)), await endpoint(sim.address(3))
        for _ in range(2000):
            sender.sendto(b"x", (sim.address(3), 9000))
            await asyncio.sleep(sim.slot)
        return len(log.heard)

    sim = netsim.Simulation(netsim.Network(path(nodes=4), delay=HOP, **{role: netsim.IID(0.2)}))
    heard, chance = run(main, sim), 0.8**3
    assert abs(heard - 2000 * chance) < 4 * math.sqrt(2000 * chance * (1 - chance))
    result = sim.result()
    assert (result.messages.dropped[role], result.messages.late) == (2000 - heard, 0)
    assert result.engine_report["datagrams"]["delivered"] == heard


def test_datagrams_queue_for_bandwidth_and_may_be_duplicated():
    async def main(sim):
        (sender, _), (_, log) = await endpoint(sim.address(0)), await endpoint(sim.address(1))
        for data in (b"a", b"b"):
            sender.sendto(data * 100, (sim.address(1), 9000))
        await asyncio.sleep(1)
        return [(time, data[:1]) for time, data, _ in log.heard]

    network = netsim.Network(
        path(nodes=2), bandwidth=netsim.Bandwidth(8000, queue=3), duplicate=netsim.IID(1)
    )
    sim = netsim.Simulation(network)
    assert run(main, sim) == [(0.1, b"a"), (0.2, b"a"), (0.3, b"b")]
    assert (sim.result().messages.dropped["queue"], sim.result().messages.late) == (1, 2)


def test_addresses():
    graph = nx.Graph([("a", "b")])
    graph.add_node("island")

    async def main(sim):
        with pytest.raises(netsim.InputError, match="at_node"):
            await endpoint("0.0.0.0")
        with pytest.raises(socket.gaierror):
            await endpoint("10.0.0.4")
        with at_node("b"):
            (wildcard, log), (local, _) = await endpoint("0.0.0.0"), await endpoint("localhost", 0)
        named, own = await endpoint("a")
        local.sendto(b"near", ("127.0.0.1", 9000))
        for host, port in (("b", 9000), ("b", 1), ("island", 9000), ("nowhere", 9000)):
            named.sendto(b"far", (host, port))
        await asyncio.sleep(1)
        assert wildcard.get_extra_info("sockname") == (sim.address("b"), 9000)
        assert log.heard == [(0, b"near", ("127.0.0.1", 49152)), (0.01, b"far", ("10.0.0.1", 9000))]
        assert [error.errno for error in own.errors] == [errno.ENETUNREACH, socket.EAI_NONAME]
        return wildcard

    sim = netsim.Simulation(netsim.Network(graph, delay=HOP))
    assert run(main, sim).is_closing()
    counts = {"sent": 3, "delivered": 2, "no_listener": 1, "unsendable": 2}
    assert sim.result().engine_report["datagrams"] == counts
    assert "nothing was listening" in sim.result().notes[-1]


async def kademlia_story(sim):
    servers, first = [Server() for _ in range(30)], [(sim.address(0), 8468)]
    for node, server in enumerate(servers):
        await server.listen(8468, interface=sim.address(node))
    for server in servers[1:]:
        while not await server.bootstrap(first):
            pass
    # A node that holds a copy needs no network, so the reader is cut off before the value is stored.
    sim.partition([29])
    assert await servers[1].set("colour", "teal")
    others = await asyncio.gather(*(server.get("colour") for server in servers[:29]))
    cut_off = await servers[29].get("colour")
    sim.heal()
    while not await servers[29].bootstrap(first):
        pass
    return others, cut_off, await servers[29].get("colour")


def kademlia_simulation(seed):
    topology = random_regular(nodes=30, degree=4)
    network = netsim.Network(topology, loss=netsim.IID(0.02), delay=netsim.Exponential(mean=0.02))
    return netsim.Simulation(network, seed=seed)


def test_kademlia_runs_unmodified_and_repeats(caplog):
    caplog.set_level(logging.CRITICAL)
    sims = [kademlia_simulation(0) for _ in range(2)]
    for sim in sims:
        assert run(kademlia_story, sim) == (["teal"] * 29, None, "teal")
    result = sims[0].result()
    expected_losses = 0.02 * (result.messages.sent - result.messages.dropped["cut"])
    assert abs(result.messages.dropped["loss"] - expected_losses) < 4 * math.sqrt(expected_losses)
    assert result.messages.dropped["loss"] and result.messages.dropped["cut"]
    assert_balanced(result)
    assert_identical(result, sims[1].result())


class HandlerRelay(netsim.Agent):
    """Passes tokens on at random, and counts them."""

    def __init__(self, node):
        self.node, self.total = node, 0.0

    def on_start(self, net):
        for _ in range(5):
            net.broadcast(1.0)

    def on_message(self, net, sender, value):
        self.total += value * net.now + net.sent_slot + net.slot + net.sender_index
        net.send_by_index(net.integer(self.node.degree), value + 1)

    def estimate(self):
        return self.total


class CoroutineRelay(CoroutineAgent):
    __init__, estimate = HandlerRelay.__init__, HandlerRelay.estimate

    async def run(self, net):
        HandlerRelay.on_start(self, net)
        while True:
            HandlerRelay.on_message(self, net, *await net.receive())


def relay_simulation(agent, random_crashes):
    network = netsim.Network(
        ring(nodes=6),
        failure=netsim.IID(0.02),
        loss=netsim.IID(0.02),
        delay=netsim.Exponential(mean=0.05),
        crashes=netsim.Crashes(0.02, mean_down=0.3) if random_crashes else None,
    )
    faults = [netsim.Crash([1], at=0.52, until=1), netsim.Crash([4], "keep", at=1.2, until=1.77)]
    return netsim.Simulation(network, agent, faults=faults, seed=3)


@pytest.mark.parametrize("random_crashes", [False, True])
def test_coroutine_agents_equal_handlers_under_any_driver(random_crashes):
    def mixed(node):
        return (HandlerRelay, CoroutineRelay)[node.id % 2](node)

    expected = relay_simulation(HandlerRelay, random_crashes).run(60)
    assert expected.messages.delivered > 300 and expected.messages.dropped["crash"]
    assert_identical(relay_simulation(mixed, random_crashes).run(60), expected)
    sim = relay_simulation(CoroutineRelay, random_crashes)
    sim.run(9)
    run(asyncio.sleep(2.1), sim)
    assert_identical(sim.run(30), expected)


def test_receive_times_out_unless_a_message_comes_by_the_deadline():
    class Listener(CoroutineAgent):
        async def run(self, net):
            self.heard = []
            if net.id == 0:
                await asyncio.sleep(0.1)
                return net.send(1, "hello")
            for timeout in (0.1, 0.2, 0):
                try:
                    self.heard.append(await net.receive(timeout))
                except TimeoutError:
                    self.heard.append(net.now)

    sim = netsim.Simulation(netsim.Network(path(nodes=2), delay=netsim.Constant(0.2)), Listener)
    assert sim.run(duration=86_400).agents[1].heard == [0.1, (0, "hello"), 0.3]


def test_a_crash_ends_all_that_an_agent_started():
    seen = []

    class Busy(CoroutineAgent):
        async def run(self, net):
            if net.id == 1:
                return
            await endpoint("0.0.0.0")
            asyncio.get_running_loop().call_later(2, lambda: seen.append(("timer", net.now)))
            self.helper = asyncio.create_task(self.help(net))
            try:
                await net.receive()
            finally:
                net.broadcast("last words")
                seen.append(("cancelled", net.now))

        async def help(self, net):
            await asyncio.sleep(3)
            seen.append(("helper", net.now))

    sim = netsim.Simulation(netsim.Network(path(nodes=2)), Busy)
    sim.run(duration=1)
    sim.crash(0)
    sim.restart(0)
    result = sim.run(duration=9)
    assert seen == [("cancelled", 1), ("timer", 3), ("helper", 4)]
    assert result.messages.sent == 0


@pytest.mark.filterwarnings("error")
def test_agents_unwind_quietly_when_their_simulation_is_dropped():
    unwound = []

    class Holder(CoroutineAgent):
        async def run(self, net):
            self.net, self.up, self.queue = net, True, asyncio.Queue()
            self.transport, _ = await endpoint("0.0.0.0")
            self.timer = asyncio.get_running_loop().call_later(60, print)
            try:
                async with asyncio.TaskGroup() as group:
                    self.task = group.create_task(self.queue.get())
                    await net.receive()
            finally:
                self.up = False
                unwound.append(net.id)
                await asyncio.sleep(1)

    result = netsim.Simulation(path(nodes=2), Holder).run(5)
    gc.collect()
    assert sorted(unwound) == [0, 1]
    assert all(agent.up for agent in result.agents)


def test_errors_of_coroutine_agents():
    class Stray(CoroutineAgent):
        async def run(self, net):
            net.send((net.id + 3) % 6, 0.0)

    class Forgetful(CoroutineAgent):
        def run(self, net):
            pass

    network = netsim.Network(ring(nodes=6))
    with pytest.raises(netsim.SimulationError, match="not one of its neighbours"):
        netsim.Simulation(network, Stray).run(1)
    with pytest.raises(netsim.InputError, match="async def"):
        netsim.Simulation(network, Forgetful).run(1)
    for engine in ("compiled", "live"):
        with pytest.raises(netsim.InputError, match="simpy engine only"):
            netsim.Simulation(network, Stray, engine=engine)


@pytest.mark.parametrize("own_socket", [False, True])
def test_an_endpoint_is_paused_with_the_node_that_it_is_bound_to(own_socket):
    async def main(sim):
        loop, address = asyncio.get_running_loop(), (sim.address(1), 9)
        heard = loop.create_future()

        class Listener(asyncio.DatagramProtocol):
            def datagram_received(self, data, sender):
                heard.set_result(sim.now)

        if own_socket:
            (sock := socket.socket(type=socket.SOCK_DGRAM)).bind(address)
            await loop.create_datagram_endpoint(Listener, sock=sock)
        else:
            await loop.create_datagram_endpoint(Listener, address)
        sender, _ = await loop.create_datagram_endpoint(asyncio.DatagramProtocol, (sim.address(0), 9))
        sim.pause(1)
        loop.call_later(5, sim.resume, 1)
        sender.sendto(b"x", address)
        return await heard

    assert netsim.aio.run(main) == 5
