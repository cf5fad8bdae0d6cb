"""Whole-process times of the command line: python benchmarks/startup.py"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from job import print_table

NETSIM = shutil.which("netsim", path=Path(sys.executable).parent) or "netsim"
SHORT_RUN = ["run", "qd-geant", "--engine", "compiled", "--set", "slots=1000"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def seconds(arguments: list[str], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        subprocess.run([NETSIM, *arguments], check=True, **QUIET)
        times.append(time.perf_counter() - started)
    return min(times)


def seconds_to_stop(after: float) -> float:
    with subprocess.Popen([NETSIM, "run", "qd-geant", "--set", "slots=1000000000"], **QUIET) as process:
        time.sleep(after)
        started = time.perf_counter()
        process.send_signal(signal.SIGINT)
    return time.perf_counter() - started


def with_a_cold_cache(measure: Callable[..., float], *arguments: Any) -> float:
    shutil.rmtree(os.environ["NETSIM_CACHE"])
    os.mkdir(os.environ["NETSIM_CACHE"])
    return measure(*arguments)


def main() -> None:
    with tempfile.TemporaryDirectory() as os.environ["NETSIM_CACHE"]:
        times = {
            "`netsim --help`": seconds(["--help"]),
            "`netsim list`": seconds(["list"]),
            "`netsim inspect topozoo/Geant2012`": seconds(["inspect", "topozoo/Geant2012"]),
            "Ctrl-C while compiling, worst of three": max(
                with_a_cold_cache(seconds_to_stop, after) for after in (1.5, 2, 2.5)
            ),
            "a short compiled run, cold cache": with_a_cold_cache(seconds, SHORT_RUN, 1),
            "a short compiled run, warm cache": seconds(SHORT_RUN),
            "`netsim run qd-geant`": seconds(["run", "qd-geant"]),
            "Ctrl-C while running": seconds_to_stop(3),
        }
    print_table(["", "seconds"], [[name, f"{value:.2f}"] for name, value in times.items()])


if __name__ == "__main__":
    main()
