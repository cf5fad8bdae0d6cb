"""Works out the order in which one slot's messages are delivered, without moving them.

A key is a message's time above its position in the bucket. Buckets are in order of sending, so sorting the
keys settles ties too. Where no agent could tell, only each receiver's own messages are put in order.
"""

from __future__ import annotations

import numpy as np

from netsim.compiler.kinds import INT, Shelf
from netsim.compiler.primitives import bit_length, resize
from netsim.core.arrays import filled
from netsim.core.hints import out_of_line
from netsim.core.time import NEVER
from netsim.engines.compiled.sorting import sort_keys
from netsim.kernel.post import Post
from netsim.kernel.scheduler import Message

KEYS, _SPARE, _COUNTS = range(3)
_SHORT_INBOX = 8
# A region is the nodes that own 2**8 consecutive links, which fit in the processor's cache.
_REGION_BITS, _WORTH_REGIONS = 8, 1000


class Ordering:
    def __init__(self, post: Post) -> None:
        self.numbers = Shelf(INT, 3)
        self.index_bits = 0
        degrees = np.diff(post.in_offsets)
        self.is_sparse = bool(degrees @ degrees <= _SHORT_INBOX * degrees.sum())
        self.last_place = filled(len(degrees), -1)
        self.places = 0

    @property
    def keys(self) -> list[int]:
        return self.numbers[KEYS]

    @property
    def index_mask(self) -> int:
        return (1 << self.index_bits) - 1

    @out_of_line
    def arrange(self, due: list[Message], post: Post, by_receiver: bool) -> bool:
        """Fill `keys`. False if the times and positions do not fit in 63 bits."""
        keys, index_bits = self.keys, bit_length(len(due))
        self.index_bits = index_bits
        resize(keys, len(due))
        index = latest = 0
        while index < len(due) and due[index].time >= latest:
            keys[index], latest = index, due[index].time
            index += 1
        if index == len(due) or (by_receiver and self.is_sparse and self.sort_inboxes(due, post)):
            return True
        earliest = NEVER
        for index in range(len(due)):
            earliest, latest = min(earliest, due[index].time), max(latest, due[index].time)
        key_bits = index_bits + bit_length(latest - earliest)
        if key_bits > 63:
            return False
        for index in range(len(due)):
            keys[index] = ((due[index].time - earliest) << index_bits) | index
        if by_receiver and len(due) > _WORTH_REGIONS:
            region_bits = bit_length(len(post.targets) >> _REGION_BITS)
            coarser = max(key_bits + region_bits - 63, 0)
            for index in range(len(due)):
                region = post.in_offsets[post.targets[due[index].arc]] >> (_REGION_BITS + coarser)
                keys[index] |= region << key_bits
            key_bits += region_bits - coarser
        sort_keys(keys, self.numbers[_SPARE], self.numbers[_COUNTS], index_bits, key_bits)
        return True

    def sort_inboxes(self, due: list[Message], post: Post) -> bool:
        """Order each receiver's messages among their own places. Gives up if inboxes prove to be long."""
        keys, earlier, index_bits, clock = self.keys, self.numbers[_SPARE], self.index_bits, post.clock
        if bit_length(clock.slot_length) + index_bits > 63:
            return False
        resize(earlier, len(due))
        # Places are numbered on from slot to slot, so that `last_place` never needs clearing.
        first, allowance, start = self.places, _SHORT_INBOX * len(due), clock.slot * clock.slot_length
        self.places += len(due)
        for index in range(len(due)):
            receiver = post.targets[due[index].arc]
            key, hole = ((due[index].time - start) << index_bits) | index, index
            earlier[index] = place = self.last_place[receiver] - first
            self.last_place[receiver] = first + index
            while place >= 0:
                keys[hole], key = max(keys[place], key), min(keys[place], key)
                hole, place = place, earlier[place]
                allowance -= 1
                if allowance < 0:
                    return False
            keys[hole] = key
        return True
