"""What is compiled, and what comes of it."""

from typing import Any, NamedTuple

from netsim.compiler.kinds import Kind, Object
from netsim.compiler.reach import Reach


class Layout(NamedTuple):
    root: Object
    payload: Kind
    """What messages may hold besides what the handlers send."""
    outline: str
    reach: Reach


class Program(NamedTuple):
    code: Any
    """Numba's CompileResult."""
    payload: Kind
    is_lent: bool
    """Whether the receivers of a broadcast share one copy."""
    uses_calendar: bool
    written_on_message: frozenset[str]
    """The labels of the attributes and objects that `on_message` may change."""
    written: frozenset[str]
    constants: list[Any]
    """The arrays whose addresses are in the code."""
    symbols: list[str]
    """What the code needs of NumPy, whose addresses differ in each process."""


class Revision(NamedTuple):
    """The code stores more under some labels than the layout has room for."""

    wanted: dict[str, Kind]


class Refusal(NamedTuple):
    text: str


Outcome = Program | Revision | Refusal
