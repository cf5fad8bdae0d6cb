"""Pulled delivery: what agents send as a slot starts stays on its arc until the receiver fetches it.

Draws are keyed, so the fates of a whole slot can be drawn in a few tight loops once all agents have started.
Each receiver then puts its few arrivals in order. Only late messages enter the queue. This needs quiet
handlers, and at most one message on each arc, in rising order of arcs; otherwise the outbox is *spilled*.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from netsim.compiler import kinds
from netsim.compiler.inspection import is_own_class
from netsim.compiler.kinds import INT, Shelf
from netsim.compiler.primitives import bit_length, extend_blank, may_be_quiet, resize
from netsim.core.arrays import filled, ints, view
from netsim.core.context import NOBODY
from netsim.core.hints import long_loops, out_of_line
from netsim.core.payload import copy_of, for_one, room_for
from netsim.core.time import NEVER
from netsim.engines.compiled.sorting import sort_keys
from netsim.kernel.kernel import Kernel
from netsim.kernel.post import Post
from netsim.kernel.scheduler import Message
from netsim.network.layers import models_in
from netsim.network.ledger import CRASH, IN_FLIGHT
from netsim.network.topology import Ints

_NOT_SENT = -1
_INBOX, _SPARE, _COUNTS = range(3)
_SHORT_INBOX = 48


def suits_pulling(post: Post) -> bool:
    """Fates are drawn later than sends are made, so no handler may be able to reach a link model's state."""
    models = [
        each for role in ("failure", "loss", "delay", "bandwidth") for each in models_in(getattr(post, role))
    ]
    return (
        post.trace is None
        and post.duplicate is None
        and post.clock.slot_length.bit_length() + len(post.targets).bit_length() < 62
        and all(is_own_class(type(each)) for each in models)
    )


@long_loops
def _gather(keys: Any, first: int, last: int, into: Any) -> int:
    """Copy the keys that stand for messages, with no branch, which the processor could not foresee."""
    count = 0
    for place in range(first, last):
        into[count] = key = keys[place]
        count += key != NEVER
    return count


def _lay_out_inboxes(post: Post) -> tuple[Ints, Ints, Ints]:
    """The place of each arc's key; the comparisons that sort the short inboxes; where the long ones lie.

    Short inboxes are interleaved, the longest first: row k has the kth key of each inbox that has one. To
    compare two rows is then one step of an insertion sort of all those inboxes, in a loop with no branch.
    """
    offsets, receivers = view(post.in_offsets), view(post.targets)
    degrees = np.diff(offsets)
    short = np.where(degrees <= _SHORT_INBOX, degrees, 0)
    ranks = np.empty_like(short)
    ranks[np.argsort(-short, kind="stable")] = np.arange(len(short))
    lengths = np.cumsum(np.bincount(short)[:0:-1])[::-1]
    rows = np.cumsum([0, *lengths])
    long_starts = rows[-1] + np.cumsum(np.r_[0, degrees - short])
    index, is_short = view(post.sender_indices), short[receivers] > 0
    places = np.where(is_short, rows[index * is_short] + ranks[receivers], long_starts[receivers] + index)
    steps = [(rows[low], rows[high], lengths[high]) for high in range(len(lengths)) for low in range(high)]
    return places, np.ravel(steps), np.unique(long_starts)


class Outbox:
    """A *key* is a message's delay above its arc, or NEVER for no message."""

    def __init__(self, post: Post) -> None:
        arcs = len(post.targets)
        self.payloads, self.spare = Shelf(kinds.Payload(), 1), Shelf(INT, 3)
        self.sizes, self.fates, self.listed = filled(arcs, _NOT_SENT), filled(arcs), filled(arcs)
        self.keys, self.arc_bits = filled(arcs), arcs.bit_length()
        self.places, self.comparisons, self.long_inboxes = map(ints, _lay_out_inboxes(post))
        self.queued_in = filled(len(post.down), -1)
        self.is_wanted = False
        self.next_arc, self.taken = NEVER, 0

    def open(self, post: Post, queued: int) -> None:
        # Whoever has a message in the queue is served from there.
        if self.is_wanted and 4 * queued <= len(post.down):
            self.next_arc = self.taken = 0
            if not len(self.payloads[0]):
                extend_blank(self.payloads[0], len(self.sizes))

    def takes(self, post: Post, first: int, last: int, payload: Any, size: int, room: int) -> bool:
        if not may_be_quiet():
            return False
        if first < self.next_arc:
            if self.next_arc != NEVER:
                self.spill(post)
            return False
        self.next_arc, self.taken = last, self.taken + last - first
        copy = copy_of(payload)
        while first < last:
            self.payloads[0][first], self.sizes[first] = copy, size
            first += 1
        return True

    @out_of_line
    def spill(self, post: Post) -> None:
        """Send in the usual way what has been taken."""
        for arc in range(self.next_arc):
            if (size := self.sizes[arc]) != _NOT_SENT:
                self.sizes[arc], payload = _NOT_SENT, self.payloads[0][arc]
                post.transmit_on(arc, arc + 1, payload, size, room_for(payload))
        self.next_arc = NEVER

    def close(self, kernel: Kernel, due: list[Message], is_unobserved: bool) -> int:
        """Deal with all that was taken, and return how much work that was."""
        post = kernel.post
        if self.next_arc == NEVER:
            return 0
        if not is_unobserved or 8 * self.taken < len(self.sizes):
            self.spill(post)
            return 0
        self.next_arc = NEVER
        self.set_out(post)
        if self.travel(post) or len(due):
            for arc in range(len(self.listed)):
                self.keys[self.places[arc]] = self.listed[arc]
            for index in range(len(due)):
                self.hand_to_queue(post, post.targets[due[index].arc])
            count = self.sort(bit_length(post.clock.slot_length) + self.arc_bits)
        else:
            count = _gather(self.listed, 0, len(self.listed), self.listed)
        self.deliver(kernel, post, count)
        return len(self.sizes)

    @out_of_line
    @long_loops
    def set_out(self, post: Post) -> None:
        causes = 0
        for arc in range(len(self.sizes)):
            size = self.sizes[arc]
            self.fates[arc] = fate = post.set_out(arc, size) if size != _NOT_SENT else _NOT_SENT
            causes |= 1 << (fate & 63)
        for cause in range(CRASH + 1):
            for arc in range(len(self.sizes) * (causes >> cause & 1)):
                post.ledger.drop(arc, cause, int(self.fates[arc] == cause))

    @out_of_line
    @long_loops
    def travel(self, post: Post) -> bool:
        """List each arc's key, and queue the messages that are late. False if the others take no time."""
        on_time = total = others = 0
        for arc in range(len(self.sizes)):
            size, self.sizes[arc], is_under_way = self.sizes[arc], _NOT_SENT, self.fates[arc] == IN_FLIGHT
            wait = post.journey(arc, size, False) if is_under_way else 0
            is_on_time = is_under_way & (wait >= 0) & (wait <= post.clock.slot_length)
            self.listed[arc] = (wait << self.arc_bits) | arc if is_on_time else NEVER
            self.fates[arc] = rest = 0 if is_on_time else wait
            post.ledger.delivered[arc] += is_on_time
            on_time, total, others = on_time + is_on_time, total + wait - rest, others | rest
        post.count_launched(on_time, total)
        if others:
            self.launch_others(post)
        return total > 0

    @out_of_line
    def launch_others(self, post: Post) -> None:
        for arc in range(len(self.fates)):
            if wait := self.fates[arc]:
                post.backlog.check_room(post.scheduler.bytes_per_event + room_for(self.payloads[0][arc]))
                post.order += 1
                post.launch(arc, self.payloads[0][arc], wait)

    def hand_to_queue(self, post: Post, receiver: int) -> None:
        if self.queued_in[receiver] != post.clock.slot:
            self.queued_in[receiver] = post.clock.slot
            for index in range(post.in_offsets[receiver], post.in_offsets[receiver + 1]):
                place = self.places[arc := post.in_arcs[index]]
                if (key := self.keys[place]) != NEVER:
                    self.keys[place] = NEVER
                    post.ledger.delivered[arc] -= 1
                    post.order += 1
                    post.enqueue(arc, self.payloads[0][arc], key >> self.arc_bits)

    @out_of_line
    @long_loops
    def sort(self, key_bits: int) -> int:
        """List the keys so that each receiver's are in order, and return their number."""
        keys, steps, bounds = self.keys, self.comparisons, self.long_inboxes
        for step in range(0, len(steps), 3):
            low, high = steps[step], steps[step + 1]
            for index in range(steps[step + 2]):
                one, other = keys[low + index], keys[high + index]
                keys[low + index], keys[high + index] = min(one, other), max(one, other)
        count = _gather(keys, 0, bounds[0], self.listed)
        for inbox in range(1, len(bounds)):
            count = self.list_long_inbox(bounds[inbox - 1], bounds[inbox], count, key_bits)
        return count

    def list_long_inbox(self, first: int, last: int, listed: int, key_bits: int) -> int:
        resize(inbox := self.spare[_INBOX], last - first)
        resize(inbox, count := _gather(self.keys, first, last, inbox))
        sort_keys(inbox, self.spare[_SPARE], self.spare[_COUNTS], self.arc_bits, key_bits)
        for index in range(count):
            self.listed[listed + index] = inbox[index]
        return listed + count

    @out_of_line
    def deliver(self, kernel: Kernel, post: Post, count: int) -> None:
        clock, net, mask = post.clock, kernel.net, (1 << self.arc_bits) - 1
        index, start, net._sent_slot = 0, clock.now, clock.slot
        while index < count:
            key = self.listed[index]
            clock.now, arc = start + (key >> self.arc_bits), key & mask
            kernel.hand_over(post.targets[arc], arc, for_one(self.payloads[0][arc]))
            index += 1
        net._id = net._arc = NOBODY
