"""Losses of a linear model, one term for each row aₛ of `a` and target bₛ:

    f(x) = weight · Σₛ ℓ(aₛ·x, bₛ) + ridge/2 · ‖x‖²

An agent's loss and the whole network's differ only in their rows and weight.
"""

from typing import ClassVar

import numpy as np

from protocols.array_types import Floats


class Loss:
    most_curvature: ClassVar[float]
    """The largest that ℓ″ can be."""

    def __init__(self, a: Floats, b: Floats, weight: float, ridge: float) -> None:
        self.a, self.b, self.weight, self.ridge = a, b, weight, ridge

    def terms(self, z: Floats) -> Floats:
        """ℓ at the predictions z = a·x."""
        raise NotImplementedError

    def slopes(self, z: Floats) -> Floats:
        raise NotImplementedError

    def curvatures(self, z: Floats) -> Floats:
        raise NotImplementedError

    def rises(self, z: Floats, change: Floats) -> Floats:
        """How far ℓ(z + change) is above its tangent at z, best without subtracting nearly equal losses."""
        return self.terms(z + change) - self.terms(z) - self.slopes(z) * change

    def value(self, x: Floats) -> float:
        return float(self.weight * np.sum(self.terms(self.a @ x)) + self.ridge / 2 * (x @ x))

    def gradient(self, x: Floats) -> Floats:
        return (self.weight * self.slopes(self.a @ x)) @ self.a + self.ridge * x


class SquaredLoss(Loss):
    """ℓ = (z − b)²/2."""

    most_curvature = 1.0

    def terms(self, z: Floats) -> Floats:
        return (z - self.b) ** 2 / 2

    def slopes(self, z: Floats) -> Floats:
        return z - self.b

    def curvatures(self, z: Floats) -> Floats:
        return np.ones(len(z))

    def rises(self, z: Floats, change: Floats) -> Floats:
        return change**2 / 2


class LogisticLoss(Loss):
    """ℓ = log(1 + exp(−bz)), with b = ±1. Written with tanh, which cannot overflow."""

    most_curvature = 0.25

    def terms(self, z: Floats) -> Floats:
        return np.logaddexp(0.0, -self.b * z)

    def slopes(self, z: Floats) -> Floats:
        return (np.tanh(z / 2) - self.b) / 2

    def curvatures(self, z: Floats) -> Floats:
        return (1 - np.tanh(z / 2) ** 2) / 4

    def rises(self, z: Floats, change: Floats) -> Floats:
        slopes = self.slopes(z)
        near = np.log1p(-self.b * slopes * np.expm1(-self.b * np.clip(change, -1, 1)))
        return np.where(np.abs(change) < 1, near, self.terms(z + change) - self.terms(z)) - slopes * change
