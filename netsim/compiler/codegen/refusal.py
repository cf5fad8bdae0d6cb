"""What stands in the way of compiling, as short messages that name the line and the mend."""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterable
from typing import NamedTuple

MEND = "Rewrite it with numbers, arrays, NamedTuples and plain loops"
_MOST_SHOWN = 12


class Problem(NamedTuple):
    text: str
    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        place = f"{os.path.basename(self.file)}, line {self.line}: " if self.file else ""
        source = linecache.getline(self.file, self.line).strip()
        return f"{place}{self.text}." + (f"\n    {source}" if source else "")


class Refused(Exception):
    """Raised, with the Problems, by a step that cannot go on to look for more."""


def unforeseen(error: Exception) -> str:
    """For a failure inside Numba, whose own account runs to pages."""
    lines = (line.strip() for line in str(error).splitlines() if not line.startswith("Failed in"))
    return f"this cannot be compiled ({next(filter(None, lines), repr(error))[:150]}). {MEND}"


def message(problems: Iterable[Problem]) -> str:
    listed = sorted(set(problems), key=lambda problem: (problem.file, problem.line, problem.text))
    more = [f"(There are {len(listed) - _MOST_SHOWN} more.)"] * (len(listed) > _MOST_SHOWN)
    return "\n".join([*map(str, listed[:_MOST_SHOWN]), *more])
