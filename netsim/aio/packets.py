"""What a trace says of a UDP datagram or a TCP segment."""

from netsim.aio.carrier import Packet
from netsim.aio.tcp.segment import ACK, DATA, PROBE, RESET, SYN, SYN_ACK
from netsim.core.description import Description, describe, shortened

_KINDS = {DATA: "DATA", ACK: "ACK", PROBE: "PROBE", SYN: "SYN", SYN_ACK: "SYN-ACK", RESET: "RESET"}


def describe_packet(packet: Packet) -> Description:
    destination, _, _, contents = packet
    if not isinstance(contents[0], int):
        data, (host, port), _, to_port = contents
        return "UDP", shortened(f"{host}:{port} → port {to_port} of node {destination} {_data(data)}")
    kind, source, number, data, expected, *_ = contents
    name = "FIN" if kind == DATA and not data else _KINDS[kind]
    parts = ["{}:{} → {}:{}".format(*source.ends.address, *source.ends.peer_address)] if source else []
    parts += [f"#{number}"] * (kind == DATA) + [f"expects #{expected}"] * (kind == ACK)
    return f"TCP {name}", shortened(" ".join(parts + [_data(data)] * bool(data)))


def _data(data: bytes) -> str:
    return f"({len(data):,} bytes) {describe(bytes(data))[1]}"
