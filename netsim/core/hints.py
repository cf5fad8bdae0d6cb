"""Marks that the compiled engine reads. They change nothing in plain Python."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def out_of_line(function: F) -> F:
    """Compile a rare or bulky function as a call, so that the loop around it stays small."""
    function.__dict__["out_of_line"] = True
    return function


def rare_and_pure(function: F) -> F:
    """`out_of_line` for a function of numbers that has no effect and cannot raise. Callers may vectorise."""
    function.__dict__["rare_and_pure"] = True
    return function


def long_loops(function: F) -> F:
    """Let the compiler vectorise this function of netsim's. The others' loops are short, or call handlers."""
    function.__dict__["long_loops"] = True
    return function


def guarded(function: Any) -> Any:
    """Compile this function of netsim's as a user's would be: with Python's checks, and lists of its own."""
    function.__dict__["guarded"] = True
    return function


def quiet(on_message: F) -> F:
    """Say that this `on_message` should send nothing, set no timer and change its own agent alone.

    The compiled engine finds that out for itself, and then need not keep the order between agents. With this
    mark, a note tells you if it could not.
    """
    on_message.__dict__["quiet"] = True
    return on_message


NEEDS_PYTHON = "works in Python handlers only"


def python_only(function: F) -> F:
    """Have the compiler refuse this method of netsim's. That is no flaw of the caller, so `auto` is quiet."""
    function.__dict__["python_only"] = True
    return function
