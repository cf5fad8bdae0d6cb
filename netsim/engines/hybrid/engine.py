"""Drives the compiled kernel with stand-ins for the agents. Their state never leaves Python's objects."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from netsim.compiler.inspection import is_own_class
from netsim.compiler.kinds import INT
from netsim.compiler.machine import PAYLOAD, BareMachine
from netsim.core.blocks import contextmanager
from netsim.core.context import NOBODY, Context
from netsim.core.errors import CompileError
from netsim.engines.compiled.driver import Driver, reach_for
from netsim.engines.compiled.handover import Store
from netsim.engines.engine import Waiting
from netsim.engines.hybrid.context import TimersByNet, classes_for
from netsim.engines.hybrid.stand_ins import ENTRIES, Abandoned, Cast, ParcelQueue, PythonTags, stand_in_for
from netsim.kernel.kernel import GATHER, Kernel
from netsim.network.layers import NOTHING, models_in

_release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("Py_DecRef", ctypes.pythonapi))


def _object_at(address: int) -> Any:
    return ctypes.cast(address, ctypes.py_object).value


@contextmanager
def _standing_in(kernel: Kernel, called: list[list[Any]]) -> Iterator[None]:
    """While the kernel is laid out, it has stand-ins for all that must stay Python."""
    cast, post, timers = Cast(kernel, called), kernel.post, kernel.timers
    changes: list[tuple[Any, str, Any]] = [
        (kernel, "agents", [cast] * kernel.count),
        (kernel, "usher", None),
        (kernel, "world", None if kernel.world is None else cast),
    ]
    changes += [(timers, "__class__", PythonTags), (timers, "tags", list(map(id, timers.tags)))]
    changes.append((timers, "ringing_tag", 0))
    if kernel.crashes is not None and not is_own_class(type(kernel.crashes)):
        raise CompileError("a subclass of Crashes cannot run on the hybrid engine.")
    for role in NOTHING:
        if not all(is_own_class(type(each)) for each in models_in(getattr(post, role))):
            changes.append((post, role, stand_in_for(role, getattr(post, role))))
    with ExitStack() as undo:
        for holder, name, value in changes:
            undo.callback(setattr, holder, name, getattr(holder, name))
            setattr(holder, name, value)
        yield


class HybridEngine(Driver):
    name = "hybrid"
    _is_calling = False

    def __init__(self, kernel: Kernel, waiting: Waiting) -> None:
        super().__init__(kernel, waiting)
        self._called: list[list[Any]] = [[]]

    def _choose_callees(self) -> None:
        kernel = self.kernel
        self._called[0] = kernel.agents if kernel.usher is None else kernel.usher.for_each_agent

    def _load(self) -> BareMachine:
        kernel, (messages, timers) = self.kernel, self._held
        self._store = store = Store(queue := ParcelQueue(kernel, partial(self.glimpse, kernel)))
        kernel.use(store.queue)
        self._choose_callees()
        with _standing_in(kernel, self._called):
            reach = reach_for(kernel, ENTRIES)
            machine = BareMachine(kernel, reach, {PAYLOAD: INT}, "the network", self.may_compile)
        store.adopt(machine, Waiting([each._replace(payload=id(each.payload)) for each in messages], timers))
        self._reading, kernel.net.__class__, self._retire = classes_for(kernel, machine, queue.live)
        kernel.post.outbox, kernel.net._timers = kernel.net, TimersByNet(kernel.net)
        return machine

    def _call(self, machine: BareMachine, command: int, first: int, second: int = 0) -> int:
        kernel, self._is_calling = self.kernel, True
        try:
            with suppress(Abandoned):
                return machine(command, first, second)
            return 0
        finally:
            self._is_calling = False
            if self._machine is None:
                self._unload(machine)
                kernel.net._id = kernel.net._arc = kernel.timers.ringing = NOBODY

    def rest(self) -> None:
        """A handler may ask for this, through a fault's verb. The compiled loop then ends when it can."""
        if (machine := self._machine) is None:
            return
        kernel, queue, self._machine = self.kernel, self._store.queue, None
        self._retire()
        kernel.net._timers = kernel.timers
        machine.mirror.write_back()
        messages, timers = self._store.waiting()
        self._held = Waiting([each._replace(payload=_object_at(each.payload)) for each in messages], timers)
        for each in messages:
            _release(each.payload)
        kernel.use(self)
        if not self._is_calling:
            return self._unload(machine)
        kernel.net.__class__ = self._reading
        if kernel.timers.ringing != NOBODY:
            kernel.timers.ringing_tag = _object_at(kernel.timers.ringing_tag)
        machine.mirror.number(queue, "is_abandoned").value, machine.mirror.number(queue, "budget").value = (
            1,
            0,
        )

    def _unload(self, machine: BareMachine) -> None:
        net = self.kernel.net
        turn, net.__class__ = (net._id, net._arc, net._sent_slot), Context
        machine.unload()
        net._id, net._arc, net._sent_slot = turn
        del self._store, self._reading, self._retire

    def waiting(self) -> Waiting:
        self.rest()
        return self._held

    def refresh(self, only: Any = None) -> None:
        if self._machine is not None and only is self.kernel.post:
            self._machine.mirror.write_back()

    def obey(self, command: int, target: int) -> None:
        if command == GATHER:
            self.kernel.obey(command, target)
        else:
            super().obey(command, target)
            # A handler's pause holds for the rest of the slot boundary too.
            self._choose_callees()
