"""A scenario's values as a file can hold them, with a name in the place of each object."""

from __future__ import annotations

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from pathlib import PurePath
from typing import Any

import numpy as np
from pydantic import BaseModel

from netsim.core.errors import InputError
from netsim.core.settings import under
from netsim.scenario.overrides import OBJECT, changes_in, stands_for_object

_LONGEST_NAME, _LONGEST_LINE, _SMALL_ARRAY = 80, 100, 12


def _refuse(value: Any) -> Any:
    raise InputError(f"a study cannot store {value!r:.60}")


def plain(value: Any, stand_in: Callable[[Any], Any] = _refuse, path: tuple[str | int, ...] = ()) -> Any:
    """`value` in the types that a scenario file can hold, with a stand-in for each object of another."""
    if isinstance(value, np.generic) or (hasattr(value, "tolist") and _lists_values(path)):
        value = list(value) if np.ndim(value) > 1 else value.tolist()
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {str(key): plain(part, stand_in, (*path, key)) for key, part in value.items()}
    if type(value) in (list, tuple, range):
        return [plain(part, stand_in, (*path, place)) for place, part in enumerate(value)]
    if isinstance(value, PurePath):
        return str(value)
    with under(*path):
        return stand_in(value)


def _lists_values(path: tuple[str | int, ...]) -> bool:
    """Whether an array here is the values to try, and not one value."""
    text = ".".join(step if isinstance(step, str) else "[]" for step in path)
    return bool(re.fullmatch(r"study\..*\b(sweep|tune|ranges|between|maximise)\b((?!\[\]).)*", text))


def toml(value: Any, by_name: bool = True) -> str:
    """`value` as inline TOML, with the name of each object in it, or else the table that stands for it."""
    if by_name and stands_for_object(value):
        return value[OBJECT] + (f" with {toml(changes)}" if (changes := changes_in(value)) else "")
    if isinstance(value, Mapping):
        pairs = (
            f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else toml(key)} = {toml(part, by_name)}"
            for key, part in value.items()
        )
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(toml(part, by_name) for part in value)}]"
    if isinstance(value, float):
        return repr(value)
    # JSON may hold a DEL as it is, and TOML may not.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def as_toml(data: Mapping[str, Any], heading: str = "", by_name: bool = False) -> str:
    """A scenario as the text of its file, under a comment. `by_name` is that of `toml`."""

    def is_table(value: Any) -> bool:
        return isinstance(value, Mapping) and not (by_name and stands_for_object(value))

    def pairs(table: Mapping[str, Any]) -> Iterator[str]:
        for key, value in table.items():
            line = toml({key: value}, by_name)[2:-2]
            if len(line) > _LONGEST_LINE and isinstance(value, list) and all(map(is_table, value)):
                items = "".join(f"    {toml(item, by_name)},\n" for item in value)
                line = f"{toml({key: []})[2:-3]}\n{items}]"
            yield line

    tables = [(key, f"[{key}]", value) for key, value in data.items() if is_table(value)]
    if isinstance(faults := data.get("fault"), list | tuple) and all(map(is_table, faults)):
        tables += [("fault", "[[fault]]", table) for table in faults]
    headed = {key for key, _, _ in tables}
    # A comment may hold no control character.
    lines = ["# " + "".join(c if c.isprintable() else " " for c in line) for line in heading.splitlines()]
    lines += pairs({key: value for key, value in data.items() if key not in headed})
    for _, header, table in tables:
        lines += ["", header, *pairs(table)]
    return "\n".join(lines) + "\n"


class Names:
    def __init__(self) -> None:
        self._namesakes: Counter[str] = Counter()

    def give(self, thing: Any) -> str:
        """A name that has not been given yet."""
        self._namesakes[name := _name(thing)] += 1
        return name + f" #{self._namesakes[name]}" * (self._namesakes[name] > 1)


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
