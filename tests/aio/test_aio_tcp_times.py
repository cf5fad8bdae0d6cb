"""TCP's times, against closed forms and against times from ns-3."""

import asyncio
import math
import socket
import statistics

import pytest
from pytest import approx
from support import assert_balanced
from tcp_support import DATA, FRAME, HOP, RTT, Drops, connect, counts, line, on, time_to_send

import netsim
from netsim.aio import at_node, run
from netsim.aio.tcp.sender import Sender
from netsim.aio.tcp.timeout import Timeout


def transfer(network, size, seed=0):
    """The seconds from `connect` until the last node has the last byte, and the result."""

    async def main(sim):
        done, host = asyncio.Event(), sim.address(network.topology.nodes - 1)

        async def receive(reader, writer):
            await reader.readexactly(size)
            done.set()

        await asyncio.start_server(receive, host, 80)
        with at_node(0):
            _, writer = await asyncio.open_connection(host, 80)
        writer.write(bytes(size))
        await done.wait()
        return sim.now, sim.result()

    return run(main, netsim.Simulation(network, seed=seed))


@pytest.mark.parametrize("segments", [1, 10, 11, 30, 31, 630, 631, 2550])
def test_slow_start_doubles_a_window_of_ten(segments):
    rounds = math.ceil(math.log2(segments / 10 + 1))
    assert transfer(line(), segments * DATA)[0] == approx(RTT + rounds * RTT - HOP)


def test_each_segment_is_a_message_with_a_header_on_each_hop():
    seconds, result = transfer(line(4, bandwidth=netsim.Bandwidth(1e6)), 5 * DATA)
    greeting, frame = 52 * 8 / 1e6, FRAME * 8 / 1e6
    assert seconds == approx(6 * (HOP + greeting) + 3 * HOP + (5 + 2) * frame)
    assert result.engine_report["tcp"]["segments"] == 2 + 5 + 4
    assert_balanced(result)


@pytest.mark.parametrize(
    ("size", "delay", "rate", "queue", "by_ns3"),
    [(10**5, 0.01, 1e7, 1000, 0.1224), (10**6, 0.05, 1e8, 1000, 0.7580), (5 * 10**6, 0.01, 1e7, 25, 4.1886)],
)
def test_times_on_a_link_with_a_bandwidth(size, delay, rate, queue, by_ns3):
    network = line(delay=delay, bandwidth=netsim.Bandwidth(rate, queue))
    assert transfer(network, size)[0] == approx(by_ns3, rel=0.01)


def test_throughput_under_loss_follows_the_square_root_law():
    """Mathis et al.: √(3/2p) segments a round trip. Timeouts, which it leaves out, are rare at this loss."""
    loss, segments = 0.005, 6000
    network = line(delay=0.1, links=[netsim.Link(0, 1, True, loss=netsim.IID(loss))])
    seconds = statistics.median(transfer(network, segments * DATA, seed)[0] for seed in range(5))
    assert segments / (seconds / 0.2) == approx(math.sqrt(1.5 / loss), rel=0.25)


@pytest.mark.parametrize(
    ("lost", "segments", "extra"),
    [
        ([0], 1, 1),  # the SYN
        ([0, 1, 2], 1, 1 + 2 + 4),
        ([0], 10, 1),  # RFC 6928 keeps the initial window after one lost SYN
        ([0, 1], 3, 1 + 2 + RTT),  # but not after two
        ([1], 1, 0.2),  # the only segment
        ([1, 2, 3], 1, 0.2 + 0.4 + 0.8),
        ([1], 4, RTT),  # three later ones show the loss
        ([1], 3, 0.2),  # two do not
        ([1, 3, 5], 10, RTT),  # all holes are filled in one round trip
        ([1, 9], 10, RTT),  # even one that too few have overtaken, once there is nothing else to send
        ([1, 11], 10, 0.2),  # the repeat is lost too
        (range(1, 11), 10, 0.2 + 3 * RTT),  # a timeout starts again from one segment: 1 + 2 + 4 + 3
        (range(1, 12), 12, 0.2 + 0.4 + 3 * RTT),  # a second leaves the threshold at 5: 1 + 2 + 4 + 5
    ],
)
def test_what_a_loss_costs(lost, segments, extra):
    seconds, result = transfer(line(loss=Drops(*lost)), segments * DATA)
    assert seconds == approx(RTT + HOP + extra)
    assert result.engine_report["tcp"]["received_twice"] == 0


def test_the_window_stays_halved_until_all_that_was_in_flight_is_acknowledged():
    """RFC 6675: of ten segments, the first and the fifth are lost. Partial acknowledgements earn nothing."""
    sender = Sender(lambda *segment: None)
    sender.edge = 10**6
    sender.write(bytes(40 * DATA))
    for expected, blocks in ((0, ((1, 4),)), (4, ((5, 9),)), (9, ()), (10, ())):
        sender.acknowledge(expected, blocks)
        assert sender.reno.window == 5


def test_the_timer_follows_a_long_round_trip():
    """After one sample R, it is R + 4·R/2."""
    assert transfer(line(delay=0.15, loss=Drops(1)), 1)[0] == approx(0.3 + 3 * 0.3 + 0.15)


def test_the_timer_is_rfc_6298s_over_changing_round_trips():
    timeout, smoothed, variation = Timeout(), 0.5, 0.25
    timeout.measure(5 * 10**8)
    for seconds in (0.9, 0.3, 0.3, 2.0, 0.4, 0.4, 0.4):
        variation = 3 / 4 * variation + abs(smoothed - seconds) / 4
        smoothed = 7 / 8 * smoothed + seconds / 8
        timeout.measure(round(seconds * 1e9))
        assert timeout.length / 1e9 == approx(smoothed + 4 * variation)


@on(line())
async def test_the_window_grows_only_in_use_and_restarts_after_a_silence(sim):
    reader, writer, far_reader, far_writer = await connect(sim)
    for _ in range(100):
        await time_to_send(sim, writer, far_reader, 10)
        await time_to_send(sim, far_writer, reader, 10)
    # Each reply carried its request's acknowledgement.
    assert counts(sim)["segments"] == 3 + 200
    for silence, rounds in ((RTT, 3), (RTT, 1), (1, 3)):
        await asyncio.sleep(silence)
        assert await time_to_send(sim, writer, far_reader, 70 * DATA) == approx(rounds * RTT - HOP)


@on(line())
async def test_a_fixed_buffer_bounds_the_rate(sim):
    _, writer, far_reader, _ = await connect(sim)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 6 * DATA)
    assert await time_to_send(sim, writer, far_reader, 60 * DATA) == approx(10 * RTT - HOP)


@on(line(bandwidth=netsim.Bandwidth(1e7, queue=20)))
async def test_two_connections_share_a_link(sim):
    ends = [await connect(sim, port=port) for port in (1, 2)]
    seconds = await asyncio.gather(*(time_to_send(sim, *each[1:3], 2000 * DATA) for each in ends))
    both = 4000 * FRAME * 8 / 1e7
    assert max(seconds) == approx(both, rel=0.05) and min(seconds) > 0.75 * both


def jittery(**settings):
    return netsim.Network(line(3).topology, delay=netsim.Uniform(0.9 * HOP, 1.1 * HOP), **settings)


def test_jitter_is_not_taken_for_loss():
    """630 segments are six rounds of slow start. With the handshake, that is 13 trips of two hops."""
    seconds, result = transfer(jittery(), 630 * DATA)
    assert 26 * HOP < seconds < 26 * 1.1 * HOP
    assert result.engine_report["tcp"]["retransmitted"] == 0


@pytest.mark.parametrize(
    "settings", [{"in_order": False}, {"links": [netsim.Link(1, 2, in_order=False)]}], ids=["all", "one"]
)
def test_segments_overtake_where_that_is_asked_for(settings):
    assert transfer(jittery(**settings), 100 * DATA)[1].engine_report["tcp"]["received_twice"] > 0


@on(jittery())
async def test_segments_overtake_only_while_a_change_lasts(sim):
    _, writer, far_reader, _ = await connect(sim, 2)
    repeats = []
    for step in (lambda: sim.change(in_order=False), sim.restore):
        step()
        await time_to_send(sim, writer, far_reader, 100 * DATA)
        await asyncio.sleep(1)
        repeats.append(counts(sim)["retransmitted"])
    assert repeats[1] == repeats[0] > 0


@on(netsim.Network(line().topology, delay=netsim.Exponential(HOP)))
async def test_connections_do_not_hold_each_other_up(sim):
    ends = [await connect(sim, port=port) for port in range(1, 201)]
    await asyncio.sleep(1)
    seconds = await asyncio.gather(*(time_to_send(sim, *each[1:3], 1) for each in ends))
    assert statistics.mean(seconds) == approx(HOP, abs=4 * HOP / math.sqrt(200))


@on(line(delay=0.125, bandwidth=netsim.Bandwidth(1e6)))
async def test_a_long_steady_path_does_not_time_out_when_segments_grow(sim):
    reader, writer, far_reader, far_writer = await connect(sim)
    for _ in range(40):
        await time_to_send(sim, writer, far_reader, 10)
        await time_to_send(sim, far_writer, reader, 10)
    frame = FRAME * 8 / 1e6
    # Ten segments leave at once. From their first acknowledgement on, the link is busy with the other twenty.
    expected = frame + 0.25 + 52 * 8 / 1e6 + 20 * frame + 0.125
    assert await time_to_send(sim, writer, far_reader, 30 * DATA) == approx(expected)
    assert counts(sim)["timeouts"] == 0


@on(line())
async def test_a_small_receive_buffer_is_announced_as_soon_as_it_is_read(sim):
    loop = asyncio.get_running_loop()
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2 * DATA)
        listener.bind((sim.address(1), 80))
        listener.listen()
        _, writer = await asyncio.open_connection(sim.address(1), 80)
        accepted, _ = await loop.sock_accept(listener)
    writer.write(bytes(DATA + 400))
    writer.write(bytes(DATA))
    await asyncio.sleep(0.05)
    assert len(await loop.sock_recv(accepted, 10**6)) == DATA + 400
    start = sim.now
    await loop.sock_recv(accepted, 10**6)
    assert sim.now - start == approx(RTT)


@on(line())
async def test_a_reader_that_lags_earns_no_larger_buffer(sim):
    loop = asyncio.get_running_loop()
    with socket.create_server((sim.address(1), 80)) as listener:
        _, writer = await asyncio.open_connection(sim.address(1), 80)
        accepted, _ = await loop.sock_accept(listener)
    writer.write(bytes(10**6))
    for _ in range(3):
        await asyncio.sleep(1)
        assert len(await loop.sock_recv(accepted, 10**6)) == approx(128 * 1024, abs=DATA)
