"""An error of the user's reaches the user as itself, whatever its class allows."""

import asyncio
from dataclasses import dataclass

import networkx as nx
import pytest

import netsim


@dataclass(frozen=True)
class Frozen(AssertionError):
    term: int


def failing(handler, error):
    def fail(self, *_):
        raise error

    return type("Failing", (netsim.Agent,), {"on_start": lambda _, net: net.broadcast(1.0), handler: fail})


@pytest.mark.parametrize("handler", ["__init__", "on_start", "on_slot_end", "on_message"])
@pytest.mark.parametrize("engine", ["simpy", "hybrid", "live"])
def test_a_frozen_error_of_a_handler(handler, engine):
    with pytest.raises(Frozen) as caught:
        netsim.Simulation(nx.path_graph(2), failing(handler, Frozen(3)), engine=engine, slot=0.02).run(5)
    assert caught.value.term == 3 and caught.traceback[-1].name == "fail"
    assert handler == "__init__" or netsim.explain(caught.value).error_type == "Frozen"


@pytest.mark.parametrize("is_awaited", [True, False])
def test_a_frozen_error_of_a_script(is_awaited):
    async def fail():
        with netsim.aio.at_node(1):
            raise Frozen(3)

    async def main(sim):
        task = asyncio.create_task(fail())
        await (task if is_awaited else asyncio.sleep(1))

    with pytest.raises(Frozen):
        netsim.aio.run(main, netsim.Simulation(nx.path_graph(2)))


def test_a_frozen_error_of_a_coroutine_agent():
    class Failing(netsim.aio.CoroutineAgent):
        async def run(self, net):
            raise Frozen(3)

    with pytest.raises(Frozen):
        netsim.Simulation(nx.path_graph(2), Failing).run(2)


def test_a_stop_iteration_passes_a_block_unchanged():
    with pytest.raises(StopIteration), netsim.under("key"):
        next(iter(()))
