"""A compiled program together with the memory that it runs on."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from netsim.compiler import cache, kinds
from netsim.compiler.columns import Path
from netsim.compiler.kinds import Kind
from netsim.compiler.mirror import Mirror
from netsim.compiler.outcome import Layout, Program, Refusal
from netsim.compiler.ownership import Ownership
from netsim.compiler.reach import Reach
from netsim.compiler.words import address_of
from netsim.core.arrays import no_collection
from netsim.core.errors import CompileError
from netsim.core.payload import field_names, is_plain_dataclass

_MOST_REVISIONS = 12
_SPARE_BYTES, _BYTES_PER_AGENT = 2**23, 400
PAYLOAD: Path = ("payload",)
"""In `expected`, what messages may hold besides what the handlers send."""


def _arrays_in(value: Any) -> list[Any]:
    if type(value) is dict:
        return _arrays_in(list(value.values()))
    if isinstance(value, list | tuple):
        return [array for part in value for array in _arrays_in(part)]
    if is_plain_dataclass(type(value)):
        return _arrays_in([getattr(value, name, None) for name in field_names(type(value))])
    return [value] if hasattr(value, "itemsize") and not isinstance(value, np.generic) else []


class BareMachine:
    """For netsim's own objects, of which Python sees nothing while it is loaded.

    `expected` carries kinds from one Machine to the next, so that they last.
    """

    @no_collection()
    def __init__(
        self, root: Any, reach: Reach, expected: dict[Path, Kind], name: str, may_compile: bool
    ) -> None:
        self._root, self._reach = root, reach
        self._padding = (0,) * (reach.entries.call.__code__.co_argcount - 4)
        if not reach.knows(type(root)):
            reach.discover([root])
        self._look_at_owners()
        for attempt in range(_MOST_REVISIONS):
            kind = self._lay_out(expected)
            layout = Layout(kind, expected.get(PAYLOAD, kinds.NEVER), self.mirror.outline(), reach)
            self.key = cache.key_for(layout)
            outcome = cache.outcome_for(self.key, layout, None if attempt else name, may_compile)
            if isinstance(outcome, Refusal):
                raise CompileError(outcome.text)
            if isinstance(outcome, Program):
                break
            expected.update(self.mirror.widened(wanted := outcome.wanted))
        else:
            raise CompileError(f"{', '.join(wanted)} keeps changing its type. Keep it one type.")
        self.program, self._call = outcome, outcome.code.entry_point
        expected.update(self.mirror.found)

    def _lay_out(self, expected: dict[Path, Kind]) -> kinds.Object:
        unseen: list[Any] = []
        # Discovery looks at the first item of each list, so laying out all of them may turn up more classes.
        while True:
            self.mirror = Mirror(self._reach, expected)
            if unseen:
                self._reach.discover([self._root, *unseen])
                del unseen[:]
                self._look_at_owners()
            kind, table = self.mirror.lay_out([self._root])
            if not (unseen := self.mirror.unseen):
                assert isinstance(kind, kinds.Object)
                self.address = table[0]
                return kind

    def _look_at_owners(self) -> None:
        pass

    def __call__(self, command: int, first: int = 0, second: int = 0) -> int:
        return self._call(self.address, command, first, second, *self._padding)

    def unload(self) -> None:
        """Give Python's objects all that compiled code has changed. The Machine is spent."""
        try:
            self.mirror.write_back()
        finally:
            self.mirror.release()


class Machine(BareMachine):
    """For users' objects too. `root.agents` are their owners."""

    def __init__(self, root: Any, reach: Reach, expected: dict[Path, Kind], may_compile: bool) -> None:
        super().__init__(root, reach, expected, type(root.agents[0]).__name__, may_compile)
        self._shows_all, self._spare_bytes = False, -1
        self._shown: set[int] = set()
        self._saved: list[tuple[list[Any], list[bytes]]] = []
        self._tables_saved, self._saved_labels = 0, frozenset[str]()
        self._exposed_arrays: tuple[Any, list[Any]] = None, []
        self._check_constants()
        self.mirror.show(self._ownership.exposed)

    def _look_at_owners(self) -> None:
        self._ownership = Ownership(self._root, self._root.agents, self._reach)

    def _check_constants(self) -> None:
        """A global is compiled in as it stands, so compiled code must not change it by another name."""
        tables = _arrays_in(self._reach.constants)
        changed = _arrays_in(list(self.mirror.values_under(self.program.written))) if tables else []
        if any(np.may_share_memory(table, other) for table in tables for other in changed) or any(
            self.mirror.holds(each) and self._is_written(type(each)) for each in self._reach.constants
        ):
            raise CompileError(
                "a global that handlers read is also changed through an attribute, but compiled code reads "
                "globals as constants. Reach it through the attribute alone."
            )

    def _is_written(self, cls: type) -> bool:
        return any(label.startswith(kinds.label(cls)) for label in self.program.written)

    @property
    def is_quiet(self) -> bool:
        """Whether no agent can tell when another is given a message."""
        return self._ownership.is_private(self.program.written_on_message)

    def show(self, only: Any = None) -> None:
        """From now on, keep Python's objects up to date: all of them, or `only` one and its parts."""
        if id(only) not in self._shown:
            self._shown.add(id(only))
            self._shows_all |= only is None
            self.mirror.show(None if only is None else self._ownership.expose(only), 0, self._root.agents)

    def have_constants_changed(self) -> bool:
        return self._reach.have_constants_changed()

    def replace_agents(self, numbers: list[int]) -> bool:
        """Lay out agents that Python has put in the place of others. False if that needs a new Machine."""
        agents, mirror = self._root.agents, self.mirror
        if not all(self._reach.knows(type(agents[n])) for n in numbers):
            return False
        exposed, (first, lent) = len(self._ownership.exposed), mirror.extent()
        self._ownership.add_agents(numbers)
        sequence, place = mirror.field_at(self._root, "agents")
        assert isinstance(sequence, kinds.Sequence)
        path = "[]", kinds.label(type(self._root), "agents")
        kind, table = mirror.lay_out([agents[number] for number in numbers], sequence.item, path)
        # Those that were replaced stay in memory, until they take up as much as the rest.
        if self._spare_bytes < 0:
            self._spare_bytes = _SPARE_BYTES + mirror.bytes_lent(0) + _BYTES_PER_AGENT * len(agents)
        self._spare_bytes -= mirror.bytes_lent(lent) + _BYTES_PER_AGENT * (len(numbers) + 20)
        if kind != sequence.item or self._spare_bytes < 0:
            return False
        try:
            self._check_constants()
        except CompileError:
            return False
        start, stride = ctypes.c_int64.from_address(place).value, 8 * kind.words
        for row, number in enumerate(numbers):
            ctypes.memmove(start + number * stride, address_of(table) + row * stride, stride)
        first = first if exposed == len(self._ownership.exposed) else 0
        mirror.show(None if self._shows_all else self._ownership.exposed, first, agents)
        return True

    def save(self, but_for: tuple[str, ...]) -> None:
        """Prepare to `restore` what has been laid out since the last call, but for labels that start so."""
        mirror, labels = (
            self.mirror,
            frozenset(each for each in self.program.written if not each.startswith(but_for)),
        )
        mirror.undoings = mirror.undoings or {}
        arrays = _arrays_in(list(mirror.values_under(labels, self._tables_saved)))
        self._tables_saved, self._saved_labels = mirror.extent()[0], labels
        self._saved.append((arrays, [each.tobytes() for each in arrays]))

    def arrays_in_sight(self) -> list[Any]:
        """The arrays that compiled code may write, and that Python can reach, by whatever path."""
        exposed = self._ownership.exposed
        if (count := (len(exposed), len(self._saved))) != self._exposed_arrays[0]:
            lent = (each for arrays, _ in self._saved for each in arrays)
            self._exposed_arrays = (
                count,
                [a for a in lent if id(a) in exposed or id(getattr(a, "base", a)) in exposed],
            )
        shown = self.mirror.values_under(self._saved_labels, only_shown=True)
        return self._exposed_arrays[1] + _arrays_in(list(shown))

    def restore(self) -> None:
        """Put Python's objects back as they were. The Machine is spent."""
        for undo in (self.mirror.undoings or {}).values():
            undo()
        for arrays, contents in reversed(self._saved):
            for each, saved in zip(map(np.asarray, arrays), contents, strict=True):
                if each.flags.writeable:
                    each[...] = np.frombuffer(saved, each.dtype).reshape(each.shape)
        self.mirror.release()
