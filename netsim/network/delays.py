"""Models of one-way delay. A draw below zero counts as zero."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from netsim.core import random
from netsim.core.arrays import floats
from netsim.core.errors import InputError
from netsim.core.time import check_seconds
from netsim.core.units import Seconds
from netsim.network.model import Delay, Scope, check_form, check_number
from netsim.network.recordings import Replay
from netsim.network.topology import Floats, Topology, great_circles


def _normal_beyond(value: float, mean: float, sd: float) -> float:
    return math.erfc((value - mean) / sd / math.sqrt(2)) / 2 if sd else float(mean > value)


class Constant(Delay):
    """The same delay for every message."""

    def __init__(self, value: Seconds) -> None:
        self.value = check_seconds("value", value)

    def draw(self, arc: int, count: int, key: int) -> float:
        return self.value

    def beyond(self, seconds: float, scope: Scope) -> ArrayLike:
        return float(self.value > seconds)


class Exponential(Delay):
    """An exponential delay with this `mean`."""

    def __init__(self, mean: Seconds) -> None:
        self.mean = check_seconds("mean", mean)

    def draw(self, arc: int, count: int, key: int) -> float:
        return self.mean * random.exponential(key, count)

    def beyond(self, seconds: float, scope: Scope) -> ArrayLike:
        if seconds < 0:
            return 1.0
        return math.exp(-seconds / self.mean) if self.mean else 0.0


class Uniform(Delay):
    """A delay drawn uniformly between `low` and `high`."""

    def __init__(self, low: Seconds, high: Seconds) -> None:
        self.low = check_seconds("low", low)
        self.high = check_seconds("high", high)
        if low > high:
            raise InputError(f"low ({low:g} s) must not be above high ({high:g} s)")

    def draw(self, arc: int, count: int, key: int) -> float:
        return self.low + (self.high - self.low) * random.uniform(key, count)

    def beyond(self, seconds: float, scope: Scope) -> ArrayLike:
        if not self.low <= seconds < self.high:
            return float(seconds < self.low)
        return (self.high - seconds) / (self.high - self.low)


class Normal(Delay):
    """Draws below zero become zero, as in netem, so the realised mean can exceed `mean`."""

    def __init__(self, mean: Seconds, sd: Seconds) -> None:
        self.mean = check_seconds("mean", mean)
        self.sd = check_seconds("sd", sd)

    def draw(self, arc: int, count: int, key: int) -> float:
        return self.mean + self.sd * random.normal(key, count)

    def beyond(self, seconds: float, scope: Scope) -> ArrayLike:
        return _normal_beyond(seconds, self.mean, self.sd)


class Lognormal(Delay):
    """Given by the `mean` and `sd` of the delay itself, or by its `median` and the `sigma` of its log."""

    def __init__(
        self,
        mean: Seconds | None = None,
        sd: Seconds | None = None,
        *,
        median: Seconds | None = None,
        sigma: float | None = None,
    ) -> None:
        self.given = {"mean": mean, "sd": sd, "median": median, "sigma": sigma}
        check_form("lognormal", self.given, ("mean", "sd"), ("median", "sigma"))
        if mean is not None and sd is not None:
            spread = 1 + (check_seconds("sd", sd) / check_seconds("mean", mean, positive=True)) ** 2
            self.median, self.sigma = mean / math.sqrt(spread), math.sqrt(math.log(spread))
        elif median is not None and sigma is not None:
            self.median = check_seconds("median", median, positive=True)
            self.sigma = check_number("sigma", sigma) if sigma else 0.0

    def draw(self, arc: int, count: int, key: int) -> float:
        return self.median * math.exp(min(self.sigma * random.normal(key, count), 700.0))

    def beyond(self, seconds: float, scope: Scope) -> ArrayLike:
        return _normal_beyond(math.log(seconds / self.median), 0.0, self.sigma) if seconds > 0 else 1.0


class Gamma(Delay):
    """Given by its `mean` and either its `shape` or its `sd`."""

    def __init__(self, mean: Seconds, shape: float | None = None, *, sd: Seconds | None = None) -> None:
        self.given = {"shape": shape, "sd": sd}
        check_form("gamma", self.given, ("shape",), ("sd",))
        self.mean = check_seconds("mean", mean, positive=True)
        if sd is not None:
            shape = (mean / check_seconds("sd", sd, positive=True)) ** 2
        self.shape = check_number("shape", shape)  # type: ignore[arg-type]
        self.scale = self.mean / self.shape

    def draw(self, arc: int, count: int, key: int) -> float:
        return self.scale * random.gamma(key, count, self.shape)

    def beyond(self, seconds: float, scope: Scope) -> ArrayLike:
        from scipy.special import gammaincc

        return gammaincc(self.shape, max(seconds, 0.0) / self.scale)


class Pareto(Delay):
    """P(delay > x) = (minimum / x)^shape. Give `shape` with `minimum` or, if shape > 1, with `mean`."""

    def __init__(self, *, shape: float, minimum: Seconds | None = None, mean: Seconds | None = None) -> None:
        self.given = {"minimum": minimum, "mean": mean}
        check_form("pareto", self.given, ("minimum",), ("mean",))
        self.shape = check_number("shape", shape)
        if mean is not None:
            if shape <= 1:
                raise InputError("a Pareto law with shape ≤ 1 has no mean; give its minimum instead")
            minimum = check_seconds("mean", mean, positive=True) * (shape - 1) / shape
        self.minimum = check_seconds("minimum", minimum, positive=True)  # type: ignore[arg-type]

    def draw(self, arc: int, count: int, key: int) -> float:
        return self.minimum * math.exp(min(random.exponential(key, count) / self.shape, 700.0))

    def beyond(self, seconds: float, scope: Scope) -> ArrayLike:
        return (self.minimum / max(seconds, self.minimum)) ** self.shape


class Samples(Delay):
    """Measured one-way delays, drawn at random or, with `replay`, played in order and in a loop."""

    def __init__(
        self,
        values: Sequence[Seconds] | None = None,
        *,
        file: Path | None = None,
        unit: str | None = None,
        replay: bool = False,
        offset: Literal["random", "none"] = "none",
    ) -> None:
        from netsim.network.readers import read_samples

        given = {"values": values, "file": file, "unit": unit}
        check_form("samples", given, ("values",), ("file",), ("file", "unit"))
        if offset != "none" and not replay:
            raise InputError("offset goes with replay = true")
        measured = read_samples(file, unit) if file else np.asarray(values, dtype=float)
        if measured.ndim != 1 or not len(measured) or not (np.isfinite(measured) & (measured >= 0)).all():
            raise InputError("samples must be a list of delays, none of them negative")
        self.values = floats(measured)
        self.in_turn = bool(replay)
        self.replay = Replay(len(measured), offset)

    def start(self, scope: Scope) -> None:
        self.replay = self.replay.started(scope)

    def draw(self, arc: int, count: int, key: int) -> float:
        if self.in_turn:
            return self.values[self.replay.position(arc, count)]
        return self.values[int(random.uniform(key, count) * len(self.values))]

    def beyond(self, seconds: float, scope: Scope) -> ArrayLike:
        return (np.asarray(self.values) > seconds).mean()


class Ping(Samples):
    """The output of `ping`: round trips are halved, and a loss p becomes 1 − √(1 − p) each way."""

    def __init__(
        self, file: Path, *, replay: bool = False, offset: Literal["random", "none"] = "none"
    ) -> None:
        from netsim.network.readers import read_ping

        log = read_ping(file)
        super().__init__((log.round_trips / 2).tolist(), replay=replay, offset=offset)
        self.loss = 1 - math.sqrt(log.received / log.sent)
        lost = f"{Path(file).name} lost {log.sent - log.received} of {log.sent} round trips"
        self.notes = [
            *log.notes,
            *[f"{lost}, which adds a loss of {self.loss:.2%} each way."] * (self.loss > 0),
        ]

    def implied_loss(self) -> float:
        return self.loss


class FromTopology(Delay):
    """The delay that the topology's file gave each link, plus `jitter`."""

    def __init__(self, jitter: Delay | None = None) -> None:
        if jitter is not None and (not isinstance(jitter, Delay) or jitter.implied_loss()):
            raise InputError("jitter must be a delay model that brings no loss, such as Exponential(0.001)")
        self.jitter = jitter

    def by_arc(self, topology: Topology) -> Floats:
        return topology.link_data.get("delay", np.full(topology.arcs, np.nan))

    def lacks(self) -> str:
        return "no delay in the topology. Fill in the file, or use another delay model"

    def start(self, scope: Scope) -> None:
        topology = scope.topology
        fixed = self.by_arc(topology)[scope.arcs]
        if len(missing := scope.arcs[np.isnan(fixed)]):
            a, b = (topology.names[ends[missing[0]]] for ends in (topology.sources, topology.targets))
            raise InputError(f"{(len(missing) + 1) // 2} links, such as {a!r}–{b!r}, have {self.lacks()}")
        self.fixed = floats(fixed)
        if self.jitter is not None:
            self.jitter = copy.copy(self.jitter)
            self.jitter.start(scope)

    def draw(self, arc: int, count: int, key: int) -> float:
        if self.jitter is None:
            return self.fixed[arc]
        return self.fixed[arc] + self.jitter.draw(arc, count, key)

    def beyond(self, seconds: float, scope: Scope) -> ArrayLike:
        fixed = np.asarray(self.fixed)
        if self.jitter is None:
            return (fixed > seconds).astype(float)
        jitter = np.sort(self.jitter.sample(scope))
        return 1 - np.searchsorted(jitter, seconds - fixed, side="right") / len(jitter)


class Propagation(FromTopology):
    """Each link's length, or else the great circle between its ends, at `speed` km/s, plus `jitter`.

    `missing` is the delay of links whose length cannot be known; without it they are refused.
    """

    def __init__(
        self, speed: float = 200_000.0, jitter: Delay | None = None, missing: Seconds | None = None
    ) -> None:
        super().__init__(jitter)
        self.speed = check_number("speed", speed)
        self.missing = np.nan if missing is None else check_seconds("missing", missing)

    def by_arc(self, topology: Topology) -> Floats:
        km = topology.link_data.get("length", np.full(topology.arcs, np.nan))
        if topology.coordinates is not None:
            circles = great_circles(
                topology.coordinates, np.column_stack([topology.sources, topology.targets])
            )
            km = np.where(np.isnan(km), circles, km)
        return np.where(np.isnan(km), self.missing, km / self.speed)

    def lacks(self) -> str:
        return 'no length and an end without coordinates. Give their delay, as in missing = "5ms"'
