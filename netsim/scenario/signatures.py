"""The parameters of a class or a function, as settings that can be checked."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pydantic import create_model

from netsim.core.settings import Settings


# A user's class may be made anew for each run, and holds all its module's globals.
@lru_cache(maxsize=64)
def hints(maker: Callable[..., Any]) -> dict[str, Any]:
    annotated = maker if inspect.isfunction(maker) or dataclasses.is_dataclass(maker) else maker.__init__
    return typing.get_type_hints(annotated, include_extras=True)


@lru_cache(maxsize=64)
def schema(maker: Callable[..., Any], built: frozenset[str]) -> type[Settings]:
    fields: dict[str, Any] = {
        name: (
            Any if name in built else hints(maker).get(name, Any),
            ... if given.default is given.empty else given.default,
        )
        for name, given in inspect.signature(maker).parameters.items()
        if given.kind not in (given.VAR_POSITIONAL, given.VAR_KEYWORD)
    }
    return create_model(maker.__name__, __base__=Settings, **fields)
