"""Copies of the files that a study ran with, which stay in its folder for its report to carry."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from netsim.study import provenance
from netsim.study.places import is_safe, places_in
from netsim.study.store import replacing

KEPT_FILES = "study-inputs.zip"
MAX_KEPT_BYTES = 4_000_000
"""Of all the files together, for the report must still fit in a mail."""


def zipped(files: Mapping[str, bytes]) -> bytes:
    """The same files always give the same bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in sorted(files):
            (entry := zipfile.ZipInfo(name)).external_attr = 0o100644 << 16
            archive.writestr(entry, files[name], zipfile.ZIP_DEFLATED)
    return content.getvalue()


def smallest_within(sizes: Mapping[str, int], room: int) -> list[str]:
    """As many as fit, in their own order."""
    fitting = {name for name in sorted(sizes, key=sizes.__getitem__) if (room := room - sizes[name]) >= 0}
    return [name for name in sizes if name in fitting]


def keep(folder: Path, files: Mapping[str, bytes]) -> None:
    """`files` are by their places."""
    fitting = smallest_within({place: len(content) for place, content in files.items()}, MAX_KEPT_BYTES)
    if not fitting:
        return (folder / KEPT_FILES).unlink(missing_ok=True)
    with replacing(folder / KEPT_FILES, binary=True) as file:
        file.write(zipped({place: files[place] for place in fitting}))


def kept(folder: Path, manifest: Mapping[str, Any]) -> dict[str, bytes]:
    """By their places, those copies that have the hashes with which the study ran."""
    files: dict[str, bytes] = {}
    with (
        suppress(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
        zipfile.ZipFile(folder / KEPT_FILES) as archive,
    ):
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
        fitting = set(smallest_within(sizes, MAX_KEPT_BYTES))
        for written, place in places_in(manifest).items():
            if place in fitting and is_safe(place):
                content = archive.read(place)
                if manifest["inputs"].get(written) == provenance.of_input(Path(place), content):
                    files[place] = content
    return files
