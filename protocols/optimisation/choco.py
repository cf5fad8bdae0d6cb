"""CHOCO (Koloskova, Stich and Jaggi, 2019): gossip on public copies x̂, kept up by compressed differences.

    xᵢ ← xᵢ − step · ∇fᵢ(xᵢ),   send qᵢ = Q(xᵢ − x̂ᵢ),   x̂ⱼ ← x̂ⱼ + qⱼ,   xᵢ ← xᵢ + γ Σⱼ Wᵢⱼ (x̂ⱼ − x̂ᵢ)

Differences add up in any order, so a late one is still used. A lost one leaves a copy wrong for good.
"""

import math
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

import netsim
from protocols.array_types import Floats, Ints
from protocols.optimisation.agent import Descender
from protocols.optimisation.mixing import Descent

# Compiled code calls into NumPy for `argpartition`, which costs as much as scanning this many numbers.
_MOST_SCANNED = 2_000


class Sparse(NamedTuple):
    places: Ints
    values: Floats

    def add_to(self, total: Floats, weight: float) -> None:
        total[self.places] += weight * self.values


class Dense(NamedTuple):
    values: Floats

    def add_to(self, total: Floats, weight: float) -> None:
        total += weight * self.values


class Sparsifier:
    """Keeps the k largest coordinates. Each is sent as a float and an index of ⌈log₂ d⌉ bits."""

    def __init__(self, k: int, dimension: int) -> None:
        self.k, self.quality = k, k / dimension
        self.size = 8 * k + (k < dimension) * math.ceil(k * (dimension - 1).bit_length() / 8)

    def compress(self, net: netsim.Context, vector: Floats) -> Sparse:
        sizes = np.abs(vector)
        if self.k * len(vector) > _MOST_SCANNED:
            places = np.argpartition(-sizes, self.k - 1)[: self.k]
        else:
            places = np.zeros(self.k, dtype=np.int64)
            for rank in range(self.k):
                places[rank] = sizes.argmax()
                sizes[places[rank]] = -1.0
        return Sparse(places, vector[places])


class Quantiser:
    """Rounds at random to levels of the norm (QSGD), and shrinks the result so that it cannot add error.

    It is sent as the norm, a float, and `bits` for each coordinate, of which one is the sign.
    """

    def __init__(self, bits: int, dimension: int) -> None:
        self.levels = levels = 2 ** (bits - 1) - 1
        self.quality = 1 / (1 + min(dimension / levels**2, math.sqrt(dimension) / levels))
        self.size = 8 + math.ceil(bits * dimension / 8)

    def compress(self, net: netsim.Context, vector: Floats) -> Dense:
        unit = np.linalg.norm(vector) / self.levels or 1.0
        return Dense(self.quality * unit * np.floor(vector / unit + net.random(len(vector))))


class CHOCOAgent(Descender):
    def __init__(
        self, *parts: Any, gamma: float, compressor: Sparsifier | Quantiser, halved_after: float | None = None
    ) -> None:
        super().__init__(*parts, halved_after=halved_after)
        self.gamma, self.compressor = gamma, compressor
        self.share = 1 - self.mixer.own_weight
        self.public = np.zeros_like(self.x)
        self.neighborhood = np.zeros_like(self.x)
        """Σⱼ Wᵢⱼ x̂ⱼ over the neighbours, which saves a copy for each."""

    def on_slot_start(self, net: netsim.Context) -> None:
        self.x = self.x - self.step_in(net.slot) * self.f.gradient(self.x)
        q = self.compressor.compress(net, self.said(net, self.x) - self.public)
        q.add_to(self.public, 1.0)
        net.broadcast(q, size=self.compressor.size)

    def on_message(self, net: netsim.Context, sender: int, q: Sparse | Dense) -> None:
        if self.mixer.is_first_copy(net):
            q.add_to(self.neighborhood, self.mixer.weight(net))

    def on_slot_end(self, net: netsim.Context) -> None:
        self.x = self.x + self.gamma * (self.neighborhood - self.share * self.public)


class TopK(netsim.Settings):
    kind: Literal["top-k"] = "top-k"
    k: PositiveInt | None = None
    """By default, a tenth of the dimension."""

    def compressor(self, dimension: int) -> Sparsifier:
        if self.k and self.k > dimension:
            raise netsim.SettingError(("k",), f"cannot be above the dimension, {dimension}")
        return Sparsifier(self.k or math.ceil(dimension / 10), dimension)


class Quantised(netsim.Settings):
    kind: Literal["quantised"] = "quantised"
    bits: int = Field(default=4, ge=2, le=32)

    def compressor(self, dimension: int) -> Quantiser:
        return Quantiser(self.bits, dimension)


class CHOCO(Descent):
    """CHOCO: gradient descent with compressed messages, billed at their true size."""

    keeps_theory: ClassVar[bool] = True

    compression: Annotated[TopK | Quantised, netsim.ByKind()] = TopK()
    """How a message is compressed."""
    gamma: float | None = Field(default=None, gt=0, le=1)
    """The step of the gossip. By default, the share of a vector's energy that compression is sure to keep."""

    def check(self) -> None:
        super().check()
        self.compressor()

    def compressor(self) -> Sparsifier | Quantiser:
        dimension = len(self.optimum)
        with netsim.under("compression"):
            return self.compression.compressor(dimension)

    @property
    def gossip_step(self) -> float:
        return self.gamma or self.compressor().quality

    def default_step(self) -> float:
        """Gradients are slowed as much as gossip is, so that it stops about where DGD does."""
        return self.gossip_step / (2 * self.smoothness)

    def agent(self, node: netsim.Node) -> CHOCOAgent:
        return CHOCOAgent(
            *self.parts_of(node),
            gamma=self.gossip_step,
            compressor=self.compressor(),
            halved_after=self.halved_after,
        )

    def notes(self) -> list[str]:
        notes = self.step_notes()
        if (self.links.arrives < 1).any() or netsim.LinkLaws(self.network, self.slot).unknown:
            notes.append(
                "Agents send only changes, so one that is lost leaves a neighbour's copy wrong for good."
            )
        return notes
