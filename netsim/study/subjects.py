"""What a study's points simulate, noted as it is planned, since reading a folder imports none of its code."""

from __future__ import annotations

import inspect
import sys
from typing import Any

from netsim.run.meanings import meanings_of, summary_of, texts_in
from netsim.run.protocol import JustAgents, Protocol
from netsim.scenario import Scenario
from netsim.scenario.module_search import SHIPPED
from netsim.study import provenance


def described(protocol: Protocol) -> dict[str, Any]:
    """Its name, its summary, the meanings of its metrics, and those of the variants that are in force."""
    code = protocol.make if isinstance(protocol, JustAgents) else type(protocol)
    meanings = meanings_of(code) if isinstance(code, type) else {}
    settings = {name: getattr(protocol, name, None) for name in type(protocol).model_fields}
    # As a scenario file writes them.
    chosen = {
        f"{name}={str(x).lower() if isinstance(x, bool) else x}"
        for name, x in settings.items()
        if isinstance(x, str | int)
    }
    return {
        "name": getattr(code, "__name__", type(code).__name__),
        "summary": summary_of(code) if hasattr(code, "__name__") else "",
        "meanings": {name: text for name, text in meanings.items() if "=" not in name or name in chosen},
    }


def _described_script(main: Any) -> dict[str, Any]:
    main = inspect.unwrap(getattr(main, "func", main))
    home = getattr(main, "__globals__", {})
    # A notebook's docstring is IPython's.
    of_file = home.get("__doc__") if home.get("__name__") != "__main__" else ""
    summary = summary_of(main) or summary_of(of_file or "")
    return {"name": "", "summary": summary, "meanings": texts_in(home.get("meanings"))}


class Subjects:
    def __init__(self) -> None:
        self._code: dict[tuple[str, str, str], dict[str, Any]] = {}
        self._sizes: set[tuple[int, int]] = set()
        self._models: dict[str, dict[str, None]] = {}
        self._is_uneven = False
        self._slots: set[float] = set()
        self._imports: set[str] = set()

    def add(self, scenario: Scenario) -> None:
        found = {"script": _described_script(scenario.script.main)} if scenario.script else {}
        if scenario.data.get("protocol") is not None:
            found["protocol"] = described(scenario.protocol)
        for kind, each in found.items():
            known = self._code.setdefault((kind, each["name"], each["summary"]), each | {"kind": kind})
            known["meanings"] |= each["meanings"]
        network = scenario.network
        self._sizes.add((network.topology.nodes, network.topology.links))
        for role, _, model in [*network.assignments, ("crashes", None, network.crashes)]:
            if model is not None:
                self._models.setdefault(role, {})[type(model).__name__] = None
        self._is_uneven |= any(len(arcs) < network.topology.arcs for _, arcs, _ in network.assignments)
        self._slots.add(scenario.slot)
        own = {part for file in scenario.code.sources for part in (file.stem, file.parent.name)}
        self._imports |= scenario.code.names_imported() - own - sys.stdlib_module_names - SHIPPED.keys()

    def stored(self) -> dict[str, Any]:
        return {
            "code": list(self._code.values()),
            "sizes": [min(self._sizes), max(self._sizes)] if self._sizes else [],
            "models": {role: list(names) for role, names in self._models.items()},
            "uneven": self._is_uneven,
            "slots": sorted(self._slots)[:2],
            "libraries": provenance.libraries_behind(self._imports),
        }
