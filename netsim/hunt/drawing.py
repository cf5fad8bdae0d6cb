"""Draws faults. Each run has its own kinds, number and lengths of them, for no one mix finds every bug."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from random import Random

from netsim.core.errors import InputError
from netsim.core.settings import SettingError, under
from netsim.hunt.settings import HuntSettings
from netsim.hunt.trial import CHANGES, CLOCKS, KINDS, DrawnFault, Outcome, Trial
from netsim.network.network import Network
from netsim.network.topology import NodeRef

_BRIEFEST = 1e-3
"""Of the time in which faults may act."""
_LEAST_SHARE, _LEAST_MESSAGES = 1 / 50, 75
_STORMS, _FEW = 0.4, 12
# A node's own code handles its restart, and there is more to get wrong there than anywhere.
_WEIGHTS = {"crash": 4, "partition": 2, "drift": 0.5, "skew": 0.5}
_OF_LINKS = {"cut", "partition", "one-way", *CHANGES}


def spread(chance: Random, low: float, high: float) -> float:
    """Each order of magnitude is as likely as the next."""
    return low * (high / low) ** chance.random()


def up_to(chance: Random, most: int) -> int:
    return min(int(spread(chance, 1, most + 1)), most)


def rounded(value: float, digits: int = 2) -> float:
    return round(float(f"{value:.{digits}g}"), 9)


def new_seed(chance: Random) -> int:
    return chance.randrange(10**9)


class Range:
    """What a hunt may draw: the kinds of fault, where they may act, and when."""

    def __init__(
        self, settings: HuntSettings, network: Network, calm: Outcome, may_set_clocks: bool = True
    ) -> None:
        """`calm` is how the run with no faults ended."""
        topology = network.topology
        self.most, self.memory = settings.most_faults, settings.memory
        self.start, self.end = settings.between or (0.0, calm.time / 2)
        if self.end - self.start < 1e-6:
            raise InputError(
                "the run takes too little simulated time for a fault to act in. If it is meant to, say when "
                'faults may act, as in [hunt] between = ["0s", "1s"]'
            )
        self._delay = rounded(calm.mean_delay) if calm.mean_delay > 0 else 0.0
        self.least_share = max(_LEAST_MESSAGES / max(calm.sent, 1), _LEAST_SHARE)
        """Of the range, the least in which enough happens to be worth a run."""
        self._sources, self._targets, self._offsets = topology.sources, topology.targets, topology.offsets
        is_named = any(name != str(node) for node, name in enumerate(topology.names))
        self._names = topology.names if is_named and len(set(topology.names)) == topology.nodes else None
        self._count = topology.nodes
        with under("hunt", "nodes"):
            self._nodes = None if settings.nodes is None else sorted(set(map(topology.index, settings.nodes)))
        barred = dict.fromkeys(_OF_LINKS, "has no links") if not topology.arcs else {}
        if network.clocks is not None:
            barred |= dict.fromkeys(CLOCKS, "has clocks of its own")
        elif not may_set_clocks:
            barred |= dict.fromkeys(
                CLOCKS, "is an object, in which no file can set clocks. Give it as a dict"
            )
        if self._nodes == []:
            barred |= dict.fromkeys(("crash", "pause", *CLOCKS), "has none of `nodes`")
        for kind in (kind for kind in settings.faults or () if kind in barred):
            raise SettingError(("hunt", "faults"), f"{kind} cannot be drawn, for the network {barred[kind]}")
        self.kinds = [kind for kind in settings.faults or KINDS if kind not in barred]
        if not self.kinds:
            raise InputError("no kind of fault can be drawn on this network")

    def _named(self, node: int) -> NodeRef:
        return self._names[node] if self._names else int(node)

    def _node(self, chance: Random) -> NodeRef:
        return self._named(chance.choice(self._nodes or range(self._count)))

    def _link(self, chance: Random) -> tuple[NodeRef, NodeRef]:
        arc = chance.randrange(len(self._targets))
        return self._named(self._sources[arc]), self._named(self._targets[arc])

    def _region(self, chance: Random, most: int) -> tuple[NodeRef, ...]:
        """Nodes that lie together. One of them is sure to send to a node outside."""
        arc, size = chance.randrange(len(self._targets)), up_to(chance, most)
        region, seen = [int(self._sources[arc])], {int(self._sources[arc]), int(self._targets[arc])}
        for node in region:
            if len(region) >= size:
                break
            near = [
                x
                for x in self._targets[self._offsets[node] : self._offsets[node + 1]].tolist()
                if x not in seen
            ]
            region += (added := chance.sample(near, min(len(near), size - len(region))))
            seen.update(added)
        return tuple(map(self._named, sorted(region)))

    def placed(self, fault: DrawnFault, at: float, seconds: float, end: float | None = None) -> DrawnFault:
        """The fault at about this time and for about so long, in round numbers and within the range."""
        if fault.kind in CLOCKS:
            return fault
        end = self.end if end is None else min(end, self.end)
        seconds = max(min(rounded(seconds), end - self.start), 1e-9)
        digits = min(9, 1 - math.floor(math.log10(min(seconds, (end - self.start) / 100))))
        at = max(round(min(at, end - seconds), digits), self.start)
        until = round(min(at + seconds, end), 9)
        return replace(fault, at=min(at, round(until - 1e-9, 9)), until=until)

    def one(self, chance: Random, kind: str, seconds: float) -> DrawnFault:
        """A fault that is yet to be placed. A delay or an offset is of about so many seconds."""
        if kind in ("crash", "pause"):
            count = up_to(chance, min(self._count, 100)) if chance.random() < 0.15 else 1
            nodes = tuple(sorted({self._node(chance) for _ in range(count)}))
            return DrawnFault(kind, nodes=nodes, memory=self.memory if kind == "crash" else "lose")
        if kind == "cut":
            return DrawnFault(kind, links=(self._link(chance),))
        if kind in ("partition", "one-way"):
            most = self._count // 2 if kind == "partition" else self._count - 1
            return DrawnFault(kind, nodes=self._region(chance, most))
        if kind in CLOCKS:
            error = rounded(spread(chance, 1e-3, 0.3), 1) * chance.choice((-1, 1))
            amount = round(1 + error, 9) if kind == "drift" else rounded(seconds)
            return DrawnFault(kind, nodes=(self._node(chance),), amount=amount)
        links = (self._link(chance),) if chance.random() < 0.5 else ()
        if kind == "delay":
            longest = max(rounded(self._delay + seconds * spread(chance, 0.3, 3)), 2 * self._delay, 1e-9)
            return DrawnFault(kind, links=links, amount=longest, least_delay=self._delay)
        return DrawnFault(kind, links=links, amount=chance.choice((0.1, 0.3, 0.5, 0.7, 0.9)))


def in_order(faults: list[DrawnFault]) -> tuple[DrawnFault, ...]:
    """By their starts. A clock has one rate and one offset."""
    distinct = {(each.kind, each.nodes) if each.kind in CLOCKS else each: each for each in faults}
    return tuple(sorted(distinct.values(), key=lambda each: each.at))


def _lasting(chance: Random, window: float) -> float:
    """From brief to long. Spread over orders of magnitude alone, few would outlast a timeout."""
    return window * (chance.uniform(0.1, 1) if chance.random() < 0.2 else spread(chance, _BRIEFEST, 1))


@dataclass(frozen=True)
class Swarm:
    """The trials of a hunt. Some have their faults early and close together.

    With `may_shorten` those are short too, which finds early bugs at little cost.
    """

    range: Range
    seed: int
    length: float | None
    may_shorten: bool

    def __call__(self, number: int) -> Trial:
        chance, allowed, length = Random(f"{self.seed} swarm {number}"), self.range, self.length
        end = allowed.end
        if chance.random() < (0.85 if self.may_shorten else 0.5) and allowed.least_share < 1:
            window = rounded((end - allowed.start) * spread(chance, allowed.least_share, 1))
            end = min(round(allowed.start + window, 9), end)
            length = (
                min(length, round(chance.choice((1.2, 1.2, 2)) * end, 9))
                if length and self.may_shorten
                else length
            )
        return Trial(new_seed(chance), length, in_order(self._faults(chance, end)))

    def _faults(self, chance: Random, end: float) -> list[DrawnFault]:
        allowed, window = self.range, end - self.range.start
        weights = [_WEIGHTS.get(kind, 1) for kind in allowed.kinds]
        is_storm = chance.random() < _STORMS
        kinds = sorted(set(chance.choices(allowed.kinds, weights, k=up_to(chance, 2 if is_storm else 6))))
        if is_storm:
            # Many faults of a kind or two, each so brief that something is left running.
            count = math.ceil(allowed.most * spread(chance, 0.2, 1))
            usual = {kind: window / count * spread(chance, 0.1, 2) for kind in kinds}
        else:
            count = up_to(chance, min(allowed.most, _FEW))
            usual = {kind: _lasting(chance, window) for kind in kinds}
        bunching, faults = chance.choice((0, 0, 0.5)), list[DrawnFault]()
        for kind in chance.choices(kinds, k=count):
            seconds = _lasting(chance, window) if chance.random() < 0.2 / count else usual[kind]
            seconds = min(seconds * spread(chance, 0.5, 2), window)
            at = allowed.start + chance.random() * (window - seconds)
            if faults and chance.random() < bunching:
                # Recovery from one fault is when the next does most harm.
                at = (
                    chance.choice((faults[-1].at, faults[-1].until)) + spread(chance, _BRIEFEST, 0.3) * window
                )
                at = at if at + seconds < end else allowed.start + chance.random() * (window - seconds)
            faults.append(allowed.placed(allowed.one(chance, kind, seconds), at, seconds, end))
        return faults
