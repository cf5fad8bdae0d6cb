"""Writes a study's figures, and the one self-contained page that shows them."""

from __future__ import annotations

import base64
import hashlib
import re
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from netsim.report import downloads, study_tables
from netsim.report.briefing import Briefing
from netsim.report.drawing import STYLE
from netsim.report.export import CSS, SCRIPT, Export, export
from netsim.report.page_tables import PageTable, pieces
from netsim.report.plates import plates, undrawn
from netsim.report.privacy import Shortener
from netsim.report.reproduction import CHECKOUT, Reproduction
from netsim.report.timeline import write_timeline
from netsim.study.csv_files import write_tables
from netsim.study.kept_files import MAX_KEPT_BYTES
from netsim.study.manifest import FAILED_RUN
from netsim.study.results import Study, read
from netsim.study.store import list_figures, locked, read_manifest, remove_figures, replacing
from netsim.study.wording import amount, words

_MAX_ROWS = 200
_MAX_NOTES = 40
# A browser would break a line after the minus sign of an exponent, or the dash of an option.
_UNBROKEN = re.compile(r"((?<![\w/.-])[-+]?\d[\d.]*e-\d+\b|(?<= )--?[a-z]{1,12}(?= ))")


@dataclass
class _Figure:
    section: str
    name: str
    caption: str
    made: Export


def write(study: Study | str | Path, *, files: bool = True) -> Path:
    """Write `report.html` and `figures/` in a study's folder, and return the page's path.

    The page carries the input files and the code of yours that the study ran with, unless `files` is False.
    Given the folder, this also makes the CSV files again from the stored runs.
    """
    folder = study.folder if isinstance(study, Study) else Path(study).expanduser()
    read_manifest(folder)
    with locked(folder):
        # The folder may have been run again since the study was read, and the page must be of its tables.
        if not isinstance(study, Study) or study.manifest != read_manifest(folder):
            write_tables(study := read(folder))
        shown = (shortener := Shortener(study)).study(study)
        page = _page(shown, _save_figures(shown), shortener, files)
        with replacing(folder / "report.html", binary=True) as file:
            file.write(page.encode(errors="backslashreplace"))
        if (failure := study.failure) is not None:
            text, timeline = (folder / name for name in FAILED_RUN)
            with replacing(text, binary=True) as file:
                lines = [str(failure), "", "Every event:", *map(failure.events.line, failure.events), ""]
                file.write("\n".join(lines).encode(errors="backslashreplace"))
            write_timeline(failure, timeline, study.name)
    return folder / "report.html"


def _save_figures(study: Study) -> list[_Figure]:
    folder, figures = study.folder / "figures", list[_Figure]()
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
            made = export(plate, name)
            for kind, content in (("png", made.png), ("pdf", made.pdf)):
                with replacing(folder / f"{name}.{kind}", binary=True) as file:
                    file.write(content)
            figures.append(_Figure(section, name, plate.caption, made))
    return figures


def _files_of(figures: list[_Figure]) -> dict[str, downloads.Download | None]:
    files = {
        f"figure-{figure.name}.{kind}": content
        for figure in figures
        for kind, content in (("svg", figure.made.svg), ("csv", figure.made.csv))
        if content
    }
    return downloads.within(files, downloads.MAX_FIGURE_BYTES)


def _notes(study: Study) -> list[tuple[str, list[str]]]:
    """The notes, grouped by the points that they are about."""
    groups: dict[tuple[int, ...], list[str]] = {}
    for note, numbers in list(study.notes.items())[:_MAX_NOTES]:
        groups.setdefault(tuple(numbers), []).append(note)

    def where(numbers: tuple[int, ...]) -> str:
        if len(numbers) == len(study.points):
            return "At every point" * (len(numbers) > 1)
        text = study.where(study.points[numbers[0]])
        if len(numbers) > 1:
            return f"At {len(numbers):,} of the {len(study.points):,} points, as {text}"
        return text[:1].upper() + text[1:]

    return [(where(numbers), groups[numbers]) for numbers in sorted(groups, key=len, reverse=True)]


def _page(study: Study, figures: list[_Figure], shortener: Shortener, with_files: bool) -> str:
    def without_local_paths(value: Any) -> Any:
        return shortener.text(value) if type(value) is str else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("netsim.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=without_local_paths,
    )
    environment.filters |= {
        "size": partial(amount, "bytes_sent"),
        "pieces": pieces,
        "split_at_unbroken": _UNBROKEN.split,
    }
    tables = [*study_tables.answers(study, _MAX_ROWS), study_tables.summary(study, _MAX_ROWS)]
    reproduction = Reproduction(study, with_files)
    return environment.get_template("report/page.html").render(
        study=study,
        briefing=Briefing(study),
        figures=figures,
        figure_style=CSS,
        script=SCRIPT,
        script_hash=base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode(),
        figure_files=_files_of(figures),
        tables=[PageTable(study, table) for table in tables],
        table_files=downloads.tables(study.folder, shortener.text),
        has_differences=any(point.baseline is not None for point in study.points),
        undrawn=list(map(words, undrawn(study))),
        notes=_notes(study),
        cites_assumptions=any(re.search(r"\bM\.[2-5]\b", note) for note in study.notes),
        more_notes=max(len(study.notes) - _MAX_NOTES, 0),
        again=reproduction,
        own_files={name: downloads.Download(name, x) for name, x in reproduction.files().items()},
        checkout=CHECKOUT,
        limits={"tables": downloads.MAX_TABLE_BYTES, "inputs": MAX_KEPT_BYTES},
    )
