"""What stands in for a pool of threads."""

import asyncio
from collections.abc import Callable
from typing import Any

from netsim.aio.tasks import Roll


def call_at_once(
    loop: asyncio.AbstractEventLoop, roll: Roll, function: Callable[[], Any]
) -> asyncio.Future[Any]:
    """The function is called here and now, and takes no simulated time."""
    future = loop.create_future()
    try:
        settle, outcome = future.set_result, function()
    except StopIteration as stop:
        # A future cannot hold this error.
        settle, outcome = future.set_exception, RuntimeError(f"{function!r} raised {stop!r}")
    except Exception as error:
        settle, outcome = future.set_exception, error
        roll.add(future, None)
    # Whoever awaits it lets the other tasks have a turn, as on the stock loop.
    loop.call_soon(lambda: future.cancelled() or settle(outcome))
    return future
