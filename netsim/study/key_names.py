"""A scenario's keys in plain words, each a noun phrase that can follow "the"."""

from __future__ import annotations

import re

_WHOLE = {
    "slot": "slot length",
    "slots": "number of slots",
    "duration": "run length",
    "removed": "part taken out",
    "script.seed": "seed of the script",
    "protocol.seed": "seed of the protocol",
    "protocol": "algorithm",
    "protocol.name": "algorithm",
    "network.topology": "network",
    "network.topology.name": "network",
    "network.topology.file": "network",
    "network.topology.kind": "kind of network",
    "network.topology.nodes": "number of nodes",
    "network.topology.reach": "reach of the ring",
    "network.topology.p": "probability p of the random graph",
    "network.topology.seed": "seed of the network",
    "network.failure": "link failure",
    "network.failure.p": "link failure probability",
    "network.failure.mean_down": "mean length of an outage",
    "network.failure.mean_up": "mean time between outages",
    "network.crashes.mean_down": "mean length of a crash",
    "network.crashes.mean_up": "mean time between crashes",
    "network.loss.mean_burst": "mean length of a loss burst",
    "network.delay.value": "link delay",
    "network.delay.mean": "mean link delay",
    "network.delay.median": "median link delay",
    "network.delay.low": "least link delay",
    "network.delay.minimum": "least link delay",
    "network.delay.high": "greatest link delay",
    "network.delay.sd": "standard deviation of link delay",
    "network.delay.jitter.mean": "mean jitter",
    "network.bandwidth.rate": "link bandwidth",
    "network.bandwidth.queue": "queue length in messages",
    "network.in_order": "in-order delivery",
}
_BEGINNINGS = {
    "network.failure": "link failure",
    "network.loss": "message loss",
    "network.duplicate": "message duplication",
    "network.delay": "link delay",
    "network.bandwidth": "link bandwidth",
    "network.clocks": "clock",
    "network.topology": "network",
    "network": "",
    "protocol": "",
    "script": "",
    "study": "",
}
_CHANCES = ("network.failure.", "network.loss.", "network.duplicate.")
_OF_A_FAULT = {"at": "start", "until": "end"}


def key_words(key: str, unit: str | None = None) -> str:
    """Of a protocol's or a user's key only its own name is known, which is then spelt out."""
    return (_WHOLE.get(key) or _spelt_out(key)) + f" ({unit})" * bool(unit)


def _spelt_out(key: str) -> str:
    if fault := re.fullmatch(r"fault\[(\d+)\]\.(.+)", key):
        return f"{_OF_A_FAULT.get(fault[2]) or key_words(f'network.{fault[2]}')} of fault {int(fault[1]) + 1}"
    if link := re.fullmatch(r"network\.link\[(\d+)\]\.(.+)", key):
        return f"{key_words(f'network.{link[2]}')} of listed link {int(link[1]) + 1}"
    start = next((each for each in _BEGINNINGS if f"{key}.".startswith(f"{each}.")), "")
    rest = key[len(start) :]
    if key.startswith(_CHANCES) and key.endswith(".p"):
        rest = f"{rest[:-1]}probability"
    return " ".join(re.split(r"[._ ]+", f"{_BEGINNINGS.get(start, '')} {rest}")).strip() or key
