"""Which node a host stands for, and who has which port."""

from __future__ import annotations

import errno
import operator
import os
import socket
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from ipaddress import IPv6Address
from typing import Any, Generic, TypeVar

from netsim.aio.refusals import NotSimulated
from netsim.core.errors import InputError
from netsim.network.addresses import address_of, node_at
from netsim.network.topology import Topology

T = TypeVar("T")
Address = tuple[str, int]

EPHEMERAL_PORTS = range(49_152, 65_536)
LOOPBACK, ANY = "127.0.0.1", "0.0.0.0"
IPV4_IN_IPV6 = "::ffff:"
_THIS_NODE = frozenset({None, "", ANY, "::", LOOPBACK, "localhost"})
_PROTOCOLS = {socket.SOCK_STREAM: socket.IPPROTO_TCP, socket.SOCK_DGRAM: socket.IPPROTO_UDP}


def os_error(code: int, address: Any) -> OSError:
    return OSError(code, f"{os.strerror(code)}: {address!r}")


def plain(host: Any) -> Any:
    """As text, and without the prefix by which an IPv6 socket names an IPv4 address."""
    host = host.decode() if isinstance(host, (bytes, bytearray)) else host
    if isinstance(host, str) and host.startswith(IPV4_IN_IPV6):
        with suppress(ValueError):
            return str(IPv6Address(host).ipv4_mapped or host)
    return host


def is_this_node(host: Any) -> bool:
    return plain(host) in _THIS_NODE


def check_ipv4(family: int, proto: int = 0) -> None:
    if family not in (socket.AF_UNSPEC, socket.AF_INET) or proto not in (0, *_PROTOCOLS.values()):
        raise NotSimulated("only TCP and UDP over IPv4 are simulated; leave family and proto out")


def port_number(port: Any) -> int:
    if isinstance(port := plain(port) or 0, str):
        port = int(port) if port.isdecimal() else socket.getservbyname(port)
    number = operator.index(port)
    if not 0 <= number <= 65_535:
        raise OverflowError(f"port must be 0-65535, not {number}")
    return number


class Hosts:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self.known: dict[str, int] = {}

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        """By their lower case, which is how a library passes on the host of a URL."""
        names: dict[str, list[str]] = {}
        for name in self._topology.names:
            names.setdefault(name.lower(), []).append(name)
        return names

    def find(self, host: str) -> int | None:
        """The node that has this address or name."""
        if (node := self.known.get(host)) is None and (node := node_at(host, self._topology.nodes)) is None:
            alike = self._names.get(host.lower(), [])
            if len(matches := [name for name in alike if name == host] or alike) != 1:
                return None
            node = self._topology.index(matches[0])
        self.known[host] = node
        return node

    def name_of(self, node: int) -> str:
        return self._topology.names[node]

    def node_of(self, host: Any, here: int | None) -> int:
        if (host := plain(host)) in _THIS_NODE:
            if here is None:
                raise InputError(
                    f"which node is {host or 'this socket'} on? Open it inside "
                    "`with netsim.aio.at_node(node):`, or give sim.address(node) as its local address"
                )
            return here
        if not isinstance(host, str):
            raise TypeError(f"a host is a string such as sim.address(0), not {host!r}")
        if (node := self.find(host)) is not None:
            return node
        if ":" in host:
            raise NotSimulated(f"only IPv4 is simulated, so {host!r} cannot be used; use sim.address(node)")
        raise socket.gaierror(socket.EAI_NONAME, f"no simulated node has the address or name {host!r}")

    def resolve(self, address: Any) -> Address:
        host, port = address[:2]
        return LOOPBACK if is_this_node(host) else address_of(self.node_of(host, None)), port_number(port)

    def address_info(
        self, host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
    ) -> list[Any]:
        check_ipv4(family, proto)
        address = self.resolve((host, port))
        if plain(host) in (ANY, "::") or (host is None and flags & socket.AI_PASSIVE):
            address = ANY, address[1]
        return [
            (socket.AF_INET, kind, protocol, "", address)
            for kind, protocol in _PROTOCOLS.items()
            if type in (0, kind) and proto in (0, protocol)
        ]


class Ports(Generic[T]):
    """The ports of one protocol on all nodes. Several holders can share one, if each agrees to."""

    def __init__(self) -> None:
        self.holders: dict[tuple[int, int], list[T]] = {}
        self._shared: set[tuple[int, int]] = set()
        self._given: dict[int, int] = {}

    def free(self, node: int, is_taken: Callable[[int], bool] = lambda port: False) -> int:
        """Ports are given in turn, so that a late answer to a closed socket does not reach the next one."""
        for _ in EPHEMERAL_PORTS:
            given = self._given[node] = self._given.get(node, -1) + 1
            port = EPHEMERAL_PORTS[given % len(EPHEMERAL_PORTS)]
            if (node, port) not in self.holders and not is_taken(port):
                return port
        raise OSError(
            errno.EADDRINUSE, f"all {len(EPHEMERAL_PORTS):,} free ports of {address_of(node)} are in use"
        )

    def check(self, node: int, port: int, share: bool) -> int:
        """The port that `bind` may be given: this one, or for 0 a free one."""
        if (node, port) in self.holders and not (share and (node, port) in self._shared):
            raise os_error(errno.EADDRINUSE, (address_of(node), port))
        return port or self.free(node)

    def bind(self, node: int, port: int, share: bool, holder: T) -> None:
        self.holders.setdefault((node, port), []).append(holder)
        if share:
            self._shared.add((node, port))

    def release(self, node: int, port: int, holder: T) -> None:
        self.holders[node, port].remove(holder)
        if not self.holders[node, port]:
            del self.holders[node, port]
            self._shared.discard((node, port))

    def find(self, node: int, port: int, sender: Address) -> T | None:
        """Of several, one sender always reaches the same."""
        if (holders := self.holders.get((node, port))) is None:
            return None
        return (
            holders[0] if len(holders) == 1 else holders[zlib.adler32(repr(sender).encode()) % len(holders)]
        )
