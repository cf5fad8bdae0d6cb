"""Puts a scenario's objects aside, and leaves in the place of each a table with its name and its digest."""

from __future__ import annotations

import pickle
from functools import cached_property
from typing import Any

from netsim.core.errors import InputError
from netsim.scenario.overrides import DIGEST, OBJECT
from netsim.scenario.plain import Names
from netsim.study import provenance
from netsim.study.objects.fingerprint import Fingerprint
from netsim.study.objects.parcel import Unpacked, pack


class Catalogue:
    """Add every object before asking for the parcel. What happens to them after that reaches no run."""

    def __init__(self) -> None:
        self.parts: dict[str, dict[str, str]] = {}
        """For each digest, the hashes that it was made from."""
        self.libraries: set[str] = set()
        self._objects: dict[str, Any] = {}
        self._names: dict[str, str] = {}
        self._namer = Names()
        self._arrays: dict[int, tuple[Any, str]] = {}

    def add(self, thing: Any) -> dict[str, str]:
        found = Fingerprint(thing, self._arrays)
        if (digest := found.digest) not in self._objects:
            self._objects[digest], self.parts[digest] = thing, found.parts
            self.libraries |= found.libraries
            self._names[digest] = self._namer.give(thing)
        return {OBJECT: self._names[digest], DIGEST: digest}

    @cached_property
    def parcel(self) -> bytes:
        """Empty if there are no objects."""
        try:
            return pack(self._objects) if self._objects else b""
        except (TypeError, pickle.PickleError) as error:
            raise InputError(f"the scenario's objects cannot be sent to a worker: {error}") from None

    @cached_property
    def key(self) -> str:
        return provenance.digest(self.parcel) if self.parcel else ""

    def copies(self) -> dict[str, Any]:
        """To check the points with. A protocol's `check` may fill a cache, which would change its digest."""
        return Unpacked(self.parcel).objects if self.parcel else {}
