"""Flow updating, for any number of averages at once.

Agent i keeps its input vᵢ and, for each neighbour j, a flow fᵢⱼ and what it takes j's estimate to be, eᵢⱼ.
It sends (yᵢ, fᵢⱼ). With the sums over the dᵢ neighbours that it has heard from:

    on receipt    eᵢⱼ ← yⱼ,  fᵢⱼ ← −fⱼᵢ
    each round    yᵢ ← (vᵢ − Σⱼ fᵢⱼ + Σⱼ eᵢⱼ) / (dᵢ + 1),  then  fᵢⱼ ← fᵢⱼ + yᵢ − eᵢⱼ,  eᵢⱼ ← yᵢ

No input ever leaves its agent, so a lost message loses nothing, and an input may change at any time.
"""

from array import array

from netsim import filled


class Flows:
    """One agent's f and e, with a `place` for each average and neighbour."""

    def __init__(self, degree: int, averages: int = 1) -> None:
        self.degree = degree
        self.flow = array("d", [0.0]) * (averages * degree)
        self.heard = self.flow[:]
        self.has_heard = filled(averages * degree)

    def place(self, average: int, index: int) -> int:
        return average * self.degree + index

    def clear(self) -> None:
        for place in range(len(self.flow)):
            self.flow[place] = 0.0
            self.has_heard[place] = 0

    def hear(self, place: int, value: float, flow: float) -> None:
        self.heard[place] = value
        self.flow[place] = -flow
        self.has_heard[place] = 1

    def level(self, average: int, own: float) -> float:
        """One round, with the input `own`. Returns the new estimate y."""
        first, end = self.place(average, 0), self.place(average, self.degree)
        total, count = own, 1
        for place in range(first, end):
            if self.has_heard[place]:
                total += self.heard[place] - self.flow[place]
                count += 1
        value = total / count
        for place in range(first, end):
            if self.has_heard[place]:
                self.flow[place] += value - self.heard[place]
                self.heard[place] = value
        return value
