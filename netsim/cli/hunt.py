"""`netsim hunt`."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console

from netsim.hunt.runner import Interrupted, run
from netsim.hunt.search import Progress

_SECONDS_BETWEEN_LINES = 30


def hunt(
    scenario: str, out: Path, overrides: dict[str, Any], workers: int | None, scheduler: str | None
) -> None:
    try:
        with _progress() as update:
            done = run(
                scenario, out, overrides=overrides, workers=workers, scheduler=scheduler, progress=update
            )
    except Interrupted as stopped:
        print(stopped.hunt)
        raise
    print(done)
    if done.finding is not None:
        sys.exit(1)


@contextmanager
def _progress() -> Iterator[Progress]:
    """One changing line on a terminal; in a log file, a line now and then."""
    console, next_line = Console(stderr=True), 0.0
    with console.status("Running with no faults") as status:

        def update(stage: str, done: int, most: int | None) -> None:
            nonlocal next_line
            if (now := time.monotonic()) > next_line:
                line = f"{stage.capitalize()}: {done:,}{f' of {most:,}' if most else ''} runs done"
                next_line = now + (0.1 if console.is_terminal else _SECONDS_BETWEEN_LINES)
                if console.is_terminal:
                    status.update(line)
                else:
                    print(line, file=sys.stderr, flush=True)

        yield update
