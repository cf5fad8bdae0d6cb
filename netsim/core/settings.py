"""Typed settings, checked alike from Python and from scenario files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import UnionType
from typing import Annotated, Any, Literal, Self, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import core_schema

from netsim.core.blocks import contextmanager
from netsim.core.errors import CompileError, InputError, suggest


class SettingError(InputError):
    """A wrong setting. `path` leads to its key."""

    def __init__(self, path: tuple[str | int, ...], text: str) -> None:
        super().__init__(path, text)
        self.path, self.text = path, text

    def __str__(self) -> str:
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path).lstrip(".")
        return f"{key}: {self.text}" if key else self.text


def setting_error(error: Exception, *path: str | int, given: Any = None) -> SettingError:
    """One plain message for a refused value or a failed validation of `given`, placed under `path`."""
    if isinstance(error, SettingError):
        return SettingError(path + error.path, error.text)
    if not isinstance(error, ValidationError):
        return SettingError(path, str(error))
    first = error.errors()[0]
    path += first["loc"] if given is None else _keys_to(first, given)
    if isinstance(cause := first.get("ctx", {}).get("error"), Exception):
        return setting_error(cause, *path)
    if first["type"] == "missing":
        return SettingError(path, "this is required but missing")
    return SettingError(path, f"{first['msg'].replace('Input should', 'should')}, not {first['input']!r:.80}")


@contextmanager
def under(*path: str | int) -> Iterator[None]:
    """Place the errors of a block under a key."""
    try:
        yield
    except (InputError, ValidationError) as error:
        raise setting_error(error, *path) from None


@contextmanager
def in_file(name: str) -> Iterator[None]:
    """Put a file's name before the input errors of a block."""
    try:
        yield
    except InputError as error:
        if isinstance(error, CompileError) or str(error).startswith(f"{name}: "):
            raise
        raise InputError(f"{name}: {error}") from None


def _keys_to(error: Any, given: Any) -> tuple[str | int, ...]:
    """The steps of an error's place that lead into `given`. The others name a type that pydantic tried."""
    keys = []
    for step in error["loc"]:
        is_item = isinstance(given, list | tuple) and isinstance(step, int) and step < len(given)
        if is_item or (isinstance(given, Mapping) and step in given):
            keys.append(step)
            given = given[step]
    return (*keys, *error["loc"][-1:]) if error["type"] == "missing" else tuple(keys)


def alternatives(annotation: Any) -> list[Any]:
    """The types that an annotation allows, with its unions, aliases and metadata taken apart."""
    if get_origin(annotation) is Annotated:
        return alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [each for part in get_args(annotation) for each in alternatives(part)]
    # A `type` statement has the first of these, and a NewType the second.
    inner = getattr(annotation, "__value__", None) or getattr(annotation, "__supertype__", None)
    return [annotation] if inner is None else alternatives(inner)


def _takes_bool(kind: Any) -> bool:
    if get_origin(kind) is Literal:
        return any(isinstance(value, bool) for value in get_args(kind))
    return kind in (bool, Any, object) or isinstance(kind, TypeVar)


class Settings(BaseModel):
    """Fields are the keys. An unknown key is an error that suggests the nearest known one.

    Fields of type `netsim.Seconds` need a unit in files, and those of type `pathlib.Path` are relative to the
    scenario file.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, arbitrary_types_allowed=True, allow_inf_nan=False, defer_build=True
    )

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise setting_error(error, given=settings) from None

    # Tells pydantic that it may skip this __init__, and so keep the validation context for nested settings.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key, value in given.items() if isinstance(given, Mapping) else ():
            if key not in fields:
                raise SettingError((key,), f"unknown key. {suggest(key, fields)}")
            if isinstance(value, bool) and not any(map(_takes_bool, alternatives(fields[key].annotation))):
                raise SettingError((key,), f"this cannot be {str(value).lower()}")
        return given

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Unlike pydantic's, this checks an update, and forgets what was worked out from the old settings."""
        twin = super().model_copy(deep=deep)
        if not update:
            return twin
        given = {name: getattr(twin, name) for name in self.model_fields_set} | dict(update)
        aliases = {name: field.alias for name, field in type(self).model_fields.items()}
        return validated(type(self), {aliases.get(name) or name: value for name, value in given.items()})


def validated(cls: Any, given: Mapping[str, Any], context: Any = None) -> Any:
    try:
        return cls.model_validate(given, context=context)
    except ValidationError as error:
        raise setting_error(error, given=given) from None


def kind_of(table: Any, kinds: Mapping[str, Any]) -> str:
    """The `kind` of a table. One that only has a `file` is of kind "file"."""
    if not isinstance(table, Mapping):
        example = next(iter(kinds))
        raise InputError(f'should be a table such as {{ kind = "{example}", ... }}, not {table!r:.80}')
    kind = table.get("kind", "file" if "file" in table and "file" in kinds else None)
    if kind is None:
        raise SettingError(("kind",), f"this is required but missing. {suggest('', kinds)}")
    if not isinstance(kind, str) or kind not in kinds:
        raise SettingError(("kind",), f"unknown kind {kind!r}. {suggest(str(kind), kinds)}")
    return kind


class ByKind:
    """In `Annotated[A | B, ByKind()]`, picks the Settings class whose `kind` field has the table's kind."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        classes = getattr(source, "__args__", (source,))
        kinds = {cls.model_fields["kind"].default: cls for cls in classes if cls is not type(None)}

        def read(value: Any, info: Any) -> Any:
            if isinstance(value, classes):
                return value
            return validated(kinds[kind_of(value, kinds)], value, info.context)

        return core_schema.with_info_plain_validator_function(read)
