"""Pieces of the sentences that notes and errors are made of."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], most: int = 4) -> str:
    return ", ".join(map(str, items[:most])) + (", …" if len(items) > most else "")


def in_order(items: Iterable[Any]) -> list[Any]:
    """The members of a set, in an order that does not depend on their hashes: numbers first."""
    return sorted(items, key=lambda item: (0, item) if isinstance(item, Real) else (1, str(item)))
