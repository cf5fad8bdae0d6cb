"""Where runs go: processes on this machine, or a Dask cluster. Either is a `concurrent.futures` executor."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import time
import uuid
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any, Protocol

from netsim.core.environment import ENVIRONMENT
from netsim.core.errors import InputError, SimulationError
from netsim.study.isolation import exit_when_closed

MAX_WORKERS = 1024
# loky takes a worker that grows by 300 MB for a leaking one, and restarts it. One compile can do that.
_WORKERS_ENVIRONMENT = ENVIRONMENT | {"LOKY_MAX_MEMORY_LEAK_SIZE": "2e9"}

Death = type[Exception] | tuple[type[Exception], ...]

log = logging.getLogger("netsim")


class Pool(Protocol):
    executor: Executor
    death: Death
    """What a future raises when its worker has died."""

    def workers(self) -> int: ...

    def recover(self) -> None:
        """Be ready for more work after a death."""

    def close(self) -> None: ...


def check_choice(workers: int | None, scheduler: str | None) -> None:
    if workers is not None and scheduler is not None:
        raise InputError("give workers or a scheduler, not both: a Dask cluster has its own workers")
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= MAX_WORKERS):
        raise InputError(f"workers must be a whole number from 1 to {MAX_WORKERS}, not {workers!r}")


def _serve_while_open(lifeline: Any) -> None:
    """Prepare a worker. It ends with the study."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Workers would write over the progress bar. What matters of their log is in the notes too.
    log.addHandler(logging.NullHandler())
    exit_when_closed(lifeline)


class LocalPool:
    """loky's workers never import `__main__`, so a notebook or an unguarded script can start them."""

    death: Death = BrokenExecutor

    def __init__(self, workers: int | None, runs: int) -> None:
        import loky

        self._workers = min(workers or loky.cpu_count(), runs)
        self._lifeline = multiprocessing.Pipe(duplex=False)
        self._start()

    def _start(self) -> None:
        import loky

        self.executor = loky.ProcessPoolExecutor(
            self._workers,
            initializer=_serve_while_open,
            initargs=self._lifeline[:1],
            env=_WORKERS_ENVIRONMENT,
        )

    def workers(self) -> int:
        return self._workers

    def recover(self) -> None:
        self.executor.shutdown(kill_workers=True)
        self._start()
        if error := self.executor.submit(os.getpid).exception():
            raise SimulationError(f"the worker processes cannot start: {error}")

    def close(self) -> None:
        self.executor.shutdown(kill_workers=True)
        for end in self._lifeline:
            end.close()


def _unless_tried(token: str, call: Callable[..., Any], *arguments: Any) -> Any:
    """On a Dask worker. The mark is kept by the scheduler, and stays set only if the worker dies."""
    import distributed

    if lacking := [f"{name}={value}" for name, value in ENVIRONMENT.items() if os.getenv(name) != value]:
        raise InputError(
            f"a worker's runs could differ from those of others. Start it with {' '.join(lacking)}"
        )
    under_way = distributed.Event(token)
    try:
        if under_way.is_set():
            raise BrokenExecutor("its worker died")
        under_way.set()
        return call(*arguments)
    finally:
        under_way.clear()


class _OneTry(Executor):
    """Dask gives a call that has killed its worker to three more, unless its scheduler is set not to."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def submit(self, call: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        return self._executor.submit(_unless_tried, f"netsim-{uuid.uuid4()}", call, *arguments, **options)


class DaskPool:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("a scheduler needs Dask: install netsim with its `cluster` extra") from None
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"there is no Dask scheduler at {address}: {error}") from None
        self.death: Death = BrokenExecutor, distributed.KilledWorker
        self.executor: Executor = _OneTry(self._client.get_executor(pure=False))
        self._count, self._counted_at = len(self._client.nthreads()), time.monotonic()
        if not self._count:
            log.warning("The scheduler at %s has no workers yet; waiting for one.", address)

    def workers(self) -> int:
        if time.monotonic() > self._counted_at + 2:
            self._count, self._counted_at = len(self._client.nthreads()), time.monotonic()
        return max(self._count, 1)

    def recover(self) -> None:
        """Dask restarts its own workers."""

    def close(self) -> None:
        self._client.close()
