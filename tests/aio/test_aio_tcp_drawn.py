"""Streams both ways over drawn loss, duplication, reordering, cuts and crashes."""

import asyncio
import random
import socket

import networkx as nx
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_balanced
from tcp_support import HOP

import netsim
from netsim.aio import at_node, run

MOMENTS, SPANS = st.floats(0, 1.5), st.sampled_from([0.001, 0.1, 3, 40, 5000])
FAULTS = st.tuples(st.sampled_from(["cut", "one way", "lose", "keep"]), st.integers(0, 2), MOMENTS, SPANS)
WRITES = st.lists(
    st.tuples(st.sampled_from([1, 700, 1448, 1449, 9000, 70_000]), st.sampled_from([0, 0.2])), max_size=5
)


def fault(kind, node, at, span):
    if kind in ("lose", "keep"):
        return netsim.Crash([node], kind, at=at, until=at + span)
    return netsim.Cut([[(0, 1), (1, 2), (2, 1)][node]], kind == "one way", at=at, until=at + span)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    loss=st.sampled_from([0, 0.02, 0.1]),
    duplicate=st.sampled_from([0, 0.3]),
    delay=st.sampled_from(
        [netsim.Constant(HOP), netsim.Exponential(0.02), netsim.Pareto(shape=1.5, minimum=0.002)]
    ),
    queue=st.sampled_from([2, 1000]),
    faults=st.lists(FAULTS, max_size=3),
    writes=st.tuples(WRITES, WRITES),
    buffer=st.sampled_from([0, 3000]),
    nap=st.sampled_from([0, 0.5]),
    seed=st.integers(0, 10**6),
)
def test_a_stream_is_intact_or_ends_in_the_right_error(
    loss, duplicate, delay, queue, faults, writes, buffer, nap, seed
):
    streams = [random.Random(side).randbytes(sum(size for size, _ in writes[side])) for side in (0, 1)]
    was_wiped = any(kind == "lose" and node != 1 for kind, node, *_ in faults)
    was_long_apart = any(span > 900 for *_, span in faults)
    outcomes = {}

    async def talk(side, sock):
        async def send():
            offset = 0
            for size, pause in writes[side]:
                await asyncio.sleep(pause)
                await loop.sock_sendall(sock, streams[side][offset : (offset := offset + size)])
            sock.shutdown(socket.SHUT_WR)

        async def receive():
            read = b""
            await asyncio.sleep(nap)
            while data := await loop.sock_recv(sock, 5000):
                assert streams[1 - side].startswith(data, len(read))
                read += data
            assert read == streams[1 - side]

        loop = asyncio.get_running_loop()
        outcomes[side] = await asyncio.gather(send(), receive(), return_exceptions=True)

    async def serve(listener):
        while True:
            asyncio.ensure_future(talk(1, (await asyncio.get_running_loop().sock_accept(listener))[0]))  # noqa: RUF006

    async def main(sim):
        with socket.socket() as listener, socket.socket() as client, at_node(0):
            for sock in (listener, client) if buffer else ():
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer)
            listener.bind((sim.address(2), 80))
            listener.listen()
            tasks = [asyncio.ensure_future(serve(listener))]
            try:
                await asyncio.get_running_loop().sock_connect(client, (sim.address(2), 80))
                tasks.append(asyncio.ensure_future(talk(0, client)))
            except OSError as error:
                outcomes[0] = [error]
            await asyncio.sleep(20_000)
            return dict(outcomes)

    bandwidth, chances = (
        netsim.Bandwidth(1e7, queue),
        {"loss": netsim.IID(loss), "duplicate": netsim.IID(duplicate)},
    )
    network = netsim.Network(nx.path_graph(3), delay=delay, bandwidth=bandwidth, in_order=False, **chances)
    sim = netsim.Simulation(network, seed=seed, faults=[fault(*each) for each in faults])
    ended = run(main, sim)
    allowed = (TimeoutError,) * was_long_apart + (ConnectionResetError, BrokenPipeError) * (
        was_wiped or was_long_apart
    )
    errors = [outcome for side in ended.values() for outcome in side if outcome is not None]
    assert all(isinstance(error, allowed) for error in errors), errors
    # One that only listens never learns that its peer has gone. Otherwise both must have finished.
    assert len(ended) == 2 or allowed
    assert_balanced(sim.result())
