"""The files that a page holds as links, within sizes that leave it fit to be mailed."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath

from netsim.study.csv_files import TABLES
from netsim.study.kept_files import smallest_within, zipped

MAX_TABLE_BYTES = MAX_FIGURE_BYTES = 3_000_000
_ZIPPED_ABOVE = 500_000
# No table of numbers shrinks by more than this, so a larger one is not even read.
_BEST_SHRINKING = 10
_TYPES = {".csv": "text/csv", ".svg": "image/svg+xml", ".zip": "application/zip"}


@dataclass
class Download:
    name: str
    content: bytes

    @property
    def address(self) -> str:
        kind = _TYPES.get(PurePath(self.name).suffix, "application/octet-stream")
        return f"data:{kind};base64,{base64.b64encode(self.content).decode()}"


def within(files: Mapping[str, bytes], room: int) -> dict[str, Download | None]:
    """The smallest first, and None for each that there is no room for. A large one is zipped."""
    offered = {
        name: Download(f"{name}.zip", zipped({name: content}))
        if len(content) > _ZIPPED_ABOVE
        else Download(name, content)
        for name, content in files.items()
    }
    fitting = smallest_within({name: len(each.content) for name, each in offered.items()}, room)
    return {name: offered[name] if name in fitting else None for name in files}


def tables(folder: Path, shortened: Callable[[str], str]) -> dict[str, Download | None]:
    sizes = {name: (folder / name).stat().st_size for name in TABLES if (folder / name).is_file()}
    files = {
        name: shortened((folder / name).read_bytes().decode(errors="replace")).encode()
        for name, size in sizes.items()
        if size <= _BEST_SHRINKING * MAX_TABLE_BYTES
    }
    return dict.fromkeys(sizes) | within(files, MAX_TABLE_BYTES)
