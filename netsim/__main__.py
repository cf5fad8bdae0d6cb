"""The `netsim` command, which has `netsim run` start as a study's worker does."""

import os
import sys

from netsim.core.environment import HASH_SEED, ONE_THREAD


def _start_as_a_worker() -> None:
    """What the user has set stands, except in a replay. One thread variable can override another."""
    is_replay = any(argument.partition("=")[0] == "--replication" for argument in sys.argv)
    before = dict(os.environ)
    for variables in (HASH_SEED, ONE_THREAD):
        if is_replay or not any(map(os.getenv, variables)):
            os.environ.update(variables)
    # Python reads its hash seed only as it starts. Windows cannot replace a process.
    if before != os.environ and os.name == "posix":
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        _start_as_a_worker()
    from netsim.cli import app

    app.main()


if __name__ == "__main__":
    main()
