"""The environment that agents sense and act on: an MDP or a plant."""

from typing import Any

from netsim.core.errors import SimulationError


class World:
    """Subclass this and fill in what your agents use. They reach it through their `Context` only."""

    key: int = 0
    """The key of the world's random numbers, as in `netsim.random.normal(self.key, slot, agent)`."""

    def advance(self, slot: int) -> None:
        """Move to the state that agents will see in `slot`. Called before the slot starts."""

    def settle(self, slot: int) -> None:
        """Called once every agent has started the slot, and so has acted."""

    def rest(self, agent: int) -> None:
        """Make `agent` act with 0. Called in place of its slot start while it is down or paused."""

    def observe(self, agent: int) -> Any:
        """What `net.observe()` returns to this agent."""
        raise SimulationError("an agent called observe(), but its world has no observe method")

    def act(self, agent: int, action: Any) -> None:
        """Take the action that this agent gave to `net.act`."""
        raise SimulationError("an agent called act(), but its world has no act method")

    def cost(self, agent: int) -> Any:
        """What `net.cost()` returns to this agent."""
        raise SimulationError("an agent called cost(), but its world has no cost method")
