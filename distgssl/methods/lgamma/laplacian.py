"""The Laplacian L = D − W of max(W, Wᵀ) without its loops, and the diagonal D_γ of its powers."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from distgssl.base.errors import InputError
from distgssl.base.types import Array
from distgssl.kernels import dense
from distgssl.linalg.chebyshev import Power
from distgssl.linalg.lanczos import power_forms
from distgssl.linalg.vectors import Vector, ratio, where
from distgssl.methods.seeds import Seeds, one_hot, random_signs
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.rank import Rank, within

EXACT_NODES = 5000
"""Up to here D_γ is computed node by node."""
PROBES = 128
FORM_TOL = 2e-5


class Laplacian:
    """L, or with `normalized` D^−½ L D^−½."""

    def __init__(self, rank: Rank, normalized: bool = False) -> None:
        self.rank, self.matrix, self.normalized = rank, Matrix(rank, "links"), normalized
        self.degree = self.matrix.row_sums()
        unit = rank.store(where(self.degree > 0, self.degree, 1) ** -0.5) if normalized else None
        self.step = partial(self.matrix.laplacian, unit=unit)
        self._spares: dict[int, list[Vector]] = {}
        linked, total = rank.sum(lambda d: (np.count_nonzero(d), d.sum()), self.degree)
        self.mean_degree = total / linked if linked else 1.0

    @cached_property
    def top(self) -> float:
        """A bound on the spectrum: the most that a node's degree and its neighbours' mean degree add up to."""
        if self.normalized:
            return 2.0
        d, mean = self.degree, self.mean_degree
        return float(self.rank.max(lambda x: x.max(initial=0), d + ratio(self.matrix.times(d / mean), d) * mean)) or 1.0

    @property
    def is_even(self) -> bool:
        """Whether it has no hubs."""
        return bool(self.rank.max(lambda d: d.max(initial=0), self.degree) <= 7 * self.mean_degree)

    def check_range(self, gamma: float) -> None:
        """Refuse a power whose entries or their squares floating point cannot hold."""
        if abs(gamma * np.log10(self.top)) > 130:
            raise InputError(
                f"L^{gamma:g} has entries near 1e{gamma * np.log10(self.top):.0f}; lower --gamma or rescale the weights"
            )

    def spare(self, columns: int, number: int = 0) -> Vector:
        """Return a working vector that is reused between calls."""
        spares = self._spares.setdefault(columns, [])
        spares += [self.rank.vector(columns, hot=True) for _ in range(len(spares), number + 1)]
        return spares[number]

    def operator(self, x: Vector, out: Vector) -> Array:
        """Write Lx, and return xᵀLx."""
        return self.rank.sum(dense.dot, x, self.step(x, out))

    def power(self, power: Power, x: Vector, out: Vector) -> None:
        """Write p(L)x to `out`, which is not x."""
        power.apply(self.step, x, out, lambda: self.spare(x.columns))

    def forms(self, x: Vector, gammas: Any, tol: float = FORM_TOL) -> Array:
        """Return xᵀL^γx for each column and power."""
        return power_forms(self.rank, self.operator, x, np.array(gammas, np.float64), tol)

    def diagonal(self, gamma: float, how: str = "auto") -> tuple[Vector, str]:
        """Return D_γ = diag(L^γ), and whether it is exact, or estimated by "moments" (γ < 2) or a "sketch"."""
        rank, d = self.rank, self.degree
        if gamma in (1, 2):
            kind = "exact"
        elif how == "exact" or (how == "auto" and rank.nodes <= EXACT_NODES):
            return rank.keep_vector(f"D {gamma}", lambda: rank.remember("D", lambda: self._by_node(gamma))), "exact"
        elif gamma > 2:
            return rank.remember("D", lambda: self._sketch(gamma)), "sketch"
        else:
            kind = "moments"
        if gamma <= 1:
            return rank.store(d**gamma), kind
        # Between the first two moments, d and d² + Σw², which it equals at γ = 1 and γ = 2.
        return rank.store(d ** (2 - gamma) * (d * d + self.matrix.row_sums(2)) ** (gamma - 1)), kind

    def _by_node(self, gamma: float) -> Vector:
        rank, out = self.rank, self.rank.vector()
        for first in range(0, rank.nodes, rank.width):
            rank.monitor.update("the diagonal of L^gamma", first / rank.nodes)
            nodes = np.arange(first, min(first + rank.width, rank.nodes))
            with rank.checkpoints.paused():
                forms = self.forms(one_hot(rank, Seeds.of(nodes, nodes - first, rank.width), 0, rank.width), [gamma])

            def write(span: range, out: Array, nodes: Array = nodes, forms: Array = forms) -> None:
                out[nodes[within(nodes, span)] - span.start] = forms[within(nodes, span)]

            rank.each(write, rank.span, out)
        return out

    def sketch_power(self, gamma: float) -> Power:
        """Return L^(γ/2), as accurately as random probes deserve."""
        extra = int(min(400, max(16, 4 * np.sqrt(self.top / self.mean_degree))))
        return Power(gamma / 2, self.top, max(1, int(gamma / 2)) + extra * (2 if gamma < 2 else 1))

    def _sketch(self, gamma: float) -> Vector:
        """Estimate D_γ(u) = E[(L^(γ/2) z)_u²] over random signs z.

        The parts of each node's samples that z and Wz explain have known variances, 1 and Σw², so only the rest
        is estimated. The result is never negative.
        """
        rank, power = self.rank, self.sketch_power(gamma)

        def add(sums: Array, z: Array, near: Array, sample: Array) -> None:
            for a, b, g in zip(z.T, near.T, sample.T):  # one probe at a time, whatever the batch
                sums += np.stack([a * b, b * b, g * a, g * b, g * g], axis=1)

        for s in rank.loop("sketch", lambda: {"sums": rank.vector(5)}):
            if s.step * rank.width >= PROBES:
                break
            rank.monitor.update("the diagonal of L^gamma", s.step * rank.width / PROBES)
            z = rank.store(random_signs(rank, s.step * rank.width, rank.width))
            sample = rank.vector(rank.width)
            self.power(power, z, sample)
            rank.each(add, s.sums, z, self.matrix.times(z), sample)
            rank.sum(len, z)  # lets a checkpoint fall due

        def regress(sums: Array, squares: Array) -> Array:
            ab, bb, ga, gb, gg = sums.T
            b1 = ratio(PROBES * gb - ab * ga, PROBES * bb - ab * ab)
            b0 = (ga - b1 * ab) / PROBES
            return b0**2 + b1**2 * squares[:, 0] + (gg - b0 * ga - b1 * gb).clip(0) / (PROBES - 2)

        return rank.map(regress, s.sums, self.matrix.row_sums(2))
