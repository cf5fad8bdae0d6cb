"""From a trial that fails to the fewest and simplest faults that fail in the same way.

Taking one fault away shifts all the traffic after it, and the failure is often lost with that. So what
cannot be taken away is tried again at other times, in shorter runs and with other seeds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from random import Random

from netsim.hunt.drawing import Range, in_order, new_seed, rounded, spread, up_to
from netsim.hunt.trial import CLOCKS, KINDS, DrawnFault, Outcome, Trial, Trials

# How long to look elsewhere is reckoned in messages, not seconds, so that every machine finds the same.
_MESSAGES, _MESSAGES_A_RUN = 1_500_000, 200
_FEWEST_TRIES = 20
_SHARE_OF_TRIES = {2: 0.15, 3: 0.4}
_TRIES_OF_A_KIND = 6

FindLike = Callable[[Trials, int, Outcome], tuple[Trial, Outcome] | None]
"""The first of so many trials that fails as an outcome did."""


@dataclass(frozen=True)
class Elsewhere:
    """Trials with some of the faults of one that failed, at other times and mostly with other seeds."""

    range: Range
    failed: Trial
    time: float
    count: int
    may_shorten: bool

    def __call__(self, number: int) -> Trial:
        chance, allowed = Random(f"{self.failed} {self.count} {number}"), self.range
        whole = max(min(self.time, allowed.end) - allowed.start, 1e-6)
        faults, style = list(self.failed.faults), chance.random()
        count = self.count if chance.random() < 0.7 else up_to(chance, self.count)
        if style < 0.6:
            # The last faults are the likeliest to have done it.
            window = whole * spread(chance, 1 / 16, 1.3)
            picks = chance.choices(faults, [1 / (len(faults) - n) for n in range(len(faults))], k=count)
            moved = [self._moved(chance, each, window) for each in picks]
            end = allowed.start + window
        else:
            kept = faults[-count:] if style < 0.8 else chance.sample(faults, count)
            first = min((each.at for each in kept if each.kind not in CLOCKS), default=allowed.start)
            shift = (first - allowed.start) * chance.random()
            moved = [allowed.placed(each, each.at - shift, each.until - each.at) for each in kept]
            end = self.time - shift
        length = self.failed.length
        if length and self.may_shorten:
            length = min(length, rounded(1.3 * end))
        return Trial(new_seed(chance), length, in_order(moved))

    def _moved(self, chance: Random, fault: DrawnFault, window: float) -> DrawnFault:
        if fault.kind in CLOCKS:
            return fault
        seconds = (fault.until - fault.at) * spread(chance, 0.3, 2)
        if chance.random() < 0.5:
            fault = self.range.one(chance, fault.kind, seconds)
        return self.range.placed(fault, self.range.start + window * chance.random(), seconds)


class Shrinker:
    """`trial` and `outcome` are at all times the best so far."""

    def __init__(self, allowed: Range, trial: Trial, outcome: Outcome, find_like: FindLike) -> None:
        self._range, self._find_like = allowed, find_like
        self.trial, self.outcome = trial, outcome
        self._longest = trial.length
        self._may_shorten = outcome.kind != "wrong answer"

    def shrink(self) -> None:
        self._remove()
        while self._look_elsewhere():
            self._remove()
        while self._take(self._of_simpler_kinds()):
            self._remove()
        while self._take(self._tidier()):
            pass
        self._remove()
        if self.trial.length and self._may_shorten:
            self._take([replace(self.trial, length=min(self.trial.length, _just_after(self.outcome.time)))])

    def _take(self, trials: Iterator[Trial] | list[Trial]) -> bool:
        others = [trial for trial in dict.fromkeys(trials) if trial != self.trial]
        return self._take_of(others.__getitem__, len(others))

    def _take_of(self, trials: Trials, count: int) -> bool:
        if found := self._find_like(trials, count, self.outcome):
            self.trial, self.outcome = found
        return bool(found)

    def _with(self, faults: list[DrawnFault]) -> Trial:
        length = self.trial.length
        if length and self._may_shorten:
            length = min(length, _just_after(1.3 * self.outcome.time))
        return Trial(self.trial.seed, length, in_order(faults))

    def _remove(self) -> None:
        while self._take(self._fewer()):
            pass

    def _fewer(self) -> Iterator[Trial]:
        faults = list(self.trial.faults)
        if faults:
            yield self._with([])
        if len(fired := [each for each in faults if each.at <= self.outcome.time]) < len(faults):
            yield self._with(fired)
        size = len(faults) // 2
        while size:
            for first in range(0, len(faults), size):
                yield self._with(faults[:first] + faults[first + size :])
            size //= 2

    def _look_elsewhere(self) -> bool:
        if (count := len(self.trial.faults)) < 2:
            return False
        tries = _MESSAGES / (self.outcome.sent + _MESSAGES_A_RUN) * _SHARE_OF_TRIES.get(count, 1)
        failed = replace(self.trial, length=self._longest)
        trials = Elsewhere(self._range, failed, self.outcome.time, count - 1, self._may_shorten)
        return self._take_of(trials, max(round(tries), _FEWEST_TRIES))

    def _replacing(self, place: int, fault: DrawnFault) -> Trial:
        return self._with([fault if n == place else each for n, each in enumerate(self.trial.faults)])

    def _of_simpler_kinds(self) -> Iterator[Trial]:
        chance, allowed = Random(str(self.trial)), self._range
        for kind in allowed.kinds:
            for place, fault in enumerate(self.trial.faults):
                if KINDS.index(kind) < KINDS.index(fault.kind) and fault.kind not in CLOCKS:
                    for _ in range(_TRIES_OF_A_KIND):
                        other = allowed.one(chance, kind, fault.until - fault.at)
                        yield self._replacing(place, replace(other, at=fault.at, until=fault.until))

    def _tidier(self) -> Iterator[Trial]:
        for place, fault in enumerate(self.trial.faults):
            for other in _tidier(fault):
                if other.kind in CLOCKS or self._range.start <= other.at < other.until <= self._range.end:
                    yield self._replacing(place, other)


def _just_after(seconds: float) -> float:
    step = 10.0 ** (math.floor(math.log10(max(seconds, 1e-6))) - 1)
    return round((math.floor(seconds / step) + 2) * step, 9)


def _digits(fault: DrawnFault) -> int:
    return sum(len(f"{x:.9f}".replace(".", "").strip("0")) for x in (fault.at, fault.until))


def _tidier(fault: DrawnFault) -> Iterator[DrawnFault]:
    """With fewer nodes, or in rounder numbers."""
    if len(nodes := fault.nodes) > 1:
        half = len(nodes) // 2
        parts = [nodes[:half], nodes[half:], *(nodes[:n] + nodes[n + 1 :] for n in range(min(len(nodes), 8)))]
        yield from (replace(fault, nodes=part) for part in parts)
    seconds = fault.until - fault.at
    for digits in range(1, 7):
        at = rounded(fault.at, digits)
        for until in (rounded(fault.until, digits), round(at + rounded(seconds, 1), 9), fault.until):
            other = replace(fault, at=at, until=until)
            if _digits(other) < _digits(fault) and until - at <= 2 * seconds:
                yield other
