"""Carries one short message out through Numba, which wraps errors in pages of its own text."""

from __future__ import annotations

import linecache
import os
import re
from dataclasses import dataclass
from typing import Any

from numba.core.errors import TypingError

_MEND = "Rewrite it with numbers, arrays, NamedTuples and plain loops"
_GENERATOR = "a generator cannot be compiled. Write it as a for loop"
_NUMBA_MESSAGES = (
    (
        r"Cannot unify (.+?) and (.+?) for '([^.']+)",
        r"`\3` is sometimes \1 and sometimes \2. Keep it one type",
    ),
    (r"Can't unify return type.*", "this function returns values of different types. Return one type"),
    (
        r"'NoneType' object has no attribute 'args'",
        "floats are stored in an array of ints. Start it with floats",
    ),
    (r"NameError: (name .* is not defined)", r"\1"),
    (r".*(yield|genexpr|[gG]enerator).*", _GENERATOR),
    (r"Unknown attribute '(\w+)' of type (none|None).*", r"`.\1` is read from None. Start with a real value"),
    (r" >>> (\w+)\((.*)\)", rf"\1 of (\2) cannot be compiled. {_MEND}"),
)


@dataclass
class Problem:
    text: str
    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        place = f"{os.path.basename(self.file)}, line {self.line}: " if self.file else ""
        source = linecache.getline(self.file, self.line).strip()
        return f'{place}{self.text}, or run with engine="simpy".' + (f"\n    {source}" if source else "")


problems: list[Problem] = []


def refuse(problem: str | Problem, loc: Any = None) -> Exception:
    problems.append(Problem(problem) if isinstance(problem, str) else problem)
    return TypingError(f"«{len(problems) - 1}»", loc=loc)


def problem_in(error: Exception) -> Problem:
    message = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    if marker := re.search(r"«(\d+)»", message):
        known = problems[int(marker[1])]
        return Problem(known.text, known.file, known.line)
    for pattern, plain in _NUMBA_MESSAGES:
        if found := re.search(pattern, message.split("\nDuring:")[0].split("\nFile ")[0]):
            return Problem(found.expand(plain))
    lines = [line for line in message.splitlines() if line.strip() and not line.startswith("Failed in")]
    return Problem(f"this cannot be compiled ({lines[0].strip()[:150] if lines else repr(error)}). {_MEND}")
