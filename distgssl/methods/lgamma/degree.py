"""Choosing the degree of the polynomial that stands for a fractional power."""

import itertools

import numpy as np

from distgssl.linalg.chebyshev import Power, degrees
from distgssl.linalg.lanczos import MOST_STEPS, lanczos, spectrum
from distgssl.linalg.vectors import Loop
from distgssl.methods.lgamma.laplacian import Laplacian
from distgssl.methods.seeds import Seeds

REACHES = (2.0, 3.0, 4.0, 5.0, 7.0)


def choose_power(laplacian: Laplacian, seeds: Seeds, gamma: float, shift: float, tol: float) -> Power:
    """Take the least degree that serves the part of the spectrum in which these labels lie.

    Lanczos steps from the labels, with a sign for each class, give that part. A degree serves when it
    changes the filter shift / (λ^γ + shift) by less than `tol` there.
    """
    rank, top, ladder = laplacian.rank, laplacian.top, degrees(gamma)

    def done(s: Loop) -> bool:
        steps = len(s.alpha)
        if steps < 32 or steps & (steps - 1):
            return False
        nodes, weights = spectrum(s, 0)
        exact = shift / (nodes**gamma + shift)

        def error(degree: int) -> tuple[float, float]:
            """Return the least error that this degree allows, and the reach that gives it."""
            gaps = [shift / (Power(gamma, top, degree, reach)(nodes) + shift) - exact for reach in REACHES]
            return min(zip(np.sqrt(np.square(gaps) @ weights / (weights @ exact**2)).tolist(), REACHES))

        last = steps >= MOST_STEPS or not s.beta[-1].any()
        # The nodes show a polynomial's swings only up to about their own number.
        errors = ((k, *error(k)) for k in ladder if last or k <= 4 * steps)
        good = ((b[0], b[2]) for a, b in itertools.pairwise(errors) if a[1] <= 4 * tol and b[1] <= tol)
        before, (s.degree, s.reach) = s.degree, next(good, (0, REACHES[0]))
        return last or 0 < s.degree <= (steps if s.degree > before else 4 * steps)

    def search() -> tuple[int, float]:
        found = lanczos(
            rank,
            laplacian.operator,
            rank.placed(seeds.nodes, 0 * seeds.codes, np.cos(2.4 * seeds.codes) + 0.5, 1),
            done,
            degree=0,
        )
        return found.degree or ladder[-1], found.reach

    return Power(gamma, top, *rank.remember("degree", search))
