"""Carries out scripted faults at their times, and tells how the run recovered from each."""

from __future__ import annotations

import heapq
import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from netsim.core.context import NOBODY
from netsim.core.errors import InputError
from netsim.core.journal import Trouble
from netsim.core.time import NEVER, format_seconds, nanoseconds
from netsim.core.words import counted, listed
from netsim.engines.engine import Engine
from netsim.kernel.kernel import CRASH_AND_FORGET, CRASH_AND_KEEP, CUT_ARC, PAUSE, REPAIR_ARC, RESTART, RESUME
from netsim.network.faults import Change, Effect, Fault
from netsim.network.layers import Stack
from netsim.network.model import LinkModel
from netsim.network.topology import Floats, Ints
from netsim.run.recorder import LOOKS_PER_AGE, Recorder, recovery_metric
from netsim.run.recovery import Recoveries


@dataclass(eq=False)
class _Episode:
    fault: Fault
    targets: Ints
    effect: Effect
    began: int | None = None
    ended: int | None = None
    span_after: int = -1


class Agenda:
    """The stops of an engine, and the stage on which faults act."""

    engine: Engine

    def __init__(self, recorder: Recorder, stacks: dict[str, Stack], recovered_below: float) -> None:
        self.recorder = recorder
        self.stacks = stacks
        self._journal = recorder.kernel.notebook.journal
        self.network = recorder.protocol.network
        self._recovered_below = recovered_below
        self.halted = False
        self._episodes: list[_Episode] = []
        self._active: dict[_Episode, None] = {}
        self._timed: list[tuple[int, bool, int, partial[None]]] = []
        self._order = itertools.count()
        self._spans_before_faults: list[int] = []
        self._pointless: list[str] = []
        self._idle_verbs: list[str] = []
        self._models: list[LinkModel] = []
        for layer in (layer for stack in stacks.values() for layer in stack.layers):
            self._expect(layer.model)

    def _expect(self, model: LinkModel | None) -> None:
        if model is not None:
            self._models.append(model)
            self.recorder.expect_turns(model.turns())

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
        self._begin(self._prepare(fault))

    def end_now(self, verb: str, kind: type[Fault], targets: Ints | None) -> None:
        """End the active faults of a kind, wholly or on `targets` only."""
        matching = [each for each in self._active if isinstance(each.fault, kind)]
        if targets is not None:
            matching = [each for each in matching if np.isin(each.targets, targets).any()]
        for episode in matching:
            self._end(episode, targets)
        if not matching:
            self._idle_verbs.append(f"{verb} at {format_seconds(self.engine.now / 1e9)}")

    def _prepare(self, fault: Fault) -> _Episode:
        if not isinstance(fault, Fault):
            raise InputError(f"a fault is a netsim.Cut, Partition, Crash, Pause or Change, not {fault!r}")
        targets = fault.targets(self.network.topology)
        episode = _Episode(fault, targets, fault.prepare(self, targets))
        if not len(targets):
            self._pointless.append(f"'{fault}'")
        self.recorder.expect_disturbance()
        self._episodes.append(episode)
        return episode

    def _begin(self, episode: _Episode) -> None:
        self.recorder.collect()
        self._spans_before_faults.append(self.recorder.before_fault())
        episode.began = self.engine.now
        self._active[episode] = None
        self._warn_engine(episode)
        fault = episode.fault
        self._journal.begin(
            episode, Trouble(fault.kind, fault, episode.began, episode.targets, fault.acts_on_nodes)
        )
        episode.effect.begin(episode.targets)
        self._check_invariant()
        self.recorder.after_fault(has_ended=False)

    def _end(self, episode: _Episode, only: Ints | None = None) -> None:
        if episode.ended is not None:
            return
        self.recorder.collect()
        targets, episode.targets = episode.targets, episode.targets[:0]
        if only is not None:
            lifted = np.isin(targets, only)
            targets, episode.targets = targets[lifted], targets[~lifted]
        self._warn_engine(episode)
        if not len(episode.targets):
            episode.ended = self.engine.now
            del self._active[episode]
            self._journal.end(episode, episode.ended)
        episode.effect.end(targets)
        self._check_invariant()
        episode.span_after = self.recorder.after_fault(has_ended=True)

    def _check_invariant(self) -> None:
        # A handler that has called for the fault is checked when it is done.
        if (kernel := self.recorder.kernel).usher is not None and kernel.net._id == NOBODY:
            kernel.usher.check(None)

    def _warn_engine(self, episode: _Episode) -> None:
        if isinstance(episode.fault, Change):
            self.engine.note_new_models()

    def cutting(self) -> Effect:
        return Effect(partial(self._command, CUT_ARC), partial(self._command, REPAIR_ARC))

    def crashing(self, forgets: bool) -> Effect:
        crash = CRASH_AND_FORGET if forgets else CRASH_AND_KEEP
        return Effect(partial(self._command, crash), partial(self._command, RESTART))

    def pausing(self) -> Effect:
        self.recorder.kernel.hire_usher()
        return Effect(partial(self._command, PAUSE), partial(self._command, RESUME))

    def add_layer(self, role: str, arcs: Ints, model: LinkModel | None) -> tuple[Stack, int]:
        stack = self.stacks[role]
        number = stack.add(arcs, model)
        self._expect(stack.layers[number].model)
        self.recorder.kernel.post.use({role: stack})
        return stack, number

    def _command(self, command: int, targets: Ints) -> None:
        for target in targets.tolist():
            self.engine.obey(command, target)

    def next_stop(self) -> int:
        return min(self.recorder.next_stop(), self._timed[0][0] if self._timed else NEVER)

    @property
    def has_faults_to_come(self) -> bool:
        return bool(self._timed)

    def observe(self) -> None:
        if self.engine.now >= self.recorder.next_stop():
            self.measure()

    def measure(self) -> None:
        if (state := self.recorder.observe()) is not None:
            protocol = self.recorder.protocol
            self.halted = protocol.stops_when_diverged and protocol.diverged(state)

    def act(self) -> None:
        while self._timed and self._timed[0][0] <= self.engine.now:
            heapq.heappop(self._timed)[-1]()

    def notes(self) -> list[str]:
        seconds = self.engine.now / 1e9
        unfired = [
            f"'{each.fault}' at {format_seconds(each.fault.at)}"
            for each in self._episodes
            if each.began is None
        ]
        notes = [note for model in self._models for note in (*model.notes, *model.notes_after(seconds))]
        if self._pointless:
            notes.append(f"{_subject(self._pointless)} would touch no link or node, and so change nothing.")
        if self._idle_verbs:
            calls = f" ({counted(len(self._idle_verbs), 'call')})" * (len(self._idle_verbs) > 1)
            notes.append(f"{listed(self._idle_verbs)}{calls} found nothing to undo.")
        notes += self._numbering()
        notes += [
            f"The metric {name!r} was looked at in slots up to {1 / LOOKS_PER_AGE:.0%} of the run apart. "
            "If it strayed only in between, a recovery time or a time to target is too early. "
            "To see every slot, set record_every to the length of a slot."
            for name in sorted(self.recorder.sampled)
        ]
        if unfired:
            notes.append(f"{_subject(unfired)} never fired: the run ended at {format_seconds(seconds)}.")
        return notes

    def _numbering(self) -> list[str]:
        """Where nodes have other numbers as their names, say which node a number in a fault was taken for."""
        numbers = {
            node: None for each in self._episodes for node in each.fault.named() if not isinstance(node, str)
        }
        names = self.network.topology.names if numbers else []
        known = set(names)
        for number in numbers:
            if names[number] != str(number) and str(number) in known:
                return [
                    f"In a fault a number is an index, so {number} is the node named {names[number]!r}. "
                    f'For the node named {number}, write "{number}".'
                ]
        return []

    def report(self, starts: Floats, bounds: dict[str, Floats]) -> list[dict[str, Any]]:
        """For each fault: when it began and ended, and how long the run then took to recover."""
        recoveries = None
        if name := recovery_metric(bounds):
            is_good = bounds[name][:, 1] <= self._recovered_below
            recoveries = Recoveries(starts, is_good, self._spans_before_faults)
        report = []
        for episode in self._episodes:
            began, ended = (None if time is None else time / 1e9 for time in (episode.began, episode.ended))
            took, late_by = (
                recoveries.after(episode.span_after) if recoveries and ended is not None else (None, None)
            )
            report.append(
                {"fault": str(episode.fault), "at": began, "until": ended}
                | {"recovery_time": took, "recovery_resolution": late_by}
            )
        return report


def _subject(faults: list[str]) -> str:
    return (
        f"The fault {faults[0]}"
        if len(faults) == 1
        else f"{counted(len(faults), 'fault')} ({listed(faults, 3)})"
    )
