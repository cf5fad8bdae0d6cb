"""What a protocol's theory may assume about a network's links."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from netsim.network.chances import Gossip, SharedRisk
from netsim.network.changing import ChangingGraph
from netsim.network.delays import Samples
from netsim.network.model import Chance, LinkModel
from netsim.network.network import Network
from netsim.network.recordings import FailureTrace
from netsim.network.statistics import delay_beyond
from netsim.network.topology import Floats


class LinkLaws:
    """How far `Protocol.links` describes a network, for agents that send on each arc as each slot starts.

    With `unknown` and `dependent` both empty, each slot is a fresh draw with those chances. Their items are
    clauses, for a note that says why a prediction is left out.
    """

    def __init__(self, network: Network, slot: float) -> None:
        self._stacks = network.stacks(slot)
        can_be_late = network.statistics(slot).late.any()
        # While every message is on time, a second copy changes nothing, nor does the order of the delays.
        roles = ["failure", "loss", *["delay", "duplicate"] * bool(can_be_late)]
        unknown = {
            "agents crash at random": network.crashes is not None and network.crashes.p > 0,
            "messages wait for bandwidth": self._has("bandwidth"),
            "late messages hold up the next on in-order links": can_be_late and self._has("in_order"),
            "the outages are a recording": self._has(
                "failure", lambda model: isinstance(model, FailureTrace)
            ),
            "the graph changes with no steady law that is known": self._has(
                "failure", lambda model: isinstance(model, ChangingGraph) and not model.has_steady_law
            ),
        } | {
            f"the {role} model does not give its own {_law(role)}()": self._has(role, _lacks(_law(role)))
            for role in dict.fromkeys([*roles, "delay"])
        }
        self.unknown = [reason for reason, applies in unknown.items() if applies]
        """Why the chances in `Protocol.links` are not those that messages meet, even in the long run."""
        self.dependent = [
            f"the links' {role} is not i.i.d. over time" for role in roles if self._has(role, _has_memory)
        ]
        """Why one slot's draws may depend on those before."""
        self.coupled = any(self._has(role, _may_couple) for role in roles)
        """Whether what happens on one link may depend on what happens on another in the same slot."""

    def _has(self, role: str, test: Callable[[LinkModel], bool] = lambda model: True) -> bool:
        return bool(self._stacks[role].by_arc(lambda model, scope: any(map(test, _parts(model)))).any())

    def delay_beyond(self, seconds: float) -> Floats:
        """For each arc, the probability that a delay exceeds `seconds`."""
        return delay_beyond(self._stacks["delay"], seconds)


def _parts(model: LinkModel) -> Iterator[LinkModel]:
    yield model
    # A model of the user's answers for whatever it holds.
    if not _is_users(model):
        for part in vars(model).values():
            if isinstance(part, LinkModel):
                yield from _parts(part)


def _law(role: str) -> str:
    return "beyond" if role == "delay" else "probability"


def _definer(model: LinkModel, name: str) -> type:
    return next((cls for cls in type(model).__mro__ if name in vars(cls)), object)


def _is_users(model: LinkModel) -> bool:
    return not _definer(model, "draw").__module__.startswith("netsim.")


def _states(model: LinkModel, name: str) -> bool:
    """Whether `name` was written for this model's `draw`, and not for one that it overrides."""
    return name in vars(model) or issubclass(_definer(model, name), _definer(model, "draw"))


def _lacks(name: str) -> Callable[[LinkModel], bool]:
    return lambda model: not _states(model, name)


def _has_memory(model: LinkModel) -> bool:
    if _is_users(model):
        return not (_states(model, "independent") and getattr(model, "independent", False))
    if isinstance(model, Chance):
        return not model.independent
    return isinstance(model, Samples) and model.in_turn


def _may_couple(model: LinkModel) -> bool:
    return isinstance(model, Gossip | SharedRisk | ChangingGraph) or _is_users(model)
