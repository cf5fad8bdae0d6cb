"""Hunts with no worker processes, which take longer to start than most of these hunts do."""

from concurrent.futures import BrokenExecutor, Executor, Future
from unittest import mock

import netsim
from netsim.study import pools


class _Here(Executor):
    death = BrokenExecutor

    def __init__(self, *_):
        self.executor = self

    def submit(self, call, *arguments):
        future = Future()
        future.set_result(call(*arguments))
        return future

    def workers(self):
        return 1

    def close(self):
        pass

    recover = close


def no_workers():
    return mock.patch.object(pools, "LocalPool", _Here)


def hunt(*arguments, **options):
    with no_workers():
        return netsim.hunt.run(*arguments, **options)


def on(protocol, nodes=3, **keys):
    """A scenario on a complete graph."""
    network = {"topology": {"kind": "complete", "nodes": nodes}, "delay": "10ms"}
    return {"duration": "4s", "engine": "simpy", "network": network, "protocol": protocol, **keys}
