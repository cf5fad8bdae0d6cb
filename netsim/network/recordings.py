"""Models that replay what was recorded on a real network."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.arrays import filled, ints, view
from netsim.core.errors import InputError
from netsim.core.random import bits
from netsim.core.time import format_seconds, nanoseconds
from netsim.core.units import Seconds
from netsim.network.model import Chance, Scope, check_form
from netsim.network.spells import Spells
from netsim.network.topology import NodeRef


class FailureTrace(Chance):
    """Recorded outages: a file of up and down events, or (source, target, from, until) in seconds.

    A link is down for each slot that starts within an outage.
    """

    roles = ("failure",)

    def __init__(
        self,
        outages: Sequence[tuple[NodeRef, NodeRef, Seconds, Seconds]] | None = None,
        file: Path | None = None,
    ) -> None:
        check_form("a failure trace", {"outages": outages, "file": file}, ("outages",), ("file",))
        self.outages = outages or ()
        self.file = file

    def start(self, scope: Scope) -> None:
        from netsim.network.readers import read_outages

        topology, length = scope.topology, nanoseconds(scope.slot)
        outages = [(topology.link(a, b), begin, end) for a, b, begin, end in self.outages]
        spells, served = [], []
        is_served = np.zeros(topology.arcs, dtype=bool)
        is_served[scope.arcs] = is_served[topology.reverse[scope.arcs]] = True
        for arc, begin, end in read_outages(self.file, topology) if self.file else outages:
            if not 0 <= begin <= end:
                raise InputError(f"an outage cannot run from {begin:g} s until {end:g} s")
            first, last = (-(-nanoseconds(time) // length) for time in (begin, end))
            spells += [(arc, first, last), (topology.reverse[arc], first, last)]
            served += [(first, last)] * bool(is_served[arc])
        self.slot_length = length
        self.downs, self.ups = map(ints, np.array(served, dtype=np.int64).reshape(-1, 2).T)
        arcs, begins, ends = np.array(spells, dtype=np.int64).reshape(-1, 3).T
        self.spells = Spells(arcs, begins, ends, scope.arcs)

    def draw(self, arc: int, step: int, key: int) -> bool:
        return self.spells.hold(arc, step)

    def _endless(self) -> int:
        return nanoseconds(np.inf) // self.slot_length

    def turns(self) -> Sequence[int]:
        spells = [spell for spell in zip(self.downs, self.ups, strict=True) if spell[0] < spell[1]]
        return sorted({slot for spell in spells for slot in spell if slot < self._endless()})

    def notes_after(self, seconds: float) -> Sequence[str]:
        trace = Path(self.file).name if self.file else "the failure trace"
        downs, ups = np.asarray(self.downs), np.asarray(self.ups)
        if not len(downs):
            return [f"No link was taken down by {trace}: it has no outage of the links that it is given for."]
        is_late = downs * self.slot_length >= nanoseconds(seconds)
        reasons = {
            f"the run ended at {format_seconds(seconds)}": is_late,
            "a link is down only for slots that start within an outage": ~is_late & (downs == ups),
        }
        return [
            (f"{unfired.sum():,} of the {len(downs):,} outages" if len(downs) > 1 else "The only outage")
            + f" in {trace} never fired: {reason}."
            for reason, unfired in reasons.items()
            if unfired.any()
        ]

    def probability(self, scope: Scope) -> ArrayLike:
        """A trace ends, so in the long run only the links that never come back are down."""
        return self.spells.totals((view(self.spells.turns) >= self._endless()).astype(np.int64))


class LossTrace(Chance):
    """A recorded pattern of losses, one flag a message, replayed in a loop.

    Each arc enters the loop at a random place, or at the first flag with `offset = "none"`.
    """

    roles = ("loss", "duplicate")

    def __init__(
        self,
        lost: Sequence[int] | None = None,
        file: Path | None = None,
        offset: Literal["random", "none"] = "random",
    ) -> None:
        from netsim.network.readers import read_flags

        check_form("a loss trace", {"lost": lost, "file": file}, ("lost",), ("file",))
        flags = read_flags(file) if file else np.asarray(lost)
        if flags.ndim != 1 or not len(flags) or not np.isin(flags, (0, 1)).all():
            raise InputError("a loss trace is a list of 0 (delivered) and 1 (lost)")
        self.flags = ints(flags)
        self.replay = Replay(len(flags), offset)

    def start(self, scope: Scope) -> None:
        self.replay = self.replay.started(scope)

    def draw(self, arc: int, step: int, key: int) -> bool:
        return self.flags[self.replay.position(arc, step)] == 1

    def probability(self, scope: Scope) -> ArrayLike:
        return np.mean(self.flags)


class Replay:
    """Where each arc is in a recording that it plays in a loop."""

    def __init__(self, length: int, offset: str) -> None:
        if offset not in ("random", "none"):
            raise InputError(f'offset must be "random" or "none", not {offset!r}')
        self.length = length
        self.offset = offset
        self.offsets = filled(0)

    def started(self, scope: Scope) -> Replay:
        replay = copy.copy(self)
        shifts = bits(scope.key, scope.arcs.astype(np.uint64)) % self.length
        replay.offsets = ints(shifts) if self.offset == "random" else filled(scope.count)
        return replay

    def position(self, arc: int, step: int) -> int:
        return (self.offsets[arc] + step) % self.length
