"""The part of the loop that makes tasks and futures, and looks after their errors."""

from __future__ import annotations

import asyncio
import sys
import weakref
from contextvars import Context
from functools import partial
from typing import Any

from netsim.aio.executor import call_at_once
from netsim.aio.sockets.loop import SocketLoop
from netsim.aio.tasks import LIFE, Future, Life, Roll, Task, is_fatal
from netsim.core.notebook import NODE, Notebook
from netsim.core.time import Clock

_SLEEP = asyncio.sleep.__code__
_READ = asyncio.StreamReader._wait_for_data.__code__  # type: ignore[attr-defined]


class TaskLoop(SocketLoop):
    def __init__(self, clock: Clock, notebook: Notebook) -> None:
        super().__init__(clock)
        self.roll, self._notebook = Roll(), notebook
        self._generators: weakref.WeakKeyDictionary[Any, Life | None] = weakref.WeakKeyDictionary()

    def set_debug(self, enabled: bool) -> None:
        super().set_debug(enabled)
        # Each new future asks, and this spares it a call into Python.
        self.get_debug = bool(enabled).__bool__  # type: ignore[method-assign]

    def create_future(self) -> asyncio.Future[Any]:
        # Tasks wait faster on a plain Future, and those that `sleep` and a stream make are never hashed.
        caller = sys._getframe(1).f_code
        return asyncio.Future(loop=self) if caller is _SLEEP or caller is _READ else Future(loop=self)

    def create_task(self, coro: Any, *, name: Any = None, context: Any = None, **options: Any) -> Any:
        self.roll.created += 1
        name = f"Task-{self.roll.created}" if name is None else name
        if self.get_task_factory() is None:
            task: Any = Task(coro, loop=self, name=name, context=context, **options)
        else:
            task = super().create_task(coro, name=name, context=context, **options)
            node = NODE.get() if context is None else context.get(NODE)
            task.add_done_callback(partial(self._witness, node), context=Context())
        self.roll.add(task, LIFE.get() if context is None else context.get(LIFE))
        return task

    def _witness(self, node: int | None, task: Any) -> None:
        """Whoever awaits this task, however late, its error was raised here and now."""
        if (error := task._exception) is not None:
            task.scene = self._notebook.witness(error, node, may_wait=is_fatal(error))

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        return call_at_once(self, self.roll, partial(func, *args))

    def set_default_executor(self, executor: Any) -> None:
        """No executor is ever used."""

    def default_exception_handler(self, context: dict[str, Any]) -> None:
        error = context.get("exception")
        callback = getattr(context.get("handle"), "_callback", None)
        if (
            isinstance(error, asyncio.CancelledError)
            and getattr(callback, "__module__", "") == "asyncio.streams"
        ):
            # Some releases of Python ask a server's cancelled handler for its exception.
            return
        # The roll looks after the errors of tasks and futures.
        if error is not None and not context.keys() & {"future", "task"}:
            if is_fatal(error):
                return self.fail(error)
            self.roll.count_lost(error)
        super().default_exception_handler(context)

    def _asyncgen_firstiter_hook(self, generator: Any) -> None:
        self._generators[generator] = LIFE.get()

    async def shutdown_asyncgens(self) -> None:
        """Close the unfinished generators, but for the agents', in order of first use."""
        for generator in [each for each, life in self._generators.items() if life is None]:
            del self._generators[generator]
            await asyncio.wait([self.create_task(generator.aclose())])
