"""The account of every message: sent + duplicated = delivered + dropped + in flight."""

from __future__ import annotations

from dataclasses import dataclass

from netsim.core.arrays import filled, view
from netsim.core.errors import SimulationError
from netsim.core.hints import out_of_line
from netsim.core.journal import Journal
from netsim.network.topology import Ints

CAUSES = ("failure", "loss", "queue", "cut", "crash")
FAILURE, LOSS, QUEUE, CUT, CRASH = range(len(CAUSES))
DELIVERED, IN_FLIGHT = -1, -2
MAX_TRACED = 5_000_000
_STARTS, _ENDS = ("send", "duplicate"), ("drop", "deliver")


@dataclass(frozen=True)
class Messages:
    """Totals for a run. `late` is the part of `delivered` that arrived after the slot it was sent in."""

    sent: int
    duplicated: int
    delivered: int
    late: int
    in_flight: int
    dropped: dict[str, int]

    @classmethod
    def from_counters(cls, columns: dict[str, Ints], in_flight: int) -> Messages:
        total = {name: int(column.sum()) for name, column in columns.items()}
        dropped = {cause: total[f"dropped_{cause}"] for cause in CAUSES}
        return cls(total["sent"], total["duplicated"], total["delivered"], total["late"], in_flight, dropped)


class Ledger:
    """Counters for each arc."""

    def __init__(self, arcs: int) -> None:
        self.arcs = arcs
        self.sent, self.bytes, self.duplicated = filled(arcs), filled(arcs), filled(arcs)
        self.delivered, self.late = filled(arcs), filled(arcs)
        self.dropped = filled(len(CAUSES) * arcs)

    def drop(self, arc: int, cause: int, count: int) -> None:
        self.dropped[cause * self.arcs + arc] += count

    def outstanding(self, arc: int) -> int:
        count = self.sent[arc] + self.duplicated[arc] - self.delivered[arc]
        for cause in range(CRASH + 1):
            count -= self.dropped[cause * self.arcs + arc]
        return count

    def columns(self) -> dict[str, Ints]:
        """A copy of the counters."""
        names = ("sent", "bytes", "duplicated", "delivered", "late")
        columns = {name: view(getattr(self, name)).copy() for name in names}
        dropped = view(self.dropped).reshape(len(CAUSES), self.arcs).copy()
        return columns | {f"dropped_{cause}": row for cause, row in zip(CAUSES, dropped, strict=True)}


class Trace:
    """The story of each message, kept on request. Row n is the message whose order of sending is n."""

    def __init__(self, arcs: int) -> None:
        # A first entry gives each list its type for the compiled engine, so orders start at 1.
        self.arc, self.size, self.copy = [0], [0], [0]
        self.sent_at, self.ended_at, self.fate = [0], [0], [DELIVERED]
        self.previous = [0]
        self.newest = filled(arcs)
        self.journal: Journal | None = None

    @out_of_line
    def open(self, arc: int, now: int, size: int, is_copy: int) -> None:
        if len(self.arc) > MAX_TRACED:
            raise SimulationError(
                "the trace has reached its limit of 5,000,000 messages; trace a shorter run"
            )
        if self.journal is not None:
            self.journal.note((now, _STARTS[is_copy], arc, len(self.arc), self.journal.in_hand))
        self.previous.append(self.newest[arc])
        self.newest[arc] = len(self.arc)
        self.arc.append(arc)
        self.size.append(size)
        self.copy.append(is_copy)
        self.sent_at.append(now)
        self.ended_at.append(now)
        self.fate.append(IN_FLIGHT)

    def close(self, order: int, now: int, fate: int) -> None:
        self.ended_at[order] = now
        self.fate[order] = fate
        if self.journal is not None:
            self.journal.note((now, _ENDS[fate == DELIVERED], self.arc[order], order, fate))

    def columns(self) -> dict[str, list[int]]:
        return {name: getattr(self, name) for name in ("arc", "size", "copy", "sent_at", "ended_at", "fate")}

    def frozen(self) -> Trace:
        """A copy that the rest of the run does not change."""
        twin = Trace(0)
        vars(twin).update({name: column[:] for name, column in self.columns().items()})
        return twin

    def __getstate__(self) -> dict[str, object]:
        """A pickled result does not take the run along."""
        return vars(self) | {"journal": None}

    def close_arc(self, arc: int, now: int, cause: int) -> None:
        order = self.newest[arc]
        while order:
            if self.fate[order] == IN_FLIGHT:
                self.close(order, now, cause)
            order = self.previous[order]
        self.newest[arc] = 0
