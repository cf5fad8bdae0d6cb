"""Widens attributes, lists and dicts that are given a type of value for which they have no room yet."""

from __future__ import annotations

from typing import Any

from numba.core import types

from netsim.compiler import kinds
from netsim.compiler.codegen.calls import (
    Session,
)
from netsim.compiler.codegen.types import (
    describe,
    is_container,
    kind_of,
    leaves,
)
from netsim.compiler.kinds import Kind

SITE = "site "
"""Starts the label of a place in the code that makes a list or a dict."""
_LONGEST_KIND = 20_000


def make_room(kind: Kind, given: Any, labels: tuple[str, ...], what: str) -> str | None:
    """Ask for room under these labels for a value of type `given`, or say why there can be none."""
    is_local = all(label.startswith(SITE) for label in labels)
    if (stored := kind_of(given, is_local)) is None or not (is_local or kinds.is_value(kind)):
        return f"{what} cannot be given a {describe(given)}. Keep numbers, arrays and tuples of those in it"
    if any(
        isinstance(leaf, types.Array) and (leaf.layout != "C" or not leaf.mutable) for leaf in leaves(given)
    ):
        return f"{what} is given an array that is read-only or not in C order. Store a .copy() of it"
    if "values of more than" in repr(wider := kinds.join(kind, stored)) or len(repr(wider)) > _LONGEST_KIND:
        return f"{what} is given too many types. Keep it one type"
    if wider != kind:
        widen(labels, wider)
    return None


def widen(labels: tuple[str, ...], kind: Kind) -> None:
    revisions = Session.current.revisions
    Session.current.doubts += 1
    for label in labels:
        revisions[label] = kinds.join(revisions.get(label, kinds.NEVER), kind)


def make_alike(kind: kinds.Sequence, given: Any, what: str) -> str | None:
    """A list or a dict is assigned to an attribute, so both must be laid out for the same items."""
    if not is_container(given, kind.container) or not (kind.writable and kinds.is_value(given.kind.item)):  # type: ignore[arg-type]
        return f"{what} holds a {kinds.describe(kind)}, and cannot be given a {describe(given)}"
    if not kinds.is_value(wider := kinds.join(kind.item, given.kind.item)):
        return f"{what} is given too many types. Keep it one type"
    for each in (kind, given.kind):
        if each.item != wider:
            widen(each.labels, wider)
    return None
