"""TCP through cuts, crashes and routes, and beside agents."""

import asyncio
import errno
import gc
import socket
import ssl
import tracemalloc

import networkx as nx
import pytest
import trustme
from pytest import approx
from tcp_support import HOP, RTT, connect, counts, line, on, time_to_send

import netsim
from netsim.aio import CoroutineAgent, Deadlock, at_node, run
from netsim.aio.tcp.connection import Connection


@on(line())
async def test_a_closed_port_answers_after_a_round_trip(sim):
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection(sim.address(1), 80)
    assert sim.now == RTT
    assert [counts(sim)[name] for name in ("segments", "resets", "connections")] == [2, 1, 0]


@on(line())
async def test_a_cut_is_outlasted_until_a_quarter_of_an_hour_has_passed(sim):
    reader, writer, far_reader, _ = await connect(sim)
    sim.cut(0, 1)
    asyncio.get_running_loop().call_later(10, sim.repair, 0, 1)
    assert await time_to_send(sim, writer, far_reader, 1) == approx(0.2 * (2**6 - 1) + HOP)
    await asyncio.sleep(1)
    sim.cut(0, 1)
    start = sim.now
    writer.write(b"x")
    with pytest.raises(TimeoutError):
        await reader.read()
    assert sim.now - start == approx(0.2 * (2**10 - 1) + 6 * 120)
    with pytest.raises(TimeoutError):
        await asyncio.open_connection(sim.address(1), 80)


@on(line())
async def test_a_node_that_restarts_resets_its_peers_unless_it_kept_its_memory(sim):
    reader, writer, far_reader, _ = await connect(sim)
    sim.crash(1, memory="keep")
    sim.restart(1)
    assert await time_to_send(sim, writer, far_reader, 1) == approx(HOP)
    await asyncio.sleep(1)
    sim.crash(1)
    with pytest.raises(ConnectionResetError):
        await far_reader.read()
    sim.restart(1)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(reader.read(), 3600)
    start = sim.now
    writer.write(b"x")
    with pytest.raises(ConnectionResetError):
        await reader.read()
    assert sim.now - start == approx(RTT)


def set_options(writer, **options):
    for name, value in options.items():
        level = socket.SOL_SOCKET if name.startswith("SO_") else socket.IPPROTO_TCP
        writer.get_extra_info("socket").setsockopt(level, getattr(socket, name), value)


@pytest.mark.parametrize(
    ("options", "writes", "seconds"),
    [
        ({"SO_KEEPALIVE": 1}, False, 7200 + 9 * 75),
        ({"SO_KEEPALIVE": 1, "TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}, False, 30 + 3 * 5),
        ({"TCP_USER_TIMEOUT": 2500}, True, 2.5),
        # As on Linux, this takes the place of the count of probes.
        ({"SO_KEEPALIVE": 1, "TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_USER_TIMEOUT": 50_000}, False, 50),
    ],
)
def test_options_that_find_a_dead_peer_sooner(options, writes, seconds):
    @on(line())
    async def script(sim):
        reader, writer, _, far_writer = await connect(sim)
        set_options(writer, **options)
        await asyncio.sleep(20_000)
        await time_to_send(sim, far_writer, reader, 1)
        sim.crash(1)
        start = sim.now
        writer.write(b"x" * writes)
        with pytest.raises(TimeoutError):
            await reader.read()
        assert sim.now - start == approx(seconds)

    script()


@pytest.mark.parametrize("memory", ["lose", "keep"])
def test_random_crashes_reset_connections_too(memory):
    async def main(sim):
        with at_node(0):
            _, writer, far_reader, _ = await connect(sim)
        await asyncio.sleep(100)
        await time_to_send(sim, writer, far_reader, 1)

    sim = netsim.Simulation(line(crashes=netsim.Crashes(0.02, mean_down=0.2, memory=memory)))
    if memory == "keep":
        run(main, sim)
        assert not counts(sim)["resets"]
    else:
        with pytest.raises(ConnectionResetError):
            run(main, sim)


@pytest.mark.parametrize("secure", [False, True])
def test_agents_lose_their_connections_in_silence_and_results_leave_them_alone(secure):
    authority, heard = trustme.CA(), []
    server_tls, client_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.issue_cert("10.0.0.2").configure_cert(server_tls)
    authority.configure_trust(client_tls)

    class Peer(CoroutineAgent):
        async def run(self, net):
            if net.id == 1:
                self.server = await asyncio.start_server(
                    self.echo, port=80, ssl=server_tls if secure else None
                )
                async with self.server:
                    await self.server.serve_forever()
            while True:
                self.reader, self.writer = await asyncio.open_connection(
                    "10.0.0.2", 80, ssl=client_tls if secure else None
                )
                try:
                    while True:
                        await asyncio.sleep(1 - net.now % 1)
                        self.writer.write(b"x")
                        heard.append((await self.reader.read(1), int(net.now)))
                except ConnectionResetError:
                    heard.append(("reset", int(net.now)))

        async def echo(self, reader, writer):
            try:
                while True:
                    writer.write(await reader.readexactly(1))
            finally:
                writer.write(b"last words")
                writer.close()

    sim = netsim.Simulation(line(), Peer, faults=[netsim.Crash([1], "keep", at=2.5, until=2.6)])
    sim.run(duration=1.5)
    gc.collect()
    assert sim.run(duration=3).engine_report["tcp"]["connections"] == 2
    assert heard == [(b"x", 1), (b"x", 2), ("reset", 3), (b"x", 4)]


@on(netsim.Network(nx.cycle_graph(5), delay=netsim.Constant(HOP)))
async def test_a_connection_goes_round_a_cut(sim):
    _, writer, far_reader, _ = await connect(sim, 2)
    assert await time_to_send(sim, writer, far_reader, 1) == approx(2 * HOP)
    sim.cut(1, 2)
    assert await time_to_send(sim, writer, far_reader, 1) == approx(3 * HOP)


@on(netsim.Network(nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 0), (0, 4), (5, 0)]), delay=netsim.Constant(HOP)))
async def test_each_direction_has_its_own_route(sim):
    reader, writer, far_reader, far_writer = await connect(sim, 1)
    assert await time_to_send(sim, writer, far_reader, 1) == approx(HOP)
    assert await time_to_send(sim, far_writer, reader, 1) == approx(3 * HOP)
    with pytest.raises(OSError) as caught:
        await connect(sim, 5)
    assert caught.value.errno == errno.ENETUNREACH
    with pytest.raises(TimeoutError):
        await connect(sim, 4)
    assert "no route back" in sim.result().notes[-1]


@on(line())
async def test_a_server_calls_from_its_own_node_and_a_client_must_have_one(sim):
    async def relay(reader, writer):
        writer.write((await connect(sim, 0))[1].get_extra_info("sockname")[0].encode())

    await asyncio.start_server(relay, sim.address(1), 81)
    reader, writer = await asyncio.open_connection(sim.address(1), 81)
    assert await reader.read(99) == b"10.0.0.2"
    set_options(writer, TCP_MAXSEG=500, TCP_NODELAY=0)
    assert "TCP_MAXSEG, TCP_NODELAY = 0" in sim.result().notes[-1]
    with pytest.raises(netsim.InputError, match="at_node"):
        run(asyncio.open_connection("10.0.0.2", 80))


@on(line())
async def test_idle_connections_cost_nothing_and_a_stopped_reader_little(sim):
    _, writer, far_reader, _ = await connect(sim)
    await asyncio.sleep(86_400)
    assert counts(sim)["segments"] == 3 and sim.env.peek() > sim.now + 1
    tracemalloc.start()
    written = 0
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(86_400):
            while written < 10**8:
                writer.write(bytes(10_000))
                written += 10_000
                await writer.drain()
    held = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert written < 2e6 and held < 4e6
    writer.close()
    assert len(await far_reader.read()) == written


def test_waiting_on_a_silent_peer_or_a_full_one_is_a_deadlock():
    async def main(sim, size):
        with at_node(0):
            reader, writer, *_ = _kept = await connect(sim)
        set_options(writer, SO_KEEPALIVE=1)
        writer.write(bytes(size))
        await reader.read()

    for size in (1, 10**7):
        with pytest.raises(Deadlock, match=r"deadlock at \d+ ms"):
            run(lambda sim, size=size: main(sim, size))


@on(line())
async def test_the_garbage_collector_sends_nothing(sim):
    cycle = [await connect(sim)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    await asyncio.sleep(1)
    assert counts(sim)["segments"] == 3


@on(line())
async def test_a_socket_that_is_dropped_closes_unless_a_transport_has_it(sim):
    async def dial():
        await asyncio.get_running_loop().sock_connect(sock := socket.socket(), (sim.address(1), 80))
        return sock

    accepted = asyncio.Queue()
    await asyncio.start_server(lambda *streams: accepted.put_nowait(streams), sim.address(1), 80)
    await dial()
    assert await (await accepted.get())[0].read() == b""
    _, writer = await asyncio.open_connection(sock=await dial())
    far_reader, _far_writer = await accepted.get()
    assert await time_to_send(sim, writer, far_reader, 1) == approx(HOP)


@on(line())
async def test_keepalive_does_not_hold_a_closed_connection(sim):
    def connections():
        gc.collect()
        return sum(type(each) is Connection and each._host is stack for each in gc.get_objects())

    stack = asyncio.get_running_loop().tcp
    _, writer, _, far_writer = await connect(sim)
    set_options(writer, SO_KEEPALIVE=1)
    writer.close()
    far_writer.close()
    del _, writer, far_writer
    await asyncio.sleep(5)
    # The run keeps its last few segments, in case it fails.
    _, writer, far_reader, _far_writer = await connect(sim)
    await time_to_send(sim, writer, far_reader, 100_000)
    assert connections() == 2


def test_a_handler_that_the_end_of_the_run_cancels_has_not_failed(caplog):
    async def wait(reader, writer):
        await asyncio.sleep(100)

    async def main(sim):
        await asyncio.start_server(wait, sim.address(1), 80)
        await asyncio.open_connection(sim.address(1), 80, local_addr=(sim.address(0), 0))
        await asyncio.sleep(1)

    run(main, sim := netsim.Simulation(line()))
    assert not sim.result().notes and not caplog.records


@pytest.mark.netsim(line(loss=netsim.IID(0.2)), seeds=3)
async def test_tcp_in_a_marked_test(sim):
    with at_node(0):
        _, writer, far_reader, _ = await connect(sim)
    assert await time_to_send(sim, writer, far_reader, 50_000) > 2 * RTT


@pytest.mark.parametrize("place", ["factory", "protocol", "handler", "executor"])
def test_a_failed_check_in_a_server_ends_the_run(place):
    def fail(*args):
        raise AssertionError(place)

    class Picky(asyncio.Protocol):
        data_received = fail

    async def handler(reader, writer):
        fail() if place == "handler" else asyncio.get_running_loop().run_in_executor(None, fail)

    async def main(sim):
        if place in ("handler", "executor"):
            await asyncio.start_server(handler, sim.address(1), 80)
        else:
            await asyncio.get_running_loop().create_server(
                fail if place == "factory" else Picky, sim.address(1), 80
            )
        _, writer = await asyncio.open_connection(sim.address(1), 80, local_addr=(sim.address(0), 0))
        writer.write(b"x")
        await asyncio.sleep(1)

    with pytest.raises(AssertionError, match=place):
        run(main)
