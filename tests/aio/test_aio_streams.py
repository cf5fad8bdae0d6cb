"""One suite of the behaviour of streams, servers and sockets, for the stock loop and the simulated one.

The stock loop, over loopback, is the oracle. The simulated one runs it within a node and over a lossy link.
"""

import asyncio
import contextlib
import errno
import random
import select
import socket
import ssl
import struct

import pytest
import trustme
from tcp_support import on_each_loop

BLOB = random.Random(0).randbytes(300_000)


@pytest.fixture(scope="module", autouse=True)
def contexts():
    global SERVER_TLS, CLIENT_TLS
    authority, SERVER_TLS = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("service").configure_cert(SERVER_TLS)
    authority.configure_trust(CLIENT_TLS := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))


def port_of(server):
    return server.sockets[0].getsockname()[1]


@contextlib.asynccontextmanager
async def connected(host, secure=False):
    """The reader and writer of a client, and then those of its server."""
    accepted = asyncio.Queue()
    server = await asyncio.start_server(
        lambda *streams: accepted.put_nowait(streams), host, 0, ssl=SERVER_TLS if secure else None
    )
    options = {"ssl": CLIENT_TLS, "server_hostname": "service"} if secure else {}
    streams = *await asyncio.open_connection(host, port_of(server), **options), *await accepted.get()
    yield streams
    for writer in streams[1::2]:
        writer.transport.abort()
    server.close()
    await server.wait_closed()


async def write_until_refused(writer):
    while True:
        writer.write(b"x")
        await writer.drain()
        await asyncio.sleep(0.002)


@on_each_loop
async def test_bytes_cross_both_ways_at_once(host):
    for secure in (False, True):
        async with connected(host, secure) as (reader, writer, far_reader, far_writer):
            writer.writelines([BLOB[:7], bytearray(BLOB[7:2000]), memoryview(BLOB)[2000:]])
            far_writer.write(BLOB[::-1])
            writer.write(b"")
            read = await asyncio.gather(far_reader.readexactly(len(BLOB)), reader.readexactly(len(BLOB)))
            assert read == [BLOB, BLOB[::-1]]


@on_each_loop
async def test_addresses_and_options(host):
    async with connected(host) as (_, writer, _, far_writer):
        near, far = writer.get_extra_info("socket"), far_writer.get_extra_info("socket")
        assert (
            writer.get_extra_info("sockname") == far_writer.get_extra_info("peername") == near.getsockname()
        )
        assert writer.get_extra_info("peername") == far.getsockname() == near.getpeername()
        assert near.getpeername()[0] == host
        assert (near.family, near.type) == (socket.AF_INET, socket.SOCK_STREAM)
        assert near.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        far.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        assert far.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert near.fileno() != far.fileno() and writer.get_extra_info("sslcontext") is None


@on_each_loop
async def test_half_close(host):
    async with connected(host) as (reader, writer, far_reader, far_writer):
        writer.write(BLOB)
        writer.write_eof()
        with pytest.raises(RuntimeError):
            writer.write(b"x")
        assert await far_reader.read() == BLOB
        far_writer.write(b"thanks")
        far_writer.close()
        assert await reader.read() == b"thanks"


@on_each_loop
async def test_close_delivers_what_was_written_and_then_refuses_more(host):
    async with connected(host) as (_, writer, far_reader, far_writer):
        writer.write(BLOB)
        writer.close()
        assert writer.is_closing() and await far_reader.read() == BLOB
        await writer.wait_closed()
        with pytest.raises((BrokenPipeError, ConnectionResetError)):
            await write_until_refused(far_writer)


@on_each_loop
async def test_abort_drops_what_the_transport_holds(host):
    async with connected(host) as (_, writer, far_reader, _):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 8192)
        writer.write(BLOB * 10)
        writer.transport.abort()
        read = await far_reader.read()
        assert len(read) < 10 * len(BLOB) and (BLOB * 10).startswith(read)


@on_each_loop
async def test_closing_with_data_unread_or_with_no_linger_resets(host):
    async with connected(host) as (reader, writer, _, far_writer):
        far_writer.transport.pause_reading()
        writer.write(b"unread")
        while not select.select([far_writer.get_extra_info("socket")], [], [], 0)[0]:
            await asyncio.sleep(0.002)
        far_writer.close()
        with pytest.raises(ConnectionResetError):
            await reader.read()
    async with connected(host) as (reader, _, _, far_writer):
        linger = struct.pack("ii", 1, 0)
        far_writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        far_writer.close()
        with pytest.raises(ConnectionResetError):
            await reader.read()


@on_each_loop
async def test_closing_with_time_to_linger_delivers_all(host):
    async with connected(host) as (reader, _, _, far_writer):
        linger = struct.pack("ii", 1, 5)
        far_writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        far_writer.write(b"last words")
        far_writer.close()
        assert await reader.read() == b"last words"


@on_each_loop
async def test_a_reader_that_stops_holds_back_the_writer(host):
    async with connected(host) as (_, writer, far_reader, _):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
        writer.transport.set_write_buffer_limits(high=1000)
        writer.write(BLOB * 10)
        draining = asyncio.ensure_future(writer.drain())
        await asyncio.wait([draining], timeout=0.1)
        assert not draining.done() and writer.transport.get_write_buffer_size() > 1000
        assert await far_reader.readexactly(10 * len(BLOB)) == BLOB * 10
        await draining


@on_each_loop
async def test_the_order_of_a_protocols_calls(host):
    loop, calls = asyncio.get_running_loop(), asyncio.Queue()

    class Small(asyncio.BufferedProtocol):
        buffer = bytearray(3)

        def connection_made(self, transport):
            calls.put_nowait("made")

        def get_buffer(self, hint):
            return self.buffer

        def buffer_updated(self, count):
            calls.put_nowait(bytes(self.buffer[:count]))

        def eof_received(self):
            calls.put_nowait("eof")

        def connection_lost(self, error):
            calls.put_nowait(error)

    async with await loop.create_server(Small, host, 0) as server:
        transport, _ = await loop.create_connection(asyncio.Protocol, host.encode(), port_of(server))
        transport.write(b"abcde")
        transport.close()
        assert [await calls.get() for _ in range(5)] == ["made", b"abc", b"de", "eof", None]


@on_each_loop
async def test_the_life_of_a_server(host):
    async def greet(reader, writer):
        writer.write(b"hello")
        writer.close()

    server = await asyncio.start_server(greet, host, 0, start_serving=False)
    port = port_of(server)
    assert server.get_loop() is asyncio.get_running_loop() and not server.is_serving()
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection(host, port)
    serving = asyncio.create_task(server.serve_forever())
    await asyncio.sleep(0)
    with pytest.raises(OSError) as caught:
        await asyncio.start_server(greet, host, port)
    assert caught.value.errno == errno.EADDRINUSE
    for reader, writer in await asyncio.gather(*(asyncio.open_connection(host, port) for _ in range(30))):
        assert await reader.read() == b"hello"
        writer.close()
    serving.cancel()
    await asyncio.wait([serving])
    assert not server.is_serving() and not server.sockets
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection(host, port)


@on_each_loop
async def test_servers_and_endpoints_share_a_port_if_all_agree(host):
    loop, heard = asyncio.get_running_loop(), asyncio.Queue()
    first = await asyncio.start_server(
        lambda _, writer: (heard.put_nowait(0), writer.close()), host, 0, reuse_port=True
    )
    second = await asyncio.start_server(
        lambda _, writer: (heard.put_nowait(1), writer.close()), host, port_of(first), reuse_port=True
    )
    async with first, second:
        for _ in range(40):
            (await asyncio.open_connection(host, port_of(first)))[1].close()
        assert {await heard.get() for _ in range(40)} == {0, 1}
    one, _ = await loop.create_datagram_endpoint(asyncio.DatagramProtocol, (host, 0), reuse_port=True)
    address = one.get_extra_info("sockname")
    two, _ = await loop.create_datagram_endpoint(asyncio.DatagramProtocol, address, reuse_port=True)
    with pytest.raises(OSError, match="in use"):
        await loop.create_datagram_endpoint(asyncio.DatagramProtocol, address)
    one.close()
    two.close()


@on_each_loop
async def test_start_tls_and_a_wrong_name(host):
    async with connected(host) as (reader, writer, far_reader, far_writer):
        await asyncio.gather(
            writer.start_tls(CLIENT_TLS, server_hostname="service"), far_writer.start_tls(SERVER_TLS)
        )
        assert writer.get_extra_info("peercert") and writer.get_extra_info("sslcontext") is CLIENT_TLS
        writer.write(b"secret\n")
        assert await far_reader.readline() == b"secret\n"
        far_writer.close()
        assert await reader.read() == b""
    async with await asyncio.start_server(print, host, 0, ssl=SERVER_TLS) as server:
        with pytest.raises(ssl.SSLCertVerificationError):
            await asyncio.open_connection(host, port_of(server), ssl=CLIENT_TLS, server_hostname="other")


@on_each_loop
async def test_sockets_that_the_caller_made(host):
    loop = asyncio.get_running_loop()
    with socket.create_server((host, 0)) as listener, socket.socket() as client:
        listener.setblocking(False)
        client.setblocking(False)
        await loop.sock_connect(client, (host, listener.getsockname()[1]))
        accepted, address = await loop.sock_accept(listener)
        assert address == client.getsockname()
        sending, read = asyncio.create_task(loop.sock_sendall(client, BLOB)), b""
        while len(read) < len(BLOB):
            read += await loop.sock_recv(accepted, 5000)
        assert read == BLOB and await sending is None
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(loop.sock_recv(client, 1), 0.002)
        _, writer = await asyncio.open_connection(sock=accepted)
        writer.write(b"ab")
        writer.close()
        assert await loop.sock_recv_into(client, space := bytearray(5)) == 2 and space[:2] == b"ab"
        assert await loop.sock_recv(client, 1) == b""
        async with await asyncio.start_server(lambda _, writer: writer.close(), sock=listener) as server:
            reader, writer = await asyncio.open_connection(host, port_of(server))
            assert await reader.read() == b""
            writer.close()
    assert client.fileno() == -1


@on_each_loop
async def test_udp_sockets_that_the_caller_made(host):
    loop = asyncio.get_running_loop()

    class Echo(asyncio.DatagramProtocol):
        def datagram_received(self, data, address):
            endpoint.sendto(data.upper(), address)

    with socket.socket(type=socket.SOCK_DGRAM) as server, socket.socket(type=socket.SOCK_DGRAM) as client:
        server.bind(("127.0.0.1", 0))
        client.setblocking(False)
        endpoint, _ = await loop.create_datagram_endpoint(Echo, sock=server)
        address = "127.0.0.1", server.getsockname()[1]
        await loop.sock_sendto(client, b"ping", address)
        assert await loop.sock_recvfrom(client, 3) == (b"PIN", address)
        loop.add_reader(client.fileno(), (is_readable := asyncio.Event()).set)
        client.sendto(b"again", address)
        await is_readable.wait()
        assert loop.remove_reader(client.fileno()) and client.recv(9) == b"AGAIN"
        endpoint.close()
        await asyncio.sleep(0)


@on_each_loop
async def test_sendfile(host):
    async with connected(host) as (_, writer, far_reader, _):
        with open(__file__, "rb") as file:
            count = await asyncio.get_running_loop().sendfile(writer.transport, file)
            file.seek(0)
            assert await far_reader.readexactly(count) == file.read()


@on_each_loop
async def test_executors_give_results_and_errors(host):
    assert await asyncio.to_thread(int, "ff", base=16) == 255
    with pytest.raises(ZeroDivisionError):
        await asyncio.get_running_loop().run_in_executor(None, divmod, 1, 0)
