"""Keeps a pool busy with the runs that are missing, and hands each over as soon as it ends."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from netsim.core.errors import NetsimError, SimulationError
from netsim.study.measuring import Run
from netsim.study.pools import Pool
from netsim.study.worker import Task, run_batch

# A run is blamed for a death only when it was the only one under way, this many times.
_DEATHS_ALONE = 2


@dataclass
class Batch:
    task: Task
    replications: list[int]
    with_files: bool = False
    deaths: int = 0


def _program_of(batch: Batch) -> str:
    """Points whose protocols differ in numbers alone are likely to run the same compiled program."""
    protocol = batch.task.data.get("protocol", {})
    return repr([item for item in protocol.items() if isinstance(item[1], str | bool)])


def _with_scouts(batches: Sequence[Batch], sort_of: Callable[[Batch], object]) -> deque[Batch]:
    """The same runs, with one of each sort first."""
    firsts = list({sort_of(batch): batch for batch in reversed(batches)}.values())[::-1]
    scouts = [replace(batch, replications=[batch.replications.pop(0)]) for batch in firsts]
    return deque(scouts + [batch for batch in batches if batch.replications])


class Dispatcher:
    def __init__(
        self,
        pool: Pool,
        batches: list[Batch],
        contents: dict[Path | str, bytes],
        save: Callable[[Task, list[Run]], None],
    ) -> None:
        self._pool, self._contents, self._save = pool, contents, save
        # So that workers compile side by side, and not in turn.
        self._waiting = _with_scouts(batches, _program_of)
        self._runs_left: Counter[str] = Counter()
        for batch in self._waiting:
            self._runs_left[_program_of(batch)] += len(batch.replications)
        self._suspects: deque[Batch] = deque()
        self._under_way: dict[Future[list[Run] | None], Batch] = {}
        self._size = 1
        self._is_stopped = False

    def run(self) -> None:
        while (self._waiting or self._suspects or self._under_way) and not self._is_stopped:
            with self._pool_errors():
                self._fill()
            done, _ = wait(self._under_way, return_when=FIRST_COMPLETED)
            survived = [self._collect(future) for future in done]
            if not all(survived):
                # One death may take a whole pool with it; what ended before that is still good.
                while self._under_way:
                    for future in wait(self._under_way, return_when=FIRST_COMPLETED).done:
                        self._collect(future)
                self._pool.recover()

    def stop(self) -> None:
        """Start no more runs, and wait for none. Each worker soon ends the batch that it has."""
        self._is_stopped = True

    def sample_first(self) -> None:
        """Have one run of each batch that is waiting made before the rest."""
        self._waiting = _with_scouts(self._waiting, id)

    @contextmanager
    def _pool_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, (NetsimError, self._pool.death)):
                raise
            raise SimulationError(
                f"the workers could not go on: {error!r}. Finished runs are kept; run this again to resume"
            ) from error

    def _fill(self) -> None:
        if self._suspects:
            if not self._under_way:
                self._submit(self._suspects.popleft())
            return
        workers = self._pool.workers()
        while self._waiting and len(self._under_way) < 2 * workers:
            batch = self._waiting[0]
            # The last point is shared out, so that no worker idles while another has a long list.
            share = len(batch.replications) // (workers if len(self._waiting) == 1 else 1)
            size = max(1, min(self._size, share))
            self._submit(replace(batch, replications=batch.replications[:size]))
            del batch.replications[:size]
            if not batch.replications:
                self._waiting.popleft()

    def _submit(self, batch: Batch) -> None:
        needed: list[Path | str] = [batch.task.parcel, *(path for path, _ in batch.task.files.values())]
        files = {name: self._contents[name] for name in needed}
        runs_ahead = self._runs_left[_program_of(batch)] / max(self._pool.workers(), 1)
        arguments = batch.task, batch.replications, files if batch.with_files else None, runs_ahead
        try:
            future = self._pool.executor.submit(run_batch, *arguments)
        except self._pool.death as error:
            future = Future()
            future.set_exception(error)
        self._under_way[future] = batch

    def _collect(self, future: Future[list[Run] | None]) -> bool:
        """Save what a batch finished and queue the rest of it. False if its worker died."""
        batch = self._under_way.pop(future)
        try:
            with self._pool_errors():
                runs = future.result()
        except self._pool.death:
            self._suspect(batch)
            return False
        if runs is None:
            queue = self._suspects if batch.deaths else self._waiting
            queue.appendleft(replace(batch, with_files=True))
            return True
        self._save(batch.task, runs)
        self._runs_left[_program_of(batch)] -= len(runs)
        if rest := batch.replications[len(runs) :]:
            self._waiting.appendleft(Batch(batch.task, rest))
        self._size = len(runs) if rest else max(self._size, 2 * len(runs))
        return True

    def _suspect(self, batch: Batch) -> None:
        if batch.deaths == _DEATHS_ALONE:
            reason = "its worker died each time, as from a crash or from running out of memory"
            self._save(batch.task, [Run(batch.replications[0], "lost", reason)])
        else:
            deaths = batch.deaths + 1
            self._suspects.extend(replace(batch, replications=[k], deaths=deaths) for k in batch.replications)
