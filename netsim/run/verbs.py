"""Faults as paired verbs, called between runs or from a script."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal

from netsim.network.faults import Change, Crash, Cut, Fault, Partition, Pause
from netsim.network.network import Network
from netsim.network.topology import NodeRef
from netsim.run.agenda import Agenda


class FaultVerbs:
    network: Network
    _agenda: Agenda

    def cut(self, source: NodeRef, target: NodeRef, *, one_way: bool = False) -> None:
        """Cut a link until `repair`. What is in flight on it is dropped."""
        self._begin(Cut([(source, target)], one_way))

    def repair(self, source: NodeRef, target: NodeRef, *, one_way: bool = False) -> None:
        """End the cut of a link."""
        self._end("repair", Cut, Cut([(source, target)], one_way))

    def partition(self, *groups: Sequence[NodeRef], one_way: bool = False) -> None:
        """Separate groups of nodes until `heal`. The nodes left out form one more group, the last.

        With `one_way`, a group cannot send to those after it, but still hears from them.
        """
        self._begin(Partition(groups, one_way))

    def heal(self) -> None:
        """End every partition. Links that were cut stay cut."""
        self._end("heal", Partition)

    def crash(self, node: NodeRef, *, memory: Literal["lose", "keep"] = "lose") -> None:
        """Stop a node until `restart`. Its agent is built afresh, unless `memory` is "keep"."""
        self._begin(Crash([node], memory))

    def restart(self, node: NodeRef) -> None:
        """Bring back a node that has crashed."""
        self._end("restart", Crash, Crash([node]))

    def pause(self, node: NodeRef) -> None:
        """Freeze a node until `resume`. It skips its slots, and its messages, timers and tasks wait."""
        self._begin(Pause([node]))

    def resume(self, node: NodeRef) -> None:
        """End the pause of a node."""
        self._end("resume", Pause, Pause([node]))

    def change(
        self,
        links: Sequence[tuple[NodeRef, NodeRef]] | None = None,
        *,
        one_way: bool = False,
        **settings: Any,
    ) -> None:
        """Give some links, or all, other settings (`loss=…`, `delay=…`, ...) until `restore`."""
        self._begin(Change(links, one_way, **settings))

    def restore(self) -> None:
        """End every change of link settings."""
        self._end("restore", Change)

    def watch(self, metric: str | None = None) -> None:
        """From the next record on, follow a metric between the records too. By default, the first metric.

        This also has `error` and `disagreement` followed in every slot. See `Result.extremes`.
        """
        with self._stepping_in():
            self._agenda.recorder.watch(metric)

    def _begin(self, fault: Fault) -> None:
        with self._stepping_in():
            self._agenda.begin_now(fault)

    def _end(self, verb: str, kind: type[Fault], only: Fault | None = None) -> None:
        with self._stepping_in():
            self._agenda.end_now(verb, kind, None if only is None else only.targets(self.network.topology))

    def _stepping_in(self) -> AbstractContextManager[None]:
        raise NotImplementedError
