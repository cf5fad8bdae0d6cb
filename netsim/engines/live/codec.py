"""Payloads as bytes: JSON for the structure, then the raw bytes of arrays. Decoding runs no code."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from netsim.core.errors import SimulationError

_CONTAINERS = {kind.__name__: kind for kind in (tuple, list, set, frozenset, dict)}
_NUMERIC = "biufc"


class Malformed(ValueError):
    """The bytes are not a payload."""


class Codec:
    def __init__(self) -> None:
        # Only the NamedTuple classes that have been sent can be received.
        self._records: list[Any] = []

    def encode(self, payload: Any) -> bytes:
        raw = bytearray()
        return json.dumps(self._pack(payload, raw), separators=(",", ":")).encode() + b"\n" + raw

    def decode(self, data: bytes) -> Any:
        text, _, raw = data.partition(b"\n")
        try:
            return self._unpack(json.loads(text), raw)
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise Malformed(str(error)) from error

    def _pack(self, value: Any, raw: bytearray) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        kind, start = type(value), len(raw)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is bytes:
            raw += value
            return ["bytes", start, len(raw)]
        if kind is np.ndarray and value.dtype.kind in _NUMERIC:
            raw += value.tobytes()
            return ["array", start, len(raw), value.dtype.str, value.shape]
        if kind in _CONTAINERS.values():
            tag: str | int = kind.__name__
        elif isinstance(value, tuple) and hasattr(kind, "_fields"):
            if kind not in self._records:
                self._records.append(kind)
            tag = self._records.index(kind)
        else:
            raise SimulationError(
                f"the live engine cannot send a {kind.__name__}. Use numbers, text, bytes, numeric arrays, "
                "and NamedTuples, tuples, lists, sets or dicts of them"
            )
        return [tag, *(self._pack(part, raw) for part in (value.items() if kind is dict else value))]

    def _unpack(self, value: Any, raw: bytes) -> Any:
        if isinstance(value, dict):
            raise ValueError("a JSON object is not part of the format")
        if not isinstance(value, list):
            return value
        tag, *parts = value
        if tag == "bytes":
            return raw[parts[0] : parts[1]]
        if tag == "array":
            start, end, dtype, shape = parts
            if np.dtype(dtype).kind not in _NUMERIC:
                raise ValueError("arrays are numeric")
            return np.frombuffer(raw[start:end], dtype).reshape(shape).copy()
        build = _CONTAINERS[tag] if isinstance(tag, str) else self._records[tag]._make
        return build(self._unpack(part, raw) for part in parts)
