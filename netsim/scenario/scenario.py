"""A checked scenario, from which simulations are made."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError
from netsim.core.settings import SettingError, in_file, under
from netsim.core.time import check_seconds
from netsim.network.clocks import Clocks
from netsim.network.faults import Change, Fault
from netsim.network.model import check_count
from netsim.run.inside import Inside
from netsim.run.length import run_length
from netsim.run.protocol import Protocol
from netsim.run.result import Result
from netsim.run.simulation import Simulation
from netsim.scenario.expectation import Expectation
from netsim.scenario.from_toml import Tables, as_table
from netsim.scenario.mentions import python_files_in, repointed
from netsim.scenario.module_search import SHIPPED, is_library
from netsim.scenario.objects import holds_objects, resolved
from netsim.scenario.overrides import apply
from netsim.scenario.protocol_table import read_protocol
from netsim.scenario.script_file import find_main, written_out
from netsim.scenario.script_main import Script, check_applies, metrics_of
from netsim.scenario.snapshot import Snapshot, file_stamp, has_drawn
from netsim.scenario.top_level import FORMAT, TopLevel
from netsim.scenario.user_code import is_users, using


class Scenario:
    """A checked scenario, as `netsim.load` returns it.

    `data` is the content of a scenario file, and its paths are relative to `base`.

    `files` maps a path, as it is written, to where that file now is. `data` may hold Python objects, or
    the digests by which a study keeps them in `objects`.

    Each run starts as the first would. If one has changed the protocol, the network or the user's modules,
    they are made again for the next.
    """

    def __init__(
        self,
        data: Mapping[str, Any],
        base: Path,
        name: str = "scenario",
        files: Mapping[str, Path] | None = None,
        objects: Mapping[str, Any] | None = None,
    ) -> None:
        self.objects = objects or {}
        self.data, self.base, self.name, self.files = (
            dict(written_out(data)),
            Path(base).resolve(),
            name,
            dict(files or {}),
        )
        with self.errors():
            if self.data.get("format", FORMAT) != FORMAT:
                raise SettingError(
                    ("format",), f"this netsim reads format {FORMAT}; upgrade it to read this file"
                )
            self._top = top = Tables(self.base, self.files).settings(TopLevel, self.data)
            if top.script is not None:
                check_applies(self.data)
            self.inputs = self._build(top.seed, 0)
            """Each file that the scenario depends on, by the path as it is written."""
            with under("study"):
                self.study = as_table(top.study)
            with under("hunt"):
                self.hunt = as_table(top.hunt)
            with under("expect"):
                self.expect: Expectation = Tables(self.base, {}).settings(Expectation, as_table(top.expect))
                self.expect.check_applies(top.script is not None)
            if top.slots is not None or top.duration is not None:
                run_length(self.protocol, top.slots, top.duration, top.record_every)
        self.description: str = top.description
        self.seed: int = top.seed
        self.recovered_below: float = top.recovered_below
        self._stamps = {path: file_stamp(path) for path in self.inputs.values()}

    def _build(self, seed: int, replication: int) -> dict[str, Path]:
        """Make the protocol, the network and the faults, and return the files that they came from."""
        tables, top = Tables(self.base, self.files), self._top
        parts = {"protocol": top.protocol, "network": top.network, "fault": top.fault, "script": top.script}
        self.python_files = list(dict.fromkeys(python_files_in(parts)))
        """Those that the scenario names, as they are written."""
        paths = tuple(
            (self.files.get(file) or self.base / Path(file).expanduser()).resolve()
            for file in self.python_files
        )
        chance = Inside(seed, replication, real_time=True, stream="@load")
        has_objects = bool(self.objects) or holds_objects(parts)
        with using(paths) as self.code, chance if paths or has_objects else nullcontext():
            with tables.under("script"):
                main, in_script = find_main(tables, top.script)
            # Copies, because a run may change a list that it was given as a setting.
            *given, script = resolved(parts, {**self.objects, **in_script}).values()
            self._read(tables, *given)
            self.script: Script | None = None
            if script is not None:
                with tables.under("script"):
                    written = script.pop("main", None)
                    self.script = Script.read(tables, main or written, script)
        # What was drawn as the files were loaded is this replication's.
        self.code.is_taken |= has_drawn(chance)
        # An entry point is installed wherever its files are, but a class that was handed over may not be.
        is_named = isinstance(given[0], Mapping) and isinstance(given[0].get("name"), str)

        def is_own(module: str) -> bool:
            return is_users(module) or not (is_named or is_library(module))

        self.packages = {
            cls.__module__.partition(".")[0]
            for cls in type(self.protocol).__mro__
            if issubclass(cls, Protocol) and not is_own(cls.__module__)
        }
        """The installed packages that the protocol comes from."""
        # The shipped protocols are tested to change nothing that runs share.
        is_watched = paths or has_objects or self.packages - SHIPPED.keys()
        shared = self.protocol, self.network, self.faults, self.code.modules, self.script
        self._snapshot = Snapshot(shared, is_own) if is_watched else None
        self._mentions, self._defaults = tables.mentions, tables.defaults
        known = set(tables.inputs.values())
        return tables.inputs | {str(file): file for file in self.code.sources if file not in known}

    def _read(self, tables: Tables, protocol: Any, network: Any, faults: Any) -> None:
        with tables.under("protocol"):
            protocol = read_protocol(tables, protocol)
        with tables.under("network"):
            self.network = tables.network(network, protocol.default_topology)
        slot = self._top.slot
        self.slot = check_seconds("slot", protocol.default_slot() if slot is None else slot, positive=True)
        with tables.under("network"):
            self.network.stacks(self.slot)
            self.network.started_crashes(self.slot)
        with tables.under("protocol"):
            self.protocol: Protocol = protocol.bind(self.network, self.slot)
        with tables.under("fault"):
            self.faults: list[Fault] = tables.each(faults, lambda table: self._read_fault(tables, table))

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
        """A copy with other values for some dotted keys."""
        with self.errors():
            return Scenario(apply(self.data, overrides), self.base, self.name, self.files, self.objects)

    def data_with_inputs(self, moved: Mapping[str, str | Path]) -> dict[str, Any]:
        """`data` with another path for each of the `inputs` in `moved`. Text that only looks alike stays."""
        data = self.data
        mentions = [each for each in self._mentions if each.written in moved]
        for default in self._defaults:
            if any(place[: len(default.place)] == default.place for place, _ in mentions):
                data = default.written_in(data)
        for place, written in mentions:
            data = repointed(data, place, written, str(moved[written]))
        return data

    def duration(self) -> float:
        """The length of the run in seconds."""
        with self.errors():
            return (
                run_length(self.protocol, self._top.slots, self._top.duration, self._top.record_every) / 1e9
            )

    def _renew(self, seed: int, replication: int) -> None:
        if self._snapshot is not None and (self.code.is_taken or not self._snapshot.holds()):
            self._check_files()
            try:
                self._build(seed, check_count("replication", replication))
            except BaseException:
                self.code.is_taken = True
                raise
        self.code.put_in_force()

    def _check_files(self) -> None:
        for path, stamp in self._stamps.items():
            if file_stamp(path) != stamp:
                raise InputError(f"{path.name} has changed since the scenario was loaded. Load it again")

    def simulation(self, replication: int = 0, faults: Sequence[Fault] = ()) -> Simulation:
        """A Simulation of this scenario that has not begun, for you to run step by step."""
        simulation = self._simulation(replication, faults)
        # It may be run at any time, so nothing that it could change is shared with the next.
        self.code.is_taken = True
        return simulation

    def varied(self, seed: int, faults: Sequence[Fault], clocks: Clocks | None) -> Simulation:
        """With another seed, more faults and perhaps other clocks. It must be done with before the next."""
        return self._simulation(0, faults, seed=seed, clocks=clocks)

    def _simulation(
        self,
        replication: int,
        faults: Sequence[Fault],
        watch: Sequence[str | None] = (),
        seed: int | None = None,
        clocks: Clocks | None = None,
    ) -> Simulation:
        top, seed = self._top, self.seed if seed is None else seed
        with self.errors():
            self._renew(seed, replication)
            network = self.network
            if clocks is not None:
                (network := copy.copy(network)).clocks = clocks
            simulation = Simulation(
                network,
                None if top.protocol is None else self.protocol,
                slot=self.slot,
                seed=seed,
                replication=replication,
                engine="simpy" if self.script else top.engine,
                faults=[*self.faults, *faults],
                record_every=top.record_every,
                recovered_below=top.recovered_below,
                trace=top.trace,
                memory_limit=top.memory_limit,
                _is_bound=top.protocol is not None,
            )
        for metric in watch:
            simulation.watch(metric)
        return simulation

    def run(
        self,
        replication: int = 0,
        faults: Sequence[Fault] = (),
        progress: Callable[[float], None] | None = None,
        watch: Sequence[str | None] = (),
    ) -> Result:
        """One run of the scenario's whole length, or of its script, whose numbers join the metrics.

        Each metric in `watch` is given to `Simulation.watch`.
        """
        if self.script is not None:
            returned, result = self.run_script(replication, faults, watch)
            result.metrics = metrics_of(returned, result)
            return result
        with self.errors():
            if self._top.protocol is None:
                raise SettingError(("protocol",), 'this is required, as in [protocol] with name = "average"')
            self.duration()
        simulation = self._simulation(replication, faults, watch)
        result = simulation.run(self._top.slots, duration=self._top.duration, progress=progress)
        with self.errors():
            self.expect.check(result.metrics, simulation)
        return result

    def run_script(
        self, replication: int = 0, faults: Sequence[Fault] = (), watch: Sequence[str | None] = ()
    ) -> tuple[Any, Result]:
        """What the script's `main` returned, and the result."""
        simulation = self._simulation(replication, faults, watch)
        if self.script is None:
            raise InputError(f"{self.name} has no script")
        simulation.ends_by = self.expect.ends_by or math.inf
        returned, result = self.script.run(simulation)
        if self.expect.at_most is not None:
            with self.errors():
                self.expect.check(metrics_of(returned, result), simulation)
        return returned, result
