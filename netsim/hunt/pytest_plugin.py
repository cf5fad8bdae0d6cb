"""Hunts in tests marked `netsim(..., hunt=...)`. Each trial is a whole run of the test, fixtures and all.

pytest loads this in every run, of any project, so it imports the hunt only when a test asks for one.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from netsim.aio.pytest_plugin import run_of

if TYPE_CHECKING:
    from netsim.hunt.in_tests import HuntInTest

_HUNT = "netsim_hunt"
_COVERAGE = "netsim_coverage"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("netsim").addoption(
        "--netsim-faults", metavar="TOML", help="run netsim tests with the faults that a hunt has printed"
    )


def _hunt_of(item: pytest.Item) -> HuntInTest | None:
    return getattr(item, _HUNT, None)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> None:
    """The hunt comes first. pytest then runs the test as ever, with whatever faults were found."""
    if (run := run_of(item)) is None:
        return
    run.forget_faults()
    written = item.config.getoption("netsim_faults")
    if written is not None or run.mark.kwargs.get("hunt", False) is not False:
        from netsim.hunt.in_tests import HuntInTest

        setattr(item, _HUNT, hunt := HuntInTest(item, run))
        hunt.begin(written)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    if (hunt := _hunt_of(item)) is not None and hunt.refusal:
        pytest.fail(hunt.refusal, False)
    if hunt is None and any(mark.name == "netsim" and mark.kwargs.get("hunt") for mark in item.own_markers):
        pytest.fail("only an `async def` test runs in simulated time, so no hunt was made", False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: Any) -> Generator[None, Any, None]:
    if (hunt := _hunt_of(item)) is not None:
        hunt.witness(call)
    report = (yield).get_result()
    if hunt is None or not hunt.told:
        return
    if not hunt.has_found:
        # A property reaches the summary from a worker of xdist too.
        report.user_properties.append((_COVERAGE, hunt.told))
    elif report.failed and hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("netsim hunt", hunt.told)
    elif report.failed:
        report.sections.append(("netsim hunt", hunt.told))
    elif call.when == "teardown" and not hunt.has_failed_again:
        report.outcome, report.longrepr = "failed", f"{hunt.told}\nThe test did not fail in this way again."


def pytest_terminal_summary(terminalreporter: Any) -> None:
    for report in terminalreporter.stats.get("passed", ()):
        if told := dict(getattr(report, "user_properties", ())).get(_COVERAGE):
            terminalreporter.write_line(f"{report.nodeid}: {told}")
