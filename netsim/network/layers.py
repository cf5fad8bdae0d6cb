"""Which model is in force on which link.

Each setting (failure, loss, ...) is a stack of layers: the network's default, the topology's own values,
per-link settings, then scripted changes. On each link the topmost active layer wins.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netsim.core import random
from netsim.core.arrays import filled, view
from netsim.network.model import Chance, LinkModel, Scope
from netsim.network.topology import Floats, Ints

# What a setting answers on a link that has no model.
NOTHING = {"failure": False, "loss": False, "duplicate": False, "delay": 0.0, "bandwidth": 0, "in_order": 0}


class AnyOf(Chance):
    """Happens when either of two independent models does."""

    def __init__(self, first: Chance, second: Chance) -> None:
        self.first, self.second = first, second
        self.notes = [*first.notes, *second.notes]
        # Each model of a longer list needs its own numbers, however the list is nested.
        self.salt: int = first.salt - 1 if isinstance(first, AnyOf) else -1

    def start(self, scope: Scope) -> None:
        self.first, self.second = copy.copy(self.first), copy.copy(self.second)
        self.first.start(scope)
        self.second.start(replace(scope, key=random.bits(scope.key, self.salt)))
        self.notes = [*self.first.notes, *self.second.notes]
        self.independent = self.first.independent and self.second.independent

    def turns(self) -> Sequence[int]:
        return [*self.first.turns(), *self.second.turns()]

    def notes_after(self, seconds: float) -> Sequence[str]:
        return [*self.first.notes_after(seconds), *self.second.notes_after(seconds)]

    def draw(self, arc: int, step: int, key: int) -> bool:
        return self.first.draw(arc, step, key) or self.second.draw(arc, step, random.bits(key, self.salt))

    def probability(self, scope: Scope) -> ArrayLike:
        first, second = np.asarray(self.first.probability(scope)), np.asarray(self.second.probability(scope))
        return first + second - first * second


class _Switch:
    """Passes a draw to the arc's layer. Compiled lists hold one class, so each class has its own switch."""

    def __init__(self, stack: Stack, number: int, rest: _Switch | None) -> None:
        self.switches, self.positions, self.local = stack.switches, stack.positions, stack.local
        self.number, self.rest, self.nothing = number, rest, NOTHING[stack.role]
        self.models: list[Any] = []

    def draw(self, arc: int, step: int, key: int) -> Any:
        if self.switches[arc] == self.number:
            return self.models[self.positions[arc]].draw(self.local[arc], step, key)
        if self.rest is None:
            return self.nothing
        return self.rest.draw(arc, step, key)


def models_in(holder: Any) -> list[LinkModel]:
    """Every model that takes part in the draws of what `Stack.model` returned."""
    if isinstance(holder, _Switch):
        return [each for part in (*holder.models, holder.rest) for each in models_in(part)]
    if not isinstance(holder, LinkModel):
        return []
    return [holder, *(each for part in vars(holder).values() for each in models_in(part))]


@dataclass(eq=False)
class Layer:
    scope: Scope
    """Its arcs are in rising order."""
    model: LinkModel | None
    place: tuple[int, int] = (-1, 0)
    """The switch that has its model, and where."""
    below: Ints | None = None
    """For each of its arcs, the layer that it covered."""


def _shape(model: object) -> tuple[Any, ...]:
    return type(model), *(_shape(part) for part in vars(model).values() if isinstance(part, LinkModel))


class Stack:
    """The layers of one setting in one run."""

    def __init__(self, role: str, everywhere: Scope) -> None:
        self.role = role
        self.layers = [Layer(everywhere, None)]
        self.active = {0: None}
        """In the order in which they began."""
        # These are made once more than one layer can be in force. They have an entry for each arc.
        self._top: Ints | None = None
        self.switches, self.positions, self.local = filled(0), filled(0), filled(0)
        self._by_shape: dict[tuple[Any, ...], _Switch] = {}
        self._switch: _Switch | None = None
        self._placed = 0

    def add(self, arcs: Ints, model: LinkModel | None) -> int:
        """Start a private copy of `model` on `links`, as a layer that is not yet active."""
        base = self.layers[0].scope
        # The key does not depend on other layers, so that adding one leaves the rest as they were.
        scope = replace(base, arcs=arcs, key=random.bits(base.key, int(arcs[:1].sum())))
        if model is not None:
            model = copy.deepcopy(model)
            model.start(scope)
        self.layers.append(Layer(scope, model))
        return len(self.layers) - 1

    def activate(self, number: int) -> None:
        self.active[number] = None
        if self._top is not None:
            self._cover(self._top, number)

    def deactivate(self, number: int) -> None:
        del self.active[number]
        if (top := self._top) is None:
            return
        arcs = self.layers[number].scope.arcs
        uncovered = [(number, arcs[top[arcs] == number])]
        while uncovered:
            number, arcs = uncovered.pop()
            layer = self.layers[number]
            local = np.searchsorted(layer.scope.arcs, arcs)
            if number in self.active:
                self._paint(top, number, arcs, local)
            elif len(arcs) and layer.below is not None:
                order = np.argsort(below := layer.below[local])
                numbers, firsts = np.unique(below[order], return_index=True)
                uncovered += zip(numbers.tolist(), np.split(arcs[order], firsts[1:]), strict=True)

    def _cover(self, top: Ints, number: int) -> None:
        self._place_models()
        arcs = self.layers[number].scope.arcs
        self.layers[number].below = top[arcs]
        self._paint(top, number, arcs, np.arange(len(arcs)))

    def _paint(self, top: Ints, number: int, arcs: Ints, local: Ints) -> None:
        top[arcs], view(self.local)[arcs] = number, local
        view(self.switches)[arcs], view(self.positions)[arcs] = self.layers[number].place

    def _place_models(self) -> None:
        for layer in self.layers[self._placed :]:
            if layer.model is not None:
                if (shape := _shape(layer.model)) not in self._by_shape:
                    self._switch = self._by_shape[shape] = _Switch(self, len(self._by_shape), self._switch)
                switch = self._by_shape[shape]
                layer.place = switch.number, len(switch.models)
                switch.models.append(layer.model)
        self._placed = len(self.layers)

    def model(self) -> Any:
        """One object whose `draw` serves every link, or None if no layer has a model."""
        arcs = self.layers[0].scope.count
        if self._top is None:
            if len(self.active) == len(self.layers) and self.layers[-1].scope.count == arcs:
                return self.layers[-1].model
            self._top = np.zeros(arcs, np.int32)
            self.switches, self.positions, self.local = filled(arcs), filled(arcs), filled(arcs)
            for number in self.active:
                self._cover(self._top, number)
        self._place_models()
        return self._switch

    def is_set(self, arc: int) -> bool:
        """Whether some layer is in force there, even one that says to have no model."""
        return len(self.active) > 1 if self._top is None else bool(self._top[arc])

    def by_arc(self, measure: Callable[[Any, Scope], ArrayLike]) -> Floats:
        """`measure(model, scope)` for each link's model, and 0 where there is none."""
        values = np.zeros(self.layers[0].scope.count)
        for layer in (self.layers[number] for number in self.active):
            empty = layer.model is None or not layer.scope.count
            values[layer.scope.arcs] = 0.0 if empty else measure(layer.model, layer.scope)
        return values
