"""Probes a connection that has fallen silent, and ends it if the peer does not answer."""

import errno
from typing import NamedTuple

from netsim.aio.tcp.connection import OPEN, Connection
from netsim.aio.tcp.host import Host


class Schedule(NamedTuple):
    idle: int
    interval: int
    probes: int


class Keepalive:
    def __init__(self, host: Host, connection: Connection, schedule: Schedule) -> None:
        self._host, self._schedule = host, schedule
        self._connection: Connection | None = connection
        self._unanswered, self._probed_at = 0, -1
        host.wake_at(host.clock.now + schedule.idle, self._ring)

    def stop(self) -> None:
        """The alarm may be hours away, and must not hold the connection's memory until then."""
        self._connection = None

    def _ring(self) -> None:
        connection, now = self._connection, self._host.clock.now
        idle, interval, probes = self._schedule
        if connection is None or connection.state > OPEN:
            return
        if connection.received_at >= self._probed_at:
            self._unanswered = 0
        silence = now - connection.received_at
        if connection.state != OPEN or connection.sender.unsent or connection.sender.board.unconfirmed:
            # The connection's own timer is running.
            wait = idle
        elif silence < idle:
            wait = idle - silence
        elif self._unanswered and (
            silence >= connection.user_timeout if connection.user_timeout else self._unanswered >= probes
        ):
            return connection.end(errno.ETIMEDOUT)
        else:
            connection.probe()
            self._unanswered, self._probed_at, wait = self._unanswered + 1, now, interval
        self._host.wake_at(now + wait, self._ring)
