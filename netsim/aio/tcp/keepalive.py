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
        self._host, self._connection, self._schedule = host, connection, schedule
        self.is_on = True
        self._unanswered, self._probed_at = 0, -1
        host.wake_at(host.clock.now + schedule.idle, self._ring)

    def _ring(self) -> None:
        connection, now = self._connection, self._host.clock.now
        idle, interval, probes = self._schedule
        if not self.is_on or connection.state > OPEN:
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
