"""A script's `async def main(sim, **settings)`: its checked settings, a run of it, and what it returns."""

from __future__ import annotations

import inspect
import sys
import traceback
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

import numpy as np
from pydantic import AllowInfNan, create_model

from netsim.core.errors import InputError, SimulationError
from netsim.core.settings import SettingError, Settings
from netsim.core.time import format_seconds
from netsim.run.result import Result
from netsim.run.simulation import Simulation
from netsim.scenario.from_toml import Tables

NEEDS_MAIN = "a script needs a function `async def main(sim)`"
_BY_DEFAULT = {bool: bool, int: int, float: Annotated[float, AllowInfNan()], str: str}


class ScriptFailed(SimulationError, AssertionError):
    """An assertion in a script failed, or one of its waits timed out."""


def check_applies(data: Mapping[str, Any]) -> None:
    """Refuse the keys of a scenario that a script would ignore."""
    for key in sorted(data.keys() & {"slots", "duration"}):
        raise InputError(f"{key} has no effect on a script, which runs until main returns")
    if (engine := data.get("engine", "auto")) not in ("auto", "simpy"):
        raise InputError(f"a script runs on the simpy engine, not on {engine}")


def is_main(function: Any) -> bool:
    if not inspect.iscoroutinefunction(function):
        return False
    try:
        inspect.signature(function).bind_partial(None)
    except TypeError:
        return False
    return True


@dataclass
class Script:
    main: Any
    settings: dict[str, Any]

    @classmethod
    def read(cls, tables: Tables, main: Any, given: Mapping[str, Any]) -> Script:
        """The parameters after `sim` are the settings. One with no annotation has the type of its default."""
        if not is_main(main):
            raise InputError(NEEDS_MAIN)
        _, *parameters = inspect.signature(main).parameters.values()
        named = {x.name: x for x in parameters if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)}
        fields: dict[str, Any] = {
            name: (_type_of(each, main, given), ... if each.default is each.empty else each.default)
            for name, each in named.items()
        }
        checked = tables.settings(create_model("main", __base__=Settings, **fields), given)
        # A default reaches main as itself, but for a path, which is the scenario's to find.
        values = vars(checked).items()
        return cls(main, {name: x for name, x in values if name in given or isinstance(x, Path)})

    def run(self, sim: Simulation) -> tuple[Any, Result]:
        """What `main` returned, and the result once the tasks that it left have ended."""
        from netsim.aio.running import run

        try:
            return run(partial(self.main, **self.settings), sim), sim.result()
        except Exception as error:
            if (located := self._with_its_line(error, sim)) is None:
                raise
            # Its notes, and the record of the run.
            vars(located).update(vars(error))
            raise located from error

    def _with_its_line(self, error: BaseException, sim: Simulation) -> Exception | None:
        """A failed check or a bad input as one message. Any other error is best told by its traceback."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        home = _globals_of(self.main)
        frames = [each for each in traceback.walk_tb(error.__traceback__) if each[0].f_globals is home]
        if not frames or not isinstance(error, AssertionError | TimeoutError | InputError):
            return None
        (frame,) = traceback.StackSummary.extract(frames[-1:])
        # A cell has no file name that would mean anything.
        is_in_file = home.get("__name__") != "__main__"
        source = Path(frame.filename).name if is_in_file else frame.name
        place = f"{source}, line {frame.lineno}, at {format_seconds(sim.now)}"
        if isinstance(error, InputError):
            return InputError(f"{place}: {error}")
        unsaid = "the assertion failed" if isinstance(error, AssertionError) else "the wait timed out"
        return ScriptFailed(f"{place}: {str(error) or unsaid}" + f"\n    {frame.line}" * is_in_file)


def _globals_of(main: Any) -> dict[str, Any]:
    return getattr(inspect.unwrap(getattr(main, "func", main)), "__globals__", {})


def _type_of(parameter: inspect.Parameter, main: Any, given: Mapping[str, Any]) -> Any:
    name, default = parameter.name, parameter.default
    if name not in given:
        return Any
    if given[name] is None and default is not None:
        raise SettingError((name,), "None stands for the default. For no limit, use math.inf")
    if parameter.annotation is parameter.empty:
        if type(default) is int and isinstance(given[name], float) and not given[name].is_integer():
            text = f"should be a whole number, as its default is. For {given[name]}, write {name}={default}.0"
            raise SettingError((name,), f"{text} in main")
        return Path if isinstance(default, Path) else _BY_DEFAULT.get(type(default), Any)
    if given[name] is None:
        return Any
    # A notebook's function reaches a worker with only the globals that its body reads.
    known = vars(typing) | {"netsim": sys.modules["netsim"], "Path": Path} | _globals_of(main)
    try:
        holder = SimpleNamespace(__annotations__={name: parameter.annotation})
        kind = typing.get_type_hints(holder, known, include_extras=True)[name]
    except NameError as error:
        raise SettingError((name,), f"its annotation cannot be read: {error}") from None
    return _BY_DEFAULT[float] if kind is float else kind


def metrics_of(returned: Any, result: Result) -> dict[str, float]:
    """The numbers that `main` returned, and then the run's own metrics. A lone number is `returned`."""
    named = returned if isinstance(returned, Mapping) else {"returned": returned}
    numbers = {str(name): float(x) for name, x in named.items() if isinstance(x, Real | np.bool_)}
    for name in sorted(numbers.keys() & result.metrics.keys()):
        if not np.array_equal(numbers[name], result.metrics[name], equal_nan=True):
            raise InputError(f"main returns {name!r}, which is a metric of the run already. Rename it")
    return numbers | result.metrics
