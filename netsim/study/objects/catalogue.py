"""Puts a scenario's objects aside, and leaves in the place of each a table with its name and its digest."""

from __future__ import annotations

import pickle
import sys
from collections import Counter
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel

from netsim.core.errors import InputError
from netsim.scenario.overrides import DIGEST, OBJECT
from netsim.study import provenance
from netsim.study.objects.fingerprint import Fingerprint
from netsim.study.objects.parcel import Unpacked, pack
from netsim.study.values import toml

_LONGEST_NAME, _SMALL_ARRAY = 80, 12


class Catalogue:
    """Add every object before asking for the parcel. What happens to them after that reaches no run."""

    def __init__(self) -> None:
        self.parts: dict[str, dict[str, str]] = {}
        """For each digest, the hashes that it was made from."""
        self.libraries: set[str] = set()
        self._objects: dict[str, Any] = {}
        self._names: dict[str, str] = {}
        self._namesakes: Counter[str] = Counter()
        self._arrays: dict[int, tuple[Any, str]] = {}

    def add(self, thing: Any) -> dict[str, str]:
        found = Fingerprint(thing, self._arrays)
        if (digest := found.digest) not in self._objects:
            self._objects[digest], self.parts[digest] = thing, found.parts
            self.libraries |= found.libraries
            self._namesakes[name := _name(thing)] += 1
            self._names[digest] = name + f" #{self._namesakes[name]}" * (self._namesakes[name] > 1)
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


def _name(thing: Any) -> str:
    """The same in every process."""
    kind = type(thing).__name__
    if callable(thing) and hasattr(thing, "__name__"):
        return str(thing.__name__)
    if isinstance(thing, Enum):
        return thing.value if isinstance(thing.value, str) else thing.name
    if isinstance(thing, BaseModel):
        given = [name for name in type(thing).model_fields if name in thing.model_fields_set]
        text = f"{kind}({', '.join(f'{name}={_name(getattr(thing, name))}' for name in given)})"
    elif "networkx" in sys.modules and isinstance(thing, sys.modules["networkx"].Graph):
        text = str(thing.name) or f"{kind}({len(thing):,} nodes, {thing.number_of_edges():,} edges)"
    elif isinstance(thing, np.ndarray):
        is_small = thing.size <= _SMALL_ARRAY and thing.dtype.kind in "biuf"
        text = toml(thing.tolist()) if is_small else f"array({'×'.join(map(str, thing.shape))})"
    else:
        text = repr(thing.item() if isinstance(thing, np.generic) else thing)
    return text if len(text) <= _LONGEST_NAME and " at 0x" not in text and "\n" not in text else kind
