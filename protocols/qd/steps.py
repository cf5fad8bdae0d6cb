"""The weights (11) and (12) of a pair's visit number k = 0, 1, …"""

from dataclasses import dataclass
from typing import Any

# Keeps α₀ ≤ ½ and β₀·degree ≤ ½, so that every update is a convex combination.
_SHARE = 0.5


@dataclass
class Steps:
    a: float
    offset: float
    tau1: float
    b: float
    tau2: float

    def alpha(self, visits: Any) -> Any:
        age = visits + self.offset
        # Every tracking agent asks in every slot, and a power is slow.
        return self.a / (age if self.tau1 == 1 else age**self.tau1)

    def beta(self, visits: Any) -> Any:
        return self.b / (visits + 1.0) ** self.tau2


def safe_offset(a: float, tau1: float) -> float:
    return (a / _SHARE) ** (1 / tau1)


def safe_b(max_degree: int) -> float:
    return _SHARE / max(max_degree, 1)
