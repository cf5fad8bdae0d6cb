"""Python objects in a scenario, wherever a file has a table, and the keys that are set inside them."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np
from pydantic import BaseModel

from netsim.core.errors import InputError
from netsim.core.settings import alternatives, under, validated
from netsim.network.model import LinkModel
from netsim.network.network import Network
from netsim.run.stand_ins import HIDDEN_GENERATORS
from netsim.scenario.module_search import is_library
from netsim.scenario.overrides import DIGEST, OBJECT, TOPOLOGY_SOURCES, apply, changes_in
from netsim.scenario.signatures import schema

_ATOMS = str, int, float, type(None)


def resolved(value: Any, objects: Mapping[str, Any], is_shared: bool = False) -> Any:
    """A copy of some settings, with each object as the keys that were set in it leave it.

    `objects` are those that a study has put aside, by digest. One that `is_shared` is not copied.
    """
    if isinstance(value, _ATOMS):
        return value
    if isinstance(value, list):
        return [resolved(part, objects) for part in value]
    if not isinstance(value, dict):
        return value if is_shared else _private(value)
    if OBJECT not in value:
        parts = {}
        for key, part in value.items():
            with under(key):
                # A network only reads its graph, which may be large. The user's own code may change one.
                is_graph = key == "topology" and value.keys().isdisjoint(("name", "kind", "main"))
                parts[key] = resolved(part, objects, is_shared=is_graph)
        return parts
    if DIGEST in value and value[DIGEST] not in objects:
        raise InputError(f"{value[OBJECT]} is a Python object of another script or study. Give it again")
    thing = resolved(objects[value[DIGEST]] if DIGEST in value else value[OBJECT], objects, is_shared)
    return _changed(thing, changes, objects) if (changes := changes_in(value)) else thing


def _private(value: Any) -> Any:
    try:
        # SciPy's distributions hold NumPy's hidden generator, which each run replaces with its own.
        return copy.deepcopy(value, {id(each): each for each in HIDDEN_GENERATORS.values()})
    except (TypeError, copy.Error) as error:
        raise InputError(f"each run needs its own copy of this {type(value).__name__}: {error}") from None


def holds_objects(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(holds_objects, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, _ATOMS)


def with_arrays_listed(cls: Any, table: Mapping[str, Any]) -> dict[str, Any]:
    """An array serves as a list for a setting that does not take arrays."""

    def listed(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.tolist()
        return list(map(listed, value)) if type(value) is list else value

    def takes_arrays(key: str) -> bool:
        kinds = alternatives(cls.model_fields[key].annotation) if key in cls.model_fields else [Any]
        inner = [part for kind in kinds for part in (kind, get_origin(kind), *get_args(kind))]
        return any(part in (Any, object, np.ndarray) or get_origin(part) is np.ndarray for part in inner)

    return {
        key: value if not holds_objects(value) or takes_arrays(key) else listed(value)
        for key, value in table.items()
    }


def _changed(thing: Any, changes: dict[str, Any], objects: Mapping[str, Any]) -> Any:
    maker: Any = type(thing)
    if maker is Network:
        table = {"link" if name == "links" else name: x for name, x in thing.given.items() if x is not None}
        table["link"] = list(table["link"])
        inside = {f"network.{key}": value for key, value in changes.items()}
        return resolved(apply({"network": table}, inside)["network"], objects)
    fields = maker.model_fields if isinstance(thing, BaseModel) else {}
    if any(key in changes and key not in (fields or _parameters(maker)) for key in TOPOLOGY_SOURCES):
        # Another `name` or `kind` takes the object's place.
        return resolved(apply({}, changes), objects)
    if isinstance(thing, type):
        return resolved(apply({"name": thing}, changes), objects)
    before = {name: getattr(thing, name) for name in fields} if fields else _arguments(thing)
    after, names = apply(before, changes), dict.fromkeys(key.partition(".")[0] for key in changes)
    update = resolved({name: after.get(name) for name in names}, objects)
    if fields:
        return thing.model_copy(update=update)
    if is_library(maker.__module__):
        checked = validated(schema(maker, frozenset(before.keys() - names)), before | update)
        update = {name: getattr(checked, name) for name in names}
        if files := [name for name, value in (before | update).items() if isinstance(value, Path)]:
            raise InputError(f"this {maker.__name__} would read its {files[0]} anew. Give it as a dict")
    elif unknown := [name for name in names if name not in before]:
        raise InputError(f"{maker.__name__} has no argument {unknown[0]!r}")
    return maker(**before | update)


def _parameters(maker: type) -> list[str]:
    try:
        return list(inspect.signature(maker).parameters)
    except (TypeError, ValueError):
        return []


def _arguments(thing: Any) -> dict[str, Any]:
    """What an object was made with, if making it again from that gives the same.

    A model that can be given in several forms keeps its arguments in `given`. Others have them as attributes.
    """
    with suppress(AttributeError, TypeError, ValueError):
        kept = getattr(thing, "given", {}) if isinstance(thing, LinkModel) else {}
        arguments = {x: kept[x] if x in kept else getattr(thing, x) for x in _parameters(type(thing))}
        own, again = _state(thing), _state(type(thing)(**arguments))
        if own.keys() == again.keys() and all(
            x is again[k] or np.array_equal(x, again[k]) for k, x in own.items()
        ):
            return arguments
    raise InputError(
        f"no key can be set inside this {type(thing).__name__}, for it does not keep what it was made from. "
        "Give it as a dict of its settings, or vary the whole object"
    )


def _state(thing: Any) -> dict[str, Any]:
    if hasattr(thing, "_asdict"):
        return dict(thing._asdict())
    state: Any = object.__getstate__(thing) or {}
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state
