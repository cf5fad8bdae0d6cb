"""The methods of plain sockets. Real ones, over loopback on the stock loop, are the oracle."""

import asyncio
import contextlib
import socket
import struct

from tcp_support import on_each_loop


@contextlib.asynccontextmanager
async def pair(host):
    loop = asyncio.get_running_loop()
    with socket.create_server((host, 0)) as listener, socket.socket() as client:
        listener.setblocking(False)
        client.setblocking(False)
        await loop.sock_connect(client, listener.getsockname())
        with (await loop.sock_accept(listener))[0] as accepted:
            yield client, accepted


@on_each_loop
async def test_buffers_are_sent_as_one_and_a_peek_leaves_them(host):
    async with pair(host) as (client, accepted):
        assert client.sendmsg([b"ab", bytearray(b"cd"), memoryview(b"e")]) == 5
        assert await asyncio.get_running_loop().sock_recv(accepted, 1) == b"a"
        assert accepted.recv(3, socket.MSG_PEEK) == b"bcd" and accepted.recv(9) == b"bcde"


@on_each_loop
async def test_a_socket_that_is_shut_for_reading_still_writes(host):
    async with pair(host) as (client, accepted):
        client.shutdown(socket.SHUT_RD)
        assert client.recv(1) == b""
        client.sendall(b"still")
        assert await asyncio.get_running_loop().sock_recv(accepted, 9) == b"still"


@on_each_loop
async def test_an_option_may_be_given_as_bytes(host):
    async with pair(host) as (client, _):
        option, packed = (socket.IPPROTO_TCP, socket.TCP_KEEPCNT), struct.pack("i", 3)
        client.setsockopt(*option, packed)
        assert client.getsockopt(*option) == 3 and client.getsockopt(*option, 4) == packed


@on_each_loop
async def test_a_datagram_is_cut_to_the_bytes_that_are_asked_for(host):
    loop, space = asyncio.get_running_loop(), bytearray(5)
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.bind(("127.0.0.1", 0))
        sock.setblocking(False)
        await loop.sock_sendto(sock, b"abcd", ("127.0.0.1", sock.getsockname()[1]))
        loop.add_reader(sock, (is_readable := asyncio.Event()).set)
        await is_readable.wait()
        loop.remove_reader(sock)
        assert sock.recv_into(space, 2) == 2 and space == b"ab\0\0\0"
