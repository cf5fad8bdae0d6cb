"""Models in which a message waits for the ones before it. Their times are in nanoseconds."""

from netsim.core.arrays import filled
from netsim.core.time import nanoseconds
from netsim.core.units import BitsPerSecond
from netsim.network.model import LinkModel, Scope, check_count, check_number

FULL = -1


class Bandwidth(LinkModel):
    """Each direction sends at `rate` bits a second and holds `queue` messages, the one being sent included.

    A message that finds the queue full is dropped. `overhead` bytes are added to each message.
    """

    roles = ("bandwidth",)

    def __init__(self, rate: BitsPerSecond, queue: int = 1000, overhead: int = 0) -> None:
        self.rate = check_number("rate", rate)
        self.queue = check_count("queue", queue, least=1)
        self.overhead = check_count("overhead", overhead)

    def start(self, scope: Scope) -> None:
        self.seconds_per_byte = 8 / self.rate
        self.waiting = filled(scope.count)
        # Each link's departure times are a chain through one pool, from its oldest to its newest.
        self.oldest, self.newest = filled(scope.count), filled(scope.count)
        self.departures, self.following = [0], [-1]
        self.unused = 0

    def draw(self, arc: int, now: int, size: int) -> int:
        """How long until the last bit has left, or FULL."""
        waiting = self.waiting[arc]
        while waiting and self.departures[self.oldest[arc]] <= now:
            entry = self.oldest[arc]
            self.oldest[arc] = self.following[entry]
            self.following[entry] = self.unused
            self.unused = entry
            waiting -= 1
        if waiting == self.queue:
            return FULL
        entry = self.unused
        if self.following[entry] < 0:
            self.following[entry] = len(self.following)
            self.following.append(-1)
            self.departures.append(0)
        self.unused = self.following[entry]
        wait = nanoseconds((size + self.overhead) * self.seconds_per_byte)
        if waiting:
            wait = min(wait + self.departures[self.newest[arc]] - now, nanoseconds(1e10))
            self.following[self.newest[arc]] = entry
        else:
            self.oldest[arc] = entry
        self.departures[entry] = now + wait
        self.newest[arc] = entry
        self.waiting[arc] = waiting + 1
        return wait


class InOrder(LinkModel):
    """Holds a message back until the one sent before it has arrived."""

    roles = ("in_order",)

    def start(self, scope: Scope) -> None:
        self.latest = filled(scope.count)

    def draw(self, arc: int, arrival: int, unused: int) -> int:
        """How much later than `arrival` the message arrives."""
        self.latest[arc] = max(self.latest[arc], arrival)
        return self.latest[arc] - arrival
