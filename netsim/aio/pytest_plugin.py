"""Runs `async def` tests that are marked `netsim` in simulated time, once for each of several seeds.

pytest loads this in every run, so the simulator is imported only when a marked test starts.
"""

from __future__ import annotations

import inspect
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    import asyncio

    from netsim.run.simulation import Simulation

DEFAULT_SEEDS = 10


class _Run:
    """The loop factory that pytest-asyncio is given for one seed."""

    def __init__(self, mark: pytest.Mark, seed: int) -> None:
        self.mark, self.seed = mark, seed
        self.sim: Simulation | None = None

    def __call__(self) -> asyncio.AbstractEventLoop:
        from netsim.aio.loop import SimulatedLoop

        return SimulatedLoop.of(self.simulation())

    def simulation(self) -> Simulation:
        from netsim.aio.running import default_network
        from netsim.run.simulation import Simulation

        if self.sim is None:
            args = self.mark.args
            options = {name: value for name, value in self.mark.kwargs.items() if name != "seeds"}
            if make := options.pop("simulation", None):
                if args or options:
                    pytest.fail("mark.netsim takes simulation= or a network with options, not both", False)
                self.sim = make(self.seed)
            elif "seed" in options:
                pytest.fail(f"mark.netsim takes seeds=[{options['seed']}], not seed=", False)
            else:
                if not args:
                    options.setdefault("network", default_network())
                self.sim = Simulation(*args, seed=self.seed, **options)
        return self.sim


class _Factories:
    """Registered only while a marked test is collected: once this hook exists, it must serve every test."""

    def __init__(self, mark: pytest.Mark, seeds: list[int]) -> None:
        self._mark, self._seeds = mark, seeds

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_asyncio_loop_factories(self) -> dict[str, _Run]:
        return {f"seed{seed}": _Run(self._mark, seed) for seed in self._seeds}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("netsim")
    group.addoption("--netsim-seeds", type=int, metavar="N", help="run netsim tests with the seeds 0 to N-1")
    group.addoption("--netsim-seed", type=int, metavar="SEED", help="run netsim tests with this seed alone")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "netsim(network, protocol, seeds=10, **options): run an async test in simulated time, once per seed",
    )
    if None not in (config.getoption("netsim_seed"), config.getoption("netsim_seeds")):
        raise pytest.UsageError("give --netsim-seed or --netsim-seeds, not both")


def _seeds(config: pytest.Config, mark: pytest.Mark) -> list[int]:
    if (only := config.getoption("netsim_seed")) is not None:
        given = [only]
    elif (given := config.getoption("netsim_seeds")) is None:
        given = mark.kwargs.get("seeds", DEFAULT_SEEDS)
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


def _hand_to_pytest_asyncio(node: pytest.Item) -> None:
    node.add_marker(pytest.mark.asyncio(loop_scope="function"), append=False)


@pytest.hookimpl(wrapper=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> Generator[None, Any, Any]:
    if (mark := _mark_of(metafunc.definition)) is None:
        return (yield)
    if not hasattr(metafunc.config.hook, "pytest_asyncio_loop_factories"):
        pytest.fail("mark.netsim needs pytest-asyncio: pip install 'pytest-asyncio>=1.4'", False)
    _hand_to_pytest_asyncio(metafunc.definition)
    factories = _Factories(mark, _seeds(metafunc.config, mark))
    metafunc.config.pluginmanager.register(factories)
    try:
        return (yield)
    finally:
        metafunc.config.pluginmanager.unregister(factories)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_pycollect_makeitem() -> Generator[None, Any, Any]:
    made = yield
    for node in made if isinstance(made, list) else [made]:
        if _mark_of(node) is not None:
            _hand_to_pytest_asyncio(node)
    return made


def _run_of(item: Any) -> _Run | None:
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return next((value for value in values if isinstance(value, _Run)), None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    try:
        return (yield)
    finally:
        # The cases of a parametrized test share their _Run, but not its Simulation.
        if (run := _run_of(item)) is not None:
            run.sim = None


@pytest.fixture
def sim(request: pytest.FixtureRequest) -> Simulation:
    """The Simulation in whose time a test marked `netsim` runs."""
    if (run := _run_of(request.node)) is None:
        pytest.fail("netsim's sim fixture is for `async def` tests marked @pytest.mark.netsim", False)
    return run.simulation()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and (run := _run_of(item)) is not None:
        when = "" if run.sim is None else f" at {run.sim.now:g} s of simulated time"
        text = f"Failed with seed {run.seed}{when}. To repeat it, add --netsim-seed={run.seed}"
        if hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("netsim", text)  # type: ignore[union-attr]
        else:
            report.sections.append(("netsim", text))
    return report
