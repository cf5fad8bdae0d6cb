"""What a handler may do. One Context serves all agents; the kernel points it at each in turn."""

from array import array
from typing import Any, Protocol

import numpy as np

from netsim.core import random
from netsim.core.arrays import filled
from netsim.core.errors import SimulationError
from netsim.core.hints import python_only
from netsim.core.notebook import Notebook
from netsim.core.time import Clock
from netsim.core.world import World

Shape = int | tuple[int, ...]

NOBODY = -1
_OUTSIDE = (
    "`net` was used after its handler had returned, when it belongs to no agent. To act later, use "
    "net.set_timer, or write a netsim.aio.CoroutineAgent"
)
_NO_MESSAGE = "sent_slot and sender_index exist inside on_message only"


class Outbox(Protocol):
    sender_indices: "array[int]"

    def index_of(self, agent: int, neighbor: int) -> int: ...
    def live_neighbors(self, agent: int) -> list[int]: ...
    def send(self, agent: int, index: int, payload: Any, size: int) -> None: ...
    def broadcast(self, agent: int, payload: Any, size: int) -> None: ...


class TimerService(Protocol):
    def start(self, agent: int, seconds: float, tag: int) -> None: ...
    def cancel(self, agent: int, tag: int, every_tag: bool) -> None: ...


class Context:
    """The `net` argument of every handler. It is valid during that call only."""

    def __init__(
        self,
        clock: Clock,
        post: Outbox,
        timers: TimerService,
        world: World,
        keys: "array[int]",
        notebook: Notebook,
    ) -> None:
        self._notebook, self._clocks = notebook, notebook.clocks
        self._id = NOBODY
        self._clock = clock
        self._post = post
        self._timers = timers
        self._world = world
        self._keys = keys
        self._draws = filled(len(keys))
        self._arc = NOBODY
        self._sent_slot = 0

    @property
    def id(self) -> int:
        """The number of this agent's node."""
        if self._id < 0:
            raise SimulationError(_OUTSIDE)
        return self._id

    @property
    def now(self) -> float:
        """Simulated seconds since the start, by this node's clock."""
        if self._id < 0:
            raise SimulationError(_OUTSIDE)
        if self._clocks is not None:
            return self._clocks.read(self._id, self._clock.now / 1e9)
        return self._clock.now / 1e9

    @property
    def slot(self) -> int:
        """The number of the present slot, from 0."""
        if self._id < 0:
            raise SimulationError(_OUTSIDE)
        return self._clock.slot

    @property
    def sent_slot(self) -> int:
        """The slot in which the message in hand was sent."""
        if self._arc < 0:
            raise SimulationError(_NO_MESSAGE)
        return self._sent_slot

    @property
    def sender_index(self) -> int:
        """The position in `node.in_neighbors` of the sender of the message in hand."""
        if self._arc < 0:
            raise SimulationError(_NO_MESSAGE)
        return self._post.sender_indices[self._arc]

    @property
    def live_neighbors(self) -> list[int]:
        """Those of `node.neighbors` that are up, on a link that is neither cut nor failed in this slot."""
        return self._post.live_neighbors(self.id)

    def send(self, neighbor: int, payload: Any, size: int = -1) -> None:
        """Send to a neighbour, given by its id. `size` is in bytes; by default, the payload's own."""
        self._post.send(self.id, self._post.index_of(self._id, neighbor), payload, size)

    def send_by_index(self, index: int, payload: Any, size: int = -1) -> None:
        """Send to `node.neighbors[index]`."""
        self._post.send(self.id, index, payload, size)

    def broadcast(self, payload: Any, size: int = -1) -> None:
        """Send a separate message to each neighbour."""
        self._post.broadcast(self.id, payload, size)

    def set_timer(self, seconds: float, tag: int = 0) -> None:
        """Have `on_timer(net, tag)` called after `seconds`. Several timers may share a tag."""
        self._timers.start(self.id, seconds, tag)

    def cancel_timer(self, tag: int = 0) -> None:
        """Cancel this agent's pending timers that have this tag, if any."""
        self._timers.cancel(self.id, tag, False)

    @python_only
    def record(self, name: str, value: float) -> None:
        """Add a sample. The run reports `<name>_mean`, `_p50`, `_p90`, `_p99`, `_max` and `_count`."""
        self._notebook.samples.add(name, value)

    @python_only
    def log(self, text: object) -> None:
        """Write a line, for the trace, the last events of a failed run, and the logger `netsim.log`."""
        self._notebook.log(self.id, text)

    @property
    @python_only
    def storage(self) -> dict[Any, Any]:
        """This node's dict that outlives a crash. Whatever it holds is durable, also if changed in place."""
        return self._notebook.disks[self.id]

    def _next_draw(self, count: int = 1) -> int:
        agent = self.id
        first = self._draws[agent]
        self._draws[agent] = first + count
        return first

    def _array(self, law: int, size: Shape) -> Any:
        numbers = np.empty(size)
        random.fill(numbers.ravel(), law, self._keys[self.id], self._next_draw(numbers.size))
        return numbers

    def _as_large(self, draws: Any, scaled: Any) -> Any:
        if scaled.size > draws.size:
            raise SimulationError("size must cover every mean and deviation, or they would share their draws")
        return scaled

    def random(self, size: Shape | None = None) -> Any:
        """Uniform on [0, 1), from this agent's own stream. With a `size`, an array of the next draws."""
        if size is not None:
            return self._array(random.UNIFORM, size)
        return random.uniform(self._keys[self._id], self._next_draw())

    def integer(self, count: int, stop: int | None = None, size: Shape | None = None) -> Any:
        """Uniform on 0…count−1. Two numbers are a start and a stop, as in `range`."""
        start = 0
        if stop is not None:
            start, count = count, stop - count
        if count < 1:
            raise SimulationError("integer(count) needs a count of at least 1, or a start below its stop")
        if size is not None:
            return start + (self.random(size) * count).astype(np.int64)
        return start + int(self.random() * count)

    def normal(self, mean: Any = 0.0, sd: Any = 1.0, size: Shape | None = None) -> Any:
        """A normal draw. An array of means or of deviations gives an array of draws."""
        if size is not None:
            draws = self._array(random.NORMAL, size)
            return self._as_large(draws, mean + sd * draws)
        if isinstance(mean, np.ndarray):
            return mean + sd * self._array(random.NORMAL, (mean + sd).shape)
        if isinstance(sd, np.ndarray):
            return mean + sd * self._array(random.NORMAL, sd.shape)
        return mean + sd * random.normal(self._keys[self._id], self._next_draw())

    def exponential(self, mean: Any = 1.0, size: Shape | None = None) -> Any:
        """An exponential draw. An array of means gives an array of draws."""
        if size is not None:
            draws = self._array(random.EXPONENTIAL, size)
            return self._as_large(draws, mean * draws)
        if isinstance(mean, np.ndarray):
            return mean * self._array(random.EXPONENTIAL, mean.shape)
        return mean * random.exponential(self._keys[self._id], self._next_draw())

    def observe(self) -> Any:
        """This agent's view of the world."""
        return self._world.observe(self.id)

    def act(self, action: Any) -> None:
        """Hand this agent's action to the world."""
        self._world.act(self.id, action)

    def cost(self) -> Any:
        """This agent's own cost in this slot. It is known once all slot starts have run."""
        return self._world.cost(self.id)
