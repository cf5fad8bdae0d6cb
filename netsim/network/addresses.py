"""Each node has an IPv4 address: node 0 is 10.0.0.1, node 1 is 10.0.0.2, and so on."""

from functools import lru_cache
from ipaddress import AddressValueError, IPv4Address

_FIRST = IPv4Address("10.0.0.1")


@lru_cache(maxsize=4096)
def address_of(node: int) -> str:
    return str(_FIRST + node)


def node_at(address: str, nodes: int) -> int | None:
    try:
        node = int(IPv4Address(address)) - int(_FIRST)
    except AddressValueError:
        return None
    return node if 0 <= node < nodes else None
