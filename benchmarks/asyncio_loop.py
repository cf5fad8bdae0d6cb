"""The simulated-time loop against the stock one: `python benchmarks/asyncio_loop.py [SCALE]`.

The same coroutine runs on both, in turn. Rates are per second of CPU time, so the stock loop is not charged
for waiting, and each is the best of three. The stock loop's datagrams cross real UDP on 127.0.0.1.
"""

import asyncio
import platform
import sys
import time
from functools import partial

import netsim
from netsim.network.generators import complete


async def switches(count, tasks, hosts):
    async def spin():
        for _ in range(count // tasks):
            await asyncio.sleep(0)

    await asyncio.gather(*(spin() for _ in range(tasks)))


async def queue(count, hosts):
    items = asyncio.Queue(1)

    async def produce():
        for item in range(count):
            await items.put(item)

    async def consume():
        for _ in range(count):
            await items.get()

    await asyncio.gather(produce(), consume())


async def timers(count, tasks, hosts):
    async def nap(seconds):
        for _ in range(count // tasks):
            await asyncio.sleep(seconds)

    # Naps this short are over before the stock loop would go to sleep, which is its best case.
    await asyncio.gather(*(nap(1e-7 + task * 1e-9) for task in range(tasks)))


async def timeouts(count, hosts):
    for _ in range(count):
        async with asyncio.timeout(60):
            await asyncio.sleep(0)


async def new_tasks(count, hosts):
    for _ in range(count // 100):
        async with asyncio.TaskGroup() as group:
            for _ in range(100):
                group.create_task(asyncio.sleep(0))


async def datagrams(count, window, hosts):
    loop = asyncio.get_running_loop()
    done, left = loop.create_future(), count

    class Echo(asyncio.DatagramProtocol):
        def connection_made(self, transport):
            self.transport = transport

        def datagram_received(self, data, address):
            nonlocal left
            left -= 1
            if left > 0:
                self.transport.sendto(data, address)
            elif left == 0:
                done.set_result(None)

    first, second = [(await loop.create_datagram_endpoint(Echo, local_addr=(host, 0)))[0] for host in hosts]
    for _ in range(window):
        first.sendto(bytes(100), second.get_extra_info("sockname"))
    await done
    first.close()
    second.close()


CASES = {
    "task switches, 1 task": partial(switches, tasks=1),
    "task switches, 1,000 tasks": partial(switches, tasks=1000),
    "items through a Queue(1)": queue,
    "timers, 1 task": partial(timers, tasks=1),
    "timers, 1,000 tasks": partial(timers, tasks=1000),
    "timeouts that do not expire": timeouts,
    "tasks made and finished": new_tasks,
    "datagrams, 1 at a time": partial(datagrams, window=1),
    "datagrams, 32 at a time": partial(datagrams, window=32),
}


def cpu_seconds(run):
    started = time.process_time()
    run()
    return time.process_time() - started


def on_stock(case, count):
    return cpu_seconds(lambda: asyncio.run(case(count, hosts=["127.0.0.1"] * 2)))


def on_simulated(case, count):
    sim = netsim.Simulation(netsim.Network(complete(nodes=2), delay=netsim.Exponential(mean=0.01)))
    return cpu_seconds(lambda: netsim.aio.run(case(count, hosts=[sim.address(0), sim.address(1)]), sim))


def main(scale=1.0):
    count = int(100_000 * scale)
    print(f"Python {platform.python_version()}, {count:,} of each")
    print(f"{'per second':30}{'stock':>10}{'simulated':>11}{'ratio':>7}")
    for name, case in CASES.items():
        pairs = [(on_stock(case, count), on_simulated(case, count)) for _ in range(3)]
        stock, simulated = (count / min(seconds) for seconds in zip(*pairs, strict=True))
        print(f"{name:30}{stock:10,.0f}{simulated:11,.0f}{simulated / stock:7.2f}")
    day = cpu_seconds(lambda: netsim.aio.run(asyncio.sleep(86_400)))
    print(f"a simulated day of sleep, set-up included: {day * 1e3:.1f} ms")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
