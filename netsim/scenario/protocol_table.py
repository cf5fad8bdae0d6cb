"""Turns a scenario's `protocol`, which is a table, a class or an object, into a Protocol."""

from __future__ import annotations

from typing import Any

from netsim.core.agent import Agent
from netsim.core.errors import InputError
from netsim.core.settings import SettingError, under
from netsim.run.protocol import JustAgents, Protocol
from netsim.scenario.from_toml import Tables, as_table
from netsim.scenario.registry import protocol_class


def read_protocol(tables: Tables, given: Any) -> Protocol:
    if given is None:
        return JustAgents.model_construct()
    if isinstance(given, Protocol):
        return tables.with_paths(given)
    if callable(given) and not isinstance(given, type):
        return JustAgents.model_construct(make=given)
    table = {"name": given} if isinstance(given, type) else as_table(given)
    with under("name"):
        if not isinstance(cls := table.pop("name", None), str | type):
            raise InputError('this is required, as in name = "average" or name = "my_file.py:MyProtocol"')
        if isinstance(cls, str):
            cls = tables.user_class(cls, "name") if ".py" in cls else protocol_class(cls)
        if not issubclass(cls, Protocol | Agent):
            raise InputError(f"{cls.__name__} must be a subclass of netsim.Protocol or netsim.Agent")
    if issubclass(cls, Protocol):
        return tables.settings(cls, table)
    for key in table:
        raise SettingError(
            (key,), f"{cls.__name__} is an Agent, which has no settings. Write a netsim.Protocol"
        )
    return JustAgents.model_construct(make=cls)
