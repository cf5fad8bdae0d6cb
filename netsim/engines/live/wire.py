"""A UDP socket for each agent, on 127.0.0.1 only."""

from __future__ import annotations

import asyncio
import socket
import struct
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from netsim.core.blocks import contextmanager
from netsim.core.errors import SimulationError
from netsim.engines.live.codec import Codec, Malformed
from netsim.kernel.post import Post
from netsim.kernel.scheduler import Message

LOOPBACK = "127.0.0.1"
MAGIC = b"nsim"
HEADER = struct.Struct("!4sQ")
"""The magic bytes and the message's order of sending."""
MAX_PAYLOAD = 65_507 - HEADER.size
# A socket is read before this much waits in it, lest the system's buffer overflow and add a loss of its own.
_BUFFER_BUDGET, _BUFFER_OVERHEAD = 64_000, 1_000
_READS_AT_ONCE = 200


class Wire:
    def __init__(self, post: Post) -> None:
        self.codec = Codec()
        self.addresses: list[tuple[str, int]] = []
        """Each agent's address, while a run is under way."""
        self.awaited: dict[int, Message] = {}
        self.arrived: deque[Message] = deque()
        self.malformed = self.foreign = 0
        self._post = post
        self._sockets: list[socket.socket] = []
        self._unread: list[int] = []

    @contextmanager
    def opened(self, count: int, on_arrival: Callable[[], None]) -> Iterator[None]:
        loop = asyncio.get_running_loop()

        def on_readable(agent: int) -> None:
            self._read(agent)
            if self.arrived:
                on_arrival()

        with ExitStack() as stack:
            stack.callback(self._sockets.clear)
            stack.callback(self.addresses.clear)
            self._unread = [0] * count
            for agent in range(count):
                try:
                    own = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
                    own.bind((LOOPBACK, 0))
                except OSError as error:
                    raise SimulationError(
                        f"the live engine needs {count:,} sockets, but could open only {agent:,} ({error}). "
                        "Use a smaller network, or raise the limit on open files (ulimit -n)"
                    ) from None
                own.setblocking(False)
                loop.add_reader(own, on_readable, agent)
                stack.callback(loop.remove_reader, own)
                self._sockets.append(own)
                self.addresses.append(own.getsockname())
            yield

    def encoded(self, message: Message) -> Message:
        data = self.codec.encode(message.payload)
        if len(data) > MAX_PAYLOAD:
            raise SimulationError(
                f"a payload of {len(data):,} bytes does not fit in a UDP datagram ({MAX_PAYLOAD:,} bytes); "
                "send it in parts, or use another engine"
            )
        return message._replace(payload=data)

    def send(self, message: Message) -> None:
        """Send an encoded message from its link's source to its target."""
        source, target = self._post.sources[message.arc], self._post.targets[message.arc]
        cost = len(message.payload) + _BUFFER_OVERHEAD
        if self._unread[target] + cost > _BUFFER_BUDGET:
            self._read(target)
        self._unread[target] += cost
        self.awaited[message.order] = message
        self._sockets[source].sendto(
            HEADER.pack(MAGIC, message.order) + message.payload, self.addresses[target]
        )

    def _read(self, agent: int) -> None:
        for _ in range(_READS_AT_ONCE):
            try:
                self._accept(agent, *self._sockets[agent].recvfrom(65_536))
            except BlockingIOError:
                self._unread[agent] = 0
                return

    def _accept(self, agent: int, data: bytes, sender: tuple[str, int]) -> None:
        if len(data) < HEADER.size or not data.startswith(MAGIC):
            self.malformed += 1
            return
        message, post = self.awaited.get(HEADER.unpack_from(data)[1]), self._post
        if (
            message is None
            or post.targets[message.arc] != agent
            or self.addresses[post.sources[message.arc]] != sender
        ):
            self.foreign += 1
            return
        try:
            self.arrived.append(message._replace(payload=self.codec.decode(data[HEADER.size :])))
        except Malformed:
            self.malformed += 1
        else:
            del self.awaited[message.order]
