"""One run of a hunt: its seed, its length and its faults, and how it ended."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from netsim.core.time import format_seconds
from netsim.core.words import listed
from netsim.network.chances import IID
from netsim.network.clocks import Clocks
from netsim.network.delays import Uniform
from netsim.network.faults import Change, Crash, Cut, Fault, Partition, Pause
from netsim.network.topology import NodeRef

KINDS = ("crash", "pause", "cut", "partition", "one-way", "loss", "delay", "duplicate", "drift", "skew")
"""The simplest first."""
CHANGES, CLOCKS = KINDS[5:8], KINDS[8:]


def written(seconds: float) -> str:
    """A duration as a file has it, with every digit."""
    return f"{Decimal(repr(seconds)).normalize():f}s"


@dataclass(frozen=True)
class DrawnFault:
    kind: str
    at: float = 0.0
    until: float = 0.0
    """A clock is wrong for the whole run, and has neither time."""
    nodes: tuple[NodeRef, ...] = ()
    links: tuple[tuple[NodeRef, NodeRef], ...] = ()
    """For a change, none means all."""
    amount: float = 0.0
    """A probability, the longest delay, or a clock's rate or offset."""
    least_delay: float = 0.0
    memory: Literal["lose", "keep"] = "lose"

    def fault(self) -> Fault:
        span: dict[str, Any] = {"at": self.at, "until": self.until}
        if self.kind in CHANGES:
            model = Uniform(self.least_delay, self.amount) if self.kind == "delay" else IID(self.amount)
            span[self.kind] = model
            return Change(self.links or None, **span)
        if self.kind == "cut":
            return Cut(self.links, **span)
        if self.kind == "crash":
            return Crash(self.nodes, self.memory, **span)
        if self.kind == "pause":
            return Pause(self.nodes, **span)
        return Partition([self.nodes], self.kind == "one-way", **span)

    def table(self) -> dict[str, Any]:
        """The `[[fault]]` that reads as `fault()`."""
        fault = self.fault()
        table: dict[str, Any] = {"kind": fault.kind}
        if self.links:
            table["links"] = [list(link) for link in self.links]
        if isinstance(fault, Partition):
            table |= {"groups": [list(self.nodes)]} | ({"one_way": True} if fault.one_way else {})
        elif self.nodes:
            table |= {"nodes": list(self.nodes)} | ({"memory": "keep"} if self.memory == "keep" else {})
        if self.kind == "delay":
            low, high = written(self.least_delay), written(self.amount)
            table["delay"] = {"kind": "uniform", "low": low, "high": high}
        elif self.kind in CHANGES:
            table[self.kind] = self.amount
        return table | {"at": written(self.at), "until": written(self.until)}

    def __str__(self) -> str:
        if self.kind in CLOCKS:
            how = f"runs at {self.amount:g} of the true rate"
            how = f"is {format_seconds(self.amount)} ahead" if self.kind == "skew" else how
            return f"the clock of {listed(self.nodes)} {how}"
        what = str(self.fault())
        if self.kind in CHANGES:
            size = f"up to {format_seconds(self.amount)}" if self.kind == "delay" else f"{self.amount:.0%}"
            what = f"{self.kind} of {size} on {what.removeprefix('change ')}"
        return f"{what} at {written(self.at)[:-1]} s, for {format_seconds(self.until - self.at)}"


@dataclass(frozen=True)
class Trial:
    seed: int
    length: float | None
    """None for a script, which takes as long as it takes."""
    faults: tuple[DrawnFault, ...] = ()

    def timed(self) -> list[DrawnFault]:
        return [each for each in self.faults if each.kind not in CLOCKS]

    def _by_node(self, kind: str) -> dict[NodeRef, float]:
        return {each.nodes[0]: each.amount for each in self.faults if each.kind == kind}

    def clocks(self) -> Clocks | None:
        rates, offsets = map(self._by_node, CLOCKS)
        return Clocks(rate=rates, offset=offsets) if rates or offsets else None

    def clocks_table(self, names: Sequence[str]) -> dict[str, Any]:
        def by_name(given: dict[NodeRef, Any], right: Any) -> Any:
            if len(set(names)) < len(names):
                # A key is a name, which cannot tell namesakes apart.
                return [given.get(node, right) for node in range(len(names))]
            return {node if isinstance(node, str) else names[node]: x for node, x in given.items()}

        rates, offsets = map(self._by_node, CLOCKS)
        table = {
            "rate": rates and by_name(rates, 1.0),
            "offset": offsets and by_name({node: written(x) for node, x in offsets.items()}, "0s"),
        }
        return {key: values for key, values in table.items() if values}


Trials = Callable[[int], Trial]
"""Numbered trials. They go to the workers, so they must pickle."""

FAILURES = ("assertion", "error", "timeout", "deadlock", "hang", "endless", "wrong answer")


@dataclass(frozen=True)
class Outcome:
    kind: str
    """One of FAILURES; or "passed", "late" (it recovered after the end), "unsettled", "wrong clock" or
    "unjudged"."""
    time: float = 0.0
    """When it failed or ended."""
    text: str = ""
    place: str = ""
    """The type of the error, and the lines that it came from."""
    sent: int = 0
    mean_delay: float = 0.0
    metric: str | None = None
    began_at: float = math.nan
    """The metric's first value, in a run that passed."""
    overlooked: str = ""
    """What might have been a failure, but ends no run."""

    @property
    def has_failed(self) -> bool:
        return self.kind in FAILURES

    def is_like(self, other: Outcome) -> bool:
        return (self.kind, self.place) == (other.kind, other.place)
