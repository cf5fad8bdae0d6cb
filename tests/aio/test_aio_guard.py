"""Real sockets in simulated code. They are aimed only at listeners on loopback that these tests open."""

import asyncio
import select
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import pytest
from tcp_support import real_calls

import netsim
from netsim.aio import NotSimulated, at_node, guard, real_sockets, run
from netsim.aio.hosts import Hosts


@pytest.fixture
def listeners():
    """A real TCP listener and a real UDP one."""
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        yield tcp, udp


def reached(listeners, wait=0):
    return bool(select.select(listeners, [], [], wait)[0])


def on_socket(kind, call):
    def attempt(tcp, udp):
        with socket.socket(type=kind) as sock:
            call(sock, tcp if kind == socket.SOCK_STREAM else udp)

    return attempt


def bound_first(sock, address):
    sock.bind(("127.0.0.1", 0))
    sock.sendto(b"x", address)


def in_a_thread(tcp, udp):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(socket.create_connection, tcp).result().close()


ATTEMPTS = {
    "connect": on_socket(socket.SOCK_STREAM, lambda sock, address: sock.connect(address)),
    "connect_ex": on_socket(socket.SOCK_STREAM, lambda sock, address: sock.connect_ex(address)),
    "by name": on_socket(socket.SOCK_STREAM, lambda sock, address: sock.connect(("localhost", address[1]))),
    "create_connection": lambda tcp, udp: socket.create_connection(tcp).close(),
    "thread": in_a_thread,
    "sendto": on_socket(socket.SOCK_DGRAM, lambda sock, address: sock.sendto(b"x", address)),
    "flags": on_socket(socket.SOCK_DGRAM, lambda sock, address: sock.sendto(b"x", 0, address)),
    "sendmsg": on_socket(socket.SOCK_DGRAM, lambda sock, address: sock.sendmsg([b"x"], [], 0, address)),
    "send": on_socket(socket.SOCK_DGRAM, lambda sock, address: (sock.connect(address), sock.send(b"x"))),
    "bound": on_socket(socket.SOCK_DGRAM, bound_first),
}


@pytest.mark.parametrize("attempt", ATTEMPTS.values(), ids=ATTEMPTS)
def test_nothing_leaves_unless_it_is_asked_for(attempt, listeners):
    addresses = [each.getsockname() for each in listeners]

    async def main(sim):
        with at_node(0):
            with pytest.raises(NotSimulated, match="real_sockets"):
                attempt(*addresses)
            with pytest.raises(NotSimulated):
                await asyncio.to_thread(attempt, *addresses)
            assert not reached(listeners)
            with real_sockets():
                await asyncio.to_thread(attempt, *addresses)
            assert reached(listeners, wait=10)

    run(main)


def test_a_refusal_that_is_swallowed_is_noted_and_the_guard_ends_with_the_run(listeners):
    address, methods = listeners[0].getsockname(), dict(vars(socket.SocketType))

    class Scraper(netsim.aio.CoroutineAgent):
        async def run(self, net):
            with pytest.raises(NotSimulated):
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    "http://{}:{}".format(*address)
                )

    result = netsim.Simulation(nx.path_graph(2), Scraper).run(1)
    assert "2 call(s) on real sockets were stopped" in result.notes[-1]
    assert not reached(listeners) and dict(vars(socket.SocketType)) == methods
    socket.create_connection(address).close()
    assert reached(listeners, wait=10)


def test_threads_and_connections_from_before_the_run_stay_real(listeners):
    address = listeners[0].getsockname()
    with ThreadPoolExecutor(1) as pool, pool.submit(socket.create_connection, address).result() as early:

        async def main(sim):
            early.sendall(b"x")
            pool.submit(socket.create_connection, address).result().close()
            with pytest.raises(NotSimulated, match="outside the simulation"):
                await asyncio.open_connection(sock=early)

        run(main)
        with listeners[0].accept()[0] as accepted:
            assert accepted.recv(1) == b"x"


def test_which_hosts_are_simulated(monkeypatch):
    def look_up(host, port):
        alias = {"db.lan": "10.0.0.2", "me.lan": "127.0.1.1", "far.lan": "192.0.2.1"}.get(host, host)
        return socket.getaddrinfo(alias, port, flags=socket.AI_NUMERICHOST)

    monkeypatch.setattr(guard, "_look_up", look_up)
    hosts = Hosts(netsim.Network(nx.Graph([("Paris", "Rome")])).topology)
    simulated = "10.0.0.1 10.2 167772161 ::ffff:10.0.0.2 ::ffff:a00:1 Paris rome db.lan me.lan localhost"
    for host in [*simulated.split(), "127.8.0.1", "::1", "::", "0.0.0.0", "", b"10.0.0.1"]:
        assert guard.is_simulated(host, hosts), host
    for host in ("10.0.0.3", "192.0.2.1", "2001:db8::1", "far.lan", "unknown.lan"):
        assert not guard.is_simulated(host, hosts), host


def test_the_mock_beneath_the_guard_hears_only_what_the_guard_lets_through():
    async def main(sim):
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            with pytest.raises(NotSimulated):
                sock.connect((sim.address(1), 5683))
            assert not calls
            with real_sockets():
                sock.connect(listener.getsockname())
            assert calls == [(listener.getsockname(),)]

    with socket.create_server(("127.0.0.1", 0)) as listener, real_calls() as calls:
        run(main)


def test_the_name_of_a_node_is_not_sent_to_a_name_server():
    async def main(sim):
        return socket.getaddrinfo("Rome", 80, flags=socket.AI_NUMERICHOST)[0][4]

    assert run(main, netsim.Simulation(nx.Graph([("Paris", "Rome")]))) == ("10.0.0.2", 80)


def test_no_name_server_is_asked_about_a_node(monkeypatch):
    monkeypatch.setattr(socket, "gethostbyaddr", lambda host: pytest.fail(f"{host} was looked up"))
    sim = netsim.Simulation(nx.path_graph(["Oslo", "Bern"]))

    async def main():
        return socket.getfqdn(sim.address("Bern"))

    assert run(main(), sim) == "Bern"
