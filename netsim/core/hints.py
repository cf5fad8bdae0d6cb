"""Marks that the compiled engine reads. They change nothing in plain Python."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def out_of_line(function: F) -> F:
    """Compile a rare or bulky function as a call, so that the loop around it stays small."""
    function.__dict__["out_of_line"] = True
    return function


def quiet(on_message: F) -> F:
    """Say that this `on_message` should send nothing, set no timer and change its own agent alone.

    The compiled engine finds that out for itself, and then need not keep the order between agents. With this
    mark, a note tells you if it could not.
    """
    on_message.__dict__["quiet"] = True
    return on_message
