"""A study's CSV files."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from netsim.study.results import Study
from netsim.study.store import replacing

TABLES = ("runs.csv", "summary.csv", "differences.csv", "curves.csv", "answer.csv", "tuning.csv")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return value if value == value else None
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        # A spreadsheet would run this as a formula.
        return f"'{value}"
    return value


def write_rows(file: IO[str], rows: Iterable[dict[str, Any]]) -> None:
    rows = iter(rows)
    if (first := next(rows, None)) is not None:
        writer = csv.DictWriter(file, list(first))
        header = {name: name for name in first}
        for row in itertools.chain([header, first], rows):
            writer.writerow({name: _cell(value) for name, value in row.items()})


def _write(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    rows = iter(rows)
    if (first := next(rows, None)) is None:
        # One left from another question would pass for this study's.
        return path.unlink(missing_ok=True)
    with replacing(path) as file:
        write_rows(file, itertools.chain([first], rows))


def write_tables(study: Study) -> None:
    tables = study.run_rows(), study.summary_rows(), study.difference_rows(), study.curve_rows()
    for name, rows in zip(TABLES, (*tables, study.answer_rows, study.tuning_rows()), strict=True):
        _write(study.folder / name, rows)
