"""Real worker processes and a real Dask scheduler, with kills and a full disk."""

import csv
import json
import os
import random
import subprocess
import sys
import time
from collections import Counter

import psutil
import pytest
from study_support import PROBE, ThreadPool, probe

import netsim
from netsim.core.errors import InputError
from netsim.study import pools, run, worker

SWEEP = {"replications": 6, "sweep": {"protocol.shift": [0, 1]}}
posix = pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL and resource limits")


def undisturbed(scenario, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pools, "LocalPool", ThreadPool)
        run(scenario, folder)
    return (folder / "runs.csv").read_bytes()


def script(tmp_path, scenario, before=""):
    """A user's script, with no `__main__` guard."""
    path = tmp_path / "script.py"
    path.write_text(
        f"import netsim\n{before}\nnetsim.study.run({scenario!r}, {str(tmp_path / 'out')!r}, workers=2)\n"
    )
    return [sys.executable, str(path)]


def cluster_options(tmp_path):
    places = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(tmp_path / "dask"),
    }
    return places | {"threads_per_worker": 1, "processes": True}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


async def draw(sim):
    return random.random()


def test_one_worker_two_workers_and_dask_without_the_files_agree(tmp_path):
    from distributed import LocalCluster

    (tmp_path / "data.txt").write_text("100")
    scenario = probe(tmp_path, SWEEP, data=str(tmp_path / "data.txt"), raises_above=1.0)

    def take_the_files_away(done, needed):
        for name in ("probe.py", "probe_helper.py", "data.txt"):
            (tmp_path / name).unlink(missing_ok=True)

    study = run(scenario, tmp_path / "1", workers=1)
    run(scenario, tmp_path / "2", workers=2)
    with LocalCluster(n_workers=2, **cluster_options(tmp_path)) as cluster:
        run(
            scenario, tmp_path / "dask-out", scheduler=cluster.scheduler_address, progress=take_the_files_away
        )
        script = {"script": draw, "study": {"replications": 4}}
        drawn = run(script, scheduler=cluster.scheduler_address).runs.returned
    assert list(drawn) == [netsim.load(script).run(k).metrics["returned"] for k in range(4)]
    assert len({(tmp_path / name / "runs.csv").read_bytes() for name in ("1", "2", "dask-out")}) == 1
    good = study.runs.query("status == 'ok'").value
    assert 6 <= good.nunique() == len(good) < 12 and good.min() > 90


def test_the_order_of_a_set_of_strings_is_the_same_on_every_worker(tmp_path):
    from distributed import LocalCluster

    (tmp_path / "probe_helper.py").write_text("OFFSET = float(''.join(set('123456789')))\n")
    scenario = probe(tmp_path, {"replications": 2}, sd=0)
    values = set(run(scenario, workers=2).runs.value)
    with LocalCluster(n_workers=1, **cluster_options(tmp_path)) as cluster:
        values |= set(run(scenario, scheduler=cluster.scheduler_address).runs.value)
        # A worker outlives a study, and must not keep a notebook's class or its globals for the next.
        for offset in (1.0, 2.0):
            source = PROBE.replace("from probe_helper import OFFSET", f"OFFSET = {offset}")
            exec(source, notebook := {"__name__": "__main__"})
            study = run(scenario | {"protocol": notebook["Probe"](sd=0)}, scheduler=cluster.scheduler_address)
            assert set(study.runs.value) == {offset}
        with cluster.get_client() as client:
            client.run(lambda: os.environ.update(OMP_NUM_THREADS="8"))
        with pytest.raises(InputError, match="Start it with OMP_NUM_THREADS=1"):
            run(scenario, scheduler=cluster.scheduler_address)
    assert len(values) == 1


@posix
def test_a_killed_study_leaves_no_workers_and_repeats_only_what_was_under_way(tmp_path):
    log = tmp_path / "log"
    log.touch()
    scenario = probe(tmp_path, SWEEP, log=str(log), pause=0.12)
    with subprocess.Popen(script(tmp_path, scenario), stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: len(log.read_text().splitlines()) >= 7 or process.poll() is not None)
        family = psutil.Process(process.pid).children(recursive=True)
        assert len(family) >= 2 and not any(each.net_connections() for each in family)
        process.kill()

    def has_ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(has_ended, family)))
    assert not (tmp_path / "out" / "runs.csv").exists()
    resumed = undisturbed(scenario, tmp_path / "out")
    started = Counter(line.split(maxsplit=1)[1] for line in log.read_text().splitlines())
    # Two were running, and the results of two more may have been on their way.
    assert len(started) == 12 and started.total() <= 12 + 4
    assert resumed == undisturbed(probe(tmp_path, SWEEP), tmp_path / "calm")


@posix
def test_a_worker_that_dies_costs_no_row(tmp_path):
    scenario = probe(tmp_path, SWEEP, kills_above=1.0, kills_once=str(tmp_path / "died"))
    run(scenario, tmp_path / "out", workers=2)
    assert (tmp_path / "died").exists()
    assert (tmp_path / "out" / "runs.csv").read_bytes() == undisturbed(
        probe(tmp_path, SWEEP), tmp_path / "calm"
    )


@posix
def test_a_run_that_always_kills_its_worker_is_blamed_alone(tmp_path):
    undisturbed(probe(tmp_path, {"replications": 5}), tmp_path / "calm")
    draws = [
        float(row["value"]) for row in csv.DictReader((tmp_path / "calm/runs.csv").read_text().splitlines())
    ]
    runs = run(probe(tmp_path, {"replications": 5}, kills_above=max(draws) - 1e-9), workers=1).runs
    assert runs.status.tolist() == ["failed" if draw == max(draws) else "ok" for draw in draws]
    assert "worker died" in "".join(runs.reason)


@posix
def test_on_dask_too_a_run_kills_three_workers_at_most(tmp_path):
    from distributed import LocalCluster

    log = tmp_path / "log"
    scenario = probe(tmp_path, {"replications": 1}, kills_above=-99, log=str(log))
    with LocalCluster(n_workers=1, **cluster_options(tmp_path)) as cluster:
        runs = run(scenario, scheduler=cluster.scheduler_address).runs
    assert "worker died" in runs.reason.item() and len(log.read_text().splitlines()) == 3


@posix
def test_a_full_disk_is_a_clear_error_that_loses_nothing_saved(tmp_path):
    scenario = probe(tmp_path, {"replications": 200}, slots=10)
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (70_000, 70_000))"
    ended = subprocess.run(script(tmp_path, scenario, limit), capture_output=True, text=True)
    assert "InputError: cannot use" in ended.stderr and "If the disk is full" in ended.stderr
    needed = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pools, "LocalPool", ThreadPool)
        run(scenario, tmp_path / "out", progress=lambda done, total: needed.append(total))
    assert 0 < needed[0] < 200
    assert (tmp_path / "out" / "runs.csv").read_bytes() == undisturbed(scenario, tmp_path / "calm")


def test_many_medium_runs_are_compiled_once_for_all_numbers_and_sizes(tmp_path, monkeypatch):
    results, measure = [], worker.measured
    monkeypatch.setattr(worker, "measured", lambda result, k: results.append(result) or measure(result, k))
    network = {"topology": {"kind": "ring", "nodes": 9}, "failure": 0, "loss": 0.1}
    network["delay"] = {"kind": "exponential", "mean": "10ms"}
    sweep = {"network.failure": [0, 0.5, 1], "network.topology.nodes": [10, 16]}
    scenario = {"slots": 2000, "network": network, "protocol": {"name": "average"}}
    undisturbed(scenario | {"study": {"replications": 3, "sweep": sweep}}, tmp_path)
    assert {result.engine for result in results[6:]} == {"compiled"}
    assert len({key for result in results for key in result.programs}) == 1


@posix
def test_netsim_run_replays_a_row_and_otherwise_keeps_the_users_variables(tmp_path):
    (tmp_path / "probe_helper.py").write_text(
        "import os\nOFFSET = float(''.join(set('123456789')) + os.getenv('OPENBLAS_NUM_THREADS', '0'))\n"
    )
    row = run(probe(tmp_path, {"replications": 1}, sd=0), workers=1).runs.value[0]
    (tmp_path / "job.toml").write_text(
        'slots = 1\nnetwork.topology = {kind = "path", nodes = 2}\n'
        'protocol = {name = "probe.py:Probe", sd = 0}'
    )
    plain = {name: value for name, value in os.environ.items() if name not in pools.ENVIRONMENT}

    def value(*options, **variables):
        command = [sys.executable, "-m", "netsim", "run", "job.toml", "--json", *options]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=plain | variables))["metrics"][
            "value"
        ]

    own = {"PYTHONHASHSEED": "1", "OMP_NUM_THREADS": "2"}
    assert value() == value("--replication=0", **own) == row
    order, threads = divmod(value(**own), 10)
    assert order != row // 10 and threads == 0
