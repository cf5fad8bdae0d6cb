"""Runs a study: plan, run what is missing, look at the results, and plan on until nothing is."""

from __future__ import annotations

import logging
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from netsim.core.settings import under
from netsim.run.failure import Failure
from netsim.scenario import Scenario, load
from netsim.scenario.overrides import apply, check_used
from netsim.scenario.plain import plain
from netsim.study import pools, tuning
from netsim.study.commands import run_again
from netsim.study.csv_files import write_tables
from netsim.study.evidence import Evidence
from netsim.study.execute import Batch, Dispatcher
from netsim.study.failures import failure_in
from netsim.study.findings import failed_runs
from netsim.study.manifest import Manifest, claim
from netsim.study.measuring import Run
from netsim.study.metric_names import MetricNames
from netsim.study.objects.catalogue import Catalogue
from netsim.study.outcomes import outcomes_of
from netsim.study.plan import Plan, Point
from netsim.study.questions import question_of
from netsim.study.questions.question import Question
from netsim.study.results import Study
from netsim.study.store import Store, locked
from netsim.study.worker import Task

Progress = Callable[[int, int], None]


class _TemporaryFolder:
    """Goes when nothing refers to it, without the warning that a TemporaryDirectory gives then."""

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp(prefix="netsim-study-")
        weakref.finalize(self, shutil.rmtree, self.name, ignore_errors=True)


def run(
    scenario: str | Path | Mapping[str, Any] | Scenario,
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Study:
    """Run a study, or the part of it that the folder `out` lacks, and write its tables there.

    `scenario` is the path of a file or a script, a shipped name, a Scenario, or a dict, which may hold
    protocols, graphs, models, arrays and a `script`. `overrides` are by dotted key. With no `out`, the folder
    is temporary. `progress` is called with the runs that have ended in this call and the number known to be
    needed. `netsim.report.write(out)` adds the report.
    """
    pools.check_choice(workers, scheduler)
    catalogue = Catalogue()
    overrides = plain(overrides or {}, catalogue.add)
    check_used(overrides, "study")
    plan = Plan(loaded(scenario, overrides, catalogue), overrides, catalogue)
    with plan.scenario.errors(), under("study"):
        question = question_of(plan.settings)
    question.begin(plan)
    asked = {"source": str(scenario) if isinstance(scenario, str | Path) else None, "overrides": overrides}
    temporary = _TemporaryFolder() if out is None else None
    folder = Path(temporary.name if temporary else str(out)).expanduser()
    with locked(folder):
        old, manifest = claim(folder, plan, asked), Manifest(folder, plan, asked)
        with Store.open(folder, writing=True) as store, ExitStack() as stack:
            if old is not None:
                manifest.carry_on(old, store)

            def start_pool(runs: int) -> pools.Pool:
                pool = pools.DaskPool(scheduler) if scheduler else pools.LocalPool(workers, runs)
                return stack.enter_context(closing(pool))

            (session := _Session(plan, question, store, manifest, start_pool, progress)).run()
            failed = session.first_failure()
        study = Study(folder, temporary)
        write_tables(study)
    if failed is not None:
        settings, failure = failed
        study.failure = replace(failure, command=run_again(study.manifest, settings, failure.replication))
    if study.failed:
        logging.getLogger("netsim").warning(
            "%s", "\n".join([*failed_runs(study), str(study.failure or "")]).rstrip()
        )
    return study


def loaded(source: Any, overrides: dict[str, Any], catalogue: Catalogue) -> Scenario:
    """A scenario of plain values, whose objects are in the catalogue."""
    if isinstance(source, Scenario):
        with source.errors():
            data = apply(plain(source.data, catalogue.add), overrides)
        return Scenario(data, source.base, source.name, source.files, catalogue.copies())
    if isinstance(source, Mapping):
        source = plain(source, catalogue.add)
    return load(source, overrides, objects=catalogue.copies())


class _Session:
    def __init__(
        self,
        plan: Plan,
        question: Question,
        store: Store,
        manifest: Manifest,
        start_pool: Callable[[int], pools.Pool],
        progress: Progress | None,
    ) -> None:
        self._plan, self._store, self._manifest, self._start_pool = plan, store, manifest, start_pool
        self._question = question
        self._has_rounds = question.refines or plan.settings.precision is not None or bool(plan.trials)
        self._progress = progress or (lambda done, needed: None)
        self._pool: pools.Pool | None = None
        self._tried: dict[str, int] = {}
        self._done = self._needed = 0
        self._names = MetricNames(plan)

    def run(self) -> None:
        while True:
            batches = self._missing()
            self._manifest.check(adds_runs=bool(batches))
            if batches:
                self._manifest.save(finished=False)
                self._execute(batches)
            self._names.insist()
            if not self._watch_main_metric() and not self._plan_more():
                break
        self._manifest.warn_if_stale()
        self._manifest.save(finished=True)

    def first_failure(self) -> tuple[dict[str, Any], Failure] | None:
        """The settings of the first run that raised, and why it did. A lost run is not risked again."""
        for point in self._question.points(self._plan.points):
            runs = self._store.runs(point.key, point.replications)
            failed = {run.replication for run in runs if run.status == "failed"}
            if failed and (raised := failed & self._store.finished(point.key)):
                self._pool = self._pool or self._start_pool(1)
                task = self._plan.tasks[point.key]
                failure = failure_in(self._pool, task, self._plan.contents, min(raised))
                return None if failure is None else (point.settings, failure)
        return None

    def _missing(self) -> list[Batch]:
        batches = []
        for point in self._plan.running:
            if (start := self._tried.get(point.key, 0)) < point.replications:
                self._tried[point.key], task = point.replications, self._plan.tasks[point.key]
                finished = self._store.finished(point.key, task.watch)
                self._names.learn(point.key, self._store.runs(point.key, point.replications))
                self._plan.places.use(task.imported_by(self._store.runs(point.key, point.replications)))
                if wanted := [k for k in range(start, point.replications) if k not in finished]:
                    batches.append(Batch(task, wanted))
        return batches

    def _execute(self, batches: list[Batch]) -> None:
        self._needed += sum(len(batch.replications) for batch in batches)
        self._progress(self._done, self._needed)
        self._pool = self._pool or self._start_pool(pools.MAX_WORKERS if self._has_rounds else self._needed)
        self._dispatcher = Dispatcher(self._pool, batches, self._plan.contents, self._save)
        self._has_sampled = False
        self._dispatcher.run()

    def _save(self, task: Task, runs: list[Run]) -> None:
        self._store.add(task.key, runs)
        if self._plan.places.use(task.imported_by(runs)):
            self._manifest.save(finished=False)
        self._done += len(runs)
        self._progress(self._done, self._needed)
        self._names.learn(task.key, runs)
        if self._names.doubt and not self._has_sampled:
            # A misspelt name is then refused after a run or two of each point, and not at the end.
            self._dispatcher.sample_first()
            self._has_sampled = True

    def _watch_main_metric(self) -> bool:
        """With no `metric`, each run follows its own first one, which may not be the one with the target."""
        plan, main, has_changed = self._plan, None, False
        for point in plan.running if plan.settings.target is not None and not plan.settings.metric else ():
            runs = self._store.runs(point.key, point.replications)
            names = next((list(run.metrics) for run in runs if run.metrics), [])
            main, task = main or next(iter(names), None), plan.tasks[point.key]
            if main in names[1:] and main not in task.watch:
                plan.tasks[point.key] = replace(task, watch=(*task.watch, main))
                self._tried[point.key], has_changed = 0, True
        return has_changed

    def _evidence(self, points: list[Point]) -> Evidence:
        return Evidence(self._plan.settings, outcomes_of(points, self._store, self._plan.settings))

    def _plan_more(self) -> bool:
        plan, settings = self._plan, self._plan.settings
        if not self._has_rounds:
            return False
        if not all(point.replications for point in plan.points):
            tuning.choose(plan, self._evidence(plan.running))
            return True
        study = self._evidence(plan.points)
        if self._question.refine(plan, study):
            return True
        wide = [
            each.point
            for each in study.outcomes
            if settings.precision
            and each.is_too_wide(study.metric, settings.precision)
            and each.point.replications < settings.max_replications
        ]
        for point in wide:
            # Each look at an interval is a chance to stop by luck, so there are few: one a doubling.
            point.replications = min(2 * point.replications, settings.max_replications)
        return bool(wide)
