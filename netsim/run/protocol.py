"""A protocol bundles settings, agents, a world, the truth and metrics."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netsim.core.agent import Agent, Node
from netsim.core.errors import InputError
from netsim.core.settings import Settings
from netsim.core.world import World
from netsim.network.network import Network
from netsim.network.statistics import LinkStatistics
from netsim.network.topology import Topology
from netsim.run.claims import guard_claims

# Not an identifier, so that no attribute of a subclass can have this name.
_BOUND = "_network and slot"


@dataclass(frozen=True)
class State:
    """A run at one moment, as metrics see it."""

    slot: int
    time: float
    estimates: Any
    """One flat row per agent: an array, or a list of rows if their lengths differ. NaN for no estimate."""
    alive: NDArray[np.bool_]
    """Which agents are up."""
    measured: NDArray[np.bool_]
    """Which are up and have an estimate. A metric should leave out the rest: `estimates[measured]`."""
    storage: Mapping[int, dict[Any, Any]] = field(repr=False)
    """Each node's `net.storage`, by its index."""
    get_agents: Callable[[], list[Any]] = field(repr=False)
    get_world: Callable[[], Any] = field(repr=False)

    @property
    def agents(self) -> list[Any]:
        """The agents themselves. On large compiled runs, `estimates` is much quicker."""
        return self.get_agents()

    @property
    def world(self) -> Any:
        return self.get_world()


class Protocol(Settings):
    """Subclass this, declare its `[protocol]` keys as typed fields, and write `agent`.

    Every method but the three `default_…` ones may use `self.network` and `self.slot`. One instance serves
    many runs, so whatever changes during a run belongs in the agents or the world. Use
    `functools.cached_property` for things that are worked out from the settings.
    """

    agents_agree: ClassVar[bool] = True
    """Whether all agents seek the same estimate, so that `disagreement` means something."""
    needs_two_way_links: ClassVar[bool | str] = False
    """Set it to have a directed graph refused. A text is advice for the refusal. It may be a property."""
    stops_when_diverged: ClassVar[bool] = False
    """Whether `diverged` is final, so that a run may end at the first record at which it holds."""
    keeps_theory: ClassVar[bool] = False
    """Set in a subclass that overrides part of the rule, if its base's theory and notes still hold."""
    plain_facts: ClassVar[tuple[str, ...]] = ()
    """The entries of `theory` that describe the problem alone, and so outlast a scripted fault."""
    meanings: ClassVar[Mapping[str, str]] = {}
    """A plain sentence for each metric, by its name, and for each variant, as in `"variant=paper"`.

    A study's report opens with these, and with the first paragraph of the class's docstring.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        guard_claims(cls)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        for name in cls.model_fields:
            if callable(member := vars(Protocol).get(name)) or isinstance(member, property):
                raise InputError(
                    f"{cls.__name__} cannot have a setting named {name!r}: Protocol uses that name"
                )

    def agent(self, node: Node) -> Agent:
        raise InputError(f"{type(self).__name__} needs a method agent(self, node) that returns an Agent")

    def world(self) -> World | None:
        """A fresh world for one run."""
        return None

    def check(self) -> None:
        """Raise `netsim.InputError` if the settings do not suit the network."""

    def truth(self) -> ArrayLike | None:
        """What the estimates should reach, computed from the model: one row for all agents, or one each."""
        return None

    def invariant(self, state: Any) -> bool | None:
        """Assert what must always hold. It is checked after every event, with a `netsim.Moment`."""
        return None

    def metrics(self, state: State) -> dict[str, float]:
        """Numbers to record besides `error` and `disagreement`, or in their place."""
        return {}

    def details(self, state: State) -> dict[str, Any]:
        """Anything else to report at the end of a run, such as each agent's policy."""
        return {}

    def diverged(self, state: State) -> bool:
        """Whether an agent that is up has an estimate that is not finite."""
        rows = state.estimates
        if isinstance(rows, list):
            return not all(np.isfinite(row).all() for row in compress(rows, state.measured))
        return bool(len(rows)) and not np.isfinite(rows[state.measured]).all()

    def theory(self) -> dict[str, Any]:
        """What theory predicts for this scenario."""
        return {}

    def predict(self, slots: NDArray[np.int64]) -> dict[str, ArrayLike]:
        """For some metrics, the value that theory expects after each of these numbers of slots."""
        return {}

    def notes(self) -> list[str]:
        """In plain words, each assumption that this scenario breaks, and what follows."""
        return []

    def default_topology(self) -> Topology | None:
        return None

    def default_slot(self) -> float:
        return 0.1

    def default_slots(self) -> int | None:
        """The length of a run, if it follows from the settings."""
        return None

    @property
    def network(self) -> Network:
        return self._bound()[0]

    @property
    def slot(self) -> float:
        return self._bound()[1]

    @property
    def links(self) -> LinkStatistics:
        return self.network.statistics(self.slot)

    def _bound(self) -> tuple[Network, float]:
        if _BOUND not in self.__dict__:
            raise InputError("this protocol has no network yet: use sim.protocol, or bind(network, slot)")
        return self.__dict__[_BOUND]

    def bind(self, network: Network, slot: float) -> Self:
        """A checked copy that knows its network and slot length."""
        settings = {name: getattr(self, name) for name in type(self).model_fields}
        bound = type(self).model_construct(self.model_fields_set, **settings)
        bound.__dict__[_BOUND] = network, slot
        if bound.needs_two_way_links:
            _check_two_way(bound, network)
        bound.check()
        return bound

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        twin = super().model_copy(update=update, deep=deep)
        return twin.bind(*self._bound()) if update and _BOUND in self.__dict__ else twin


def _check_two_way(protocol: Protocol, network: Network) -> None:
    if (arc := network.one_way_arc()) is not None:
        names, topology, advice = network.topology.names, network.topology, protocol.needs_two_way_links
        raise InputError(
            f"{type(protocol).__name__} needs two-way links, but {names[topology.sources[arc]]} can send to "
            f"{names[topology.targets[arc]]} with no way back. For two-way links, use graph.to_undirected(), "
            "or leave out directed = true" + (f". {advice}" if isinstance(advice, str) else "")
        )


class JustAgents(Protocol):
    """The protocol of a Simulation that was given an Agent class, or a function from Node to Agent."""

    make: Any = None

    def agent(self, node: Node) -> Agent:
        return self.make(node)
