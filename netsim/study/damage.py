"""Finds what is wrong with a `runs.sqlite`. SQLite checks its own structure, but not the values in it."""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

FIELDS = "point, replication, status, reason, metrics, counts, about, columns, curve"


def checksum(row: Sequence[Any]) -> int:
    """Of the values of `FIELDS`, and then `unseen`."""
    *texts, curve, unseen = row
    return zlib.crc32(curve, zlib.crc32("\0".join(map(str, (*texts, unseen))).encode()))


def has_checksums(db: sqlite3.Connection) -> bool:
    """The first release wrote none."""
    return "checksum" in [name for _, name, *_ in db.execute("PRAGMA table_info(runs)")]


def made_from(manifest: dict[str, Any]) -> dict[str, str]:
    return {
        f"{part}: {name}": digest for part in ("inputs", "code") for name, digest in manifest[part].items()
    }


def find(db: sqlite3.Connection, path: Path, manifest: dict[str, Any]) -> str | None:
    """What is wrong, in words."""
    [(page_size,)] = db.execute("PRAGMA page_size")
    if path.stat().st_size % page_size:
        return "it has been cut short"
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchall():
        return f"it is empty; if there was a {path.name}-wal beside it, the runs are in that"
    if (verdict := db.execute("PRAGMA integrity_check(1)").fetchall()[0][0]) != "ok":
        return " ".join(verdict.split())
    return _altered_run(db) or _missing_runs(db, manifest) or _other_origin(db, manifest)


def _altered_run(db: sqlite3.Connection) -> str | None:
    more, is_sound = (", unseen, checksum", _matches_checksum) if has_checksums(db) else ("", _is_consistent)
    for row in db.execute(f"SELECT {FIELDS}{more} FROM runs"):
        try:
            if is_sound(row):
                continue
        except (ValueError, TypeError, LookupError, AttributeError):
            pass
        return f"replication {row[1]!r:.20} of the point {row[0]!r:.40} is not as it was saved"
    return None


def _matches_checksum(row: Sequence[Any]) -> bool:
    return checksum(row[:-1]) == row[-1]


def _is_consistent(row: Sequence[Any]) -> bool:
    """With no checksum, what a run says twice must agree: its curve ends at its metrics and its counts."""
    metrics, counts, _, columns = map(json.loads, row[4:8])
    if row[2] in ("failed", "lost"):
        return not (metrics or counts or row[8])
    curve = np.frombuffer(row[8], "<f8").reshape(-1, len(columns))
    last, told = dict(zip(columns, curve[-1].tolist(), strict=True)), metrics | counts
    return (
        row[2] in ("ok", "diverged")
        and columns[:4] == ["slot", "time", "sent", "delivered"]
        and metrics.keys() <= {*columns, "recovery_time"}
        and bool((curve[1:, :4] >= curve[:-1, :4]).all())
        and np.array_equal(
            [*last.values()][2:], [told.get(name, np.nan) for name in last][2:], equal_nan=True
        )
    )


def _missing_runs(db: sqlite3.Connection, manifest: dict[str, Any]) -> str | None:
    query = "SELECT count(*) FROM runs WHERE point = ? AND replication BETWEEN 0 AND ? - 1"
    wanted = {(point["key"], point["replications"]) for point in manifest["points"] if manifest["finished"]}
    missing = sum(count - db.execute(query, (key, count)).fetchall()[0][0] for key, count in wanted)
    return f"it lacks {missing:,} of the runs of a study that had finished" if missing else None


def _other_origin(db: sqlite3.Connection, manifest: dict[str, Any]) -> str | None:
    said = made_from(manifest)
    for name, digest in db.execute("SELECT name, digest FROM made_from") if has_checksums(db) else ():
        if said.get(name, digest) != digest:
            return f"its runs are of another study, with other {name}"
    return None
