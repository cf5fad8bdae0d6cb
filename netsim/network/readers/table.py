"""Rows, column names and numbers, as people and spreadsheets write them."""

import csv
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from netsim.core.errors import InputError
from netsim.core.units import PER_SECOND

SPACES = " "
DELIMITERS = ("\t", ";", ",", "|", SPACES)
HEAD = 40  # A header is looked for in this many rows.
UNIX_TIME = 1e9  # So many seconds are a date since 2001, and not a time in a run.
MISSING = {"", "-", "na", "n/a", "nan", "null", "none"}

_UNIT_SPELLINGS = {
    "s": ("sec", "secs", "second", "seconds"),
    "ms": ("msec", "millis", "millisecond", "milliseconds"),
    "us": ("μs", "usec", "microsecond", "microseconds"),
    "ns": ("nsec", "nanosecond", "nanoseconds"),
    "percent": ("%", "pct"),
}
_UNITS = {spelling: unit for unit, spellings in _UNIT_SPELLINGS.items() for spelling in spellings}
# Spreadsheet errors such as #N/A and #DIV/0! are bad values, not comments.
SPREADSHEET_ERROR = re.compile(r"#(?:N/A|[A-Z/0]+[!?])")
_COMMENT = re.compile(rf"\s*(?!{SPREADSHEET_ERROR.pattern})(#|%|//|```)")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Table(NamedTuple):
    delimiter: str
    header: Row | None
    rows: list[Row]
    notes: list[str]


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_whole(cell: str) -> bool:
    return cell.isdecimal() or (is_number(cell) and float(cell.replace(",", ".")).is_integer())


def unit_of(cell: str) -> str | None:
    """The unit of time, or percent, that follows the number in a cell."""
    number = _NUMBER.match(cell)
    unit = column_key(cell[number.end() :]) if number and number.end() < len(cell) else None
    return unit if unit in _UNIT_SPELLINGS else None


def is_value(cell: str) -> bool:
    """Whether a cell could be in a column of measurements."""
    return is_number(cell) or is_missing(cell) or unit_of(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def column_key(name: str) -> str:
    """One spelling for `Delay (ms)`, `delayMs` and `DELAY_MILLISECONDS`: `delay_ms`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return "_".join(_UNITS.get(word, word) for word in re.findall(r"[^\W_]+|%", spaced))


def time_unit(unit: str) -> str:
    key = column_key(str(unit))
    if key not in PER_SECOND:
        raise InputError(f"the unit must be one of {', '.join(PER_SECOND)}, not {unit!r}")
    return key


def split_lines(text: str) -> list[str]:
    # macOS stores accents as separate characters; a name must match however it was typed.
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").split("\n")


def split_rows(lines: Sequence[str], delimiter: str, *, strict: bool = True) -> Iterator[Row]:
    """The rows that hold something, without comments or empty cells at their ends.

    Bad quoting is an error if `strict`; a trial of a delimiter passes over it.
    """
    for number, line in enumerate(lines, 1):
        if is_comment(line):
            continue
        if delimiter == SPACES:
            line = " ".join(line.split()).partition(" # ")[0]
        cells = line.split(delimiter)
        if '"' in line:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise InputError(f"line {number}: {error}") from None
            if strict and line.count('"') % 2:
                raise InputError(f"line {number}: a quotation mark is not closed on this line")
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(number, cells)


def sample_rows(lines: Sequence[str], delimiter: str, count: int = HEAD) -> list[Row]:
    return [row for _, row in zip(range(count), split_rows(lines, delimiter, strict=False), strict=False)]


def splits_most(rows: Sequence[Row]) -> bool:
    return 2 * sum(len(row.cells) > 1 for row in rows) >= max(len(rows), 1)


def delimiter_of_body(lines: Sequence[str]) -> str:
    """The first that splits the rows some way down, below any title."""
    return next((mark for mark in DELIMITERS if splits_most(sample_rows(lines, mark)[-2:])), SPACES)


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells; of two as common, the later, since titles come first."""
    widths = Counter(len(row.cells) for row in reversed(rows))
    return max(widths, key=widths.__getitem__, default=0)


def check_widths(rows: Iterable[Row], width: int, delimiter: str) -> None:
    """Refuse extra cells, and too few where only spaces show which column a value is in."""
    for row in rows:
        if len(row.cells) > width or (delimiter == SPACES and len(row.cells) < width):
            mend = "; put a name or number that holds a comma in quotes" if delimiter == "," else ""
            raise InputError(f"line {row.line}: expected {width} columns but found {len(row.cells)}{mend}")


class Numbers:
    """Reads a table's numbers with the one decimal mark that the table as a whole shows."""

    def __init__(self, cells: Iterable[str], delimiter: str, signed: bool = False) -> None:
        self._signed = signed
        found = [match[0] for cell in cells if (match := _NUMBER.match(cell))]
        telling = "".join(number for number in found if not _MAYBE_THOUSANDS.fullmatch(number))
        # Spreadsheets write semicolons exactly where the comma is the decimal mark.
        self._commas_are_decimal = "," in telling or (delimiter == ";" and "." not in telling)
        self._points_are_decimal = not (self._commas_are_decimal and any("," in number for number in found))

    def read(self, cell: str, line: int, what: str, unit: str = "") -> float:
        """The number in a cell, which may repeat its column's `unit`."""
        match = _NUMBER.match(cell)
        rest = cell[match.end() :].strip() if match else ""
        if not match or (rest and not (unit and column_key(rest) == unit)):
            of_unit = f" of {unit}" if unit else ""
            mend = "; leave out thousands separators" if re.match(r"[.,]?\d", rest) else ""
            raise InputError(f"line {line}: {what} is {cell!r}, which is not a plain number{of_unit}{mend}")
        digits = match[0]
        doubtful_comma = "," in digits and not self._commas_are_decimal
        if doubtful_comma or ("." in digits and not self._points_are_decimal):
            raise InputError(
                f"line {line}: {what} is {cell!r}, and the file does not show whether its mark is for "
                "decimals or thousands; use one decimal mark throughout and no thousands separators"
            )
        value = float(digits.replace(",", "."))
        if math.isinf(value) or (value < 0 and not self._signed):
            must = "finite" if self._signed else "finite and not negative"
            raise InputError(f"line {line}: {what} is {cell!r}, but it must be {must}")
        return value
