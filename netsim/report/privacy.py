"""Keeps the folders of the author's machine out of a page that is meant to be passed on."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from netsim.study.places import places_in, with_place, with_texts
from netsim.study.results import Study

CUT = "…"
"""Stands for a folder of the author's."""


class Shortener:
    """Gives each input file its place, and cuts the folders that are known to be local off any other path."""

    def __init__(self, study: Study) -> None:
        places, typed = places_in(study.manifest), study.manifest.get("typed", {})
        self._places = places | {typed[path]: places[path] for path in typed if path in places}
        folders = {study.folder.parent, *(Path(written).parent for written in study.manifest["inputs"])}
        folders.update(map(Path, study.manifest.get("folders", ())))
        # A folder such as /tmp tells nothing, and may be a part of something else.
        telling = [folder for folder in folders if folder.is_absolute() and len(folder.parts) > 2]
        home = os.path.expanduser("~").rstrip(os.sep)
        self._moved = {written: place for written, place in self._places.items() if written != place}
        self._marks: dict[str, str] = {}
        local = [*self._moved, *(str(folder) for folder in (*telling, home) if folder)]
        paths = "|".join(map(re.escape, sorted(local, key=len, reverse=True)))
        ending = rf"(?:{re.escape(os.sep)}|(?!\.?[\w-]))"
        self._pattern = re.compile(rf"(?<![\w./])({paths}){ending}") if paths else None

    def text(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._shorter(found[1]), text) if self._pattern else text

    def _shorter(self, path: str) -> str:
        if path in self._moved:
            return self._moved[path]
        # Each folder has its own mark, or two values of a sweep could become one.
        return self._marks.setdefault(path, f"{CUT}{len(self._marks) + 1 if self._marks else ''}{os.sep}")

    def value(self, value: Any) -> Any:
        return with_texts(value, lambda text: self.text(with_place(text, self._places)))

    def study(self, study: Study) -> Study:
        """As if it had been run in a folder that held its input files at their places."""
        parts = ("source", "overrides", "scenario", "points")
        manifest = study.manifest | {part: self.value(study.manifest[part]) for part in parts}
        return study if manifest == study.manifest else Study(study.folder, manifest=manifest)
