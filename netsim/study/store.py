"""The study folder. `study.json` says what was asked, and `runs.sqlite` holds every run that ever ended.

All else in the folder is derived from these two, but for the optional copies of `kept_files`.
Runs are added a batch at a time, each in one transaction.
"""

from __future__ import annotations

import errno
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from netsim.core.errors import InputError
from netsim.network.topology import Floats
from netsim.study import damage
from netsim.study.measuring import Run
from netsim.study.provenance import digest

FORMAT = 2
"""Format 2 only adds to format 1, which is read as it stands."""
MANIFEST, DATABASE = "study.json", "runs.sqlite"
_FIGURE_LIST = "figures/.written.json"
_SCHEMA = (
    """CREATE TABLE runs (
    point TEXT, replication INTEGER, status TEXT, reason TEXT, metrics TEXT, counts TEXT, about TEXT,
    columns TEXT, curve BLOB, unseen TEXT, checksum INTEGER, PRIMARY KEY (point, replication))""",
    "CREATE TABLE made_from (name TEXT PRIMARY KEY, digest TEXT)",
)
_MANIFEST_PARTS = {"finished": bool, "scenario": dict, "inputs": dict, "code": dict, "versions": dict}
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _damaged(path: Path, how: Any) -> InputError:
    return InputError(f"{path} is damaged ({how}). Restore it, or use a new folder")


@contextmanager
def _storage_errors(folder: Path) -> Iterator[None]:
    if_full = ". If the disk is full, make room and run this again: every run that was saved is kept"
    try:
        yield
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{folder} cannot be a folder, for a file is in the way. Choose another") from None
    except PermissionError:
        raise InputError(f"you may not write to {folder}. Choose another folder") from None
    except OSError as error:
        hint = if_full if error.errno in _NO_ROOM else ""
        raise InputError(f"cannot use {folder}: {error.strerror or error}{hint}") from None
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith("SQLITE_BUSY"):
            raise InputError(f"{folder} is in use by a study that is running; wait for it to end") from None
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise InputError(f"cannot use {folder}: {error}{if_full}") from None
        if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
            raise InputError(f"cannot use {folder / DATABASE}: {error}. Check its permissions") from None
        raise _damaged(folder / DATABASE, error) from None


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


def list_figures(folder: Path, names: list[str]) -> None:
    """Say which figures are netsim's. Do so before writing one, so that a kill leaves none unlisted."""
    with replacing(folder / _FIGURE_LIST) as file:
        json.dump(names, file)


def remove_figures(folder: Path) -> None:
    """A figure of an earlier report would pass for one of the study as it is now. The user's own stay."""
    record = folder / _FIGURE_LIST
    with _storage_errors(folder), suppress(FileNotFoundError):
        try:
            files = {f"{name}.{kind}" for name in json.loads(record.read_bytes()) for kind in ("png", "pdf")}
        except (ValueError, TypeError):
            raise InputError(f"{record} is damaged. Delete the figures' folder, and run this again") from None
        for path in record.parent.iterdir():
            if path.name in files:
                path.unlink()
        record.unlink()


def _checksum(manifest: dict[str, Any]) -> str:
    return digest(json.dumps(manifest).encode())


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a study folder: it has no {MANIFEST}")
    try:
        manifest = json.loads(path.read_bytes())
        version = manifest["format"]
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or is not netsim's. Restore it, or use a new folder") from None
    if version not in range(1, FORMAT + 1):
        raise InputError(
            f"{folder} has format {version}, and this netsim reads up to {FORMAT}. Upgrade netsim"
        )
    # The first release wrote no checksum.
    if "checksum" in manifest and manifest.pop("checksum") != _checksum(manifest):
        raise _damaged(path, "it is not as it was saved")
    if not _has_parts(manifest, _MANIFEST_PARTS | {"points": list}) or not all(
        _has_parts(point, {"key": str, "replications": int}) for point in manifest["points"]
    ):
        raise _damaged(path, "a part of it is missing")
    return manifest


def _has_parts(table: Any, parts: dict[str, Any]) -> bool:
    return isinstance(table, dict) and all(isinstance(table.get(key), kind) for key, kind in parts.items())


def write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    content = manifest | {"checksum": _checksum(manifest)}
    with replacing(folder / MANIFEST) as file:
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


class Store:
    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self._db, self._folder = connection, folder
        self._has_origin = False

    @classmethod
    @contextmanager
    def open(cls, folder: Path, writing: bool = False) -> Iterator[Store]:
        """The runs of a folder that has a manifest, once they have been checked."""
        path, manifest = folder / DATABASE, read_manifest(folder)
        # A study that was killed as it began has no runs yet.
        may_be_new = writing and not manifest["finished"]
        if not may_be_new and not path.is_file():
            raise InputError(f"{path} is missing, and with it the study's runs")
        with _storage_errors(folder):
            db = sqlite3.connect(path, timeout=1)
        with closing(db):
            with _storage_errors(folder), db:
                try:
                    if writing:
                        # The lock is then kept to the end, so that no reader can hold up a commit.
                        db.execute("PRAGMA locking_mode = EXCLUSIVE")
                        db.execute("BEGIN EXCLUSIVE")
                    if may_be_new and not db.execute("SELECT 1 FROM sqlite_master").fetchall():
                        for statement in _SCHEMA:
                            db.execute(statement)
                    elif how := damage.find(db, path, manifest):
                        raise _damaged(path, how)
                except UnicodeDecodeError as error:
                    raise _damaged(path, error) from None
            if writing:
                with _storage_errors(folder):
                    # A write-ahead log, which the first release may have left, keeps runs in a third file.
                    db.execute("PRAGMA journal_mode = DELETE")
            yield cls(db, folder)

    def _select(self, query: str, *values: Any) -> Iterator[Any]:
        with _storage_errors(self._folder):
            yield from self._db.execute(f"SELECT {query}", values)

    def is_of_first_release(self) -> bool:
        return not damage.has_checksums(self._db)

    def holds_results(self) -> bool:
        return bool(list(self._select("1 FROM runs WHERE status IN ('ok', 'diverged') LIMIT 1")))

    def clear(self) -> None:
        with _storage_errors(self._folder), self._db:
            self._db.execute("BEGIN")
            for statement in ("DROP TABLE runs", "DROP TABLE IF EXISTS made_from", *_SCHEMA):
                self._db.execute(statement)

    def finished(self, point: str, watch: Sequence[str | None] = ()) -> set[int]:
        """The replications that need not be run, by a study that follows these metrics between records."""
        unseen = "unseen" if watch and not self.is_of_first_release() else "NULL"
        rows = self._select(f"replication, {unseen} FROM runs WHERE point = ? AND status != 'lost'", point)
        return {k for k, names in rows if names is None or set(watch).isdisjoint(json.loads(names))}

    def add(self, point: str, runs: list[Run]) -> None:
        rows = []
        for run in runs:
            as_json = map(json.dumps, (run.metrics, run.counts, run.about, run.columns))
            row = (
                point,
                run.replication,
                run.status,
                run.reason,
                *as_json,
                run.curve,
                json.dumps(run.unseen),
            )
            rows.append((*row, damage.checksum(row)))
        with _storage_errors(self._folder), self._db:
            if not self._has_origin:
                origin = damage.made_from(read_manifest(self._folder))
                self._db.executemany("INSERT OR IGNORE INTO made_from VALUES (?, ?)", origin.items())
            self._db.executemany(f"INSERT OR REPLACE INTO runs VALUES ({', '.join('?' * 11)})", rows)
        self._has_origin = True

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
