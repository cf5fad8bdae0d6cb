"""Whether a controller stabilises the plant, cheaply enough to ask of every one that is applied.

If the rows of |M| all sum to less than 1, M = A + B K is stable. If they do not, M is squared until they do,
or until it overflows.
"""

from array import array

import numpy as np

from netsim import floats, ints, out_of_line
from protocols.zodpo.agents import zeros
from protocols.zodpo.plant import MARGIN, Plant
from protocols.zodpo.world import Entry, table

STABLE, UNSTABLE, UNKNOWN = range(3)
MAX_SQUARED_STATES = 64
SQUARINGS = 40
HUGE = 1e100


class StabilityTest:
    def __init__(self, plant: Plant) -> None:
        size = self.size = plant.states
        feedback = np.flatnonzero(plant.structure.columns < size)
        # Each of these entries of B carries one gain into one entry of M.
        through = plant.B.tocsc()[:, plant.structure.rows[feedback]].tocoo()
        gains, own = feedback[through.col], plant.A.tocoo()
        rows = np.concatenate([own.row, through.row, [0]]).astype(np.int64)
        columns = np.concatenate([own.col, plant.structure.columns[gains], [0]])
        codes, places = np.unique(rows * size + columns, return_inverse=True)
        self.rows, self.columns = ints(codes // size), ints(codes % size)
        self.open_loop = floats(np.bincount(places[: own.nnz], own.data, len(codes)))
        self.feedback = table(Entry, places[own.nnz : -1], gains, through.data)
        self.values = self.open_loop[:]
        self.power = zeros(min(size, MAX_SQUARED_STATES) ** 2)
        self.square = self.power[:]

    @out_of_line
    def verdict(self, gains: "array[float]") -> int:
        values = self.values
        for index in range(len(values)):
            values[index] = self.open_loop[index]
        for place, gain, weight in self.feedback:
            values[place] += weight * gains[gain]
        row_sum = 0.0
        for index in range(len(values)):
            if index and self.rows[index] != self.rows[index - 1]:
                row_sum = 0.0
            row_sum += abs(values[index])
            if not row_sum < 1 - MARGIN:
                return self.by_squaring() if self.size <= MAX_SQUARED_STATES else UNKNOWN
        return STABLE

    def by_squaring(self) -> int:
        size = self.size
        power, square = self.power, self.square
        for index in range(size * size):
            power[index] = 0.0
        for index in range(len(self.values)):
            power[self.rows[index] * size + self.columns[index]] = self.values[index]
        for _ in range(SQUARINGS):
            largest = 0.0
            for row in range(0, size * size, size):
                row_sum = multiply_row(square, power, row, size)
                if not row_sum < HUGE:
                    return UNSTABLE
                largest = max(largest, row_sum)
            if largest < 0.5:
                return STABLE
            power, square = square, power
        return UNSTABLE


def multiply_row(square: "array[float]", power: "array[float]", row: int, size: int) -> float:
    """Fill the row of `square` that starts at `row`, and return the sum of its magnitudes."""
    row_sum = 0.0
    for column in range(size):
        entry = 0.0
        for inner in range(size):
            entry += power[row + inner] * power[inner * size + column]
        square[row + column] = entry
        row_sum += abs(entry)
    return row_sum
