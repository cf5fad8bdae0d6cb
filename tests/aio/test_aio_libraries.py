"""aiohttp, httpx, websockets, aioquic and aiocoap, as they come."""

import json
import os
import select
import socket
import subprocess
import sys

import tcp_libraries

import netsim


def test_libraries_run_over_a_lossy_path_and_repeat_in_another_process(tmp_path):
    tcp_libraries.write_certificates(tmp_path)
    here = {story.__name__: tcp_libraries.tell(story, tmp_path, seed=1) for story in tcp_libraries.STORIES}
    assert all(told["lost"] for told in here.values()), here
    # aiocoap probes for a route by connecting a real UDP socket, and carries on when that is stopped.
    (note,) = (note for told in here.values() for note in told["notes"])
    assert "were stopped. The first: connect to ('::ffff:10.0.0.4', 5683)" in note
    command = [sys.executable, tcp_libraries.__file__, tmp_path]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "123"})
    assert json.loads(printed) == here
    assert tcp_libraries.tell(tcp_libraries.with_aiohttp, tmp_path, seed=2) != here["with_aiohttp"]


def test_aiocoaps_default_transports_never_touch_the_real_port():
    with socket.socket(type=socket.SOCK_DGRAM) as real:
        real.bind(("127.0.0.1", 0))
        address = real.getsockname()

        async def main(sim):
            with netsim.aio.at_node(0):
                await tcp_libraries.coap(sim, "coap://{}:{}/echo".format(*address), address)
            return sim.result().engine_report["datagrams"]["delivered"]

        assert netsim.aio.run(main) >= 16
        assert not select.select([real], [], [], 0)[0]
