"""Powers of a positive semidefinite matrix as polynomials that keep p(0) = 0.

Hammond, Vandergheynst and Gribonval, "Wavelets on graphs via spectral graph theory", 2011, section 6.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebval

from distgssl.base.types import Array
from distgssl.linalg.vectors import Vector

Step = Callable[..., Vector]
"""``step(x, out, (a, b, c, d), other, source)`` writes ``a A x + b x + c other + d source``."""


@dataclass(frozen=True)
class Series:
    """A Chebyshev series in ``scale x + shift``, of degree one or more."""

    coefficients: Array
    scale: float
    shift: float

    @classmethod
    def through(cls, function: Callable[[Array], Array], low: float, top: float, degree: int) -> "Series":
        """Interpolate a function on an interval."""
        count, scale, shift = degree + 1, 2 / (top - low), -(top + low) / (top - low)
        values = function((np.cos(np.pi * (np.arange(count) + 0.5) / count) - shift) / scale)
        # A cosine transform, through the Fourier transform of the mirrored values.
        transform = np.fft.rfft(np.concatenate([values, values[::-1]]))[:count]
        coefficients = (transform * np.exp(-0.5j * np.pi * np.arange(count) / count)).real / count
        coefficients[0] /= 2
        return cls(coefficients, scale, shift)

    def __call__(self, x: Array) -> Array:
        """Evaluate it at numbers."""
        return chebval(self.scale * x + self.shift, self.coefficients)

    def apply(self, step: Step, x: Vector, newer: Vector, older: Vector) -> Vector:
        """Multiply x by Clenshaw's recurrence, in two other vectors. Returns the one that holds the product."""
        c, scale, shift, last = self.coefficients, self.scale, self.shift, len(self.coefficients) - 1
        # The two highest terms come straight from x, so that no step reads a vector that is not yet written.
        twice = 2 if last > 1 else 1
        step(x, newer, (twice * c[last] * scale, twice * c[last] * shift + c[last - 1], 0, 0))
        for j in range(last - 2, -1, -1):
            twice, known = 2 if j else 1, j == last - 2
            step(newer, older, (twice * scale, twice * shift, 0 if known else -1, c[j] - known * c[last]), older, x)
            newer, older = older, newer
        return newer


@dataclass(frozen=True)
class Power:
    """``x^γ`` on ``[0, top]`` as ``x^m q(x)``, of total degree `degree`, with m = max(1, ⌊γ⌋).

    q is the Chebyshev interpolant of ``x^(γ − m)`` on ``[top (reach / degree)², top]``, where its error is
    about ``exp(−2 reach)``. Factoring out ``x^m`` keeps the null space, and with it the conservation of mass.
    A whole γ needs no q.
    """

    gamma: float
    top: float
    degree: int
    reach: float = 2.0

    @property
    def factors(self) -> int:
        """The exact products, m."""
        return max(1, int(self.gamma))

    @property
    def low(self) -> float:
        """Where q's interval starts."""
        return self.top * min(0.25, (self.reach / self.degree) ** 2)

    @cached_property
    def _series(self) -> Series:
        return Series.through(
            lambda x: x ** (self.gamma - self.factors), self.low, self.top, self.degree - self.factors
        )

    @property
    def slope(self) -> float:
        """Its derivative at zero."""
        return float(self._series(np.zeros(1))[0]) if self.factors == 1 else 0.0

    def __call__(self, x: Array) -> Array:
        """Evaluate it at numbers."""
        return x**self.factors * self._series(x)

    def apply(self, step: Step, x: Vector, out: Vector, spare: Callable[[], Vector]) -> None:
        """Write ``p(A) x`` to `out`, which is not x."""
        if self.gamma != self.factors:
            x = self._series.apply(step, x, out, spare())
        for _ in range(self.factors):
            x = step(x, out)


@dataclass(frozen=True)
class RoughInverse:
    """``(1 + x / corner)^−γ`` on ``[0, top]`` to within about a fifth, as `repeats` equal factors.

    Up to a constant, that is within a factor ``2^|γ − 1|`` of the inverse of ``x^γ + corner^γ``, and it is smooth at
    zero. Each factor spans few enough orders of magnitude for rounding to spare its smallest values.
    """

    gamma: float
    top: float
    corner: float

    @property
    def repeats(self) -> int:
        """How many factors it has."""
        return int(self.gamma * np.log10(1 + self.top / self.corner) / 7) + 1

    @property
    def most_degree(self) -> int:
        """A total degree that suffices, from the rate at which the series converges."""
        span = self.gamma * np.log1p(self.top / self.corner) + self.repeats * np.log(10 * self.repeats)
        return int(span / np.arccosh(1 + 2 * self.corner / self.top)) + self.repeats

    @cached_property
    def factor(self) -> Series:
        """The series of least degree that is near enough, and so positive."""

        def wanted(x: Array) -> Array:
            return (1 + x / self.corner) ** (-self.gamma / self.repeats)

        grid = self.top * np.concatenate([np.linspace(0, 1, 199), np.geomspace(1e-9, 1, 99)])
        degree = self.most_degree // (3 * self.repeats) + 1
        while (
            abs((series := Series.through(wanted, 0, self.top, degree))(grid) / wanted(grid) - 1).max()
            > 0.2 / self.repeats
        ):
            degree += degree // 6 + 1
        return series


def degrees(gamma: float) -> list[int]:
    """Return the degrees worth trying for a fractional power, each about a fifth above the last."""
    return [max(1, int(gamma)) + extra for extra in np.unique(np.geomspace(3, 1 << 16, 56).astype(int)).tolist()]
