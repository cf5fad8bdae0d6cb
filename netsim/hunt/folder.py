"""Writes what a hunt found: an ordinary scenario that fails, and the timeline of its run."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError
from netsim.hunt.judge import Rules
from netsim.hunt.results import Finding, told
from netsim.hunt.trial import Outcome, Trial, written
from netsim.scenario import Scenario
from netsim.scenario.overrides import apply
from netsim.scenario.plain import as_toml
from netsim.study.store import DATABASE

SCENARIO, FAULTS, TIMELINE = "failure.toml", "faults.toml", "timeline.html"


def failing_data(scenario: Scenario, trial: Trial, outcome: Outcome, rules: Rules) -> dict[str, Any]:
    """The scenario with the trial's seed, length and faults, and with paths that hold from any folder."""
    changes: dict[str, Any] = {"description": None, "hunt": None, "study": None, "seed": trial.seed}
    if outcome.kind == "wrong answer":
        changes |= {"expect.metric": outcome.metric, "expect.at_most": rules.limit}
    else:
        changes["expect"] = None
        if trial.length:
            changes["duration"] = written(trial.length)
        if outcome.kind == "hang" and rules.ends_by:
            changes["expect.ends_by"] = written(rules.ends_by)
    if clocks := trial.clocks_table(scenario.network.topology.names):
        changes["network.clocks"] = clocks
    data = apply(_without_none(scenario.data_with_inputs(scenario.inputs)), changes)
    faults = [*data.pop("fault", ()), *(each.table() for each in trial.timed())]
    return data | ({"fault": faults} if faults else {})


def _without_none(value: Any) -> Any:
    """TOML has no None, which stands for the default."""
    if isinstance(value, Mapping):
        return {key: _without_none(part) for key, part in value.items() if part is not None}
    return list(map(_without_none, value)) if isinstance(value, list) else value


def check_folder(out: Path) -> None:
    """Find out before the hunt, not after it."""
    if (out / DATABASE).exists():
        raise InputError(f"{out} holds a study; give this hunt a folder of its own")


def write(finding: Finding, out: Path, title: str, has_objects: bool) -> tuple[list[Path], list[str]]:
    """The files that were written, and what there is to say of them. No file is ever lost."""
    from netsim.report import write_timeline

    data, heading = finding.data, told(finding.kind, finding.text, finding.trial)
    if has_objects:
        data = {"seed": finding.seed, "fault": [each.table() for each in finding.trial.timed()]}
        heading += (
            "\nThe scenario holds Python objects, which no file can. To repeat it: finding.scenario.run()"
        )
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as scratch:
        drafts = [Path(scratch, FAULTS if has_objects else SCENARIO)]
        drafts[0].write_text(as_toml(data, heading), "utf-8")
        if finding.failure is not None:
            write_timeline(finding.failure, Path(scratch, TIMELINE), title)
            drafts.append(Path(scratch, TIMELINE))
        notes = _set_aside(out, drafts)
        return [draft.replace(out / draft.name) for draft in drafts], notes


def _is_a_finding(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(b"# Found ")


def _set_aside(out: Path, drafts: list[Path]) -> list[str]:
    """Those of an earlier hunt would pass for this one's, and may be all that is left of a rare failure."""
    new = {draft.name: draft.read_bytes() for draft in drafts}
    paths = [
        path
        for name in (SCENARIO, FAULTS, TIMELINE)
        if (path := out / name).exists() and (name in new or name == TIMELINE or _is_a_finding(path))
    ]
    if all(path.is_file() and path.read_bytes() == new.get(path.name) for path in paths):
        return []
    folder = next(out / f"earlier-{n}" for n in itertools.count(1) if not (out / f"earlier-{n}").exists())
    folder.mkdir()
    for path in paths:
        path.rename(folder / path.name)
    return [f"Moved the earlier {' and '.join(path.name for path in paths)} to {folder}"]
