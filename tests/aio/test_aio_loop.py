"""What the simulated loop does beyond the stock one: its clock, deadlocks, refusals and repeatability."""

import asyncio
import os
import socket
import subprocess
import sys
import threading

import pytest
from support import assert_identical

import netsim
from netsim.aio import Deadlock, NotSimulated, run
from netsim.network.generators import ring


class Gossip(netsim.Agent):
    def __init__(self, node):
        self.value = float(node.id)

    def on_slot_start(self, net):
        net.broadcast(self.value)

    def on_message(self, net, sender, value):
        self.value += 0.2 * (value - self.value)

    def estimate(self):
        return self.value


class Quiet(netsim.Agent):
    def on_restart(self, net):
        self.restarted_in_slot = net.slot


def simulation(agent=None, **options):
    network = netsim.Network(ring(nodes=6), loss=netsim.IID(0.2), delay=netsim.Exponential(mean=0.05))
    return netsim.Simulation(network, agent, **options)


def test_sums_of_sleeps_are_exact_and_deadlines_are_reached():
    async def main(sim):
        loop = asyncio.get_running_loop()
        await asyncio.sleep(0.1)
        await asyncio.sleep(0.2)
        assert sim.now == loop.time() == 0.3
        while loop.time() < 0.1 + 0.2:
            await asyncio.sleep(0.1 + 0.2 - loop.time())
        return sim.now

    assert run(main) == 0.300000001


def test_a_timer_for_a_rounded_deadline_finds_it_reached():
    async def main(sim):
        loop = asyncio.get_running_loop()
        fired = loop.create_future()
        loop.call_at(0.1 + 0.2, lambda: fired.set_result((loop.time(), sim.now)))
        return await fired

    assert run(main) == (0.1 + 0.2, 0.3)


@pytest.mark.parametrize("agent", [None, Quiet])
def test_timers_fire_in_order_at_1_7e9_seconds(agent):
    async def main(sim):
        loop, seen = asyncio.get_running_loop(), []
        await asyncio.sleep(1.7e9)
        for delay in (3e-9, 1e-9, 2e-9):
            loop.call_later(delay, lambda: seen.append(sim.engine.now - 17 * 10**17))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.Event().wait(), 0.25)
        deadline = loop.time() + 1e-3
        while loop.time() < deadline:
            await asyncio.sleep(deadline - loop.time())
        return seen

    sim = simulation(agent)
    assert run(main, sim) == [1, 2, 3]
    assert sim.now == pytest.approx(1.7e9 + 0.251, abs=1e-6)


def test_idle_slots_are_skipped_but_counted(monkeypatch):
    async def main(sim):
        sim.crash(2)
        await asyncio.sleep(86_400.05)
        sim.restart(2)

    sim, events = simulation(Quiet), []
    monkeypatch.setattr(sim.env, "step", lambda step=sim.env.step: events.append(step()))
    run(main, sim)
    assert sim.agents[2].restarted_in_slot == sim.result().slots == 864_000
    assert len(events) < 1000


def test_a_script_equals_the_same_faults_on_a_schedule():
    async def main(sim):
        sim.cut(0, 1)
        await asyncio.sleep(1)
        sim.partition([2, 3])
        await asyncio.sleep(0.55)
        assert sim.result().time == 1.55
        sim.crash(4)
        await asyncio.sleep(0.45)
        sim.heal()
        sim.restart(4)
        await asyncio.sleep(1)

    faults = [
        netsim.Cut([(0, 1)]),
        netsim.Partition([[2, 3]], at=1, until=2),
        netsim.Crash([4], at=1.55, until=2),
    ]
    # A fault that never fires gives the first record the same columns.
    scripted = simulation(Gossip, faults=[netsim.Cut([(0, 1)], at=99)])
    run(main, scripted)
    first, second = scripted.run(10), simulation(Gossip, faults=faults).run(40)
    first.faults.pop(0)
    assert_identical(first, second)
    assert first.messages.dropped["cut"] and first.messages.dropped["crash"]


def test_runs_and_scripts_take_turns_on_one_simulation():
    sim = simulation(Gossip)
    sim.run(7)
    run(asyncio.sleep(1.05), sim)
    run(asyncio.sleep(0.25), sim)
    assert_identical(sim.run(10), simulation(Gossip).run(30))


def test_wait_until_stops_at_the_first_slot_that_qualifies():
    history = simulation(Gossip, record_every=0.1).run(200).records
    first = next(row for row in history if row["disagreement"] < 0.01)
    sim = simulation(Gossip)
    metrics = run(netsim.aio.wait_until(lambda metrics: metrics["disagreement"] < 0.01), sim)
    assert (sim.now, metrics["disagreement"]) == (first["time"], first["disagreement"])
    with pytest.raises(TimeoutError, match="within 250 ms: disagreement = "):
        run(netsim.aio.wait_until(lambda metrics: False, timeout=0.25), sim)
    assert sim.now == pytest.approx(first["time"] + 0.25)


async def grab(first, second):
    async with first:
        await asyncio.sleep(2)
        await second.acquire()


@pytest.mark.parametrize(("agent", "record_every"), [(None, None), (None, 1), (Quiet, None), (Gossip, None)])
def test_a_deadlock_names_its_tasks(agent, record_every, monkeypatch):
    monkeypatch.setattr("netsim.aio.deadlock.PATIENCE", 2000)

    async def main(sim):
        a, b = asyncio.Lock(), asyncio.Lock()
        asyncio.get_running_loop().call_later(1e6, print).cancel()
        async with asyncio.TaskGroup() as group:
            group.create_task(grab(a, b), name="left")
            group.create_task(grab(b, a), name="right")
            group.create_task(asyncio.sleep(float("inf")), name="sleeper")

    sim = simulation(agent, record_every=record_every)
    with pytest.raises(Deadlock, match="deadlock at 2 s") as caught:
        run(main, sim)
    place = f"grab ({__file__}:{grab.__code__.co_firstlineno + 3}) awaits Lock.acquire"
    for line in (f"left: {place}", f"right: {place}", "sleeper: awaits sleep", "main: "):
        assert line in str(caught.value)
    assert sim.now == 2 or agent is Gossip


def test_handlers_and_simpy_processes_may_wake_tasks():
    async def main(sim):
        await by_handler.wait()
        times = [sim.now]
        sim.env.process(process(sim.env))
        await by_process.wait()
        return [*times, sim.now]

    def process(env):
        yield env.timeout(500)
        by_process.set()

    class Waker(netsim.Agent):
        def on_start(self, net):
            net.set_timer(1000)

        def on_timer(self, net, tag):
            by_handler.set()

    by_handler, by_process = asyncio.Event(), asyncio.Event()
    assert run(main, simulation(Waker)) == [1000, 1500]


async def poll_by_timer():
    def again():
        loop.call_later(0, again)

    loop = asyncio.get_running_loop()
    again()
    await asyncio.sleep(1)


async def poll_by_sleep():
    while True:
        await asyncio.sleep(0)


@pytest.mark.parametrize("poll", [poll_by_sleep, poll_by_timer, lambda: asyncio.wait_for(poll_by_sleep(), 1)])
def test_polling_without_sleeping_is_stopped(poll, monkeypatch):
    monkeypatch.setattr("netsim.aio.loop.MAX_CALLBACKS_AT_ONCE", 5000)
    with pytest.raises(netsim.SimulationError, match="time cannot pass"):
        run(poll())


@pytest.mark.parametrize("way", ["call_at", "call_later", "cancelling", "task"])
def test_a_timer_that_re_arms_for_now_fires_a_nanosecond_later(way):
    async def main(sim):
        loop, done, handles = asyncio.get_running_loop(), asyncio.Event(), []

        async def arm():
            loop.call_at(0.05, check)

        def check():
            if loop.time() > 0.05:
                done.set()
            elif way == "task":
                handles.append(asyncio.create_task(arm()))
            else:
                if way == "cancelling":
                    handles[-1].cancel()
                handles.append(
                    loop.call_later(0, check) if way == "call_later" else loop.call_at(0.05, check)
                )

        handles.append(loop.call_at(0.05, check))
        await done.wait()
        return sim.now, len(handles)

    now, armed = run(main)
    assert now == 0.050000001
    assert armed == 2 or way == "task"


def test_a_timer_that_sets_another_for_now_takes_no_time():
    async def main(sim):
        loop, done = asyncio.get_running_loop(), asyncio.Event()
        loop.call_later(1, lambda: loop.call_later(0, done.set))
        await done.wait()
        return sim.now

    assert run(main) == 1


def test_a_busy_agent_does_not_carry_a_run_past_its_end():
    class Busy(netsim.aio.CoroutineAgent):
        def on_slot_start(self, net):
            net.broadcast(0)

        async def run(self, net):
            while True:
                await net.receive()
                for _ in range(1500):
                    await asyncio.sleep(0)

    network = netsim.Network(ring(nodes=3), delay=netsim.Constant(0.1))
    split = netsim.Simulation(network, Busy)
    assert split.run(1).messages.sent == 6
    assert_identical(split.run(2), netsim.Simulation(network, Busy).run(3))


@pytest.mark.parametrize(
    ("attempt", "reason"),
    [
        (lambda sim: asyncio.create_subprocess_exec(sys.executable, "-V"), "subprocesses"),
        (lambda sim: asyncio.open_unix_connection("nowhere"), "Unix"),
        (lambda sim: asyncio.open_connection("::1", 1), "IPv4"),
        (lambda sim: asyncio.get_running_loop().sock_recv(None, 1), "real sockets"),
        (lambda sim: asyncio.get_running_loop().add_reader(0, print), "real sockets"),
        (
            lambda sim: asyncio.get_running_loop().create_datagram_endpoint(object, allow_broadcast=True),
            "broadcast",
        ),
        (lambda sim: asyncio.get_running_loop().create_datagram_endpoint(object, ("::1", 9)), "IPv4"),
        (
            lambda sim: asyncio.get_running_loop().create_datagram_endpoint(object, family=socket.AF_INET6),
            "IPv4",
        ),
    ],
)
def test_what_cannot_be_simulated_is_refused(attempt, reason):
    async def main(sim):
        await attempt(sim)

    with pytest.raises(NotSimulated, match=reason):
        run(main)


def test_a_call_from_another_thread_ends_the_run():
    async def main(sim):
        loop = asyncio.get_running_loop()
        thread = threading.Thread(target=pytest.raises, args=(NotSimulated, loop.call_soon_threadsafe, print))
        thread.start()
        thread.join()
        await asyncio.sleep(1)

    with pytest.raises(NotSimulated, match="another thread"):
        run(main)


def test_misuse_is_named():
    async def calls_run(sim):
        sim.run(5)

    with pytest.raises(netsim.SimulationError, match=r"asyncio\.sleep"):
        run(calls_run, simulation(Gossip))
    with pytest.raises(netsim.InputError, match="async def"):
        run(lambda sim: 3)
    with pytest.raises(netsim.InputError, match="simpy"):
        run(calls_run, simulation(Gossip, engine="compiled"))
    with pytest.raises(netsim.InputError, match="simulated time"):
        asyncio.run(netsim.aio.wait_until(bool))
    with pytest.raises(netsim.InputError, match="plain function"):
        run(netsim.aio.wait_until(calls_run))


def test_an_error_in_a_handler_ends_the_script_and_unwinds_it():
    class Faulty(netsim.Agent):
        def on_slot_end(self, net):
            raise KeyError("handler")

    async def main(sim):
        try:
            await asyncio.sleep(5)
        finally:
            await asyncio.sleep(1)
            unwound.append(True)

    sim, unwound = simulation(Faulty), []
    with pytest.raises(KeyError, match="handler"):
        run(main, sim)
    assert unwound
    with pytest.raises(netsim.SimulationError, match="part-way"):
        run(main, sim)


def test_failures_in_the_background_are_not_lost():
    async def background(error):
        raise error

    async def main(error):
        task = asyncio.create_task(background(error))
        await asyncio.sleep(1)
        return task

    with pytest.raises(AssertionError, match="checked"):
        run(main(AssertionError("checked")))
    sim = simulation()
    run(main(KeyError("typo")), sim).exception()
    assert "The first: KeyError: 'typo'" in sim.result().notes[-1]


def test_it_runs_inside_a_running_loop():
    async def cell():
        outer, task = asyncio.get_running_loop(), asyncio.current_task()
        assert run(asyncio.sleep(3600, "inner")) == "inner"
        assert (asyncio.get_running_loop(), asyncio.current_task()) == (outer, task)
        return await asyncio.sleep(0, "outer")

    assert asyncio.run(cell()) == "outer"


ORDER_OF_SETS = """
import asyncio, random, sys, netsim

async def main(sim):
    seen, junk = [], []

    async def worker(name):
        try:
            await asyncio.sleep(60)
        finally:
            seen.append(name)

    try:
        async with asyncio.timeout(1), asyncio.TaskGroup() as group:
            for name in range(40):
                junk.append([asyncio.Future() for _ in range(name * int(sys.argv[1]) % 7)])
                junk.append(bytearray(100 * int(sys.argv[1])))
                group.create_task(worker(name))
    except TimeoutError:
        pass
    futures = {asyncio.get_running_loop().create_future(): name for name in range(40)}
    _, pending = await asyncio.wait(futures, timeout=1)
    print(seen, [futures[each] for each in pending], random.random())

netsim.aio.run(main)
"""


def test_the_order_of_cancellation_repeats_across_processes():
    outputs = {
        subprocess.run(
            [sys.executable, "-c", ORDER_OF_SETS, salt],
            env=os.environ | {"PYTHONHASHSEED": salt},
            capture_output=True,
            check=True,
        ).stdout
        for salt in "12"
    }
    assert len(outputs) == 1
    assert outputs.pop().count(b",") == 2 * 39
