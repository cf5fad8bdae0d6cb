"""What every link model is: a small class with a `draw` method that runs on every engine."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator

from netsim.core import random
from netsim.core.errors import InputError
from netsim.core.units import Unit
from netsim.network.topology import Floats, Ints, Topology

_SAMPLES = 20_000
_PERCENTAGE = Unit("a percentage", "10%", {"%": "0.01"})


def _from_percentage(value: Any) -> Any:
    return _PERCENTAGE.parse(value) if isinstance(value, str) and "%" in value else value


Probability = Annotated[float, BeforeValidator(_from_percentage)]
"""A file may write it as 0.1 or as "10%"."""


@dataclass(frozen=True)
class Scope:
    """The arcs (directions of links) that one model serves in one run. The model knows them as 0…count−1."""

    topology: Topology
    arcs: Ints
    slot: float
    key: int
    """A key for random numbers that all of these links share."""

    @property
    def count(self) -> int:
        return len(self.arcs)


class LinkModel:
    _sample: Floats
    roles: ClassVar[tuple[str, ...]] = ()
    """The settings of a Network that this model can be given as."""

    notes: Sequence[str] = ()
    """What the model had to assume, to be shown with the results."""

    def start(self, scope: Scope) -> None:
        """Check the model against the run and make its state. Called on a private copy."""

    def turns(self) -> Sequence[int]:
        """The slots at which a started model's recorded outages begin or end. Each disturbs the run."""
        return ()

    def notes_after(self, seconds: float) -> Sequence[str]:
        """What a started model has to say about a run that ended at this time."""
        return ()

    def draw(self, arc: int, step: int, key: int, /) -> Any:
        raise InputError("a link model needs a method draw(self, link, step, key)")

    def sample(self, scope: Scope) -> Floats:
        """Draws from a started model, spread evenly over its links."""
        if "_sample" not in vars(self):
            self._sample = self._draw_sample(scope)
        return self._sample

    def _draw_sample(self, scope: Scope) -> Floats:
        arcs = np.arange(_SAMPLES) * scope.count // _SAMPLES
        steps = np.arange(_SAMPLES) - np.searchsorted(arcs, arcs)
        pairs = zip(arcs.tolist(), steps.tolist(), strict=True)
        return np.array([self.draw(arc, step, random.bits(scope.key, arc)) for arc, step in pairs], float)

    def __repr__(self) -> str:
        shown = [
            f"{key}={value!r}" for key, value in vars(self).items() if isinstance(value, Real | LinkModel)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


class Chance(LinkModel):
    """Decides whether something happens: a failure, a loss or a duplication.

    `draw(arc, step, key)` returns a bool. For failure, `step` is the slot, and the answer must not depend
    on how often it is asked. Otherwise `step` counts the arc's messages. `key` is the arc's own, as in
    `netsim.random.uniform(key, step)`.
    """

    roles: ClassVar[tuple[str, ...]] = ("failure", "loss", "duplicate")
    independent: bool = False
    """Whether steps are independent and identically distributed, as theory often assumes."""

    def probability(self, scope: Scope) -> ArrayLike:
        """The long-run share of steps at which it happens, for all links or for each."""
        return self.sample(scope).mean()


class Delay(LinkModel):
    """`draw(arc, count, key)` returns the one-way delay in seconds of the arc's message number `count`."""

    roles: ClassVar[tuple[str, ...]] = ("delay",)

    def beyond(self, seconds: float, scope: Scope) -> ArrayLike:
        """The probability that a delay exceeds `seconds`, for all links or for each."""
        return (self.sample(scope) > seconds).mean()

    def implied_loss(self) -> float:
        """The loss that was measured along with the delays."""
        return 0.0


def check_number(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}")
    return float(value)


def check_count(name: str, value: Any, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def check_probability(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a probability from 0 to 1, not {value!r}")
    return float(value)


def check_form(model: str, given: dict[str, Any], *forms: tuple[str, ...]) -> None:
    """Check that the arguments that are not None are exactly one of the forms."""
    names = {name for name, value in given.items() if value is not None}
    if all(names != set(form) for form in forms):
        choices = ", or ".join(" and ".join(form) for form in forms)
        raise InputError(f"{model} takes {choices}; it was given {' and '.join(sorted(names)) or 'none'}")
