"""What is known of a loss as a whole: its minimiser, by SciPy, and its curvature."""

from typing import Any

import numpy as np

from netsim import InputError
from protocols.array_types import Floats
from protocols.optimisation.losses import Loss

_ACCURACY = 1e-10
_NEWTON_STEPS = 30
# Up to this size an eigenvalue or a linear system is worked out directly.
_DENSE = 1000
_NOT_FOUND = (
    "the optimum is not unique, or cannot be found to ten digits. Raise regularisation, or set standardise"
)


def _gram(a: Floats) -> Floats:
    return a @ a.T if len(a) < a.shape[1] else a.T @ a


def smoothness(f: Loss) -> float:
    """L: the largest curvature that f can have."""
    from scipy.sparse.linalg import svds

    if min(f.a.shape) <= _DENSE:
        largest = np.linalg.eigvalsh(_gram(f.a)).max(initial=0.0)
    else:
        largest = svds(f.a, 1, v0=np.ones(min(f.a.shape)), return_singular_vectors=False)[0] ** 2
    return float(f.weight * f.most_curvature * largest + f.ridge)


def convexity(f: Loss, x: Floats) -> float:
    """μ: the least curvature of f at x. With many unknowns, the ridge stands in for it."""
    rows, unknowns = f.a.shape
    if rows < unknowns or (unknowns > _DENSE and f.ridge):
        return f.ridge
    return float(max(np.linalg.eigvalsh(_hessian(f, x))[0], f.ridge))


def _hessian(f: Loss, x: Floats) -> Floats:
    return _gram(f.a * np.sqrt(f.weight * f.curvatures(f.a @ x))[:, None]) + f.ridge * np.eye(len(x))


def _curvature_at(f: Loss, x: Floats) -> Any:
    from scipy.sparse.linalg import LinearOperator

    weights = f.weight * f.curvatures(f.a @ x)
    return LinearOperator(
        (len(x), len(x)), lambda v: (weights * (f.a @ v.ravel())) @ f.a + f.ridge * v.ravel(), dtype=float
    )


def _newton_step(f: Loss, x: Floats) -> Floats:
    from scipy.linalg import cho_factor, cho_solve
    from scipy.sparse.linalg import cg

    if len(x) <= min(_DENSE, len(f.a)):
        return cho_solve(cho_factor(_hessian(f, x)), f.gradient(x))
    step, gave_up = cg(_curvature_at(f, x), f.gradient(x), rtol=1e-8, maxiter=2000)
    if gave_up:
        raise InputError(_NOT_FOUND)
    return step


def minimiser(f: Loss) -> Floats:
    """A search by values stalls at half the digits, so Newton's steps finish it and check it."""
    from scipy.optimize import minimize

    x = np.zeros(f.a.shape[1])
    if not f.ridge and convexity(f, x) <= 1e-14 * smoothness(f):
        raise InputError(_NOT_FOUND)
    options = {"gtol": 1e-6 * np.linalg.norm(f.gradient(x)), "maxiter": 200}
    if not options["gtol"]:
        return x
    x = minimize(
        f.value,
        x,
        jac=f.gradient,
        hessp=lambda x, v: _curvature_at(f, x) @ v,
        method="trust-ncg",
        options=options,
    ).x
    for _ in range(_NEWTON_STEPS):
        try:
            step = _newton_step(f, x)
        except ValueError:
            break
        x = x - step
        # Where the classes can be told apart without error, the gradient vanishes although x should grow.
        if np.abs(step).max() <= _ACCURACY * np.abs(x).max() and (f.ridge or convexity(f, x) > 0):
            return x
    raise InputError(_NOT_FOUND)


def excess(f: Loss, optimum: Floats, predictions: Floats, x: Floats) -> float:
    """f(x) − f(optimum), good far below the rounding of f. `predictions` are the optimum's."""
    miss = x - optimum
    return float(np.maximum(f.weight * f.rises(predictions, f.a @ miss).sum(), 0) + f.ridge / 2 * miss @ miss)
