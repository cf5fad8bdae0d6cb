"""What belongs to a coroutine agent works for that agent, from its start to its crash, or is refused."""

import asyncio
import contextlib
import contextvars
import gc
import random
import subprocess
import sys

import pytest

import netsim
from netsim.aio import CoroutineAgent, run
from netsim.network.generators import path

LINE = netsim.Network(path(nodes=3), delay=netsim.Constant(0.01))


class Listener(CoroutineAgent):
    async def run(self, net):
        self.net, self.heard = net, []
        while True:
            self.heard.append((*await net.receive(), net.now))


def test_a_net_acts_for_its_own_agent_whoever_uses_it():
    class Borrower(Listener):
        async def run(self, net):
            if net.id == 2:
                await asyncio.sleep(0.5)
                sim.agents[0].net.broadcast("by an agent")
            await super().run(net)

    async def main(sim):
        await asyncio.sleep(1)
        sim.agents[2].net.send(1, "by a script")
        await asyncio.sleep(1)

    sim = netsim.Simulation(LINE, Borrower)
    run(main, sim)
    assert sim.agents[1].heard == [(0, "by an agent", 0.51), (2, "by a script", 1.01)]


def test_a_net_is_refused_between_runs_and_after_its_crash():
    async def main(sim):
        sim.crash(0)
        sim.restart(0)
        for use in (lambda: old.broadcast(1), old.random):
            with pytest.raises(netsim.SimulationError, match="before it crashed"):
                use()
        with pytest.raises(netsim.SimulationError, match="before it crashed"):
            await old.receive()

    sim = netsim.Simulation(LINE, Listener)
    sim.run(1)
    old = sim.agents[0].net
    with pytest.raises(netsim.SimulationError, match=r"net\.send of agent 0 .* not running"):
        old.send(1, 0)
    run(main, sim)
    assert sim.result().messages.sent == 0


def test_a_crashed_agent_does_not_act_on_the_world():
    class Lever(netsim.World):
        def act(self, agent, action):
            actions.append(action)

    class Puller(CoroutineAgent):
        async def run(self, net):
            net.act("alive")
            try:
                await net.receive()
            finally:
                net.act("dead")

    class Pulling(netsim.Protocol):
        def agent(self, node):
            return Puller(node)

        def world(self):
            return Lever()

    actions = []
    netsim.Simulation(LINE, Pulling, faults=[netsim.Crash([0], at=0.15)]).run(3)
    assert actions == ["alive"] * 3


@pytest.mark.parametrize("way", ["timer at the crash", "timer", "task", "endpoint"])
def test_nothing_that_an_agent_starts_outlives_its_crash(way):
    def beat():
        beats.append(sim.now)
        asyncio.get_running_loop().call_later(1, beat)

    async def beat_later():
        await asyncio.sleep(1)
        beat()

    class Stubborn(CoroutineAgent):
        async def run(self, net):
            loop = asyncio.get_running_loop()
            if net.id == 0:
                await asyncio.sleep(0.5)
                if way == "timer at the crash":
                    loop.call_later(0.5, beat)
                try:
                    await net.receive()
                finally:
                    if way == "timer":
                        loop.call_later(1, beat)
                    elif way == "task":
                        self.task = asyncio.create_task(beat_later())
                    elif way == "endpoint":
                        await loop.create_datagram_endpoint(asyncio.DatagramProtocol, ("0.0.0.0", 9))
                        beat()

    async def main(sim):
        asyncio.get_running_loop().call_later(1, sim.crash, 0)
        await asyncio.sleep(5)

    sim, beats = netsim.Simulation(LINE, Stubborn), []
    run(main, sim)
    assert beats == []


def test_a_run_inside_an_agent_is_not_that_agents():
    async def inner(sim):
        with pytest.raises(netsim.InputError, match="which node"):
            await asyncio.get_running_loop().create_datagram_endpoint(asyncio.DatagramProtocol)
        return asyncio.create_task(asyncio.sleep(5))

    class Planner(CoroutineAgent):
        async def run(self, net):
            self.was_ended = run(inner).cancelled()

    assert netsim.Simulation(LINE, Planner).run(1).agents[0].was_ended


def test_simpy_alone_cannot_run_coroutine_agents():
    with pytest.raises(netsim.SimulationError, match=r"sim\.env\.run is not enough"):
        netsim.Simulation(LINE, Listener).env.run(until=1)


def test_a_dropped_simulation_unwinds_with_its_own_chance_and_context():
    class Drawer(CoroutineAgent):
        async def run(self, net):
            try:
                await net.receive()
            finally:
                drawn.append(random.random())

    drawn, before = [], (random.getstate(), contextvars.copy_context())
    for _ in range(2):
        netsim.Simulation(LINE, Drawer).run(1)
        gc.collect()
    assert len(drawn) == 6 and drawn[:3] == drawn[3:]
    assert (random.getstate(), contextvars.copy_context()) == before


COLLECTED_DURING_A_SET = """
import contextvars, gc, netsim

class Waiter(netsim.aio.CoroutineAgent):
    async def run(self, net):
        await net.receive()

variable = contextvars.ContextVar("variable")
contextvars.ContextVar("other").set(0)
for allocations in range(1, 60):
    gc.disable()
    sim = netsim.Simulation(netsim.Network(netsim.Topology(2, [(0, 1)])), Waiter)
    sim.run(1)
    sim.itself = sim
    del sim
    gc.set_threshold(gc.get_count()[0] + allocations)
    gc.enable()
    tokens = []
    for number in range(60):
        tokens.append(variable.set(number))
        assert contextvars.copy_context()[variable] == number
"""


def test_a_simulation_may_be_collected_while_a_context_variable_is_set():
    subprocess.run([sys.executable, "-X", "dev", "-c", COLLECTED_DURING_A_SET], check=True)


def test_an_agent_cannot_stop_the_loop_for_all():
    class Stopper(CoroutineAgent):
        async def run(self, net):
            await asyncio.sleep(1)
            asyncio.get_running_loop().stop()

    with pytest.raises(netsim.SimulationError, match=r"loop.stop\(\) was called at 1 s"):
        netsim.Simulation(LINE, Stopper).run(duration=10)


def test_an_agent_does_not_die_quietly_of_anothers_cancellation():
    class Careless(CoroutineAgent):
        async def run(self, net):
            helper = asyncio.create_task(asyncio.sleep(5))
            helper.cancel()
            await helper

    with pytest.raises(netsim.SimulationError, match="agent 0 did not crash"):
        netsim.Simulation(LINE, Careless).run(duration=10)


@pytest.mark.parametrize("wrap", [asyncio.gather, asyncio.shield])
def test_an_error_is_not_lost_in_a_future_that_nobody_awaits(wrap):
    def simulate(error, awaited=False):
        async def fail():
            raise error

        class Starter(CoroutineAgent):
            async def run(self, net):
                future = wrap(fail())
                with contextlib.suppress(type(error)):
                    await (future if awaited else asyncio.sleep(99))

        return netsim.Simulation(LINE, Starter).run(duration=1)

    with pytest.raises(AssertionError, match="broken"):
        simulate(AssertionError("broken"))
    assert simulate(KeyError()).notes[0].startswith("3 asyncio task(s)")
    assert not simulate(AssertionError(), awaited=True).notes


def test_a_condition_that_gives_a_coroutine_is_refused():
    async def main(sim):
        await netsim.aio.wait_until(lambda metrics: asyncio.sleep(0, False))

    with pytest.raises(netsim.InputError, match="plain function"):
        run(main)
