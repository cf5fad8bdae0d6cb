"""Turns the tables of a scenario into objects.

A table's keys are the parameters of the class or function that it names, so each is declared once.
"""

from __future__ import annotations

import copy
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel

from netsim.core.blocks import contextmanager
from netsim.core.errors import InputError, suggest
from netsim.core.settings import SettingError, alternatives, kind_of, under, validated
from netsim.network import chances, changing, contacts, delays, faults, mobility, readers, recordings
from netsim.network.clocks import Clocks
from netsim.network.generators import GENERATORS
from netsim.network.link_settings import Link
from netsim.network.model import LinkModel
from netsim.network.network import Network, as_topology, union_of
from netsim.network.queues import Bandwidth
from netsim.network.topology import Topology
from netsim.scenario.defaults import Default
from netsim.scenario.mentions import Mention, Place
from netsim.scenario.objects import with_arrays_listed
from netsim.scenario.overrides import SHORTHANDS, TOPOLOGY_SOURCES
from netsim.scenario.signatures import hints, schema
from netsim.scenario.user_code import import_file, sources_of

_LOSSES = {"iid": chances.IID, "gilbert-elliott": chances.GilbertElliott, "trace": recordings.LossTrace}
_DELAYS = {
    "exponential": delays.Exponential,
    "constant": delays.Constant,
    "uniform": delays.Uniform,
    "normal": delays.Normal,
    "lognormal": delays.Lognormal,
    "gamma": delays.Gamma,
    "pareto": delays.Pareto,
    "samples": delays.Samples,
    "ping": delays.Ping,
    "propagation": delays.Propagation,
    "topology": delays.FromTopology,
}
MODELS: dict[str, Mapping[str, Any]] = {
    "failure": {
        "iid": chances.IID,
        "markov": chances.Markov,
        "shared-risk": chances.SharedRisk,
        "gossip": chances.Gossip,
        "trace": recordings.FailureTrace,
        "sequence": changing.GraphSequence,
        "contacts": contacts.Contacts,
        "random-waypoint": mobility.RandomWaypoint,
        "tracks": mobility.Tracks,
    },
    "loss": _LOSSES,
    "duplicate": _LOSSES,
    "delay": _DELAYS,
    "jitter": _DELAYS,
    "bandwidth": {"fifo": Bandwidth},
    "crashes": {"markov": chances.Crashes},
}
FAULTS = {cls.kind: cls for cls in (faults.Cut, faults.Partition, faults.Crash, faults.Pause, faults.Change)}

# The kind of a table that names none.
_DEFAULT_KINDS = {
    "failure": "iid",
    "loss": "iid",
    "duplicate": "iid",
    "bandwidth": "fifo",
    "crashes": "markov",
}
_PLAIN = frozenset({float, int, str, bool, type(None)})


def as_table(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"should be a table, not {value!r:.80}")
    return dict(value)


def _from_name(name: str) -> Topology:
    return readers.from_topohub(name)


def _from_file(file: Path, columns: list[str] | None = None, directed: bool = False) -> Topology:
    return readers.read_topology(file, columns, directed)


def _from_matrix(
    matrix: Path, unit: str | None = None, round_trip: bool | None = None, directed: bool = False
) -> Topology:
    if unit is None or round_trip is None:
        raise InputError(
            'a latency matrix must state its unit and whether its values are round trips: add unit = "ms" '
            "(or the true one) and round_trip = true or false"
        )
    return readers.read_matrix(matrix, unit, round_trip, directed)


def _from_edges(edges: list[tuple[int | str, int | str]], directed: bool = False) -> Topology:
    import networkx as nx

    graph = (nx.MultiDiGraph if directed else nx.MultiGraph)(edges)
    if any(isinstance(node, int) for node in graph) and set(graph) != set(range(len(graph))):
        raise InputError(
            'numbers are indices, so they must run from 0 with no gap. Write names in quotes: "1"'
        )
    return readers.from_networkx(graph)


class Tables:
    """Reads the tables of one scenario, and keeps a list of the files that they name."""

    def __init__(self, base: Path, files: Mapping[str, Path]) -> None:
        self.base, self.files = base, files
        self.inputs: dict[str, Path] = {}
        self.mentions: list[Mention] = []
        self.defaults: list[Default] = []
        """Those that hold paths, each before the ones inside it."""
        self._place: Place = ()

    @contextmanager
    def under(self, key: str | int) -> Iterator[None]:
        """Place the errors of a block, and the files that it reads, under a key."""
        outer, self._place = self._place, (*self._place, key)
        try:
            with under(key):
                yield
        finally:
            self._place = outer

    def locate(self, written: Path, inside: Place) -> Path:
        path = Path(self.files.get(str(written)) or self.base / written.expanduser())
        if not path.is_file():
            raise InputError(
                f"there is no file {os.path.abspath(path)}. Paths are relative to the scenario file"
            )
        self.inputs[str(written)] = path = path.resolve()
        self.mentions.append(Mention(self._place + inside, str(written)))
        return path

    def module(self, written: Path, key: str) -> ModuleType:
        """The Python file that `key` names. The user's files that it imports are inputs too."""
        module = import_file(path := self.locate(written, (key,)))
        for file in sources_of(path).keys() - {path}:
            self.inputs[str(written.parent / file.relative_to(path.parent))] = file
        return module

    def user_class(self, reference: str, key: str) -> Any:
        """The class that "file.py:Name" stands for."""
        written, _, name = reference.rpartition(":")
        if not written.endswith(".py"):
            raise InputError(f'{reference!r} must name a class too, as in "my_file.py:MyClass"')
        module = self.module(Path(written), key)
        classes = {each: value for each, value in vars(module).items() if isinstance(value, type)}
        if name not in classes:
            raise InputError(f"{Path(written).name} has no class {name!r}. {suggest(name, classes)}")
        return classes[name]

    def settings(self, cls: Any, table: Mapping[str, Any]) -> Any:
        with under():
            return self.with_paths(validated(cls, with_arrays_listed(cls, table), {"in_file": True}))

    def with_paths(self, value: Any, inside: Place = ()) -> Any:
        """`value` with each path in it located."""
        if isinstance(value, BaseModel):
            fields, known = {}, len(self.mentions)
            for name, field in type(value).model_fields.items():
                part, place, before = getattr(value, name), (*inside, field.alias or name), len(self.mentions)
                with under(name):
                    fields[name] = self.with_paths(part, place)
                holds_paths = len(self.mentions) > before and not isinstance(part, Path)
                if holds_paths and name not in value.model_fields_set:
                    self.defaults.insert(0, Default(self._place + place, field, part))
            if len(self.mentions) > known:
                # A copy, because a default is shared with the scenarios of other folders.
                value = copy.copy(value)
                value.__dict__.update(fields)
        elif type(value) in (list, tuple) and not _PLAIN.issuperset(map(type, value)):
            return type(value)(self.with_paths(part, (*inside, i)) for i, part in enumerate(value))
        elif type(value) is dict:
            return {key: self.with_paths(part, (*inside, key)) for key, part in value.items()}
        return self.locate(value, inside) if isinstance(value, Path) else value

    def call(self, maker: Any, table: Mapping[str, Any], **built: Any) -> Any:
        """`maker(**table)`, checked against its annotations. Link models inside the table are built first."""
        for role in sorted(MODELS.keys() & table.keys() & inspect.signature(maker).parameters.keys()):
            # A user's model may have a plain number that is called `loss` or `jitter`.
            if not _PLAIN.issuperset(alternatives(hints(maker).get(role, Any))):
                with self.under(role):
                    built[role] = self.model(role, table[role])
        known = len(self.mentions)
        checked = self.settings(schema(maker, frozenset(built)), {**table, **built})
        # A default reaches the maker as itself, unless it holds a path, which is the scenario's to find.
        given = checked.model_fields_set | {each.place[len(self._place)] for each in self.mentions[known:]}
        return maker(**{name: value for name, value in vars(checked).items() if name in given})

    def model(self, role: str, given: Any) -> Any:
        if isinstance(given, LinkModel):
            return given
        if isinstance(given, list) and _DEFAULT_KINDS.get(role) == "iid":
            return self.each(given, lambda part: self.model(role, part))
        if not isinstance(given, Mapping) and role in SHORTHANDS:
            kind, key = SHORTHANDS[role]
            try:
                return self.call(MODELS[role][kind], {key: given})
            except SettingError as error:
                raise InputError(error.text) from None
        table = as_table(given)
        if role in _DEFAULT_KINDS:
            table.setdefault("kind", _DEFAULT_KINDS[role])
        kind = str(table.get("kind"))
        maker = self.user_class(kind, "kind") if ".py" in kind else MODELS[role][kind_of(table, MODELS[role])]
        del table["kind"]
        if maker is changing.GraphSequence and isinstance(table.get("graphs"), list):
            shared = {"directed": True} if table.get("directed") is True else {}
            with self.under("graphs"):
                graphs = self.each(table["graphs"], lambda graph: self._graph_in_sequence(graph, shared))
            return self.call(maker, table, graphs=graphs)
        return self.call(maker, table)

    def _graph_in_sequence(self, given: Any, shared: dict[str, Any]) -> Any:
        """A topology's table, a file's name or a list of pairs."""
        if isinstance(given, str | Path):
            given = {"file": given}
        if not isinstance(given, Mapping):
            return given
        return self.topology(given if given.keys() & {"kind", "name"} else {**shared, **given})

    def each(self, tables: Any, read: Callable[[Any], Any]) -> list[Any]:
        if not isinstance(tables, list):
            raise InputError("should be a list of tables. In TOML, start each with double brackets: [[...]]")
        results = []
        for position, table in enumerate(tables):
            with self.under(position):
                results.append(read(table))
        return results

    def topology(self, given: Any) -> Topology | changing.ChangingGraph:
        if isinstance(given, changing.ChangingGraph):
            return given
        if hasattr(given, "edges"):
            return as_topology(given)
        table = as_table(given)
        makers = {"name": _from_name, "file": _from_file, "matrix": _from_matrix, "edges": _from_edges}
        sources = [key for key in TOPOLOGY_SOURCES if key in table]
        if len(sources) != 1:
            hint = suggest(next(iter(table), ""), TOPOLOGY_SOURCES) if not sources else ""
            raise InputError(f"give exactly one of {', '.join(TOPOLOGY_SOURCES)}. {hint}".strip())
        if sources != ["kind"]:
            return self.call(makers[sources[0]], table)
        generator = GENERATORS[kind_of(table, GENERATORS)]
        del table["kind"]
        return self.call(generator, table)

    def network(self, given: Any, default_topology: Callable[[], Topology | None]) -> Network:
        if isinstance(given, Network):
            return given
        table = as_table(given)
        known = [*(inspect.signature(Network).parameters.keys() - {"links"}), "link"]
        for key in sorted(table.keys() - known):
            raise SettingError((key,), f"unknown key. {suggest(key, sorted(known))}")
        if "failure" in table:
            with self.under("failure"):
                table["failure"] = self.model("failure", table["failure"])
        with self.under("topology"):
            topology = self.topology(table["topology"]) if "topology" in table else None
            if (topology := topology or union_of(table.get("failure")) or default_topology()) is None:
                raise InputError('this is required, as in topology = { kind = "ring", nodes = 20 }')
        with self.under("link"):
            links = self.each(table.pop("link", []), self._link)
        with self.under("clocks"):
            clocks = table.pop("clocks", None)
            if clocks is not None:
                clocks = clocks if isinstance(clocks, Clocks) else self.call(Clocks, as_table(clocks))
        return self.call(Network, table, topology=topology, links=links, clocks=clocks)

    def _link(self, given: Any) -> Link:
        return given if isinstance(given, Link) else self.call(Link, as_table(given))

    def fault(self, given: Any, topology: Topology) -> faults.Fault:
        if not isinstance(fault := given, faults.Fault):
            table = as_table(given)
            maker = FAULTS[kind_of(table, FAULTS)]
            del table["kind"]
            fault = self.call(maker, table)
        fault.targets(topology)
        return fault
