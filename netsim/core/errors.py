"""The errors that netsim raises on purpose. Each is one message that names its cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class NetsimError(Exception):
    """The base of netsim's own errors."""


class InputError(NetsimError, ValueError):
    """A setting or a file is wrong."""


class CompileError(InputError):
    """A class cannot run on the compiled engine."""


class NotCached(CompileError):
    """A program would have to be compiled, and that was not wanted."""


class SimulationError(NetsimError, RuntimeError):
    """A run cannot go on."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to `word`, or else lists the first few."""
    by_lower_case = {name.lower(): name for name in known}
    if nearest := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    names = list(by_lower_case.values())
    return f"Known: {', '.join(names[:15]) or 'none'}{', ...' if len(names) > 15 else ''}."
