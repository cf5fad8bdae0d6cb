"""What a run gives back."""

from __future__ import annotations

import copy
import math
from dataclasses import asdict, dataclass, field, is_dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.network.ledger import CAUSES, DELIVERED, IN_FLIGHT, Messages, Trace
from netsim.network.topology import Floats, Ints
from netsim.protocol import Protocol

if TYPE_CHECKING:
    import pandas as pd


def jsonable(value: Any) -> Any:
    """`value` in the types of strict JSON. A number that is not finite becomes None."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, dict):
        return {str(key): jsonable(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(eq=False, repr=False)
class Result:
    """A run from its start up to now. Running on does not change it."""

    protocol: Protocol
    engine: str
    status: str
    """"ok" or "diverged"."""
    slots: int
    time: float
    messages: Messages
    mean_delay: float
    """Seconds from sending to arrival, over the messages that were not dropped as they were sent."""
    metrics: dict[str, float]
    estimates: Any
    truth: Floats | None
    details: dict[str, Any]
    faults: list[dict[str, Any]]
    components: Ints
    """A label per node, equal where nodes can now reach one another."""
    agents: list[Any]
    world: Any
    timing: dict[str, float]
    engine_report: dict[str, Any]
    records: list[dict[str, float]]
    """The rows of `history`, without pandas."""
    _counters: dict[str, Ints] = field(default_factory=dict)
    _remarks: list[str] = field(default_factory=list)
    _trace: Trace | None = None

    def __repr__(self) -> str:
        metrics = "".join(f", {name}={value:.4g}" for name, value in self.metrics.items())
        return f"Result({self.status}, {self.slots:,} slots, {self.messages.sent:,} messages{metrics})"

    def detach(self, shared: list[Any]) -> None:
        """Take copies of the agents, the world and the trace before the run goes on."""
        memo = {id(each): each for each in (*shared, self.protocol, self.protocol.network)}

        def copied(value: Any) -> Any:
            try:
                return copy.deepcopy(value, memo)
            except (TypeError, RecursionError):
                # Something in it cannot be copied, such as a SimPy process; the rest still is.
                if not hasattr(value, "__dict__"):
                    return value
                twin = copy.copy(value)
                memo[id(value)] = twin
                vars(twin).update({name: copied(part) for name, part in vars(value).items()})
                return twin

        self.agents, self.world = [copied(agent) for agent in self.agents], copied(self.world)
        if self._trace is not None:
            self._trace = copy.copy(self._trace)
            vars(self._trace).update({name: column[:] for name, column in vars(self._trace).items()})

    @cached_property
    def theory(self) -> dict[str, Any]:
        return self.protocol.theory()

    @cached_property
    def notes(self) -> list[str]:
        return [*self.protocol.network.notes(), *self.protocol.notes(), *self._remarks]

    @cached_property
    def history(self) -> pd.DataFrame:
        """The slot, the time, the messages so far and each metric, at each record."""
        import pandas as pd

        return pd.DataFrame(self.records)

    @cached_property
    def links(self) -> pd.DataFrame:
        """The counters of each directed link."""
        import pandas as pd

        topology = self.protocol.network.topology
        return pd.DataFrame({"source": topology.sources, "target": topology.targets} | self._counters)

    @cached_property
    def bytes_sent(self) -> Ints:
        """The bytes that each agent sent."""
        totals = np.concatenate([[0], np.cumsum(self._counters["bytes"])])
        return np.diff(totals[self.protocol.network.topology.offsets])

    @cached_property
    def trace(self) -> pd.DataFrame | None:
        """Each send, duplicate, delivery and drop in order of time, if `trace=True` was asked for."""
        if self._trace is None:
            return None
        import pandas as pd

        topology = self.protocol.network.topology
        columns = {name: np.array(column[1:], dtype=np.int64) for name, column in vars(self._trace).items()}
        link, fate = columns["link"], columns["fate"]
        about = {"source": topology.sources[link], "target": topology.targets[link], "bytes": columns["size"]}

        def events(time: Ints, event: Any, cause: Any) -> pd.DataFrame:
            return pd.DataFrame(
                {"time": time, "event": event, "message": np.arange(len(link)), **about, "cause": cause}
            )

        sends = events(columns["sent_at"], np.where(columns["copy"], "duplicate", "send"), "")
        causes = np.array([*CAUSES, "", ""])[fate]
        ends = events(columns["ended_at"], np.where(fate == DELIVERED, "deliver", "drop"), causes)
        frame = pd.concat([sends, ends[fate != IN_FLIGHT]]).sort_values(["time", "message"], kind="stable")
        return frame.assign(time=frame["time"] / 1e9).reset_index(drop=True)

    def to_json(self) -> dict[str, Any]:
        """What `netsim run --json` prints."""
        names = (
            "engine status slots time messages mean_delay metrics estimates truth details faults bytes_sent"
        )
        fields = {name: getattr(self, name) for name in [*names.split(), "theory", "notes", "timing"]}
        return jsonable(fields | ({self.engine: self.engine_report} if self.engine_report else {}))
