"""What a run gives back."""

from __future__ import annotations

import copy
import math
import pickle
from collections.abc import Callable
from dataclasses import asdict, is_dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.words import in_order
from netsim.kernel.events import EventLog, read_journal
from netsim.network.ledger import CAUSES, DELIVERED, IN_FLIGHT, Messages
from netsim.network.topology import Floats, Ints
from netsim.run.agenda import Agenda
from netsim.run.claims import Claims
from netsim.run.inside import Inside
from netsim.run.invariant import unchecked
from netsim.run.recorder import Recorder
from netsim.run.spans import by_record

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
        named = {str(key): jsonable(part) for key, part in value.items()}
        # Where 1 and "1" are both keys, neither may take the place of the other.
        return (
            named if len(named) == len(value) else {repr(key): jsonable(part) for key, part in value.items()}
        )
    if isinstance(value, set | frozenset):
        value = in_order(value)
    if isinstance(value, list | tuple):
        return [jsonable(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Result:
    """A run from its start up to now. Running on does not change it."""

    def __init__(
        self,
        recorder: Recorder,
        agenda: Agenda,
        timing: dict[str, float],
        chance: Callable[[], Inside],
        seeds: tuple[int, int],
    ) -> None:
        kernel, engine, post = recorder.kernel, recorder.engine, recorder.kernel.post
        state = recorder.show()
        engine.refresh(post)
        self.metrics = recorder.metrics(state)
        self.standard_names = recorder.standard_names
        last = recorder.row(self.metrics)
        self.protocol = protocol = recorder.protocol
        self.engine, self.programs = engine.name, engine.programs
        self.status = "diverged" if agenda.halted or protocol.diverged(state) else "ok"
        self.slots, self.time = state.slot, state.time
        self.records = [*(row for row in recorder.rows if row["time"] < state.time), last]
        """The rows of `history`, without pandas."""
        if blanks := recorder.samples.before_any():
            self.records = [row | {k: v for k, v in blanks.items() if k not in row} for row in self.records]
        self.estimates, self.alive, self.truth = state.estimates, state.alive, recorder.yardstick.truth
        self.measured = state.measured
        self.details = protocol.details(state)
        has_extremes = recorder.spans or recorder.skips_slots
        self._spans = recorder.spans.until(last, self.metrics if has_extremes else ())
        self.faults = agenda.report(*self._spans)
        self._components = recorder.components()
        self.mean_delay = post.mean_delay()
        """Seconds from sending to arrival, over the messages that were not dropped as they were sent."""
        self._counters = post.ledger.columns()
        self.messages = Messages.from_counters(self._counters, in_flight=post.backlog.messages - post.void)
        self.world: Any = kernel.world
        self.timing = dict(timing)
        self.engine_report = engine.report()
        self._agents: list[Any] | bytes = kernel.agents[:]
        self._remarks = agenda.notes() + engine.notes() + unchecked(protocol, kernel.agents)
        if recorder.yardstick.names and state.alive.any() and not state.measured.any():
            self._remarks.append("estimate() returns None in every agent that is up, so nothing is measured.")
        self._trace, notebook = post.trace, kernel.notebook
        self._read_journal = (
            None
            if post.trace is None
            else partial(read_journal, notebook.topology, notebook.journal.page(engine.now), *seeds)
        )
        began = [fault["at"] for fault in self.faults if fault["at"] is not None]
        self._claims = Claims(protocol, state, kernel.agents[:], kernel.world, began)
        self._chance = chance

    @property
    def agents(self) -> list[Any]:
        if isinstance(self._agents, bytes):
            self._agents = pickle.loads(self._agents)
        return self._agents

    @property
    def components(self) -> Ints:
        """A label per node, equal where nodes can now reach one another, and -1 where one is down."""
        return self._components.labels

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

        self.world, self.details = copied(self.world), copied(self.details)
        try:
            # Ten times quicker than copying, which counts when a loop keeps its last result.
            self._agents = pickle.dumps(self._agents, pickle.HIGHEST_PROTOCOL)
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError):
            self._agents = [copied(agent) for agent in self._agents]
        if self._trace is not None:
            self._trace = self._trace.frozen()

    @cached_property
    def theory(self) -> dict[str, Any]:
        with self._chance():
            return self._claims.theory()

    def predict(self, slots: Ints) -> dict[str, ArrayLike]:
        """What theory expects of this run's metrics after these numbers of slots. NaN where it cannot say."""
        with self._chance():
            return self._claims.predict(slots)

    @cached_property
    def notes(self) -> list[str]:
        with self._chance():
            return list(
                dict.fromkeys([*self.protocol.network.notes(), *self._claims.notes(), *self._remarks])
            )

    @cached_property
    def resolution(self) -> float:
        """The longest gap between two records, in seconds."""
        return round(float(np.diff([record["time"] for record in self.records]).max(initial=0)), 9)

    @cached_property
    def extremes(self) -> dict[str, Floats]:
        """For each metric, its lowest and highest value from each record up to the next.

        They are NaN where it was not followed. A run that has a record of every slot may have none.
        """
        return by_record(self.records, *self._spans, self.protocol.slot)

    @cached_property
    def history(self) -> pd.DataFrame:
        """The slot, the time, the messages and bytes so far and each metric, at each record."""
        import pandas as pd

        return pd.DataFrame(self.records)

    @cached_property
    def links(self) -> pd.DataFrame:
        """The counters of each arc: one direction of a link."""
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
        columns = {
            name: np.array(column[1:], dtype=np.int64) for name, column in self._trace.columns().items()
        }
        arc, fate = columns["arc"], columns["fate"]
        about = {"source": topology.sources[arc], "target": topology.targets[arc], "bytes": columns["size"]}

        def events(time: Ints, event: Any, cause: Any) -> pd.DataFrame:
            return pd.DataFrame(
                {"time": time, "event": event, "message": np.arange(len(arc)), **about, "cause": cause}
            )

        sends = events(columns["sent_at"], np.where(columns["copy"], "duplicate", "send"), "")
        causes = np.array([*CAUSES, "", ""])[fate]
        ends = events(columns["ended_at"], np.where(fate == DELIVERED, "deliver", "drop"), causes)
        frame = pd.concat([sends, ends[fate != IN_FLIGHT]]).sort_values(["time", "message"], kind="stable")
        return frame.assign(time=frame["time"] / 1e9).reset_index(drop=True)

    @cached_property
    def events(self) -> EventLog | None:
        """Messages with their contents, timers, log lines and faults, if `trace=True` was asked for."""
        return self._read_journal(self._trace) if self._read_journal else None

    def to_json(self) -> dict[str, Any]:
        """What `netsim run --json` prints."""
        names = (
            "engine status slots time resolution messages mean_delay metrics estimates alive measured truth "
            "details faults bytes_sent theory notes timing"
        )
        fields = {name: getattr(self, name) for name in names.split()}
        return jsonable(fields | ({self.engine: self.engine_report} if self.engine_report else {}))
