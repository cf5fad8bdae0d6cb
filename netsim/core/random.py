"""Keyed random numbers.

Each number is a pure function of a key, a counter and a draw index, so what is drawn for one purpose
never shifts what is drawn for another. The same code runs in Python and compiled.
"""

import hashlib
import math
from array import array
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netsim.core.hints import long_loops, rare_and_pure

_MASK = 2**64 - 1
_UNIT = 2.0**-53
UNIFORM, NORMAL, EXPONENTIAL = range(3)
# Fewer numbers than this are quicker to draw one at a time.
_LONG_ROW = 24


def bits(key: Any, counter: Any, draw: int = 0) -> Any:
    """63 random bits, by the SplitMix64 finaliser. Takes Python ints or uint64 arrays."""
    z = key + draw * 0xD1B54A32D192ED03 if draw else key
    z = (z + counter * 0x9E3779B97F4A7C15) & _MASK
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & _MASK
    word = (z ^ (z >> 31)) >> 1
    return word


def stream_key(seed: int, replication: int, purpose: str) -> int:
    digest = hashlib.blake2b(f"{seed}/{replication}/{purpose}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def subkeys(key: int, indices: NDArray[np.int64]) -> "array[int]":
    """An independent key for each index."""
    return array("q", bits(key, indices.astype(np.uint64)).tobytes())


def uniform(key: int, counter: int, draw: int = 0) -> float:
    """Uniform on [0, 1)."""
    return (bits(key, counter, draw) >> 10) * _UNIT


def _ziggurat(
    density: Callable[[float], float], inverse: Callable[[float], float], last: float, tail: float
) -> "array[float]":
    """The right edges of 256 layers of equal area under a falling density (Marsaglia and Tsang, 2000)."""
    area = last * density(last) + tail
    edges = [area / density(last), last]
    while len(edges) < 256:
        edges.append(inverse(density(edges[-1]) + area / edges[-1]))
    return array("d", [*edges, 0.0])


_EXP_LAST = 7.69711747013105
_EXP_EDGES = _ziggurat(lambda x: math.exp(-x), lambda y: -math.log(y), _EXP_LAST, math.exp(-_EXP_LAST))
_EXP_HEIGHTS = array("d", [math.exp(-edge) for edge in _EXP_EDGES])
_NORMAL_LAST = 3.654152885361009
_NORMAL_EDGES = _ziggurat(
    lambda x: math.exp(-x * x / 2),
    lambda y: math.sqrt(-2 * math.log(y)),
    _NORMAL_LAST,
    math.sqrt(math.pi / 2) * math.erfc(_NORMAL_LAST / math.sqrt(2)),
)


def exponential(key: int, counter: int, draw: int = 0) -> float:
    """Exponential with mean 1."""
    word = bits(key, counter, draw)
    layer = word & 255
    x = (word >> 10) * _UNIT * _EXP_EDGES[layer]
    return x if x < _EXP_EDGES[layer + 1] else _exponential_fringe(word, layer, x)


@rare_and_pure
def _exponential_fringe(key: int, layer: int, x: float) -> float:
    low, high = _EXP_HEIGHTS[layer], _EXP_HEIGHTS[layer + 1]
    if layer and low + uniform(key, 1) * (high - low) < math.exp(-x):
        return x
    # A rejected point may be replaced by any fresh sample of the same law.
    return (0.0 if layer else _EXP_LAST) - math.log(1.0 - uniform(key, 0))


def normal(key: int, counter: int, draw: int = 0) -> float:
    """Normal with mean 0 and variance 1."""
    word = bits(key, counter, draw)
    layer = word & 255
    x = (word >> 10) * _UNIT * _NORMAL_EDGES[layer]
    if x >= _NORMAL_EDGES[layer + 1]:
        x = _half_normal_fringe(word, layer, x)
    return x * (1 - ((word >> 7) & 2))


@rare_and_pure
def _half_normal_fringe(key: int, layer: int, x: float) -> float:
    attempt = 0
    while layer == 0:
        excess = exponential(key, attempt) / _NORMAL_LAST
        if excess * excess < 2 * exponential(key, attempt, 1):
            return _NORMAL_LAST + excess
        attempt += 1
    outer, inner = _NORMAL_EDGES[layer], _NORMAL_EDGES[layer + 1]
    low, high = math.exp(-outer * outer / 2), math.exp(-inner * inner / 2)
    if low + uniform(key, 0) * (high - low) < math.exp(-x * x / 2):
        return x
    return math.sqrt(2 * exponential(key, 1)) * math.cos(math.pi / 2 * uniform(key, 2))


def fill(row: NDArray[np.float64], law: int, key: int, first: int) -> None:
    """Fill a row with the draws of a law, for the counters from `first` on."""
    if len(row) < _LONG_ROW:
        return fill_each(row, law, key, first)
    words = bits(key, np.arange(first, first + len(row), dtype=np.uint64)).view(np.int64)
    row[:] = (words >> 10) * _UNIT
    if law != UNIFORM:
        edges, layers = np.frombuffer(_NORMAL_EDGES if law == NORMAL else _EXP_EDGES), words & 255
        row *= edges[layers]
        fringe = np.flatnonzero(row >= edges[layers + 1]).tolist()
        if law == NORMAL:
            row *= 1 - ((words >> 7) & 2)
        row[fringe] = [(normal if law == NORMAL else exponential)(key, first + place) for place in fringe]


@long_loops
def fill_each(row: NDArray[np.float64], law: int, key: int, first: int) -> None:
    for place in range(len(row)):
        if law == UNIFORM:
            row[place] = uniform(key, first + place)
        elif law == NORMAL:
            row[place] = normal(key, first + place)
        else:
            row[place] = exponential(key, first + place)


def gamma(key: int, counter: int, shape: float, draw: int = 0) -> float:
    """Gamma with scale 1, by the squeeze of Marsaglia and Tsang (2000)."""
    if not shape > 0:
        raise ValueError("the shape of a gamma law must be above 0")
    key = bits(key, counter, draw)
    d = (shape + 1 if shape < 1 else shape) - 1 / 3
    c = 1 / math.sqrt(9 * d)
    attempt = 0
    while True:
        x = normal(key, attempt)
        v = 1 + c * x
        v = v * v * v
        u = 1.0 - uniform(key, attempt, 1)
        if v > 0 and (u < 1 - 0.0331 * x * x * x * x or math.log(u) < x * x / 2 + d * (1 - v + math.log(v))):
            return d * v * math.exp(-exponential(key, 0, 2) / shape) if shape < 1 else d * v
        attempt += 1
