"""Typed settings, checked alike from Python and from scenario files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import core_schema

from netsim.core.errors import InputError, suggest


class SettingError(InputError):
    """A wrong setting. `path` leads to its key."""

    def __init__(self, path: tuple[str | int, ...], text: str) -> None:
        super().__init__(path, text)
        self.path, self.text = path, text

    def __str__(self) -> str:
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path).lstrip(".")
        return f"{key}: {self.text}" if key else self.text


def setting_error(error: Exception, *path: str | int) -> SettingError:
    """One plain message for a failed validation or a refused value, placed under `path`."""
    if isinstance(error, SettingError):
        return SettingError(path + error.path, error.text)
    if not isinstance(error, ValidationError):
        return SettingError(path, str(error))
    first = error.errors()[0]
    # For a union, pydantic puts the name of the type that it tried into the path.
    path += tuple(part for part in first["loc"] if isinstance(part, int) or _is_key(part))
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


def _is_key(part: str) -> bool:
    return "[" not in part and part not in ("int", "str", "float", "bool") and "constrained-" not in part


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
            raise setting_error(error) from None

    # Tells pydantic that it may skip this __init__, and so keep the validation context for nested settings.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key, value in given.items() if isinstance(given, Mapping) else ():
            if key not in fields:
                raise SettingError((key,), f"unknown key. {suggest(key, fields)}")
            if isinstance(value, bool) and not any(
                word in str(fields[key].annotation) for word in ("bool", "Any")
            ):
                raise SettingError((key,), f"this cannot be {str(value).lower()}")
        return given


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
            return kinds[kind_of(value, kinds)].model_validate(value, context=info.context)

        return core_schema.with_info_plain_validator_function(read)
