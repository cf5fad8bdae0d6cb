"""Operations on raw memory that the queue needs. The compiler supplies their bodies."""

from typing import Any


def root_at(address: int) -> Any:
    """The mirrored object at `address`."""


def may_be_quiet() -> Any:
    """Whether there are messages, and `on_message` neither sends nor sets timers. Known while compiling."""


def uses_calendar() -> Any:
    """Whether any handler sets timers or answers messages. Known while compiling."""


def resize(items: list[Any], size: int) -> None:
    """Set the length of a list of numbers. New items hold anything."""


def extend_blank(items: list[Any], size: int) -> None:
    """Give an empty list this many items that are all zeros, for others to replace."""


def discard(items: list[Any]) -> None:
    """Give back the memory of an empty list on a Shelf."""


def swap(first: list[Any], second: list[Any]) -> None:
    """Exchange the contents of two lists."""


def bit_length(value: int) -> Any:
    """`int.bit_length`, for values from 0 up."""


def prefetch(items: Any, index: int) -> None:
    """Start to bring an item into the processor's cache. Any index is safe."""


def prefetch_object(record: Any) -> None:
    """Start to bring a mirrored object into the processor's cache."""


def call_method(name: int, holder: int, *arguments: int) -> Any:
    """Call a method of a Python object. Objects are given by their addresses. Returns a new reference."""


def new_int(value: int) -> Any:
    """A new reference to a Python int."""


def as_int(number: int) -> Any:
    """The value of a Python int."""


def as_float(number: int) -> Any:
    """The value of a Python float."""


def item_of(items: int, index: int) -> Any:
    """A borrowed reference to an item of a Python list."""


def are_equal(first: int, second: int) -> Any:
    """1 if two Python objects are equal, and 0 if not."""


def retain(thing: int) -> None:
    """Add a reference to a Python object."""


def release(thing: int) -> None:
    """Give up a reference to a Python object."""
