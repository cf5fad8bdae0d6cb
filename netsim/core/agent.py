"""The class that a distributed algorithm is written as."""

from array import array
from typing import Any, ClassVar

from netsim.core.context import Context
from netsim.core.hints import python_only


class Node:
    """What an agent knows of the network: its id, its neighbours in rising order, and the node count.

    It can send to its `neighbors`, and hear from its `in_neighbors`. They are equal on a two-way graph.
    """

    __slots__ = ("_disks", "count", "id", "in_neighbors", "mixing", "neighbors")

    def __init__(
        self,
        id: int,
        neighbors: tuple[int, ...],
        count: int,
        in_neighbors: tuple[int, ...] | None = None,
        mixing: "tuple[array[float], int] | None" = None,
        disks: dict[int, dict[Any, Any]] | None = None,
    ) -> None:
        self._disks = {} if disks is None else disks
        self.id = id
        self.neighbors = neighbors
        self.in_neighbors = neighbors if in_neighbors is None else in_neighbors
        self.count = count
        self.mixing = mixing or (array("d", [1 / (1 + self.in_degree)]) * self.in_degree, 0)
        """For a `Mixer`: the default weights of all nodes, and where this node's begin."""

    def __repr__(self) -> str:
        heard = f", in_neighbors={self.in_neighbors}" * (self.in_neighbors != self.neighbors)
        return f"Node(id={self.id}, neighbors={self.neighbors}, count={self.count}{heard})"

    @property
    @python_only
    def storage(self) -> dict[Any, Any]:
        """`net.storage`, for an agent that is being built."""
        return self._disks.setdefault(self.id, {})

    @property
    def degree(self) -> int:
        return len(self.neighbors)

    @property
    def in_degree(self) -> int:
        return len(self.in_neighbors)


class Agent:
    """Subclass this and fill in the handlers that you need.

    A crash builds the agent afresh, so `__init__` should depend on its arguments alone. Draw random
    starting values in `on_start`.
    """

    compiles: ClassVar[bool] = True
    """Set to False to keep the `auto` engine from compiling this class."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def on_start(self, net: Context) -> None:
        """Called at time 0, before the first slot starts."""

    def on_slot_start(self, net: Context) -> None:
        """Called at the start of each slot, after the world has advanced."""

    def on_message(self, net: Context, sender: int, payload: Any) -> None:
        """Called when a message arrives from the neighbour whose id is `sender`."""

    def on_timer(self, net: Context, tag: int) -> None:
        """Called when a timer from `net.set_timer` is due."""

    def on_slot_end(self, net: Context) -> None:
        """Called at the end of each slot, after everything that arrived in it."""

    def on_restart(self, net: Context) -> None:
        """Called when the agent comes back after a crash. By default it starts again."""
        self.on_start(net)

    def on_resume(self, net: Context) -> None:
        """Called when a pause ends, before what has waited. An action that should last is repeated here."""

    def estimate(self) -> Any:
        """The agent's present answer, a number or an array, which results compare with the truth.

        While it is None, the agent is left out of the metrics.
        """
        return ()
