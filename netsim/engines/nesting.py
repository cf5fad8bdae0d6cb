"""Lets one asyncio loop run inside a callback of another, as it must in a notebook."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack

from netsim.core.blocks import contextmanager


@contextmanager
def outer_loop_set_aside() -> Iterator[None]:
    """Hide the running loop, if any. It stands still meanwhile, as during any call that blocks."""
    with ExitStack() as restore:
        if (outer := asyncio._get_running_loop()) is not None:
            if (task := asyncio.current_task()) is not None:
                asyncio._leave_task(outer, task)
                restore.callback(asyncio._enter_task, outer, task)
            asyncio._set_running_loop(None)
            restore.callback(asyncio._set_running_loop, outer)
        yield
