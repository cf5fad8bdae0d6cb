"""Marks that the compiled engine reads. They change nothing in plain Python."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def out_of_line(function: F) -> F:
    """Compile a rare or bulky function as a call, so that the loop around it stays small."""
    function.__dict__["out_of_line"] = True
    return function


def quiet(on_message: F) -> F:
    """Promise that this `on_message` sends nothing, sets no timer and changes its own agent alone.

    Each agent still gets its own messages in order, but the compiled engine need not keep the order between
    agents. On a large network that saves jumping about in memory.
    """
    on_message.__dict__["quiet"] = True
    return on_message
