"""The regularisers of Zhou, Huang and Schölkopf, and the flow operator. Each builds an operator Θ.

Numbers of equations and sections are those of "Learning from labeled and unlabeled data on a directed graph", 2005.
sym(X) is (X + Xᵀ) / 2, and Π is diag(π).
"""

from typing import Any

import numpy as np

from distgssl.linalg.vectors import Vector, ratio, where
from distgssl.methods.stationary import Teleport, everywhere, following, stationary
from distgssl.methods.theta import OneStep, Theta
from distgssl.runtime.matrix import Matrix, Scaling
from distgssl.runtime.rank import Rank


def inverse_root(values: Any) -> Any:
    """Return ``1 / √values``, or zero for zero."""
    return ratio(1.0, np.sqrt(values))


def _uniform(rank: Rank, among: Scaling) -> tuple[Vector, int]:
    count = rank.nodes if among is None else int(rank.sum(np.sum, among))
    return everywhere(rank, 1 / count) if among is None else among / count, count


class TeleportingWalk:
    """The walk of section 3: P = A + c1ᵀ − diag(c).

    A = diag(`follow`) W follows a link, and c = `jump` is the probability of jumping to each other node.
    `among` is 1 on the nodes of some components and 0 elsewhere, to confine the walk to them.
    """

    def __init__(self, rank: Rank, how: Teleport, among: Scaling = None) -> None:
        restart, n = _uniform(rank, among)
        self.follow = following(rank, how.damping)
        self.jump = rank.store(where(self.follow > 0, 1 - how.damping, 1) * (restart > 0) / max(1, n - 1))
        self.pi, self.report = rank.remember("pi", lambda: stationary(rank, how, self.follow, restart, self.jump))


def directed(rank: Rank, how: Teleport, among: Scaling = None) -> OneStep:
    """Equation 4, Θ = sym(Π^½ P Π^−½), for the teleporting walk: sym(Π^½ A Π^−½) + sym(a bᵀ) − diag(c)."""
    walk = TeleportingWalk(rank, how, among)
    root = rank.store(np.sqrt(walk.pi))
    half_a, b = rank.store(walk.jump * root / 2), rank.store(ratio(1.0, root))  # a = c√π, and b = 1 / √π
    theta = OneStep(rank, rank.store(root * walk.follow / 2), b, extra=-walk.jump)
    theta.pairs, theta.root, theta.stationary = [(half_a, b), (b, half_a)], root, walk.pi
    theta.report = {"damping": how.damping, "stationary": walk.report}
    return theta


def flow(rank: Rank, how: Teleport, among: Scaling = None) -> OneStep:
    """Ours: equation 4 without its jumps. With PageRank π and A = η D⁺⁻¹W, Θ = δ^−½ sym(ΠA) δ^−½ for δ = sym(ΠA)1."""
    follow, restart = following(rank, how.damping), _uniform(rank, among)[0]
    pi, report = rank.remember("pi", lambda: stationary(rank, how, follow, restart))
    inflow, outflow = Matrix(rank, "in").times(pi, right=follow), how.damping * pi * (follow > 0)
    t = rank.store(inverse_root((inflow + outflow) / 2))
    theta = OneStep(rank, rank.store(follow * (pi * t / 2)), t)
    theta.root, theta.stationary, theta.report = ratio(1.0, t), pi, {"damping": how.damping, "stationary": report}
    return theta


def degree(rank: Rank, how: Teleport) -> Theta:
    """Equation 5: Ω = Σ w_uv (f_u / √d⁺_u − f_v / √d⁻_v)² = 2 ⟨f, (I − Θ) f⟩.

    A node without out-links or without in-links has only half of its square in Ω, and Θ's diagonal says so.
    """
    out, into = Matrix(rank, "out").row_sums(), Matrix(rank, "in").row_sums()
    return OneStep(rank, inverse_root(out) / 2, inverse_root(into), extra=0.5 * (out == 0) + 0.5 * (into == 0))


def undirected(rank: Rank, how: Teleport | None = None) -> Theta:
    """Θ = D^−½ W D^−½ on max(W, Wᵀ), of Zhou, Bousquet, Lal, Weston and Schölkopf, 2004."""
    d = Matrix(rank, "both").row_sums()
    theta = OneStep(rank, rank.store(inverse_root(d)))
    theta.root = np.sqrt(d)
    return theta


def regularised(rank: Rank, how: Teleport, among: Scaling = None) -> OneStep:
    """The undirected walk with τ more links from each node to anywhere, after Amini, Chen, Bickel and Levina, 2013.

    Where degrees are uneven, the least cuts only remove whiskers, and the extra links tie those in. Even graphs have
    no whiskers, and get none, since their clusters may be far fainter than the links would be.
    """
    matrix, (share, _) = Matrix(rank, "both"), _uniform(rank, among)
    links = matrix.row_counts()
    mean, square = rank.sum(np.sum, share * links) or 1, rank.sum(np.sum, share * links * links)
    unevenness = np.sqrt(max(0, square - mean**2)) / mean
    tau = 0.12 * mean * np.clip(unevenness - 0.4, 1e-9, 1)
    d = matrix.row_sums() * (share > 0)
    extra = tau * where(links > 0, ratio(d, links), share > 0)
    root = rank.store(np.sqrt(d + extra))
    theta = OneStep(rank, rank.store(ratio(1.0, root)))
    u = rank.store(ratio(extra, root) / (np.sqrt(rank.sum(np.sum, extra)) or 1))
    theta.pairs, theta.root, theta.report = [(u, u)], root, {"tau": tau}
    return theta


class TwoStep(Theta):
    """A mixture of the paper's two-step walks, with B = D⁺^−½ W D⁻^−½: BBᵀ among hubs, and BᵀB among authorities."""

    def __init__(self, rank: Rank, hub: float, authority: float) -> None:
        super().__init__(rank)
        self._walks = []
        for weight, here, there in ((hub, "out", "in"), (authority, "in", "out")):
            if weight:
                near, far = Matrix(rank, here), Matrix(rank, there)
                ends, middle = rank.store(inverse_root(near.row_sums())), rank.store(ratio(weight, far.row_sums()))
                self._walks.append((near, far, ends, middle))
        self._between: Vector | None = None

    def times(self, x: Vector, out: Vector) -> None:
        """Write Θx, stepping across a link and back along another."""
        if self._between is None or (self._between.columns, self._between.dtype) != (x.columns, x.dtype):
            self._between = self.rank.vector(x.columns, x.dtype, hot=True)
        for i, (near, far, ends, middle) in enumerate(self._walks):
            near.times(far.times(x, middle, ends, self._between), ends, None, out, add=i > 0)


def hub(rank: Rank, how: Teleport | None = None) -> Theta:
    """Θ = BBᵀ: forward along a link, and then back."""
    return TwoStep(rank, 1, 0)


def authority(rank: Rank, how: Teleport | None = None) -> Theta:
    """Θ = BᵀB: the two-step walk of section 3, back along a link and then forward."""
    return TwoStep(rank, 0, 1)


def second_order(rank: Rank, how: Teleport | None = None) -> Theta:
    """Θ = (BBᵀ + BᵀB) / 2. Section 3 gives the two walks, but not how to mix them."""
    return TwoStep(rank, 0.5, 0.5)
