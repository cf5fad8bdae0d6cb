import enum
from array import array
from collections import Counter, deque
from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pydantic
import pytest
from scipy import sparse

import netsim

TEN = np.ones(10)


@dataclass
class Plain:
    value: object


@dataclass(slots=True)
class Slotted:
    value: object


class Both(Slotted):
    def __init__(self):
        self.value, self.more = TEN, 1


class Tagged(list):
    def __init__(self, items=()):
        super().__init__(items)
        self.tag = "abc"


class Model(pydantic.BaseModel):
    values: list[float]


class Kind(enum.Enum):
    VOTE = 1


def bytes_sent(payload, **size):
    class Sender(netsim.Agent):
        def on_start(self, net):
            net.broadcast(payload, **size)

    return netsim.Simulation(nx.path_graph(2), Sender).run(1).bytes_sent[0]


@pytest.mark.parametrize(
    ("payload", "size"),
    [
        ((1, 2.0, True, None, "é", b"abc"), 29),
        ("né€", 1 + 2 + 3),
        ((1, "né"), 8 + 3),
        ({"key": 1.0, 2: "ab"}, 3 + 8 + 8 + 2),
        (Plain(Slotted(TEN)), 80),
        (Both(), 88),
        (SimpleNamespace(a=TEN, b=TEN), 160),
        (Model(values=[1, 2]), 16),
        (Tagged([1, 2]), 19),
        (deque([TEN, 1]), 88),
        (Counter({1: 2}), 16),
        (range(100), 800),
        (array("d", TEN), 80),
        (np.array([TEN, "ab", None], dtype=object), 82),
        (pd.Series(TEN), 80),
        (sparse.csr_array((TEN, np.arange(10), np.array([0, 10])), shape=(1, 1000)), 176),
        (sparse.coo_array((TEN, (np.arange(10), np.arange(10))), shape=(99, 99)), 240),
        (sparse.lil_array(np.eye(10)), 160),
        (sparse.dok_array(np.eye(10)), 240),
        (2**64 - 1, 8),
        (2**2047, 256),
        (1j, 16),
        (np.complex128(1j), 16),
        (Fraction(1, 3), 16),
        (Kind.VOTE, 8),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_payload_is_as_large_as_its_contents(payload, size):
    assert bytes_sent(payload) == size


def circle():
    payload = Plain(None)
    payload.value = [payload]
    return payload


@pytest.mark.parametrize("payload", [circle(), Plain(len), np.random.default_rng(0), iter([1]), Plain])
def test_a_payload_that_cannot_be_measured_needs_a_size(payload):
    with pytest.raises(netsim.SimulationError, match="size="):
        bytes_sent(payload)
    assert bytes_sent(payload, size=5) == 5
