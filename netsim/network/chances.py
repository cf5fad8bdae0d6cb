"""Models of failure, loss, duplication and random crashes."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.arrays import filled, floats, ints
from netsim.core.errors import InputError
from netsim.core.hints import out_of_line
from netsim.core.random import bits, uniform
from netsim.core.time import check_seconds, format_seconds
from netsim.core.units import Seconds
from netsim.network.model import Chance, Probability, Scope, check_form, check_number, check_probability
from netsim.network.topology import Floats, NodeRef


class IID(Chance):
    """Happens with probability `p`, afresh for each link and each slot (failure) or message (loss)."""

    independent = True

    def __init__(self, p: Probability) -> None:
        self.p = check_probability("p", p)

    def draw(self, arc: int, step: int, key: int) -> bool:
        return uniform(key, step) < self.p

    def probability(self, scope: Scope) -> ArrayLike:
        return self.p


class IIDByArc(Chance):
    """`IID` with the probabilities that a topology file gave."""

    independent = True

    def __init__(self, by_arc: Floats) -> None:
        self.by_arc = by_arc

    def start(self, scope: Scope) -> None:
        self.chances = floats(self.by_arc[scope.arcs])

    def draw(self, arc: int, step: int, key: int) -> bool:
        return uniform(key, step) < self.chances[arc]

    def probability(self, scope: Scope) -> ArrayLike:
        return self.chances


class _Chain:
    """A good-or-bad Markov chain for each link, started from its stationary law.

    Step t is bad if its uniform number is under a threshold that the step before selects. A number outside
    the two thresholds settles the state whatever came before, so a long silence is crossed by looking
    back only that far, and the state does not depend on when it is asked for.
    """

    def __init__(self, count: int, to_bad: float, to_good: float) -> None:
        self.to_bad = to_bad
        self.stay_bad = 1.0 - to_good
        self.share = to_bad / (to_bad + to_good) if to_bad else 0.0
        self.known = filled(count, -1)
        self.states = filled(count)

    def is_bad(self, arc: int, step: int, key: int) -> bool:
        if step != self.known[arc]:
            if step != self.known[arc] + 1:
                self.catch_up(arc, step - 1, key)
            self.take_step(arc, step, key)
        return self.states[arc] == 1

    def take_step(self, arc: int, step: int, key: int) -> None:
        threshold = self.stay_bad if self.states[arc] else self.to_bad
        self.states[arc] = int(uniform(key, step) < (threshold if step else self.share))
        self.known[arc] = step

    @out_of_line
    def catch_up(self, arc: int, step: int, key: int) -> None:
        earliest = self.known[arc] + 1 if self.known[arc] < step else 0
        low, high = min(self.to_bad, self.stay_bad), max(self.to_bad, self.stay_bad)
        first = max(step, 0)
        while first > earliest and low <= uniform(key, first) < high:
            first -= 1
        for each in range(first, step + 1):
            self.take_step(arc, each, key)


class Markov(Chance):
    """Outages that last: down for a share `p` of the slots, for `mean_down` at a time on average.

    Give `mean_down` with either `p` or `mean_up`. Spells are whole slots with a geometric law.
    """

    roles: ClassVar[tuple[str, ...]] = ("failure",)

    def __init__(
        self, p: Probability | None = None, *, mean_down: Seconds, mean_up: Seconds | None = None
    ) -> None:
        self.given: dict[str, Any] = {"p": p, "mean_up": mean_up}
        check_form("markov", self.given, ("p",), ("mean_up",))
        self.mean_down = check_seconds("mean_down", mean_down)
        if mean_up is not None:
            p = mean_down / (check_seconds("mean_up", mean_up, positive=True) + mean_down)
        self.p = check_probability("p", p)  # type: ignore[arg-type]

    def start(self, scope: Scope) -> None:
        to_bad, to_good = self.p, 1 - self.p
        if 0 < self.p < 1:
            mean_up = self.mean_down * (1 - self.p) / self.p
            for name, mean in (("down", self.mean_down), ("up", mean_up)):
                if mean < scope.slot * (1 - 1e-9):
                    raise InputError(
                        f"p = {self.p:g} with mean_down = {format_seconds(self.mean_down)} is impossible: "
                        f"spells {name} would last {format_seconds(mean)} on average, less than one slot "
                        f"({format_seconds(scope.slot)}). Raise mean_down or shorten the slot"
                    )
            to_bad, to_good = min(scope.slot / mean_up, 1.0), min(scope.slot / self.mean_down, 1.0)
        self.independent = abs(to_bad + to_good - 1) < 1e-9
        self.chain = _Chain(scope.count, to_bad, to_good)

    def draw(self, arc: int, step: int, key: int) -> bool:
        return self.chain.is_bad(arc, step, key)

    def probability(self, scope: Scope) -> ArrayLike:
        return self.p


class Crashes(Markov):
    """Random node crashes. `memory = "keep"` lets an agent come back with its state."""

    roles = ("crashes",)

    def __init__(
        self,
        p: Probability | None = None,
        *,
        mean_down: Seconds,
        mean_up: Seconds | None = None,
        memory: Literal["lose", "keep"] = "lose",
    ) -> None:
        super().__init__(p, mean_down=mean_down, mean_up=mean_up)
        self.forgets, self.given["memory"] = forgets(memory), memory


def forgets(memory: str) -> bool:
    if memory not in ("lose", "keep"):
        raise InputError(f'memory must be "lose" or "keep", not {memory!r}')
    return memory == "lose"


class GilbertElliott(Chance):
    """Loss in bursts: a good and a bad state, which may change at each message.

    Give the two chances of changing state, or the long-run loss `p` and the `mean_burst` in messages.
    """

    roles = ("loss", "duplicate")

    def __init__(
        self,
        *,
        good_to_bad: Probability | None = None,
        bad_to_good: Probability | None = None,
        loss_in_good: Probability = 0.0,
        loss_in_bad: Probability = 1.0,
        p: Probability | None = None,
        mean_burst: float | None = None,
    ) -> None:
        given: dict[str, Any] = {
            "good_to_bad": good_to_bad,
            "bad_to_good": bad_to_good,
            "p": p,
            "mean_burst": mean_burst,
        }
        self.given = dict(given)
        check_form("gilbert-elliott", given, ("good_to_bad", "bad_to_good"), ("p", "mean_burst"))
        self.loss_in_good = check_probability("loss_in_good", loss_in_good)
        self.loss_in_bad = check_probability("loss_in_bad", loss_in_bad)
        if p is not None and mean_burst is not None:
            if (loss_in_good, loss_in_bad) != (0, 1):
                raise InputError(
                    "loss_in_good and loss_in_bad go with good_to_bad and bad_to_good, not with p"
                )
            given.update(self._from_bursts(check_probability("p", p), check_number("mean_burst", mean_burst)))
        self.good_to_bad = check_probability("good_to_bad", given["good_to_bad"])
        self.bad_to_good = check_probability("bad_to_good", given["bad_to_good"])
        self.independent = abs(self.good_to_bad + self.bad_to_good - 1) < 1e-9

    @staticmethod
    def _from_bursts(p: float, mean_burst: float) -> dict[str, float]:
        if p == 1:
            return {"good_to_bad": 1.0, "bad_to_good": 0.0}
        shortest = max(1.0, p / (1 - p))
        if mean_burst < shortest * (1 - 1e-9):
            raise InputError(f"with p = {p:g}, mean_burst cannot be under {shortest:.4g} messages")
        return {"good_to_bad": min(p / (1 - p) / mean_burst, 1.0), "bad_to_good": min(1 / mean_burst, 1.0)}

    def start(self, scope: Scope) -> None:
        self.chain = _Chain(scope.count, self.good_to_bad, self.bad_to_good)

    def draw(self, arc: int, step: int, key: int) -> bool:
        chance = self.loss_in_bad if self.chain.is_bad(arc, step, key) else self.loss_in_good
        return uniform(key, step, 1) < chance

    def probability(self, scope: Scope) -> ArrayLike:
        return self.loss_in_good + self.chain.share * (self.loss_in_bad - self.loss_in_good)


class SharedRisk(Chance):
    """Groups of links that fail together, each group by its own copy of `failure`.

    A link is down while any of its groups is. Links in no group never fail by this model.
    """

    roles = ("failure",)

    def __init__(self, groups: Sequence[Sequence[tuple[NodeRef, NodeRef]]], failure: Chance) -> None:
        if not groups or not all(groups):
            raise InputError("shared-risk needs groups, each a list of links such as [[0, 1], [0, 2]]")
        if not isinstance(failure, IID | Markov):
            raise InputError("the groups of shared-risk fail by an iid or a markov model")
        self.groups = groups
        self.failure = failure

    def start(self, scope: Scope) -> None:
        topology = scope.topology
        pairs = {
            (arc, number)
            for number, group in enumerate(self.groups)
            for link in (topology.link(source, target) for source, target in group)
            for arc in (link, topology.reverse[link])
        }
        arcs, groups = np.array(sorted(pairs)).T
        self.risks = ints(groups)
        self.firsts = ints(np.searchsorted(arcs, scope.arcs))
        self.lasts = ints(np.searchsorted(arcs, scope.arcs, side="right"))
        self.keys = ints([bits(scope.key, group) for group in range(len(self.groups))])
        self.failure = copy.copy(self.failure)
        self.failure.start(replace(scope, arcs=np.arange(len(self.groups))))
        self.independent = self.failure.independent

    def draw(self, arc: int, step: int, key: int) -> bool:
        for position in range(self.firsts[arc], self.lasts[arc]):
            group = self.risks[position]
            if self.failure.draw(group, step, self.keys[group]):
                return True
        return False

    def probability(self, scope: Scope) -> ArrayLike:
        return 1 - (1 - self.failure.p) ** (np.array(self.lasts) - np.array(self.firsts))


class Gossip(Chance):
    """One link, drawn uniformly, is up in each slot."""

    roles = ("failure",)
    independent = True

    def start(self, scope: Scope) -> None:
        forward = np.minimum(scope.arcs, scope.topology.reverse[scope.arcs])
        links, numbers = np.unique(forward, return_inverse=True)
        self.link_of, self.count, self.key = ints(numbers), len(links), scope.key

    def draw(self, arc: int, step: int, key: int) -> bool:
        return self.link_of[arc] != int(uniform(self.key, step) * self.count)

    def probability(self, scope: Scope) -> ArrayLike:
        return 1 - 1 / self.count
