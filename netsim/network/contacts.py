"""A graph that follows a recorded list of contacts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netsim.core.arrays import view
from netsim.core.errors import InputError
from netsim.core.time import MAX_SECONDS, check_seconds, format_seconds, nanoseconds
from netsim.core.units import PER_SECOND, Seconds
from netsim.core.words import counted
from netsim.network.changing import Listing, numbered
from netsim.network.model import Scope, check_form
from netsim.network.topology import Ints, NodeRef


class Contacts(Listing):
    """A list of who met whom: a file, or (time in seconds, node, node). Each contact lasts for `duration`.

    A link is up in each slot that one of its contacts overlaps. By default the run begins with the first
    contact, and `duration` is the step of the list's clock. `start` is the list's time as the run begins.
    """

    def __init__(
        self,
        contacts: Sequence[tuple[Seconds, NodeRef, NodeRef]] | None = None,
        file: Path | None = None,
        duration: Seconds | None = None,
        start: Seconds | None = None,
        repeat: bool = False,
        directed: bool = False,
        columns: list[str] | None = None,
    ) -> None:
        from netsim.network.readers import read_contacts
        from netsim.network.readers.lookalikes import alike_names

        check_form("a contact list", {"contacts": contacts, "file": file}, ("contacts",), ("file",))
        given = contacts if file is None else file
        if isinstance(given, str | PathLike):
            rows, self.title = read_contacts(given, columns), Path(given).name
        else:
            rows, self.title = _checked_rows(given, columns), "the contact list"
        times = np.array([row[0] for row in rows], dtype=float)
        self.began = float(times.min()) if start is None else check_seconds("start", start)
        times = _since(times, self.began)
        step = int(np.gcd.reduce(times - times.min()))
        self.length = step if duration is None else nanoseconds(check_seconds("duration", duration))
        self.span = int(times.max()) + max(self.length, 1)
        if self.span <= 0:
            raise InputError(f"start is {start:.12g} s, when every contact of {self.title} is over")
        self.has_steady_law = bool(repeat)
        self.notes = []
        if start is None and self.began:
            self.notes += [
                f"The run starts with the first contact of {self.title}, at t = {self.began:.12g} s."
            ]
        if duration is None and step:
            self.notes += [
                f"Each contact lasts {format_seconds(step / 1e9)}, the step of the times in {self.title}. "
                "To change that, set duration."
            ]
        super().__init__(*numbered(row[1:] for row in rows), times, directed)
        self.notes += alike_names(self.names)

    def start(self, scope: Scope) -> None:
        length = nanoseconds(scope.slot)
        self.slots = -(-self.span // length)
        ends = -(-(self.steps + max(self.length, 1)) // length)
        self.present = self._spells(scope, np.maximum(self.steps // length, 0), ends)
        self.slot_length = length

    def draw(self, arc: int, step: int, key: int) -> bool:
        return not self.present.hold(arc, step % self.slots if self.has_steady_law else step)

    def probability(self, scope: Scope) -> ArrayLike:
        """Over the length of the list."""
        return np.clip(1 - self.present.totals(view(self.present.turns)) / self.slots, 0, 1)

    def notes_after(self, seconds: float) -> Sequence[str]:
        end, ended = nanoseconds(seconds), format_seconds(self.span / 1e9)
        if late := int((self.steps >= end).sum()):
            return [
                f"The run ended at {format_seconds(seconds)}, before {late:,} of the "
                f"{counted(len(self.steps), 'contact')} in {self.title}, which lasts {ended}."
            ]
        if end > self.slots * self.slot_length and not self.has_steady_law:
            return [f"No link was up after {ended}, where {self.title} ends. To loop it, set repeat = true."]
        return []


def _checked_rows(contacts: Any, columns: list[str] | None) -> list[Any]:
    from netsim.network.readers.contacts import contact_columns

    if columns is not None:
        raise InputError("columns is for a file; give each contact as (time, node, node)")
    if hasattr(contacts, "itertuples"):
        rows = list(contacts.itertuples(index=False, name=None))
        if named := contact_columns(list(map(str, contacts.columns))):
            time, (one, other), unit = named
            if contacts.dtypes.iloc[time].kind not in "iuf":
                raise InputError(f"the column {contacts.columns[time]!r} must hold plain numbers")
            rows = [(row[time] / PER_SECOND[unit], row[one], row[other]) for row in rows]
        elif any(isinstance(name, str) for name in contacts.columns):
            raise InputError(f"call the time t and the nodes i and j, not {[*contacts.columns]}")
        contacts = rows
    rows = list(contacts) if isinstance(contacts, Iterable) else [contacts]
    if not rows:
        raise InputError("the contact list is empty")
    for row in rows:
        if not isinstance(row, tuple | list | np.ndarray) or len(row) != 3:
            raise InputError(f"a contact is (time, node, node), not {row!r:.60}")
        check_seconds("the time of a contact", row[0])
    return rows


def _since(times: NDArray[np.float64], start: float) -> Ints:
    """In nanoseconds. A float holds a Unix time only to the microsecond."""
    if times.max() > MAX_SECONDS:
        raise InputError(
            f"a contact at {times.max():.12g} s is beyond the limit of 145 years. If the times are not in "
            'seconds, name their unit, as in columns = ["time_ms", "source", "target"]'
        )
    grain = 1000 if times.max() > 1e6 else 1
    return np.rint((times - start) * (1e9 / grain)).astype(np.int64) * grain
