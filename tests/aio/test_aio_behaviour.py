"""One suite of asyncio's behaviour, which the stock loop and the simulated one must both pass.

The stock loop is the oracle. Nothing here depends on how fast the machine is.
"""

import asyncio
import contextlib
import contextvars
import errno
import functools
import gc
import socket

import pytest

import netsim

TICK = 0.005
NEVER = 3600


def on_both_loops(test):
    def run(loop_kind):
        if loop_kind == "stock":
            asyncio.run(test("127.0.0.1"))
        else:
            netsim.aio.run(lambda sim: test(sim.address(0)))

    return pytest.mark.parametrize("loop_kind", ["stock", "simulated"])(run)


class Inbox(asyncio.DatagramProtocol):
    def __init__(self):
        self.events = asyncio.Queue()

    def connection_made(self, transport):
        self.events.put_nowait("made")

    def datagram_received(self, data, address):
        self.events.put_nowait((data, address))

    def error_received(self, error):
        self.events.put_nowait(error.errno)

    def connection_lost(self, error):
        self.events.put_nowait(("lost", error))


async def fail_after(seconds, error):
    await asyncio.sleep(seconds)
    raise error


@on_both_loops
async def test_sleep_takes_its_time_and_returns_its_result(host):
    loop = asyncio.get_running_loop()
    start = loop.time()
    assert await asyncio.sleep(TICK, "rested") == "rested"
    assert loop.time() - start >= TICK * 0.999


@on_both_loops
async def test_callbacks_run_in_order_and_can_be_cancelled(host):
    loop, seen = asyncio.get_running_loop(), []
    now = loop.time()
    loop.call_at(now + 2 * TICK, seen.append, "second")
    loop.call_at(now + TICK, seen.append, "first")
    loop.call_at(now - 1, seen.append, "overdue")
    loop.call_soon(seen.append, "soon")
    loop.call_soon(seen.append, "cancelled").cancel()
    timer = loop.call_at(now + TICK, seen.append, "cancelled")
    timer.cancel()
    await asyncio.sleep(3 * TICK)
    assert seen == ["soon", "overdue", "first", "second"]
    assert timer.cancelled() and timer.when() == now + TICK


@on_both_loops
async def test_a_zero_timer_fires_while_a_task_keeps_yielding(host):
    seen = []
    asyncio.get_running_loop().call_later(0, seen.append, "timer")
    for turn in range(3):
        await asyncio.sleep(0)
        seen.append(turn)
    assert seen == [0, "timer", 1, 2]


@on_both_loops
async def test_tasks_take_turns(host):
    seen = []

    async def worker(name):
        for turn in range(2):
            seen.append(f"{name}{turn}")
            await asyncio.sleep(0)
        return name

    assert await asyncio.gather(worker("a"), worker("b")) == ["a", "b"]
    assert seen == ["a0", "b0", "a1", "b1"]


@on_both_loops
async def test_gather_reports_errors(host):
    error = KeyError("x")
    both = asyncio.gather(asyncio.sleep(TICK, 1), fail_after(0, error), return_exceptions=True)
    assert await both == [1, error]
    with pytest.raises(KeyError):
        await asyncio.gather(asyncio.sleep(NEVER), fail_after(TICK, error))


@on_both_loops
async def test_timeout_expires_nests_and_moves(host):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(TICK) as outer, asyncio.timeout(NEVER) as inner:
            await asyncio.Event().wait()
    assert outer.expired() and not inner.expired()
    async with asyncio.timeout(TICK) as moved:
        moved.reschedule(None)
        await asyncio.sleep(2 * TICK)
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await asyncio.sleep(0)
    assert asyncio.current_task().cancelling() == 0


@on_both_loops
async def test_wait_for_cancels_unless_shielded(host):
    assert await asyncio.wait_for(asyncio.sleep(TICK, 7), NEVER) == 7
    bare, shielded = (asyncio.create_task(asyncio.sleep(NEVER)) for _ in range(2))
    for awaited in (bare, asyncio.shield(shielded)):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(awaited, TICK)
    assert bare.cancelled() and not shielded.done()


@on_both_loops
async def test_wait_and_as_completed(host):
    quick, slow = (asyncio.create_task(asyncio.sleep(seconds, seconds)) for seconds in (TICK, NEVER))
    assert await asyncio.wait([quick, slow], return_when=asyncio.FIRST_COMPLETED) == ({quick}, {slow})
    assert await asyncio.wait([slow], timeout=TICK) == (set(), {slow})
    assert await next(iter(asyncio.as_completed([slow, quick]))) == TICK


@on_both_loops
async def test_task_group_cancels_the_rest_on_an_error(host):
    with pytest.raises(ExceptionGroup) as caught:
        async with asyncio.TaskGroup() as group:
            sleepers = [group.create_task(asyncio.sleep(NEVER)) for _ in range(3)]
            group.create_task(fail_after(TICK, ValueError("boom")))
    assert [str(error) for error in caught.value.exceptions] == ["boom"]
    assert all(task.cancelled() for task in sleepers)


@on_both_loops
async def test_cancellation_carries_a_message_and_lets_cleanup_wait(host):
    seen = []

    async def worker():
        try:
            await asyncio.sleep(NEVER)
        except asyncio.CancelledError as error:
            await asyncio.sleep(TICK)
            seen.append(error.args)
            raise

    task = asyncio.create_task(worker(), name="worker")
    await asyncio.sleep(0)
    assert task in asyncio.all_tasks() and task.get_name() == "worker"
    task.cancel("enough")
    with pytest.raises(asyncio.CancelledError):
        await task
    assert seen == [("enough",)]


@on_both_loops
async def test_a_bounded_queue_holds_its_producer_back(host):
    queue, seen = asyncio.Queue(1), []

    async def consume():
        while True:
            await asyncio.sleep(TICK)
            seen.append(("got", await queue.get()))
            queue.task_done()

    consumer = asyncio.create_task(consume())
    for item in range(2):
        await queue.put(item)
        seen.append(("put", item))
    await queue.join()
    consumer.cancel()
    assert seen == [("put", 0), ("got", 0), ("put", 1), ("got", 1)]


@on_both_loops
async def test_locks_are_fair_and_semaphores_count(host):
    async def most_inside(guard):
        inside, entries = set(), []

        async def enter(name):
            async with guard:
                inside.add(name)
                entries.append((name, len(inside)))
                await asyncio.sleep(TICK)
                inside.remove(name)

        await asyncio.gather(*map(enter, range(4)))
        assert [name for name, _ in entries] == [0, 1, 2, 3]
        return max(count for _, count in entries)

    assert await most_inside(asyncio.Lock()) == 1
    assert await most_inside(asyncio.Semaphore(2)) == 2


@on_both_loops
async def test_conditions_and_barriers(host):
    condition, barrier, stock = asyncio.Condition(), asyncio.Barrier(3), []

    async def take():
        async with condition:
            await condition.wait_for(lambda: stock)
        return await barrier.wait()

    takers = asyncio.gather(take(), take(), take())
    await asyncio.sleep(TICK)
    async with condition:
        stock.append(1)
        condition.notify_all()
    assert sorted(await takers) == [0, 1, 2]


@on_both_loops
async def test_context_variables_follow_tasks_and_timers(host):
    name, seen = contextvars.ContextVar("name"), []

    async def child():
        seen.append(name.get())
        name.set("child")

    name.set("parent")
    asyncio.get_running_loop().call_later(TICK, lambda: seen.append(name.get()))
    await asyncio.create_task(child())
    name.set("changed")
    await asyncio.sleep(2 * TICK)
    assert seen == ["parent", "parent"]


@on_both_loops
async def test_a_failing_callback_goes_to_the_exception_handler(host):
    loop, seen = asyncio.get_running_loop(), []
    loop.set_exception_handler(lambda loop, context: seen.append(type(context["exception"])))
    loop.call_soon(functools.partial(int, "x"))
    await asyncio.sleep(0)
    assert seen == [ValueError]


@on_both_loops
async def test_an_abandoned_generator_is_closed(host):
    closed = asyncio.Event()

    async def numbers():
        try:
            yield 1
        finally:
            await asyncio.sleep(TICK)
            closed.set()

    assert await anext(numbers()) == 1
    gc.collect(0)
    await asyncio.wait_for(closed.wait(), 30)


@on_both_loops
async def test_waiting_up_to_a_deadline_ends(host):
    loop = asyncio.get_running_loop()
    deadline = loop.time() + 0.001 + 0.002
    while loop.time() < deadline:
        await asyncio.sleep(deadline - loop.time())
    assert loop.time() >= deadline


@on_both_loops
async def test_a_datagram_that_is_peeked_at_stays(host):
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.setblocking(False)
        sock.bind((host, 0))
        sock.sendto(b"ping", sock.getsockname())
        asyncio.get_running_loop().add_reader(sock.fileno(), (is_readable := asyncio.Event()).set)
        await is_readable.wait()
        asyncio.get_running_loop().remove_reader(sock.fileno())
        assert (sock.recv(2, socket.MSG_PEEK), sock.recv(9)) == (b"pi", b"ping")


@on_both_loops
async def test_datagram_endpoints(host):
    loop = asyncio.get_running_loop()
    server, at_server = await loop.create_datagram_endpoint(Inbox, local_addr=(host, 0))
    address = server.get_extra_info("sockname")
    client, at_client = await loop.create_datagram_endpoint(Inbox, local_addr=(host, 0), remote_addr=address)
    assert at_server.events.get_nowait() == at_client.events.get_nowait() == "made"
    assert client.get_extra_info("peername") == server.get_extra_info("socket").getsockname() == address

    buffer = bytearray(b"ping")
    client.sendto(buffer)
    buffer[:] = b"gone"
    assert await at_server.events.get() == (b"ping", client.get_extra_info("sockname"))
    server.sendto(b"pong", client.get_extra_info("sockname"))
    assert await at_client.events.get() == (b"pong", address)

    client.sendto(bytes(70_000))
    assert await at_client.events.get() == errno.EMSGSIZE
    with pytest.raises(TypeError):
        client.sendto("text")
    with pytest.raises(ValueError):
        client.sendto(b"x", client.get_extra_info("sockname"))
    with pytest.raises(OSError) as caught:
        await loop.create_datagram_endpoint(Inbox, local_addr=address)
    assert caught.value.errno == errno.EADDRINUSE

    for transport, inbox in ((client, at_client), (server, at_server)):
        transport.close()
        assert transport.is_closing()
        assert await inbox.events.get() == ("lost", None)


async def on_loopback(**options):
    loop = asyncio.get_running_loop()
    simulated = isinstance(loop, netsim.aio.SimulatedLoop)
    with netsim.aio.at_node(0) if simulated else contextlib.nullcontext():
        transport, inbox = await loop.create_datagram_endpoint(Inbox, ("127.0.0.1", 0), **options)
    inbox.events.get_nowait()
    return transport, inbox.events, ("127.0.0.1", transport.get_extra_info("sockname")[1])


@on_both_loops
async def test_an_answer_comes_from_the_address_that_was_asked(host):
    server, at_server, address = await on_loopback()
    client, at_client, _ = await on_loopback(remote_addr=address)
    client.sendto(b"ping", address)
    server.sendto(b"pong", (await at_server.get())[1])
    assert await at_client.get() == (b"pong", address)
    assert client.get_extra_info("socket").getpeername() == address
    with pytest.raises(OSError):
        server.get_extra_info("socket").getpeername()
    server.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    server.set_write_buffer_limits(400)
    assert server.get_write_buffer_limits() == (100, 400)
    client.close()
    server.close()


@on_both_loops
async def test_a_paused_endpoint_keeps_the_order(host):
    server, at_server, address = await on_loopback()
    server.pause_reading()
    server.sendto(b"1", address)
    await asyncio.sleep(TICK)
    assert at_server.empty() and not server.is_reading()
    server.sendto(b"2", address)
    server.resume_reading()
    assert [(await at_server.get())[0] for _ in range(2)] == [b"1", b"2"]
    server.close()


@on_both_loops
async def test_address_look_ups(host):
    async def look_up(*args, **hints):
        loop = asyncio.get_running_loop()
        return (await loop.getaddrinfo(*args, family=socket.AF_INET, type=socket.SOCK_DGRAM, **hints))[0][4]

    assert await look_up(host.encode(), "53") == (host, 53)
    assert await look_up("0.0.0.0", 1) == await look_up(None, 1, flags=socket.AI_PASSIVE) == ("0.0.0.0", 1)


@pytest.mark.parametrize("run", [asyncio.run, netsim.aio.run])
def test_what_main_leaves_behind_is_ended(run):
    seen, kept = [], []

    async def straggler():
        try:
            await asyncio.sleep(NEVER)
        finally:
            await asyncio.sleep(TICK)
            seen.append("task")

    async def numbers():
        try:
            yield 1
        finally:
            seen.append("generator")

    async def main():
        kept.extend([asyncio.create_task(straggler()), numbers()])
        await anext(kept[1])
        await asyncio.sleep(0)
        raise KeyError("main")

    with pytest.raises(KeyError):
        run(main())
    assert seen == ["task", "generator"]
