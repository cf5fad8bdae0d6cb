"""The labels in a user's data: the classes of the rows, and who holds each."""

import re
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from netsim import InputError
from protocols.array_types import Ints


def distinct(given: Any) -> tuple[list[str], Ints]:
    """The different labels in order, and each row's place among them. Site 2 comes before site 10."""
    labels = np.asarray(given, dtype=object)
    rows = labels.ravel().tolist()
    for label in set(rows):
        if not isinstance(label, str | bytes | Real | np.bool_) or label != label:
            raise InputError(f"row {rows.index(label)} has {label!r:.60} in place of a label")
    places = {label: place for place, label in enumerate(sorted(set(rows), key=_order))}
    return [*map(_text, places)], np.array([places[label] for label in rows]).reshape(labels.shape)


def _order(label: Any) -> tuple[float, list[Any], str]:
    if not isinstance(label, str | bytes):
        return float(label), [], ""
    text = _text(label)
    try:
        return float(text), [], text
    except ValueError:
        parts = re.split(r"(\d+)", text.casefold())
        return np.inf, [int(part) if part.isdecimal() else part for part in parts], text


def _text(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def holders_of(owners: Any, rows: int, holders: Sequence[str]) -> Ints:
    """Each row's place among the `holders`: by name if the labels are their names, and else in order."""
    labels, places = distinct(owners)
    if places.shape != (rows,):
        raise InputError(f"should have a label for each of the {rows} rows")
    if len(labels) != len(holders):
        raise InputError(f"has {len(labels)} different labels, but {len(holders)} agents hold data")
    named = {name.casefold(): place for place, name in enumerate(holders)}
    found = [named.get(label.casefold()) for label in labels]
    if len(set(found) - {None}) == len(holders):
        return np.array(found)[places]
    if None in found and any(label.casefold() in named and not label.isdecimal() for label in labels):
        raise InputError(
            f"some labels name agents that hold data, but {labels[found.index(None)]!r} does not"
        )
    return places
