"""Which model is in force on which link.

Each setting (failure, loss, ...) is a stack of layers: the network's default, the topology's own values,
per-link settings, then scripted changes. On each link the topmost active layer wins.
"""

from __future__ import annotations

import copy
from array import array
from collections.abc import Callable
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
        # Each model of a longer list needs its own numbers, however the list is nested.
        self.salt: int = first.salt - 1 if isinstance(first, AnyOf) else -1

    def start(self, scope: Scope) -> None:
        self.first, self.second = copy.copy(self.first), copy.copy(self.second)
        self.first.start(scope)
        self.second.start(replace(scope, key=random.bits(scope.key, self.salt)))
        self.independent = self.first.independent and self.second.independent

    def draw(self, arc: int, step: int, key: int) -> bool:
        return self.first.draw(arc, step, key) or self.second.draw(arc, step, random.bits(key, self.salt))

    def probability(self, scope: Scope) -> ArrayLike:
        first, second = np.asarray(self.first.probability(scope)), np.asarray(self.second.probability(scope))
        return first + second - first * second


class _Switch:
    """Passes a draw to the link's layer. Compiled lists hold one class, so each class has its own switch."""

    def __init__(self, stack: Stack, members: list[int], rest: _Switch | None) -> None:
        self.top, self.local, self.nothing = stack.top, stack.local, NOTHING[stack.role]
        self.models: tuple[Any, ...] = tuple(stack.layers[number].model for number in members)
        self.positions = filled(len(stack.layers), -1)
        view(self.positions)[members] = np.arange(len(members))
        self.rest = rest

    def draw(self, arc: int, step: int, key: int) -> Any:
        position = self.positions[self.top[arc]]
        if position >= 0:
            return self.models[position].draw(self.local[arc], step, key)
        if self.rest is None:
            return self.nothing
        return self.rest.draw(arc, step, key)


@dataclass(eq=False)
class Layer:
    scope: Scope
    model: LinkModel | None


def _shape(model: object) -> tuple[Any, ...]:
    return type(model), *(_shape(part) for part in vars(model).values() if isinstance(part, LinkModel))


class Stack:
    """The layers of one setting in one run."""

    def __init__(self, role: str, everywhere: Scope) -> None:
        self.role = role
        self.layers = [Layer(everywhere, None)]
        self.active = [0]
        self.top: array[int] = filled(0)
        self.local: array[int] = filled(0)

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
        self.active.append(number)
        self._paint(number)

    def deactivate(self, number: int) -> None:
        self.active.remove(number)
        for other in self.active:
            self._paint(other)

    def _paint(self, number: int) -> None:
        if self.top:
            arcs = self.layers[number].scope.arcs
            view(self.top)[arcs] = number
            view(self.local)[arcs] = np.arange(len(arcs))

    def model(self) -> Any:
        """One object whose `draw` serves every link, or None if no layer has a model."""
        arcs = self.layers[0].scope.count
        is_fixed = not self.top and len(self.active) == len(self.layers)
        if is_fixed and self.layers[-1].scope.count == arcs:
            return self.layers[-1].model
        if not self.top:
            self.top, self.local = filled(arcs), filled(arcs)
            for number in self.active:
                self._paint(number)
        by_shape: dict[tuple[Any, ...], list[int]] = {}
        for number, layer in enumerate(self.layers):
            if layer.model is not None:
                by_shape.setdefault(_shape(layer.model), []).append(number)
        switch = None
        for members in reversed(by_shape.values()):
            switch = _Switch(self, members, switch)
        return switch

    def by_arc(self, measure: Callable[[Any, Scope], ArrayLike]) -> Floats:
        """`measure(model, scope)` for each link's model, and 0 where there is none."""
        values = np.zeros(self.layers[0].scope.count)
        for layer in (self.layers[number] for number in self.active):
            empty = layer.model is None or not layer.scope.count
            values[layer.scope.arcs] = 0.0 if empty else measure(layer.model, layer.scope)
        return values
