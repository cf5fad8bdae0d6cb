"""`netsim inspect`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError
from netsim.core.time import format_seconds
from netsim.core.words import listed
from netsim.network.topology import Topology
from netsim.report import terminal
from netsim.run.result import jsonable
from netsim.scenario.inspection import describe, network_of


def inspect(source: str, overrides: dict[str, Any], out: Path | None, as_json: bool) -> None:
    if out is not None and out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"--out names the picture, so it must end in .png, .pdf or .svg: {out}")
    network, slot = network_of(source, overrides)
    facts = describe(network, slot)
    if as_json:
        print(json.dumps(jsonable(facts), allow_nan=False))
    else:
        terminal.show_rows(Path(source).name, _rows(facts, network.topology))
        terminal.show_notes(facts["notes"])
    if out is not None:
        from netsim.report.run_figures import network_figure

        out.parent.mkdir(parents=True, exist_ok=True)
        network_figure(network.topology).savefig(out, dpi=150)
        print(f"Wrote {out}; bridges are highlighted.", file=sys.stderr)


def _rows(facts: dict[str, Any], topology: Topology) -> list[tuple[str, str]]:
    bridges, is_directed = facts["bridges"], topology.is_directed
    examples = listed([topology.link_name(topology.link(*ends)) for ends in bridges[:7]], 6)
    degrees = {"out-degree": "degrees", "in-degree": "in_degrees"} if is_directed else {"degree": "degrees"}
    no_lambda2 = "not defined for one-way links" if is_directed else "not computed"
    delays = facts["delay"] or {}
    return [
        ("nodes", f"{facts['nodes']:,}"),
        ("links", f"{facts['links']:,}" + f" ({facts['one_way_links']:,} one-way)" * is_directed),
        ("components", f"{facts['components']:,}" + " (strongly connected)" * is_directed),
        ("bridges", f"{len(bridges):,}: {examples}" if bridges else "none"),
        *(
            (label, ", ".join(f"{name} {value:.4g}" for name, value in facts[key].items()))
            for label, key in degrees.items()
        ),
        ("λ₂", no_lambda2 if facts["lambda2"] is None else f"{facts['lambda2']:.6g}"),
        (
            "one-way delay",
            ", ".join(f"{name} {format_seconds(s)}" for name, s in delays.items()) or "none given",
        ),
    ]
