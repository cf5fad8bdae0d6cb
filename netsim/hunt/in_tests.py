"""The hunt of one pytest test, in pytest's own process."""

from __future__ import annotations

import math
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from _pytest.runner import runtestprotocol

from netsim.aio.pytest_plugin import SeededRun
from netsim.core.errors import InputError, NetsimError
from netsim.core.settings import Settings, under
from netsim.core.units import Seconds
from netsim.hunt.drawing import Range, Swarm
from netsim.hunt.judge import at_most
from netsim.hunt.results import told
from netsim.hunt.search import LEAST_CPU_SECONDS, Keep, Search, hang_after
from netsim.hunt.settings import HuntSettings
from netsim.hunt.trial import Outcome, Trial, Trials, written
from netsim.hunt.verdicts import of_error, overlooked
from netsim.network.clocks import Clocks
from netsim.scenario.from_toml import Tables
from netsim.scenario.plain import toml

DEFAULT_RUNS = 200


class _Written(Settings):
    """What `--netsim-faults` takes."""

    fault: list[Any] = []  # noqa: RUF012 (pydantic copies defaults)
    clocks: dict[str, Any] | None = None
    ends_by: Seconds | None = None


def _settings(given: Any) -> HuntSettings:
    table = given if isinstance(given, Mapping) else {} if given is True else {"runs": given}
    with under("hunt"):
        for key in sorted(table.keys() & {"metric", "limit"}):
            raise InputError(f"a test has no {key}; assert what it should come to")
        return HuntSettings.model_validate({"runs": DEFAULT_RUNS, **table})


class HuntInTest:
    def __init__(self, item: Any, run: SeededRun) -> None:
        self._item, self._run = item, run
        self._outcome = Outcome("unjudged")
        self._ends_by, self._cpu_seconds = math.inf, 0.0
        self.refusal = self.told = ""
        self.has_found = self.has_failed_again = False

    def begin(self, faults: str | None) -> None:
        try:
            if "simulation" in self._run.mark.kwargs:
                raise InputError("a hunt needs the network in the mark, and not `simulation=`")
            if faults is None:
                self._hunt(_settings(self._run.mark.kwargs["hunt"]))
            else:
                with under("--netsim-faults"):
                    self._read(faults)
        except NetsimError as error:
            self._run.forget_faults()
            self.refusal = str(error)

    def _read(self, faults: str) -> None:
        try:
            table = tomllib.loads(f"given = {faults}")["given"]
        except tomllib.TOMLDecodeError:
            table = None
        if not isinstance(table, dict):
            raise InputError("should be a TOML table in braces, as a hunt prints it")
        tables, run = Tables(Path(), {}), self._run
        given = tables.settings(_Written, table)
        run.faults = [tables.fault(each, run.network().topology) for each in given.fault]
        run.clocks = tables.call(Clocks, given.clocks) if given.clocks else None
        run.ends_by, run.options = given.ends_by or math.inf, [f"--netsim-faults={faults}"]

    def _hunt(self, settings: HuntSettings) -> None:
        search, run, first_seed = Search(self._run_trials), self._run, self._run.seed
        calm = search.once(Trial(first_seed, None))
        if calm.kind != "passed":
            # The test's own run tells why. Should that pass, it must not seem to have survived a hunt.
            if calm.has_failed or calm.place:
                self.told, self.has_found = f"No hunt was made: with no faults, {calm.text}", True
            return
        allowed = Range(settings, network := run.network(), calm)
        self._ends_by = hang_after(max(calm.time, allowed.end))
        self._cpu_seconds = settings.give_up_after or LEAST_CPU_SECONDS
        search.run(Swarm(allowed, first_seed, None, may_shorten=False), settings.runs)
        if search.best is None:
            run.forget_faults()
            self.told = f"nothing found. {' '.join(str(search.coverage).splitlines())}"
            return
        trial, outcome = search.best.trial, search.best.outcome
        table = {"fault": [each.table() for each in trial.timed()]} | {
            "clocks": trial.clocks_table(network.topology.names),
            "ends_by": written(self._ends_by) if outcome.kind == "hang" else None,
        }
        self._prepare(trial)
        run.options = [f"--netsim-faults={toml({key: value for key, value in table.items() if value})}"]
        self.told, self.has_found = told(outcome.kind, outcome.text, trial), True
        if outcome.kind == "endless":
            # To run it again would hang the session.
            raise InputError(f"{self.told}\nTo repeat it, add --netsim-seed={trial.seed} '{run.options[0]}'")

    def _prepare(self, trial: Trial) -> None:
        run = self._run
        run.seed, run.clocks, run.ends_by = trial.seed, trial.clocks(), self._ends_by
        run.faults = [each.fault() for each in trial.timed()]

    def _run_trials(self, trials: Trials, count: int, keep: Keep, like: Outcome | None) -> None:
        item, plugins = self._item, self._item.config.pluginmanager
        # With --pdb, only the last run should stop.
        debugger = plugins.unregister(name="pdbinvoke") if plugins.has_plugin("pdbinvoke") else None
        try:
            for number in range(count):
                self._prepare(trials(number))
                self._outcome = Outcome("passed")
                with at_most(self._cpu_seconds, lambda: self._run.sim):
                    # As if the next test were a sibling, so that wider fixtures stay.
                    runtestprotocol(item, log=False, nextitem=item.parent)
                item._report_sections.clear()
                item.user_properties.clear()
                if vars(item).pop("_instance", None) is not None:
                    # A method gets a new instance of its class.
                    item._obj = None
                if not keep(number, self._outcome):
                    break
        finally:
            if debugger is not None:
                plugins.register(debugger, "pdbinvoke")

    def witness(self, call: Any) -> None:
        """Is shown each phase of each run of the test."""
        sim = self._run.sim
        self.has_failed_again |= self.has_found and call.excinfo is not None
        if self._outcome.kind != "passed":
            return
        if call.excinfo is None:
            if sim is not None and call.when == "call":
                result = sim.result()
                self._outcome = Outcome("passed", sim.now, "", "", result.messages.sent, result.mean_delay)
                self._outcome = replace(self._outcome, overlooked=overlooked(sim))
        elif call.excinfo.typename in ("Skipped", "XFailed"):
            self._outcome = Outcome("unjudged", text=str(call.excinfo.value))
        else:
            if sim is not None:
                sim.failure(call.excinfo.value)
            outcome = of_error(call.excinfo.value, sim)
            self._outcome = replace(outcome, time=outcome.time or self._outcome.time)
