"""The study folder. `study.json` says what was asked, and `runs.sqlite` holds every run that ever ended.

All else in the folder is derived from these two. Runs are only ever added, each batch in one transaction.
"""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from netsim.core.errors import InputError
from netsim.network.topology import Floats
from netsim.study.worker import Run

FORMAT = 1
MANIFEST, DATABASE = "study.json", "runs.sqlite"
_SCHEMA = """CREATE TABLE IF NOT EXISTS runs (
    point TEXT, replication INTEGER, status TEXT, reason TEXT, metrics TEXT, counts TEXT, about TEXT,
    columns TEXT, curve BLOB, PRIMARY KEY (point, replication))"""


@contextmanager
def _storage_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{folder} cannot be a folder, for a file is in the way. Choose another") from None
    except PermissionError:
        raise InputError(f"you may not write to {folder}. Choose another folder") from None
    except (OSError, sqlite3.OperationalError) as error:
        if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
            raise InputError(f"{folder} is in use by a study that is running; wait for it to end") from None
        raise InputError(
            f"cannot use {folder}: {getattr(error, 'strerror', None) or error}. If the disk is full, "
            "make room and run this again: every run that was saved is kept"
        ) from None
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{folder / DATABASE} is damaged ({error}). Restore it, or use a new folder"
        ) from None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer of a folder. The system frees the lock when its holder dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock")
    with _storage_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"{folder} is in use by another netsim process. Wait for it to end, or use another folder"
            ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing(path: Path, binary: bool = False) -> Iterator[IO[Any]]:
    """Write a file whole or not at all."""
    draft = path.with_name(f".{path.name}.part")
    with _storage_errors(path.parent):
        try:
            with draft.open("wb") if binary else draft.open("w", encoding="utf-8", newline="") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a study folder: it has no {MANIFEST}")
    try:
        manifest = json.loads(path.read_bytes())
        version = manifest["format"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or is not netsim's. Restore it, or use a new folder") from None
    if version != FORMAT:
        raise InputError(f"{folder} has format {version}, and this netsim reads {FORMAT}. Upgrade netsim")
    return manifest


def write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    with replacing(folder / MANIFEST) as file:
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in manifest.items())
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


class Store:
    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self._db, self._folder = connection, folder

    @classmethod
    @contextmanager
    def open(cls, folder: Path, writing: bool = False) -> Iterator[Store]:
        path = folder / DATABASE
        if not writing and not path.is_file():
            raise InputError(f"{path} is missing, and with it the study's runs")
        with _storage_errors(folder):
            db = sqlite3.connect(path, timeout=1)
        with closing(db):
            with _storage_errors(folder):
                if writing:
                    # With a write-ahead log, a commit survives a kill without waiting for the disk. In
                    # exclusive mode the log needs no shared memory, which network file systems lack.
                    for pragma in ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL"):
                        db.execute(f"PRAGMA {pragma}")
                    db.execute(_SCHEMA)
            try:
                yield cls(db, folder)
            finally:
                if writing:
                    # A folder at rest is one plain file. If the disk is full, the log stays and is as good.
                    with suppress(sqlite3.Error):
                        db.execute("PRAGMA journal_mode = DELETE")

    def _select(self, query: str, *values: Any) -> Iterator[Any]:
        with _storage_errors(self._folder):
            yield from self._db.execute(f"SELECT {query}", values)

    def holds_results(self) -> bool:
        return bool(list(self._select("1 FROM runs WHERE status IN ('ok', 'diverged') LIMIT 1")))

    def clear_failures(self) -> None:
        with _storage_errors(self._folder), self._db:
            self._db.execute("DELETE FROM runs WHERE status IN ('failed', 'lost')")

    def finished(self, point: str) -> set[int]:
        return {
            k for (k,) in self._select("replication FROM runs WHERE point = ? AND status != 'lost'", point)
        }

    def add(self, point: str, runs: list[Run]) -> None:
        rows = []
        for run in runs:
            as_json = map(json.dumps, (run.metrics, run.counts, run.about, run.columns))
            rows.append((point, run.replication, run.status, run.reason, *as_json, run.curve))
        with _storage_errors(self._folder), self._db:
            self._db.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def _first(self, columns: str, point: str, replications: int) -> Iterator[Any]:
        where = "WHERE point = ? AND replication < ? ORDER BY replication"
        return self._select(f"{columns} FROM runs {where}", point, replications)

    def runs(self, point: str, replications: int) -> Iterator[Run]:
        """The runs of a point, in order and without their curves."""
        columns = "replication, status, reason, metrics, counts, about"
        for k, status, reason, *parts in self._first(columns, point, replications):
            yield Run(
                k, "failed" if status == "lost" else status, reason, *json.loads(f"[{','.join(parts)}]")
            )

    def curves(self, point: str, replications: int) -> Iterator[tuple[list[str], Floats]]:
        """The column names and the history of each run, in the same order. A failed run has no rows."""
        for names, curve in self._first("columns, curve", point, replications):
            columns = json.loads(names)
            yield columns, np.frombuffer(curve, "<f8").reshape(-1, len(columns) or 1)
