"""Hunts in a scenario or a script, on the workers that studies use."""

from __future__ import annotations

import time
import tomllib
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError, SimulationError
from netsim.core.settings import SettingError, under
from netsim.core.time import format_seconds
from netsim.hunt import folder
from netsim.hunt.drawing import Range, Swarm
from netsim.hunt.judge import Judge, Rules, replay
from netsim.hunt.results import Finding, Hunt
from netsim.hunt.search import LEAST_CPU_SECONDS, Keep, Progress, Search, hang_after
from netsim.hunt.settings import HuntSettings
from netsim.hunt.trial import Outcome, Trial, Trials
from netsim.run.failure import Failure
from netsim.run.recorder import recovery_metric
from netsim.scenario import Scenario
from netsim.scenario.overrides import check_used, stands_for_object
from netsim.scenario.plain import as_toml, plain
from netsim.scenario.replay import replay_command
from netsim.study import pools
from netsim.study.execute import Batch, Dispatcher
from netsim.study.failures import on_a_worker
from netsim.study.measuring import Run
from netsim.study.objects.catalogue import Catalogue
from netsim.study.plan import Plan
from netsim.study.runner import loaded
from netsim.study.store import locked
from netsim.study.worker import Task

# A run may have to compile, and may be run on to 16 times its length.
_CPU_FACTOR = 50


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a hunt. `hunt` has the best so far, which has been written."""

    def __init__(self, hunt: Hunt) -> None:
        super().__init__()
        self.hunt = hunt


def run(
    scenario: str | Path | Mapping[str, Any] | Scenario,
    out: str | Path | None = None,
    *,
    runs: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Hunt:
    """Search for faults that break a scenario or a script, and shrink them.

    `scenario` is whatever `netsim.study.run` takes. What is found is written in the folder `out`, if any.
    """
    pools.check_choice(workers, scheduler)
    catalogue = Catalogue()
    overrides = plain({**(overrides or {}), **({} if runs is None else {"hunt.runs": runs})}, catalogue.add)
    check_used(overrides, "hunt")
    source = loaded(scenario, overrides | {"study": None}, catalogue)
    if source.data.get("engine") == "compiled":
        # It cannot pause a node, and every engine gives the same run.
        source = source.with_settings({"engine": None})
    with ExitStack() as stack:
        hunter = _Hunter(source, catalogue, progress)
        if out is not None:
            folder.check_folder(out := Path(out).expanduser())
            stack.enter_context(locked(out))
        pool = pools.DaskPool(scheduler) if scheduler else pools.LocalPool(workers, pools.MAX_WORKERS)
        hunter.pool = stack.enter_context(closing(pool))
        hunter.prepare()
        try:
            hunter.search.run(hunter.swarm, hunter.settings.runs)
        except KeyboardInterrupt:
            # The workers may be deep in long runs.
            pool.recover()
            raise Interrupted(hunter.report(out, is_complete=False)) from None
        return hunter.report(out, is_complete=True)


class _Hunter:
    pool: pools.Pool
    swarm: Swarm
    _began_at: float

    def __init__(self, scenario: Scenario, catalogue: Catalogue, progress: Progress | None) -> None:
        self._scenario, self._catalogue = scenario, catalogue
        with scenario.errors():
            with under("hunt"):
                self.settings = HuntSettings.model_validate(scenario.hunt, context={"in_file": True})
            if "protocol" not in scenario.data and scenario.script is None:
                raise InputError(
                    'a hunt needs a script or a protocol, as in [protocol] with name = "average"'
                )
            if scenario.data.get("engine") == "live":
                raise InputError("a run on the live engine cannot be repeated, so it cannot be hunted in")
        self._length = None if scenario.script else scenario.duration()
        self._plan = self._planned(scenario)
        self._rules = self._first_rules()
        self.search = Search(self._run_trials, progress)

    def _planned(self, scenario: Scenario) -> Plan:
        (plan := Plan(scenario, catalogue=self._catalogue)).add({}, {})
        return plan

    def _first_rules(self) -> Rules:
        scenario, expect = self._scenario, self._scenario.expect
        metric, limit = self.settings.metric or expect.metric, self.settings.limit
        # What is expected of one metric is no limit for another.
        if limit is None and (
            metric == expect.metric or (expect.metric is None and recovery_metric([metric or ""]))
        ):
            limit = expect.at_most
        # A script ends when it likes, and asserts what should hold by then.
        if limit is None and (metric or scenario.script is None):
            limit = scenario.recovered_below
        return Rules(limit, metric, expect.ends_by, self.settings.give_up_after, runs_on=False)

    def prepare(self) -> None:
        """The run with no faults must pass, and shows how long a run takes."""
        scenario, settings, started = self._scenario, self.settings, time.perf_counter()
        with scenario.errors():
            calm = self.search.once(Trial(scenario.seed, self._length))
            if calm.kind != "passed":
                raise self._refusal(calm)
            if calm.metric is None and (settings.limit, scenario.expect.at_most) != (None, None):
                key = ("expect", "at_most") if settings.limit is None else ("hunt", "limit")
                raise SettingError(key, "a run has no error or disagreement, so name the `metric`")
            if self._length and settings.between and settings.between[1] > self._length:
                ends = format_seconds(self._length)
                raise SettingError(("hunt", "between"), f"this goes beyond the end of the run, at {ends}")
            allowed = Range(
                settings, scenario.network, calm, not stands_for_object(scenario.data.get("network"))
            )
        cpu_seconds = max(LEAST_CPU_SECONDS, _CPU_FACTOR * (time.perf_counter() - started))
        self._rules = Rules(
            self._rules.limit if calm.metric else None,
            calm.metric,
            self._rules.ends_by or hang_after(max(calm.time, allowed.end)),
            settings.give_up_after or cpu_seconds,
            blames_clocks=settings.faults is not None,
        )
        self._began_at = calm.began_at
        self.swarm = Swarm(allowed, scenario.seed, self._length, may_shorten=calm.metric is None)

    def _refusal(self, calm: Outcome) -> Exception:
        if calm.kind == "wrong answer":
            return InputError(
                f"even with no faults, {calm.text}. "
                "Make the run longer, or set [hunt] limit to what is good enough"
            )
        if calm.kind == "unjudged":
            return InputError(f"the run with no faults cannot be made: {calm.text}")
        failure = None if calm.kind == "endless" else self._replayed(self._plan)[1]
        return SimulationError(
            f"there is nothing to hunt for: the run fails with no faults.\n{failure or calm.text}"
        )

    def _run_trials(self, trials: Trials, count: int, keep: Keep, like: Outcome | None) -> None:
        needs_answer = like is None or like.kind == "wrong answer"
        judge = Judge(trials, self._rules if needs_answer else replace(self._rules, limit=None))
        # Runs are taken in order, however the workers end them, so that their number changes nothing.
        ended: dict[int, Run] = {}
        turn = 0

        def save(task: Task, runs: list[Run]) -> None:
            nonlocal turn
            ended.update((each.replication, each) for each in runs)
            while turn in ended:
                turn = turn + 1 if keep(turn, _outcome(ended.pop(turn))) else -1
            if turn < 0:
                dispatcher.stop()

        (task,) = self._plan.tasks.values()
        batch = Batch(replace(task, job=judge), list(range(count)))
        dispatcher = Dispatcher(self.pool, [batch], self._plan.contents, save)
        dispatcher.run()

    def _replayed(self, plan: Plan) -> tuple[Outcome, Failure | None]:
        (task,) = plan.tasks.values()
        run = on_a_worker(self.pool, task, plan.contents, replay, 0)
        return _outcome(run), (run.about or {}).get("failure")

    def _finding(self, trial: Trial, outcome: Outcome, command: str) -> Finding:
        source = self._scenario
        data = folder.failing_data(source, trial, outcome, self._rules)
        # What is replayed is what the file will say.
        data = tomllib.loads(as_toml(data))
        scenario = Scenario(data, source.base, folder.SCENARIO, objects=source.objects)
        if outcome.kind == "endless":
            return Finding(outcome.kind, outcome.text, trial, data, scenario, None, is_verified=False)
        again, failure = self._replayed(self._planned(scenario))
        if not (is_verified := again.is_like(outcome)):
            failure = None
        failure = failure and replace(failure, command=command)
        return Finding(outcome.kind, outcome.text, trial, data, scenario, failure, is_verified)

    def report(self, out: Path | None, is_complete: bool) -> Hunt:
        search, coverage = self.search, self.search.coverage
        hunt = Hunt(self._scenario.name, None, coverage, self._checked(), is_complete=is_complete)
        if search.best is None or search.first is None:
            if out is not None and (out / folder.SCENARIO).exists():
                hunt.notes.append(f"{out / folder.SCENARIO} is not of this hunt, and is left as it was.")
            return hunt
        has_objects = bool(self._scenario.objects)
        command = "" if out is None or has_objects else replay_command(out / folder.SCENARIO)
        hunt.finding = self._finding(search.best.trial, search.best.outcome, command)
        hunt.faults_at_first, hunt.shrinking_runs = len(search.first.faults), search.shrinking_runs
        if out is not None:
            hunt.files, hunt.notes = folder.write(hunt.finding, out, hunt.name, has_objects)
        return hunt

    def _checked(self) -> str:
        rules, allowed = self._rules, self.swarm.range
        answer = f", or if its {rules.metric} stayed above {rules.limit:g}" if rules.metric else ""
        idle = ""
        if rules.limit is not None and self._began_at <= rules.limit:
            idle = f" The {rules.metric} begins at {self._began_at:.4g}, so a run that gets nowhere passes."
        return (
            f"A run failed if it raised an error{answer or '; no metric was judged'}. Faults acted "
            f"from {format_seconds(allowed.start)} to {format_seconds(allowed.end)}.{idle}"
        )


def _outcome(run: Run) -> Outcome:
    return run.about["outcome"] if run.about else Outcome("unjudged", text=run.reason)
