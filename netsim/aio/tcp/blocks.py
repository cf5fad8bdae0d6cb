"""A set of segment numbers, kept as runs."""

from bisect import bisect_left, bisect_right

from netsim.aio.tcp.segment import Block


class Blocks:
    __slots__ = ("ends", "starts")

    def __init__(self) -> None:
        self.starts: list[int] = []
        self.ends: list[int] = []

    def add(self, start: int, end: int) -> list[int]:
        """Returns the numbers that are new."""
        starts, ends = self.starts, self.ends
        first, last = bisect_left(ends, start), bisect_right(starts, end)
        new: list[int] = []
        covered = start
        for touched in range(first, last):
            new += range(covered, starts[touched])
            covered = ends[touched]
        new += range(covered, end)
        if first < last:
            start, end = min(start, starts[first]), max(end, covered)
        starts[first:last], ends[first:last] = [start], [end]
        return new

    def around(self, number: int) -> Block:
        """The block that holds a member."""
        place = bisect_right(self.ends, number)
        return self.starts[place], self.ends[place]

    def drop_before(self, number: int) -> None:
        """Forget the blocks that end by this number."""
        count = bisect_right(self.ends, number)
        del self.starts[:count], self.ends[:count]

    def highest(self, rank: int) -> int:
        """The greatest member for a rank of 1, the next for 2, and so on. -1 if there are too few."""
        for start, end in zip(reversed(self.starts), reversed(self.ends), strict=True):
            if rank <= end - start:
                return end - rank
            rank -= end - start
        return -1
