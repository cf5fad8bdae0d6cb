"""TCP's windows, buffers and timers, against the rules of the RFCs and the manual, worked by hand."""

import asyncio
import socket

import pytest
from pytest import approx
from tcp_support import DATA, HOP, RTT, Drops, connect, counts, line, on, time_to_send

from netsim.aio.tcp.congestion import Reno
from netsim.aio.tcp.padding import filler_for
from netsim.aio.tcp.receiver import Receiver
from netsim.aio.tcp.sender import Sender
from netsim.aio.tcp.timeout import Timeout


def windows(reno, rounds, most=10**6):
    """The window after each round trip, with no more than `most` segments in flight."""
    after = []
    for _ in range(rounds):
        reno.note_flight(flight := min(reno.window, most), 0, 0)
        for _ in range(flight):
            reno.grow(1)
        after.append(reno.window)
    return after


def test_slow_start_after_a_silence_ends_at_three_quarters_of_the_old_window():
    """RFC 2861."""
    reno = Reno()
    assert windows(reno, 2) == [20, 40]
    reno.halve()
    assert windows(reno, 20) == list(range(21, 41))
    reno.restart()
    assert windows(reno, 3) == [20, 30, 31]


def test_a_halved_window_grows_only_in_use_and_keeps_two_segments():
    reno = Reno()
    reno.halve()
    assert windows(reno, 20, most=4) == [5] * 20
    for _ in range(5):
        reno.halve()
    assert reno.window == 2


def test_the_first_lost_segment_is_resent_at_once_though_the_halved_window_is_full():
    sent = []
    sender = Sender(lambda number, data, is_repeat: sent.append(number))
    sender.edge = 10**6
    sender.write(bytes(40 * DATA))
    sender.acknowledge(0, ((1, 4),))
    assert sent == [*range(10), 0]


def test_an_acknowledgement_tells_of_the_three_latest_blocks():
    """RFC 2018."""
    receiver = Receiver(0)
    for number in (1, 3, 5, 7, 4):
        receiver.take(number, b"x", 0)
    assert receiver.blocks == ((3, 6), (7, 8))
    receiver.take(9, b"x", 0)
    assert receiver.blocks == ((9, 10), (3, 6), (7, 8))


def test_the_timer_stays_100_ms_above_a_steady_round_trip():
    timeout = Timeout()
    for _ in range(50):
        timeout.measure(300 * 10**6)
    assert timeout.length == 400 * 10**6


def test_short_records_of_a_handshake_are_rounded_to_16_bytes_and_long_ones_to_128():
    flight = b"".join(b"\x16\x03\x03" + (size - 5).to_bytes(2) + bytes(size - 5) for size in (70, 300))
    assert filler_for(flight) == (80 - 70) + (384 - 300)


async def pair(sim, of_client=(), of_listener=()):
    """A client's socket and its server's, with options that are set before they meet."""
    loop, client = asyncio.get_running_loop(), socket.socket()
    with socket.socket() as listener:
        for sock, options in ((client, of_client), (listener, of_listener)):
            for option, value in dict(options).items():
                sock.setsockopt(socket.SOL_SOCKET, option, value)
        listener.bind((sim.address(1), 80))
        listener.listen()
        await loop.sock_connect(client, (sim.address(1), 80))
        return client, (await loop.sock_accept(listener))[0]


async def time_to_pass(sim, source, sink, size, piece=10**6):
    loop, start = asyncio.get_running_loop(), sim.now
    sending = asyncio.create_task(loop.sock_sendall(source, bytes(size)))
    while size:
        size -= len(await loop.sock_recv(sink, piece))
    await sending
    return sim.now - start


@pytest.mark.parametrize("piece", [1024, 1400, 4096])
def test_slow_start_is_as_quick_whatever_pieces_the_reader_takes(piece):
    @on(line())
    async def script(sim):
        assert await time_to_pass(sim, *await pair(sim), 1270 * DATA, piece) == approx(7 * RTT - HOP)

    script()


@pytest.mark.parametrize(
    "options",
    [{"of_client": {socket.SO_RCVBUF: 4 * DATA}}, {"of_listener": {socket.SO_SNDBUF: 4 * DATA}}],
    ids=["the client's", "the listener's"],
)
def test_a_buffer_that_is_fixed_before_connecting_bounds_each_round_trip(options):
    @on(line())
    async def script(sim):
        client, accepted = await pair(sim, **options)
        assert await time_to_pass(sim, accepted, client, 40 * DATA) == approx(10 * RTT - HOP)

    script()


@on(line())
async def test_the_buffers_hold_a_connection_to_4_mib_in_a_round_trip(sim):
    client, accepted = await pair(sim)
    await time_to_pass(sim, client, accepted, 8 * 2**20)
    await asyncio.sleep(RTT)
    assert await time_to_pass(sim, client, accepted, 9 * 2**20) == approx(3 * RTT - HOP)
    assert client.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) == 4 * 2**20
    assert accepted.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) == 6 * 2**20


@on(line())
async def test_a_shut_window_is_probed_at_doubling_intervals(sim):
    client, _accepted = await pair(sim, of_listener={socket.SO_RCVBUF: 2 * DATA})
    client.send(bytes(3 * DATA))
    await asyncio.sleep(0.1)
    before = counts(sim)["segments"]
    await asyncio.sleep(10)
    # After 0.2, 0.6, 1.4, 3.0 and 6.2 s, and each is answered.
    assert counts(sim)["segments"] - before == 2 * 5 and counts(sim)["timeouts"] == 0


@on(line(loss=Drops(2, 3)))
async def test_a_later_write_does_not_put_off_the_timeout(sim):
    _, writer, far_reader, _ = await connect(sim)
    asyncio.get_running_loop().call_later(0.15, writer.write, b"y")
    assert await time_to_send(sim, writer, far_reader, 1) == approx(0.2 + HOP)
    assert counts(sim)["timeouts"] == counts(sim)["retransmitted"] == 1


@on(line())
async def test_a_full_backlog_drops_the_syn(sim):
    """As on Linux, it holds one more than its number."""
    loop, address = asyncio.get_running_loop(), (sim.address(1), 80)
    with socket.create_server(address, backlog=1) as listener:
        _waiting = [await asyncio.open_connection(*address) for _ in range(2)]
        listener.setblocking(False)
        await asyncio.sleep(RTT)  # until their handshakes are complete
        loop.call_later(0.5, listener.accept)
        await asyncio.open_connection(*address)
        assert sim.now == approx(3 * RTT + 1 + RTT)


@on(line())
async def test_a_call_from_the_port_of_a_lost_connection_ends_that_one(sim):
    accepted, ends = asyncio.Queue(), {"host": sim.address(1), "port": 80, "local_addr": (sim.address(0), 99)}
    await asyncio.start_server(lambda *streams: accepted.put_nowait(streams), sim.address(1), 80)
    _, writer = await asyncio.open_connection(**ends)
    old_reader, _old_writer = await accepted.get()
    sim.crash(0)
    sim.restart(0)
    await asyncio.sleep(1)
    _, writer = await asyncio.open_connection(**ends)
    assert isinstance(old_reader.exception(), ConnectionResetError)
    far_reader, _far_writer = await accepted.get()
    assert await time_to_send(sim, writer, far_reader, 1) == approx(HOP)
