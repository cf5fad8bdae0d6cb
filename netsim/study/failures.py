"""Has a worker make a failed run again, to tell what led up to its error."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from netsim.run.failure import Failure, explain, quietly
from netsim.scenario import Scenario
from netsim.study.execute import Batch, Dispatcher
from netsim.study.measuring import Run
from netsim.study.pools import Pool
from netsim.study.worker import Contents, Job, Task


def error_of(scenario: Scenario, replication: int) -> tuple[BaseException | None, Failure | None]:
    """What a run raises, as `netsim run` makes it, and the explanation with every event."""
    try:
        with quietly():
            scenario.run(replication)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return error, explain(error, partial(scenario.run, replication))
    return None, None


def _explained(scenario: Scenario, replication: int) -> Run:
    return Run(replication, "ok", about={"failure": error_of(scenario, replication)[1]})


def on_a_worker(pool: Pool, task: Task, contents: Contents, job: Job, replication: int) -> Run:
    runs: list[Run] = []
    Dispatcher(
        pool, [Batch(replace(task, job=job), [replication])], contents, lambda _, ended: runs.extend(ended)
    ).run()
    return runs[0]


def failure_in(pool: Pool, task: Task, contents: Contents, replication: int) -> Failure | None:
    """None if the run does not fail again, or fails before it has begun."""
    return (on_a_worker(pool, task, contents, _explained, replication).about or {}).get("failure")
