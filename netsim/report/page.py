"""Writes a study's figures, and the one self-contained page that shows them."""

from __future__ import annotations

import base64
import io
import re
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from netsim.report import study_tables
from netsim.report.drawing import STYLE
from netsim.report.plates import plates, undrawn
from netsim.report.timeline import write_timeline
from netsim.scenario.overrides import OBJECT
from netsim.scenario.plain import toml
from netsim.study.commands import command, run_again, source_of
from netsim.study.csv_files import write_tables
from netsim.study.manifest import FAILED_RUN
from netsim.study.results import Study, read
from netsim.study.store import list_figures, locked, read_manifest, remove_figures, replacing
from netsim.study.wording import words

_MAX_ROWS = 200
_MAX_NOTES = 40


def write(study: Study | str | Path) -> Path:
    """Write `report.html` and `figures/` in a study's folder, and return the page's path.

    Given the folder, this also makes the CSV files again from the stored runs.
    """
    folder = study.folder if isinstance(study, Study) else Path(study).expanduser()
    read_manifest(folder)
    with locked(folder):
        # The folder may have been run again since the study was read, and the page must be of its tables.
        if not isinstance(study, Study) or study.manifest != read_manifest(folder):
            write_tables(study := read(folder))
        sections = _save_figures(study)
        with replacing(folder / "report.html") as file:
            file.write(_page(study, sections))
        if (failure := study.failure) is not None:
            text, timeline = (folder / name for name in FAILED_RUN)
            with replacing(text, binary=True) as file:
                lines = [str(failure), "", "Every event:", *map(failure.events.line, failure.events), ""]
                file.write("\n".join(lines).encode(errors="backslashreplace"))
            write_timeline(failure, timeline, study.name)
    return folder / "report.html"


def _save_figures(study: Study) -> dict[str, list[dict[str, str]]]:
    folder, sections = study.folder / "figures", dict[str, list[dict[str, str]]]()
    folder.mkdir(exist_ok=True)
    remove_figures(study.folder)
    names: list[str] = []
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for section, plate in plates(study):
            if plate is None:
                continue
            name = re.sub(r"[^a-z0-9_]+", "-", plate.name.lower()).strip("-")[:60] or "figure"
            names.append(name := f"{name}-{len(names)}" if name in names else name)
            list_figures(study.folder, names)
            picture = io.BytesIO()
            plate.figure.savefig(picture, format="png", dpi=200)
            # The PDF reuses this layout, which takes longer to find than to draw.
            plate.figure.set_layout_engine("none")
            with replacing(folder / f"{name}.png", binary=True) as file:
                file.write(picture.getvalue())
            with replacing(folder / f"{name}.pdf", binary=True) as file:
                plate.figure.savefig(file, format="pdf", dpi=300, metadata={"CreationDate": None})
            encoded = base64.b64encode(picture.getvalue()).decode()
            sections.setdefault(section, []).append({"name": name, "caption": plate.caption, "png": encoded})
    return sections


def _as_toml(scenario: dict[str, Any]) -> str:
    tables = {
        key: value for key, value in scenario.items() if isinstance(value, dict) and OBJECT not in value
    }

    def lines(table: dict[str, Any]) -> list[str]:
        return [toml({key: value})[2:-2] for key, value in table.items()]

    parts = [lines({key: value for key, value in scenario.items() if key not in tables})]
    parts += [[f"[{name}]", *lines(table)] for name, table in tables.items()]
    return "\n\n".join("\n".join(part) for part in parts)


def _replay(study: Study) -> tuple[str, str]:
    """The command that replays the first run that went wrong, or else the first of the last point."""
    for each in study.outcomes:
        for replication, status in zip(each.replications, each.statuses, strict=True):
            if status != "ok":
                return f"the first that {status}", run_again(study.manifest, each.point.settings, replication)
    return "the first of the last point", run_again(study.manifest, study.points[-1].settings, 0)


def _notes(study: Study) -> list[tuple[str, list[str]]]:
    """The notes, grouped by the points that they are about."""
    groups: dict[tuple[int, ...], list[str]] = {}
    for note, numbers in list(study.notes.items())[:_MAX_NOTES]:
        groups.setdefault(tuple(numbers), []).append(note)

    def where(numbers: tuple[int, ...]) -> str:
        if len(numbers) == len(study.points):
            return "At every point"
        more = f"; and {len(numbers) - 2:,} more" * (len(numbers) > 2)
        return "At " + "; ".join(study.points[number].title() for number in numbers[:2]) + more

    return [(where(numbers), groups[numbers]) for numbers in sorted(groups, key=len, reverse=True)]


def _page(study: Study, sections: dict[str, list[dict[str, str]]]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("netsim.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        study=study,
        source=source_of(study.manifest),
        figures=sections,
        answers=study_tables.answers(study, _MAX_ROWS),
        summary=study_tables.summary(study, _MAX_ROWS),
        undrawn=list(map(words, undrawn(study))),
        notes=_notes(study),
        more_notes=max(len(study.notes) - _MAX_NOTES, 0),
        again=command(study.manifest, "study", {}, "--out", "results"),
        replay=_replay(study),
        scenario=_as_toml(study.scenario),
    )
