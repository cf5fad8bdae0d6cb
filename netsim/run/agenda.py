"""Carries out scripted faults at their times, and tells how the run recovered from each."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from netsim.core.errors import InputError
from netsim.core.time import NEVER, format_seconds, nanoseconds
from netsim.engines.engine import Engine
from netsim.kernel.kernel import CRASH_AND_FORGET, CRASH_AND_KEEP, CUT_ARC, REPAIR_ARC, RESTART
from netsim.network.faults import Change, Crash, Fault
from netsim.network.layers import Stack
from netsim.network.topology import Ints
from netsim.run.recorder import Recorder


@dataclass(eq=False)
class _Episode:
    fault: Fault
    targets: Ints
    layers: list[tuple[Stack, int]] = field(default_factory=list)
    began: int | None = None
    ended: int | None = None


def _level(metrics: dict[str, float]) -> float:
    return metrics.get("error", metrics.get("disagreement", math.nan))


class Agenda:
    """The Agenda of a Simulation."""

    engine: Engine

    def __init__(self, recorder: Recorder, stacks: dict[str, Stack], recovered_below: float) -> None:
        self.recorder = recorder
        self.stacks = stacks
        self._recovered_below = recovered_below
        self.halted = False
        self.may_forget: set[int] = set()
        self._episodes: list[_Episode] = []
        self._active: list[_Episode] = []
        self._timed: list[tuple[int, bool, int, partial[None]]] = []
        self._asked: list[Callable[[], None]] = []
        self._order = itertools.count()
        self._remarks: list[str] = []

    def schedule(self, fault: Fault) -> None:
        episode = self._prepare(fault)
        # At one instant, faults begin before others end, so that back-to-back ones leave no gap.
        heapq.heappush(
            self._timed, (nanoseconds(fault.at), False, next(self._order), partial(self._begin, episode))
        )
        if fault.until is not None:
            end = partial(self._end, episode)
            heapq.heappush(self._timed, (nanoseconds(fault.until), True, next(self._order), end))

    def begin_now(self, fault: Fault) -> None:
        self._asked.append(partial(self._begin, self._prepare(fault)))

    def end_now(self, verb: str, kind: type[Fault], targets: Ints | None = None) -> None:
        """End the active faults of a kind, wholly or on `targets` only."""

        def end() -> None:
            matching = [each for each in self._active if isinstance(each.fault, kind)]
            if targets is not None:
                matching = [each for each in matching if np.isin(each.targets, targets).any()]
            for episode in matching:
                self._end(episode, targets)
            if not matching:
                self._remarks.append(
                    f"{verb} at {format_seconds(self.engine.now / 1e9)} found nothing to undo."
                )

        self._asked.append(end)

    def _prepare(self, fault: Fault) -> _Episode:
        if not isinstance(fault, Fault):
            raise InputError(f"a fault is a netsim.Cut, Partition, Crash or Change, not {fault!r}")
        topology = self.recorder.protocol.network.topology
        episode = _Episode(fault, fault.targets(topology))
        if not len(episode.targets):
            self._remarks.append(f"The fault '{fault}' touches no link, so it changes nothing.")
        if isinstance(fault, Change):
            for role, arcs, model in fault.assign(topology, episode.targets):
                episode.layers.append((self.stacks[role], self.stacks[role].add(arcs, model)))
            self.recorder.kernel.post.use(self.stacks)
        if isinstance(fault, Crash) and fault.memory == "lose":
            self.may_forget.update(episode.targets.tolist())
        self._episodes.append(episode)
        return episode

    def _begin(self, episode: _Episode) -> None:
        episode.began = self.engine.now
        self._active.append(episode)
        for stack, layer in episode.layers:
            stack.activate(layer)
        if isinstance(episode.fault, Crash):
            self._command(
                CRASH_AND_FORGET if episode.fault.memory == "lose" else CRASH_AND_KEEP, episode.targets
            )
        elif not episode.layers:
            self._command(CUT_ARC, episode.targets)
        self.recorder.after_fault(self.engine.now, has_ended=False)

    def _end(self, episode: _Episode, only: Ints | None = None) -> None:
        if episode.ended is not None:
            return
        lifted = np.isin(episode.targets, episode.targets if only is None else only)
        targets, episode.targets = episode.targets[lifted], episode.targets[~lifted]
        for stack, layer in episode.layers:
            stack.deactivate(layer)
        if not episode.layers:
            self._command(RESTART if isinstance(episode.fault, Crash) else REPAIR_ARC, targets)
        if lifted.all():
            episode.ended = self.engine.now
            self._active.remove(episode)
        self.recorder.after_fault(self.engine.now, has_ended=True)

    def _command(self, command: int, targets: Ints) -> None:
        for target in targets.tolist():
            self.engine.obey(command, target)

    def next_stop(self) -> int:
        return min(self.recorder.next_time, self._timed[0][0] if self._timed else NEVER)

    @property
    def has_faults_to_come(self) -> bool:
        return bool(self._timed)

    def catch_up(self) -> None:
        while self._asked:
            self._asked.pop(0)()

    def observe(self) -> None:
        if self.engine.now >= self.recorder.next_time:
            state, protocol = self.recorder.record(), self.recorder.protocol
            self.halted = protocol.stops_when_diverged and protocol.diverged(state)

    def act(self) -> None:
        while self._timed and self._timed[0][0] <= self.engine.now:
            heapq.heappop(self._timed)[-1]()

    def notes(self) -> list[str]:
        end = format_seconds(self.engine.now / 1e9)
        return (
            self._remarks
            + self._numbering()
            + [
                f"The fault '{each.fault}' at {format_seconds(each.fault.at)} never fired: "
                f"the run ended at {end}."
                for each in self._episodes
                if each.began is None
            ]
        )

    def _numbering(self) -> list[str]:
        """Where nodes have other numbers as their names, say which node a number in a fault was taken for."""
        numbers = [
            node for each in self._episodes for node in each.fault.named() if not isinstance(node, str)
        ]
        names = self.recorder.protocol.network.topology.names if numbers else []
        for number in numbers[:100]:
            if names[number] != str(number) and str(number) in names:
                return [
                    f"In a fault a number is an index, so {number} is the node named {names[number]!r}. "
                    f'For the node named {number}, write "{number}".'
                ]
        return []

    def report(self, rows: list[dict[str, float]]) -> list[dict[str, Any]]:
        """For each fault: when it began and ended, and how long the error then took to come down."""
        if not self._episodes:
            return []
        times, levels = np.array([(row["time"], _level(row)) for row in rows]).T
        report = []
        for episode in self._episodes:
            began, ended = (None if time is None else time / 1e9 for time in (episode.began, episode.ended))
            recovery = None
            if ended is not None:
                recovered = times[(times >= ended) & (levels <= self._recovered_below)]
                recovery = round(float(recovered[0]) - ended, 9) if len(recovered) else None
            report.append(
                {"fault": str(episode.fault), "at": began, "until": ended, "recovery_time": recovery}
            )
        return report
