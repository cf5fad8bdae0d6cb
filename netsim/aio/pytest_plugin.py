"""Runs `async def` tests that are marked `netsim` in simulated time, once for each of several seeds.

pytest loads this in every run, of any project and with any version of pytest. So it uses the oldest form of
hooks, adds no fixture until it meets a marked test, and imports the simulator only when one starts.
"""

from __future__ import annotations

import copy
import inspect
import math
import os
import shlex
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    import asyncio

    from netsim.network.clocks import Clocks
    from netsim.network.faults import Fault
    from netsim.network.network import Network
    from netsim.run.simulation import Simulation

pytest_plugins = ["netsim.hunt.pytest_plugin"]

DEFAULT_SEEDS = 10
# The fixture on which pytest-asyncio runs a test and its function-scoped fixtures. A marked test gets a
# parameter of this name in its place. (Its hook for loop factories would replace the session's loop too.)
_RUNNER = "_function_scoped_runner"


class SeededRun:
    """Acts as the `asyncio.Runner` of a test, for one seed. The cases of a parametrized test share it."""

    def __init__(self, mark: pytest.Mark, seed: int) -> None:
        self.mark, self.own_seed = mark, seed
        self.forget_faults()
        self.sim: Simulation | None = None
        self._runner: asyncio.Runner | None = None

    def forget_faults(self) -> None:
        """A hunt sets these for each of its trials, and `options` are those that repeat one."""
        self.seed, self.ends_by = self.own_seed, math.inf
        self.faults: list[Fault] = []
        self.clocks: Clocks | None = None
        self.options: list[str] = []

    @property
    def runner(self) -> asyncio.Runner:
        import asyncio

        from netsim.aio.loop import SimulatedLoop

        if self._runner is None:
            self.sim = sim = self._simulation()
            self._runner = asyncio.Runner(loop_factory=lambda: SimulatedLoop.of(sim))
        return self._runner

    def get_loop(self) -> asyncio.AbstractEventLoop:
        return self.runner.get_loop()

    def run(self, coroutine: Any, **options: Any) -> Any:
        return self.runner.run(coroutine, **options)

    def close(self) -> None:
        runner, self._runner, self.sim = self._runner, None, None
        if runner is not None:
            runner.close()

    def network(self) -> Network:
        from netsim.aio.running import default_network
        from netsim.network.network import Network

        given = self.mark.args[0] if self.mark.args else self.mark.kwargs.get("network")
        network = (
            default_network() if given is None else given if isinstance(given, Network) else Network(given)
        )
        if self.clocks is not None:
            (network := copy.copy(network)).clocks = self.clocks
        return network

    def _simulation(self) -> Simulation:
        from netsim.run.simulation import Simulation

        args = self.mark.args
        options = {name: value for name, value in self.mark.kwargs.items() if name not in ("seeds", "hunt")}
        if make := options.pop("simulation", None):
            if args or options:
                pytest.fail("mark.netsim takes simulation= or a network with options, not both", False)
            return make(self.seed)
        if "seed" in options:
            pytest.fail(f"mark.netsim takes seeds=[{options['seed']}], not seed=", False)
        options.pop("network", None)
        options["faults"] = [*options.get("faults", ()), *self.faults]
        sim = Simulation(self.network(), *args[1:], seed=self.seed, **options)
        sim.ends_by = self.ends_by
        return sim


class _Fixtures:
    @pytest.fixture
    def sim(self, request: pytest.FixtureRequest) -> Simulation:
        """The Simulation in whose time a test marked `netsim` runs."""
        if run_of(request.node) is None:
            pytest.fail("netsim's sim fixture is for `async def` tests marked @pytest.mark.netsim", False)
        run = request.getfixturevalue(_RUNNER)
        run.get_loop()
        return run.sim


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("netsim")
    group.addoption("--netsim-seeds", type=int, metavar="N", help="run netsim tests with the seeds 0 to N-1")
    group.addoption("--netsim-seed", type=int, metavar="SEED", help="run netsim tests with this seed alone")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "netsim(network, protocol, seeds=10, hunt=False, **options): run an async test in simulated time",
    )
    if None not in (config.getoption("netsim_seed"), config.getoption("netsim_seeds")):
        raise pytest.UsageError("give --netsim-seed or --netsim-seeds, not both")


def _seeds(config: pytest.Config, mark: pytest.Mark) -> list[int]:
    if (only := config.getoption("netsim_seed")) is not None:
        given = [only]
    elif (given := config.getoption("netsim_seeds")) is None:
        given = mark.kwargs.get("seeds", 1 if mark.kwargs.get("hunt") else DEFAULT_SEEDS)
    seeds = range(given) if isinstance(given, int) else given
    if not (
        isinstance(seeds, list | tuple | range) and seeds and all(type(s) is int and s >= 0 for s in seeds)
    ):
        pytest.fail(f"netsim's seeds are a count above 0, or a list of whole numbers, not {given!r}", False)
    return list(seeds)


def _mark_of(node: Any) -> pytest.Mark | None:
    """The netsim mark of an async test. A mark on a module or a class leaves its other tests alone."""
    mark = node.get_closest_marker("netsim") if isinstance(node, pytest.Function) else None
    return mark if mark is not None and inspect.iscoroutinefunction(node.obj) else None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if (mark := _mark_of(metafunc.definition)) is None:
        return
    plugins = metafunc.config.pluginmanager
    if not any(_RUNNER in getattr(plugin, "__dict__", ()) for plugin in plugins.get_plugins()):
        pytest.fail("mark.netsim needs pytest-asyncio: pip install 'pytest-asyncio>=1.4,<2'", False)
    if not plugins.has_plugin("netsim-fixtures"):
        plugins.register(_Fixtures(), "netsim-fixtures")
    seeds = _seeds(metafunc.config, mark)
    ids: list[Any] = [f"seed{seed}" for seed in seeds] if len(seeds) > 1 else [pytest.HIDDEN_PARAM]
    metafunc.fixturenames.append(_RUNNER)
    metafunc.parametrize(_RUNNER, [SeededRun(mark, seed) for seed in seeds], ids=ids)


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_pycollect_makeitem() -> Generator[None, Any, None]:
    outcome = yield
    made: Any = None if outcome.excinfo else outcome.get_result()
    for node in made if isinstance(made, list) else [made]:
        if _mark_of(node) is not None:
            node.add_marker(pytest.mark.asyncio(loop_scope="function"), append=False)


def run_of(item: Any) -> SeededRun | None:
    run = item.callspec.params.get(_RUNNER) if hasattr(item, "callspec") else None
    return run if isinstance(run, SeededRun) else None


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(request: Any) -> None:
    if request.fixturename == _RUNNER and (run := run_of(request.node)) is not None:
        request.addfinalizer(run.close)


def _command(item: pytest.Item, run: SeededRun) -> str:
    """With one seed, a test has none in its name."""
    name, bracket, cases = str(item.nodeid).partition("::")[2].partition("[")
    parts = cases.removesuffix("]").split("-")
    if (own := f"seed{run.own_seed}") in parts:
        parts.remove(own)
    name += f"[{'-'.join(parts)}]" if bracket and parts else ""
    return shlex.join(
        ["pytest", f"{os.path.relpath(item.path)}::{name}", f"--netsim-seed={run.seed}", *run.options]
    )


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: Any) -> Generator[None, Any, None]:
    run, failure = run_of(item), None
    if run is not None and run.sim is not None and call.excinfo is not None:
        failure = run.sim.failure(call.excinfo.value)
        # It gets a section of its own.
        failure.remove_note_from(call.excinfo.value)
    outcome = yield
    if run is not None and (report := outcome.get_result()).failed:
        headline = f"Failed with seed {run.seed}." if failure is None else failure.headline
        hint = "" if run.options else f" To repeat it, add --netsim-seed={run.seed}"
        lines = [headline + hint, failure.story if failure else ""]
        text = "\n".join(filter(None, [*lines, _command(item, run)]))
        if hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("netsim", text)
        else:
            report.sections.append(("netsim", text))
