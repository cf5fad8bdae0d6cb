"""A checked scenario, from which simulations are made."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveFloat

from netsim.core.agent import Agent
from netsim.core.errors import CompileError, InputError
from netsim.core.settings import SettingError, Settings, under
from netsim.core.time import check_seconds
from netsim.core.units import Seconds
from netsim.network.faults import Change, Fault
from netsim.run.protocol import JustAgents, Protocol
from netsim.run.result import Result
from netsim.run.simulation import MEMORY_LIMIT, RECOVERED_BELOW, Simulation, run_length
from netsim.scenario.from_toml import Tables, as_table
from netsim.scenario.overrides import apply
from netsim.scenario.registry import protocol_class

FORMAT = 1


class _TopLevel(Settings):
    format: int = FORMAT
    description: str = ""
    seed: NonNegativeInt = 0
    slot: Seconds | None = None
    slots: NonNegativeInt | None = None
    duration: Seconds | None = None
    engine: Literal["auto", "simpy", "compiled", "live"] = "auto"
    record_every: Seconds | None = None
    recovered_below: PositiveFloat = RECOVERED_BELOW
    trace: bool = False
    memory_limit: NonNegativeInt = MEMORY_LIMIT
    network: Any = {}  # noqa: RUF012 (pydantic copies defaults)
    protocol: Any = None
    fault: Any = []  # noqa: RUF012
    study: Any = {}  # noqa: RUF012


@contextmanager
def in_file(name: str) -> Iterator[None]:
    """Put a file's name before the input errors of a block."""
    try:
        yield
    except InputError as error:
        if isinstance(error, CompileError) or str(error).startswith(f"{name}: "):
            raise
        raise InputError(f"{name}: {error}") from None


class Scenario:
    """`data` is the content of a scenario file, and its paths are relative to `base`.

    `files` maps a path, as it is written, to where that file now is.
    """

    def __init__(
        self,
        data: Mapping[str, Any],
        base: Path,
        name: str = "scenario",
        files: Mapping[str, Path] | None = None,
    ) -> None:
        self.data, self.base, self.name, self.files = (
            dict(data),
            Path(base).resolve(),
            name,
            dict(files or {}),
        )
        tables = Tables(self.base, self.files)
        with self.errors():
            if self.data.get("format", FORMAT) != FORMAT:
                raise SettingError(
                    ("format",), f"this netsim reads format {FORMAT}; upgrade it to read this file"
                )
            self._top = top = tables.settings(_TopLevel, self.data)
            with under("protocol"):
                protocol = _read_protocol(tables, top.protocol)
            with under("network"):
                self.network = tables.network(top.network, protocol.default_topology)
            self.slot = check_seconds(
                "slot", protocol.default_slot() if top.slot is None else top.slot, positive=True
            )
            with under("network"):
                self.network.stacks(self.slot)
                self.network.started_crashes(self.slot)
            with under("protocol"):
                self.protocol: Protocol = protocol.bind(self.network, self.slot)
            with under("fault"):
                self.faults: list[Fault] = tables.each(
                    top.fault, lambda table: self._read_fault(tables, table)
                )
            with under("study"):
                self.study = as_table(top.study)
            if top.slots is not None or top.duration is not None:
                run_length(self.protocol, top.slots, top.duration, top.record_every)
        self.description: str = top.description
        self.seed: int = top.seed
        self.inputs = tables.inputs
        """Each file that the scenario depends on, by the path as it is written."""

    def _read_fault(self, tables: Tables, table: Any) -> Fault:
        topology = self.network.topology
        fault = tables.fault(table, topology)
        if isinstance(fault, Change):
            stacks = self.network.stacks(self.slot)
            for role, arcs, model in fault.assign(topology, fault.targets(topology)):
                stacks[role].add(arcs, model)
        return fault

    def __repr__(self) -> str:
        return f"Scenario({self.name!r})"

    def errors(self) -> AbstractContextManager[None]:
        return in_file(self.name)

    def with_settings(self, overrides: Mapping[str, Any]) -> Scenario:
        with self.errors():
            return Scenario(apply(self.data, overrides), self.base, self.name, self.files)

    def duration(self) -> float:
        """The length of the run in seconds."""
        with self.errors():
            return (
                run_length(self.protocol, self._top.slots, self._top.duration, self._top.record_every) / 1e9
            )

    def simulation(self, replication: int = 0, faults: Sequence[Fault] = ()) -> Simulation:
        top = self._top
        with self.errors():
            return Simulation(
                self.network,
                None if top.protocol is None else self.protocol,
                slot=self.slot,
                seed=self.seed,
                replication=replication,
                engine=top.engine,
                faults=[*self.faults, *faults],
                record_every=top.record_every,
                recovered_below=top.recovered_below,
                trace=top.trace,
                memory_limit=top.memory_limit,
            )

    def run(
        self,
        replication: int = 0,
        faults: Sequence[Fault] = (),
        progress: Callable[[float], None] | None = None,
    ) -> Result:
        """One run of the scenario's whole length."""
        with self.errors():
            if self._top.protocol is None:
                raise SettingError(("protocol",), 'this is required, as in [protocol] with name = "average"')
            self.duration()
        return self.simulation(replication, faults).run(
            self._top.slots, duration=self._top.duration, progress=progress
        )


def _read_protocol(tables: Tables, given: Any) -> Protocol:
    if given is None:
        return JustAgents.model_construct()
    table = as_table(given)
    with under("name"):
        if not isinstance(name := table.pop("name", None), str):
            raise InputError('this is required, as in name = "average" or name = "my_file.py:MyProtocol"')
        cls = tables.user_class(name) if ".py" in name else protocol_class(name)
        if not issubclass(cls, Protocol | Agent):
            raise InputError(f"{cls.__name__} must be a subclass of netsim.Protocol or netsim.Agent")
    if issubclass(cls, Protocol):
        return tables.settings(cls, table)
    for key in table:
        raise SettingError(
            (key,), f"{cls.__name__} is an Agent, which has no settings. Write a netsim.Protocol"
        )
    return JustAgents.model_construct(make=cls)
