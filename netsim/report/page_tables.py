"""Tables as the page shows them. One that is too wide for its reader becomes a list, and is never cut."""

from __future__ import annotations

import math
from dataclasses import dataclass

from netsim.study.results import Study
from netsim.study.wording import Table, key_words

_FOLDED_ABOVE, _ROWS_WHEN_FOLDED = 50, 30
_LONGEST_PIECE = 34
# In widths of a digit: a bold letter, one of a raw key, and the space between two columns.
_BOLD, _KEY, _PADDING = 1.1, 0.85, 2.2


@dataclass
class Heading:
    words: str
    key: str
    """As a scenario and the CSV files write it, if that is another name."""
    is_number: bool


def pieces(cell: str, is_number: bool) -> list[tuple[str, bool]]:
    """The parts between which a cell may wrap, each with whether it must stay on one line."""
    value, bracket, interval = cell.partition(" (") if is_number else (cell, "", "")
    parts = [value, f"({interval}"] if bracket else [value]
    return [(part, len(part) <= (_LONGEST_PIECE if is_number else 14)) for part in parts]


def _least_width(heading: Heading, cells: list[str]) -> float:
    widths = [_BOLD * min(len(word), 20) for word in heading.words.split()]
    widths += [_KEY * min(len(part) + 1, 20) for part in heading.key.split(".")]
    widths += [
        len(text) if is_whole else 14 for x in cells for text, is_whole in pieces(x, heading.is_number)
    ]
    return max(widths) + _PADDING


class PageTable:
    def __init__(self, study: Study, table: Table) -> None:
        self.title, self.file, self.more, self.rows = table.title, table.file, table.more, table.rows
        self.headings = []
        for name, _ in table.labels:
            plain = key_words(name) if name in study.keys else name
            self.headings.append(Heading(plain, name * (plain != name), False))
        self.headings += [Heading(name, "", True) for name, _ in table.numbers]
        columns = zip(self.headings, table.columns, strict=True)
        self.width = math.ceil(sum(_least_width(heading, cells) for heading, (_, cells) in columns))
        self.shown = _ROWS_WHEN_FOLDED if len(self.rows) > _FOLDED_ABOVE else len(self.rows)
        """How many rows are there before the reader asks for all."""
