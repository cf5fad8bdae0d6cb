"""ADMM's local problem: the x that minimises f(x) + penalty/2 · ‖x‖² − pull·x.

The data only matter within the span of their rows, so the work is done in an orthonormal `basis` of it. An
agent with 20 rows then solves for 20 numbers, whatever the dimension.
"""

import numpy as np

from protocols.array_types import Floats
from protocols.optimisation.losses import Loss, SquaredLoss

# Newton's next step would be about the square of this, which is below rounding.
_LAST_STEP = 1e-8
_SHORTEST_STEP = 2.0**-50


class Proximal:
    """For least squares, which the basis makes diagonal."""

    def __init__(self, f: Loss, penalty: float, basis: Floats) -> None:
        self.basis, self.ridge = basis, f.ridge + penalty
        self.f = type(f)(f.a @ basis.T, f.b, f.weight, self.ridge)
        self.own_pull = f.weight * (f.b @ self.f.a)
        self.curvatures = f.weight * (self.f.a**2).sum(axis=0) + self.ridge

    def minimiser(self, pull: Floats) -> Floats:
        within = self.basis @ pull
        return pull / self.ridge + (self.solve(within) - within / self.ridge) @ self.basis

    def solve(self, pull: Floats) -> Floats:
        return (pull + self.own_pull) / self.curvatures


class NewtonProximal(Proximal):
    """For any other loss. It starts from its last answer, and halves a step until the gradient shrinks."""

    def __init__(self, f: Loss, penalty: float, basis: Floats) -> None:
        super().__init__(f, penalty, basis)
        self.point, self.columns = np.zeros(len(basis)), self.f.a.T.copy()
        self.diagonal = self.ridge * np.eye(len(basis))

    def solve(self, pull: Floats) -> Floats:
        f, length = self.f, 1.0
        gradient = f.gradient(self.point) - pull
        while length > _SHORTEST_STEP:
            hessian = (self.columns * (f.weight * f.curvatures(f.a @ self.point))) @ f.a + self.diagonal
            step, length = np.linalg.solve(hessian, gradient), 1.0
            if not np.linalg.norm(f.a @ step) > _LAST_STEP:
                self.point = self.point - step
                break
            while length > _SHORTEST_STEP:
                trial = f.gradient(self.point - length * step) - pull
                if np.linalg.norm(trial) < (1 - length / 4) * np.linalg.norm(gradient):
                    self.point, gradient = self.point - length * step, trial
                    break
                length /= 2
        return self.point


def row_basis(f: Loss) -> Floats:
    return np.ascontiguousarray(np.linalg.svd(f.a, full_matrices=False)[2])


def proximal(f: Loss, penalty: float, basis: Floats) -> Proximal:
    return (Proximal if type(f) is SquaredLoss else NewtonProximal)(f, penalty, basis)
