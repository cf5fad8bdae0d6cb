"""Writes out a default that holds paths, so that they can be given other places."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, create_model
from pydantic.fields import FieldInfo

from netsim.core.errors import InputError
from netsim.core.settings import Settings, alternatives, validated
from netsim.core.units import Unit
from netsim.scenario.mentions import Place
from netsim.scenario.overrides import stands_for_object
from netsim.scenario.plain import plain


class Default(NamedTuple):
    """A table or list that a scenario leaves out."""

    place: Place
    field: FieldInfo
    value: Any

    def written_in(self, data: Any) -> Any:
        """`data` with this default. It is left out if a file's text would be read as something else."""
        annotation = self.field.rebuild_annotation()
        reader = create_model("Default", __base__=Settings, value=(annotation, ...))
        try:
            written = plain(_written(self.value, annotation))
            read = validated(reader, {"value": written}, {"in_file": True}).value
        except InputError:
            return data
        return _placed(data, self.place, written) if _listed(read) == _listed(self.value) else data


def _written(value: Any, annotation: Any) -> Any:
    if isinstance(value, BaseModel):
        return {
            field.alias or name: _written(part, field.rebuild_annotation())
            for name, field in type(value).model_fields.items()
            if (name in value.model_fields_set or name == "kind")
            and (part := getattr(value, name)) is not None
        }
    if isinstance(value, dict):
        return {str(key): _written(part, _kind_at(annotation, 1)) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_written(part, _kind_at(annotation, i)) for i, part in enumerate(value)]
    if value is None:
        raise InputError("TOML has no None")
    if type(value) in (int, float) and (unit := _unit_in(annotation)):
        return f"{value!r}{next(name for name, size in unit.sizes.items() if float(size) == 1)}"
    return value


def _kind_at(annotation: Any, position: int) -> Any:
    """That argument of a container's type, or its last."""
    kinds = [x for x in next(filter(None, map(get_args, alternatives(annotation))), [Any]) if x is not ...]
    return kinds[min(position, len(kinds) - 1)]


def _unit_in(annotation: Any) -> Unit | None:
    if isinstance(annotation, Unit):
        return annotation
    return next(filter(None, map(_unit_in, get_args(annotation))), None)


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(part) for key, part in value.items()}
    return list(map(_listed, value)) if isinstance(value, list | tuple) else value


def _placed(value: Any, place: Place, default: Any) -> Any:
    step, rest = place[0], place[1:]
    if isinstance(value, list | tuple) and rest:
        return [_placed(part, rest, default) if i == step else part for i, part in enumerate(value)]
    if not isinstance(value, Mapping) or stands_for_object(value):
        return value
    if not rest:
        return {**value, step: value.get(step, default)}
    return {key: _placed(x, rest, default) if str(key) == str(step) else x for key, x in value.items()}
