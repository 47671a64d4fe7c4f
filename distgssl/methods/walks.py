"""The regularisers of Zhou, Huang and Schölkopf, and the flow operator. Each builds an operator Θ."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.linalg.cg import ratio
from distgssl.methods.stationary import Teleport, everywhere, following, stationary
from distgssl.methods.theta import OneStep, Theta
from distgssl.runtime.matrix import Matrix, Scaling
from distgssl.runtime.memory import Computed, Parted, Vector
from distgssl.runtime.rank import Rank

Array = NDArray[Any]


def inverse_root(values: Array) -> Array:
    """Return ``1 / √values``, or zero for zero."""
    return ratio(np.ones(1), np.sqrt(values))


def _uniform(rank: Rank, among: Scaling) -> tuple[Parted, int]:
    if among is None:
        return everywhere(rank, 1 / rank.nodes), rank.nodes
    count = int(rank.sum(np.sum, among))
    return Computed(lambda i: among[i] / count), count


class TeleportingWalk:
    """The walk of section 3: P = A + c1ᵀ − diag(c), where a jump lands on any node but its start.

    `among` is 1 on the nodes of some components and 0 elsewhere, to confine the walk to them.
    """

    def __init__(self, rank: Rank, how: Teleport, among: Scaling = None) -> None:
        restart, count = _uniform(rank, among)
        self.rank, self.count, self.share = rank, count, following(rank, how.damping)
        self.jump = rank.map(
            lambda share, on: np.where(share > 0, 1 - how.damping, 1) * (on > 0) / max(1, count - 1),
            self.share,
            restart,
        )
        self.pi, self.report = rank.checkpoints.remember(
            "pi", lambda: stationary(rank, how, self.share, restart, self.jump)
        )


def directed(rank: Rank, how: Teleport, among: Scaling = None) -> OneStep:
    """Equation 4 for the teleporting walk: Θ = sym(Π^½ A Π^−½) + sym(a bᵀ) − diag(c), a = c√π, b = 1/√π."""
    walk = TeleportingWalk(rank, how, among)
    root, b = rank.map(np.sqrt, walk.pi), rank.map(inverse_root, walk.pi)
    half_a = rank.map(lambda c, root: c * root / 2, walk.jump, root)
    theta = OneStep(
        rank, rank.map(lambda root, share: root * share / 2, root, walk.share), b, rank.map(np.negative, walk.jump)
    )
    theta.pairs, theta.root, theta.stationary = [(half_a, b), (b, half_a)], root, walk.pi
    theta.report = {"damping": how.damping, "stationary": walk.report}
    return theta


def flow(rank: Rank, how: Teleport, among: Scaling = None) -> OneStep:
    """Teleportation only for π: S = sym(ΠA), δ = S1, Θ = diag(δ)^−½ S diag(δ)^−½."""
    share, restart = following(rank, how.damping), _uniform(rank, among)[0]
    pi, report = rank.checkpoints.remember("pi", lambda: stationary(rank, how, share, restart))
    delta = Matrix(rank, "in").times(pi, right=share)
    rank.each(lambda into, pi, share: np.divide(into + how.damping * pi * (share > 0), 2, out=into), delta, pi, share)
    t = rank.map(inverse_root, delta)
    rank.each(lambda share, pi, t: np.multiply(share, pi * t / 2, out=share), share, pi, t)
    theta = OneStep(rank, share, t)
    theta.root, theta.stationary = Computed(lambda i: ratio(np.ones(1), t[i])), pi
    theta.report = {"damping": how.damping, "stationary": report}
    return theta


def degree(rank: Rank, how: Teleport) -> Theta:
    """Equation 5: Ω = Σ w_uv (f_u / √d⁺_u − f_v / √d⁻_v)² = 2 ⟨f, (I − Θ) f⟩.

    A node without out-links or without in-links has only half of its square in Ω, and Θ's diagonal says so.
    """
    out, into = Matrix(rank, "out").row_sums(), Matrix(rank, "in").row_sums()
    absent = rank.map(lambda out, into: 0.5 * (out == 0) + 0.5 * (into == 0), out, into)
    return OneStep(rank, rank.map(lambda out: inverse_root(out) / 2, out), rank.map(inverse_root, into), absent)


def undirected(rank: Rank, how: Teleport | None = None) -> Theta:
    """Zhou et al. 2004 on max(W, Wᵀ): Θ = D^−½ W D^−½."""
    degrees = Matrix(rank, "both").row_sums()
    theta = OneStep(rank, rank.map(inverse_root, degrees))
    theta.root = Computed(lambda i: np.sqrt(degrees[i]))
    return theta


class TwoStep(Theta):
    """A mixture of the two-step walks, with B = D⁺^−½ W D⁻^−½: BBᵀ among hubs, and BᵀB among authorities."""

    def __init__(self, rank: Rank, hub: float, authority: float) -> None:
        super().__init__(rank)
        self._walks = []
        for weight, here, there in ((hub, "out", "in"), (authority, "in", "out")):
            if weight:
                near, far = Matrix(rank, here), Matrix(rank, there)
                middle = rank.map(lambda d: ratio(np.array(weight), d), far.row_sums())
                self._walks.append((near, far, rank.map(inverse_root, near.row_sums()), middle))
        self._between: Vector | None = None

    def times(self, x: Vector, out: Vector) -> None:
        """Write Θx, stepping across a link and back along another."""
        if self._between is None or (self._between.columns, self._between.dtype) != (x.columns, x.dtype):
            self._between = self.rank.vector(x.columns, x.dtype, hot=True)
        for i, (near, far, ends, middle) in enumerate(self._walks):
            near.times(far.times(x, middle, ends, self._between), ends, None, out, add=i > 0)


WALKS: dict[str, Callable[[Rank, Teleport], Theta]] = {
    "flow": flow,
    "directed": directed,
    "degree": degree,
    "undirected": undirected,
    "hub": lambda rank, how: TwoStep(rank, 1, 0),
    "authority": lambda rank, how: TwoStep(rank, 0, 1),
    "second-order": lambda rank, how: TwoStep(rank, 0.5, 0.5),
}
