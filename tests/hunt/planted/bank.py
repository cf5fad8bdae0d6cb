"""A bank over TCP, whose client tries again after a timeout. The bug: a repeated request is paid again."""

import asyncio
import contextlib

import netsim

scenario = {"network": {"topology": {"kind": "path", "nodes": 2}, "delay": "10ms"}}


async def main(sim, mended=False):
    paid = []

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            payment = await reader.readuntil(b"\n")
            if not (mended and payment in paid):
                paid.append(payment)
            writer.write(b"ok")

    async def pay(number):
        reader, writer = await asyncio.open_connection(sim.address(0), 80)
        with contextlib.closing(writer):
            writer.write(b"%d\n" % number)
            await reader.readexactly(2)

    await asyncio.start_server(serve, sim.address(0), 80)
    with netsim.aio.at_node(1):
        for number in range(4):
            while True:
                with contextlib.suppress(OSError, EOFError):
                    await asyncio.wait_for(pay(number), 0.1)
                    break
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.2)
    assert len(paid) == 4, f"4 payments were made as {len(paid)}"
