"""Code in a run has the run's clock and chance. Code anywhere else keeps its own."""

import asyncio
import copy
import datetime
import logging
import multiprocessing
import os
import pickle
import queue
import random
import secrets
import subprocess
import sys
import threading
import time
import uuid
from random import gauss, getrandbits
from random import random as uniform
from time import monotonic, monotonic_ns, time_ns
from time import time as wall

import networkx as nx
import numpy as np
import pytest
from numpy.random import normal

import netsim
from netsim.aio import run, simulated_clock

EPOCH = 1_700_000_000
PAIR = netsim.Network(nx.path_graph(2), delay=netsim.Constant(0.03))
SOURCES = {
    "random": lambda: (random.random(), random.randint(0, 10**9), random.sample(range(99), 5)),
    "from random": lambda: (uniform(), gauss(0, 1), getrandbits(60)),
    "np.random": lambda: (np.random.normal(), np.random.sample(), *np.random.permutation(9)),
    "from np.random": lambda: normal(),
    "hidden generators": lambda: (
        nx.utils.create_py_random_state().random(),
        nx.utils.create_random_state().rand(),
    ),
    "unseeded": lambda: (np.random.default_rng().random(), np.random.RandomState().rand()),
    "unseeded Random": lambda: random.Random().random(),
    "uuid4": uuid.uuid4,
}


def draw_all():
    return {name: draw() for name, draw in SOURCES.items()}


def clocks(early=monotonic):
    return time.monotonic(), early(), monotonic_ns() / 1e9, wall() - EPOCH, time_ns() / 1e9 - EPOCH


def everywhere(look, **options):
    """A simulation that calls `look` from each kind of place, and the list of (place, time, what it saw)."""
    seen = []

    class Weather(netsim.World):
        def advance(self, slot):
            seen.append(("world", slot / 10, look()))

    class Looker(netsim.aio.CoroutineAgent):
        def __init__(self, node):
            seen.append(("init", sims[0].now if sims else 0, look()))

        def on_start(self, net):
            seen.append(("start", net.now, look()))
            net.broadcast(1)

        def on_message(self, net, sender, payload):
            seen.append(("message", net.now, look()))

        async def run(self, net):
            while True:
                await asyncio.sleep(0.07)
                seen.append(("coroutine", net.now, look()))

        def estimate(self):
            look()
            return 0.0

    class Looking(netsim.Protocol):
        def agent(self, node):
            return Looker(node)

        def world(self):
            return Weather()

        def metrics(self, state):
            return {"noise": np.random.rand() + random.random()}

    def process(env):
        while True:
            yield env.timeout(0.11)
            seen.append(("process", env.now, look()))

    sims = []
    sims.append(netsim.Simulation(PAIR, Looking, faults=[netsim.Crash([1], at=0.25, until=0.45)], **options))
    sims[0].env.process(process(sims[0].env))
    return sims[0], seen


def draws(*lengths, **options):
    sim, seen = everywhere(draw_all, **options)
    for slots in lengths:
        sim.run(slots)
        sim.metrics()
        draw_all()
    return seen


def test_every_place_tells_simulated_time():
    sim, seen = everywhere(clocks)
    sim.run(6)
    sim.crash(0)
    sim.restart(0)
    assert {place for place, *_ in seen} == {"world", "init", "start", "message", "coroutine", "process"}
    assert [entry[:2] for entry in seen[-2:]] == [("init", 0.6), ("start", 0.6)]
    for _, now, told in seen:
        assert told == pytest.approx([now] * 5, abs=1e-6)
    assert time.time() > EPOCH + 10**7


def test_a_process_under_env_run_is_inside_too():
    def process(env):
        yield env.timeout(5)
        return monotonic(), uniform()

    first, second = (
        env.run(env.process(process(env))) for env in [netsim.Simulation(PAIR).env for _ in "ab"]
    )
    assert first == second
    assert first[0] == 5


def test_the_calendar_follows():
    async def main(sim):
        await asyncio.sleep(86_400)
        return datetime.datetime.now(datetime.UTC).isoformat(), time.gmtime()[:3], time.gmtime(0)[:3]

    assert run(main) == ("2023-11-15T22:13:20+00:00", (2023, 11, 15), (1970, 1, 1))
    assert datetime.datetime.now().year > 2023


def test_the_wall_clock_can_be_had_by_one_task():
    async def on_the_wall():
        with simulated_clock(False):
            await asyncio.sleep(2)
            return wall()

    async def main(sim):
        task = asyncio.create_task(on_the_wall())
        await asyncio.sleep(1)
        return wall(), await task

    before = wall()
    simulated, real = run(main)
    assert simulated == EPOCH + 1
    assert before <= real <= wall()
    with simulated_clock(False):
        assert run(main)[0] >= before


def test_draws_follow_the_seed_and_the_replication():
    first = draws(6, seed=1)
    assert first == draws(6, seed=1)
    for other in (draws(6, seed=2), draws(6, seed=1, replication=1)):
        for name in SOURCES:
            assert len({repr(drawn[name]) for *_, drawn in first + other}) == 2 * len(first), name


def test_splitting_and_recording_change_no_draw():
    assert draws(6) == draws(1, 0, 2, 3) == draws(6, record_every=0.01) == draws(6, record_every=5)
    whole, split = (everywhere(draw_all, record_every=every)[0] for every in (0.2, 0.1))
    split.run(3)
    assert whole.run(6).records == split.run(3).records[::2]


def test_the_caller_and_its_progress_bar_keep_their_own():
    def sequence(between):
        random.seed(5)
        np.random.seed(5)
        drawn = [gauss(0, 1), normal()]
        between(lambda share=0: drawn.append((gauss(0, 1), normal(), wall() > EPOCH + 10**7)))
        return [*drawn, uniform(), normal()]

    def reseed():
        random.seed(0)
        np.random.seed(0)
        assert (uniform(), normal()) == (random.Random(0).random(), np.random.RandomState(0).normal())

    def simulate(progress):
        sim = netsim.Simulation(PAIR, lambda node: reseed() or netsim.Agent(node), engine="simpy")
        sim.run(3, progress=progress)

    assert sequence(simulate) == sequence(lambda progress: progress())
    assert type(np.random.mtrand._rand) is np.random.RandomState
    assert (time.time.__self__, uniform.__self__) == (time, random._inst)


def test_an_error_leaves_the_run():
    async def main(sim):
        raise KeyError

    with pytest.raises(KeyError):
        run(main)
    assert wall() > EPOCH + 10**7


def test_threads_take_turns_with_a_run_and_do_not_mix():
    def in_thread(function):
        thread = threading.Thread(target=function)
        thread.start()
        thread.join()

    def meanwhile():
        outside.append((uniform(), normal(), wall() > EPOCH + 10**7))
        others.append(draws(1, seed=2))

    outside, others = [], []
    random.seed(3)
    np.random.seed(3)
    sim, seen = everywhere(lambda: in_thread(meanwhile) or draw_all())
    sim.run(1)
    python, numpy = random.Random(3), np.random.RandomState(3)
    assert outside[0] == (python.random(), numpy.normal(), True)
    assert all(on_the_wall for *_, on_the_wall in outside)
    assert seen == draws(1)
    assert others == [draws(1, seed=2)] * len(others)


def test_runs_in_threads_at_once_equal_those_alone():
    interval, got = sys.getswitchinterval(), {}
    threads = [
        threading.Thread(target=lambda seed=seed: got.update({seed: draws(2, 2, 2, seed=seed)}))
        for seed in range(3)
    ]
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert got == {seed: draws(6, seed=seed) for seed in range(3)}


def test_a_run_inside_a_run_has_its_own():
    async def main(sim, nested):
        await asyncio.sleep(4)
        if nested:
            assert run(asyncio.sleep(1)) is None
            everywhere(draw_all)[0].run(2)
        return monotonic(), draw_all()

    assert run(lambda sim: main(sim, True)) == run(lambda sim: main(sim, False))


def test_a_module_that_a_run_imports_takes_none_of_its_entropy(tmp_path, monkeypatch):
    async def main(sim):
        __import__("stamped_on_import")
        return draw_all()

    (tmp_path / "stamped_on_import.py").write_text(
        "import random, uuid\nSTAMP = uuid.uuid4(), random.Random()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert run(main) == run(main)


def test_seeding_with_nothing_follows_the_run():
    async def main(sim):
        random.seed()
        np.random.seed()
        return uniform(), normal()

    assert run(main) == run(main)


def test_secrets_stay_secret():
    async def main(sim):
        return secrets.token_bytes(), os.urandom(16)

    assert not {*run(main)} & {*run(main)}


def test_real_waits_and_logs_keep_the_wall_clock(caplog):
    async def main(sim):
        with pytest.raises(queue.Empty):
            queue.Queue().get(timeout=0.001)
        logging.getLogger("mine").warning("hello")
        return pickle.loads(pickle.dumps(monotonic)) is monotonic

    before = wall()
    assert run(main)
    assert caplog.records[0].created >= before - 1e-3


def test_the_live_engine_has_the_wall_clock_and_the_runs_chance():
    class Looker(netsim.Agent):
        def on_start(self, net):
            self.seen = wall(), uniform()

    before = wall()
    live, simulated = (
        netsim.Simulation(PAIR, Looker, slot=0.01, engine=engine).run(1).agents[1].seen
        for engine in ("live", "simpy")
    )
    assert live[0] >= before
    assert simulated == (EPOCH, live[1])


EARLY = """
from random import random
from time import monotonic
from unittest import mock
import asyncio, netsim

async def main(sim):
    await asyncio.sleep(5)
    return monotonic(), random()

with mock.patch("time.monotonic"), mock.patch("random.random"):
    netsim.aio.run(main)
assert netsim.aio.run(main) == netsim.aio.run(main)
assert netsim.aio.run(main)[0] == 5
"""


def test_names_imported_before_netsim_follow_even_after_a_mock():
    subprocess.run([sys.executable, "-c", EARLY], check=True)


def test_a_users_numba_function_may_first_compile_inside_a_run():
    import numba

    async def main(sim):
        return numba.njit(lambda: random.random() + np.random.rand())()

    assert 0 <= run(main) < 2


def test_a_copy_of_a_function_is_that_function():
    async def main(sim):
        return copy.copy(uniform), copy.deepcopy({"draw": uniform})["draw"]

    assert all(each is uniform for each in run(main))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_forked_in_a_run_is_outside_it():
    def forked():
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        child = context.Process(target=lambda: theirs.send((wall(), uniform())))
        child.start()
        child.join()
        return ours.recv()

    async def main(sim):
        return forked(), forked(), (wall(), uniform())

    before = wall()
    first, second, parent = run(main)
    assert first[0] >= before
    assert parent[0] == EPOCH
    assert len({first[1], second[1], parent[1]}) == 3


@pytest.mark.parametrize("meanwhile", [lambda: None, lambda: time.sleep(1e-4)])
def test_a_busy_wait_is_stopped(monkeypatch, meanwhile):
    def wait():
        deadline = monotonic() + 1
        while not (lambda: monotonic() > deadline)():
            meanwhile()

    class Waiter(netsim.Agent):
        def on_start(self, net):
            wait()

    async def main(sim):
        await asyncio.sleep(2)
        wait()

    monkeypatch.setattr("netsim.run.inside.LONGEST_WAIT", 0.01)
    with pytest.raises(netsim.SimulationError, match=r"Waiter.on_start .* kept reading the clock"):
        netsim.Simulation(PAIR, Waiter).run(1)
    with pytest.raises(netsim.SimulationError, match=r"main .* time stands at 2 s"):
        run(main)


def test_many_calls_that_read_the_clock_are_no_busy_wait(monkeypatch):
    class Reader(netsim.Agent):
        def on_start(self, net):
            self.seen = monotonic()

    async def main(sim):
        while monotonic() < 500:
            await asyncio.sleep(1)
        return sim.now

    monkeypatch.setattr("netsim.run.inside.LONGEST_WAIT", 0)
    assert netsim.Simulation(nx.path_graph(500), Reader).run(1).agents[-1].seen == 0
    assert run(main) == 500
