"""Predicting what L^γ-PageRank will cost, to within a small factor."""

import time

import numpy as np

from distgssl.base.errors import InputError
from distgssl.linalg.chebyshev import RoughInverse
from distgssl.methods.lgamma.laplacian import Laplacian
from distgssl.methods.seeds import batch_width

LONG_SECONDS, HOPELESS_SECONDS = 120, 6 * 3600
TIMED_FROM = 1e10
"""Entries visited, below which no run is long."""


def fewest_passes(
    laplacian: Laplacian, gamma: float, mu: float, degree: float, typical: float, spread: float, tol: float
) -> tuple[float, RoughInverse | None]:
    """Return the passes for one batch, and the polynomial preconditioner if that takes fewer than Jacobi.

    `typical` and `spread` describe D_γ. Jacobi's iterations grow with 1/μ and with hubs, and each costs `degree`
    passes. The polynomial leaves few iterations, and adds its own degree to each.
    """
    digits = np.log(2 / tol)
    if gamma == 1 or (gamma == 2 and not laplacian.normalized):  # these have solvers of their own
        return 0.25 * np.sqrt(2 * gamma**2 / mu) * digits, None
    skew = 1.0 if laplacian.normalized else max(1, laplacian.top / (4 * laplacian.mean_degree))
    iterations = 0.25 * np.sqrt(1 + 2**gamma * skew ** max(0, gamma - 1) / mu) * digits
    jacobi = degree * min(iterations, 20 * laplacian.rank.nodes)
    inverse = RoughInverse(
        gamma, laplacian.top, float(np.clip((mu * typical) ** (1 / gamma) / laplacian.top, 1e-12, 1)) * laplacian.top
    )
    polynomial = (degree + inverse.most_degree) * 0.4 * np.sqrt(2 ** abs(gamma - 1) * 1.5 * min(spread, 100)) * digits
    return (polynomial, inverse) if polynomial < jacobi else (jacobi, None)


def check_cost(
    laplacian: Laplacian, passes: float, classes: int, gamma: float, mu: float, insists: bool, announce: bool
) -> int:
    """Time one pass, refuse a hopeless run and perhaps announce a long one. Returns the passes for all classes."""
    rank, width = laplacian.rank, batch_width(laplacian.rank, classes)
    passes *= -(-classes // width)
    if passes * (rank.graph.edges + 8 * rank.nodes) < TIMED_FROM:
        return int(passes)
    x, seconds = laplacian.spare(width), []
    for _ in range(2):  # the first may compile
        started = time.perf_counter()
        laplacian.step(x, x)
        seconds.append(time.perf_counter() - started)
    total = passes * max(rank.comm.gather(min(seconds)))
    cost = f"gamma = {gamma:g} with mu = {mu:g} should take about {passes:,.0f} passes, or {total / 60:,.0f} minutes"
    if total > HOPELESS_SECONDS and not insists:
        raise InputError(
            f"{cost}. Cheaper are --gamma 2, --gamma 1, --laplacian 'normalized' and a larger --mu; to run it "
            "anyway, pass --max-iter"
        )
    if total > LONG_SECONDS and announce:
        rank.monitor.warn(cost)
    return int(passes)
