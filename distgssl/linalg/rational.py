"""Powers below two of a positive semidefinite matrix as sums of fractions that keep r(0) = 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
MOST_POLES = 23


def _terms(gamma: float, poles: Array, x: Array) -> Array:
    fractions = x[:, None] / (x[:, None] + poles)
    return np.column_stack([x, fractions if gamma < 1 else x[:, None] * fractions])


@dataclass(frozen=True)
class Fractions:
    """``x^γ`` as ``c x + Σ w x^m / (x + t)``, with m = ⌈γ⌉ and the `poles` t. `weights` holds c and then each w."""

    gamma: float
    poles: Array
    weights: Array

    @classmethod
    def fit(cls, gamma: float, least: float, knee: float, top: float, tol: float) -> "Fractions | None":
        """Come within ``tol (x^γ + knee^γ)`` on ``[least, top]``, if few poles allow it.

        ``x^β`` is an integral of ``x / (x + t)`` over log t. The trapezoid rule gives a first guess, and least
        squares on the logarithms, which keep every pole and weight positive, need about half as many poles.
        """
        from scipy.optimize import least_squares

        knee = min(knee, top)
        least = min(max(least, knee * tol ** (1 / gamma) / 10), top / 100)
        x, beta = np.geomspace(least, top, 300), gamma % 1
        scale = 1 / (x**gamma + knee**gamma)

        def unpack(logs: Array) -> tuple[Array, Array]:
            poles, weights = np.split(np.exp(logs.clip(-100, 100)), [len(logs) // 2])
            return poles.clip(least / 1000, top / tol), weights

        def parts(logs: Array) -> tuple[Array, Array]:
            poles, weights = unpack(logs)
            return poles, _terms(gamma, poles, x) * weights * scale[:, None]

        def error(logs: Array) -> Array:
            return parts(logs)[1].sum(axis=1) - x**gamma * scale

        def slopes(logs: Array) -> Array:
            poles, terms = parts(logs)
            return np.hstack([-terms[:, 1:] * poles / (x[:, None] + poles), terms])

        low = min(max(least * 10, knee * tol ** (0.7 / gamma)), top / 10)
        for count in range(max(2, int(np.log(top / low) * np.log(1 / tol) / 30)), MOST_POLES + 1):
            poles = np.geomspace(low, top * (1 if gamma < 1 else 5), count)
            step, density = np.log(poles[1] / low), np.sin(np.pi * beta) / np.pi * poles**beta
            # The integral beyond either end goes to c, or else to the pole at that end.
            below, above = density[0] / beta, density[-1] / (1 - beta)
            weights, tail = step * density, above / top if gamma < 1 else below
            weights[0 if gamma < 1 else -1] += below if gamma < 1 else above
            found = least_squares(error, np.log([*poles, tail, *weights]), slopes, method="lm", ftol=1e-3, max_nfev=200)
            if abs(found.fun).max() <= tol:
                return cls(gamma, *unpack(found.x))
        return None

    def __call__(self, x: Array) -> Array:
        """Evaluate it at numbers."""
        total = self.weights[0] * x
        for pole, weight in zip(self.poles, self.weights[1:]):
            total = total + weight * x ** np.ceil(self.gamma) / (x + pole)
        return total

    @property
    def table(self) -> Array:
        """The layers of its augmented system: ``z = t (L + t)⁻¹ x`` below γ = 1, and ``L (L + t)⁻¹ x`` above."""
        t, w, zero = self.poles, self.weights[1:], np.zeros(len(self.poles))
        layers = np.column_stack([zero, w / t, zero, w] if self.gamma < 1 else [w, -w, -w * t, zero])
        return np.vstack([[self.weights[0], 0, 0, 0], layers])
