"""Powers of a positive semidefinite matrix as polynomials that keep p(0) = 0."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebval
from numpy.typing import NDArray

from distgssl.runtime.memory import Vector

Array = NDArray[Any]
Step = Callable[..., Vector]
"""``step(x, out, (a, b, c, d), other, source)`` writes ``a A x + b x + c other + d source``."""


@dataclass(frozen=True)
class Power:
    """``x^γ`` on ``[0, top]`` as ``x^m q(x)``, of total degree `degree`, with m = max(1, ⌊γ⌋).

    q is the Chebyshev interpolant of ``x^(γ − m)`` on ``[top (reach / degree)², top]``, where its error is
    about ``exp(−2 reach)``. Factoring out ``x^m`` keeps
    the null space, and with it the conservation of mass. A whole γ needs no q.
    """

    gamma: float
    top: float
    degree: int
    reach: float = 2.0

    @property
    def factors(self) -> int:
        """The exact products, m."""
        return max(1, int(self.gamma))

    @cached_property
    def _series(self) -> tuple[Array, float, float]:
        """Return q's coefficients, and the scale and shift that map its interval to [−1, 1]."""
        count = self.degree - self.factors + 1
        low = self.top * min(0.25, (self.reach / self.degree) ** 2)
        scale, shift = 2 / (self.top - low), -(self.top + low) / (self.top - low)
        values = ((np.cos(np.pi * (np.arange(count) + 0.5) / count) - shift) / scale) ** (self.gamma - self.factors)
        # A cosine transform, through the Fourier transform of the mirrored values.
        transform = np.fft.rfft(np.concatenate([values, values[::-1]]))[:count]
        coefficients = (transform * np.exp(-0.5j * np.pi * np.arange(count) / count)).real / count
        coefficients[0] /= 2
        return coefficients, scale, shift

    def __call__(self, x: Array) -> Array:
        """Evaluate it at numbers."""
        coefficients, scale, shift = self._series
        return x**self.factors * chebval(scale * x + shift, coefficients)

    def apply(self, step: Step, x: Vector, out: Vector, spare: Callable[[], Vector]) -> None:
        """Write ``p(A) x`` to `out`, which is not x, by Clenshaw's recurrence and then m products."""
        if self.gamma != self.factors:
            c, scale, shift = self._series
            last = len(c) - 1
            # The two highest terms come straight from x, so that no step reads a vector that is not yet written.
            newer, older = out, spare()
            twice = 2 if last > 1 else 1
            step(x, newer, (twice * c[last] * scale, twice * c[last] * shift + c[last - 1], 0, 0))
            for j in range(last - 2, -1, -1):
                twice, known = 2 if j else 1, j == last - 2
                step(newer, older, (twice * scale, twice * shift, 0 if known else -1, c[j] - known * c[last]), older, x)
                newer, older = older, newer
            x = newer
        for _ in range(self.factors):
            x = step(x, out)


def degrees(gamma: float) -> list[int]:
    """Return the degrees worth trying for a fractional power, each about a fifth above the last."""
    return [max(1, int(gamma)) + extra for extra in np.unique(np.geomspace(3, 1 << 16, 56).astype(int)).tolist()]
