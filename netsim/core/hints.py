"""Marks that the compiled engine reads. They change nothing in plain Python."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def out_of_line(function: F) -> F:
    """Compile a rare or bulky function as a call, so that the loop around it stays small."""
    function.__dict__["out_of_line"] = True
    return function
