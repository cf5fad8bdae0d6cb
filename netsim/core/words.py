"""Pieces of the sentences that notes and errors are made of."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], most: int = 4) -> str:
    return ", ".join(map(str, items[:most])) + (", …" if len(items) > most else "")
