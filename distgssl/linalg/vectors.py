"""Vectors that are cut into partitions, with lazy arithmetic, and the space in which solvers work on them."""

import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from distgssl.base.types import Array

T = TypeVar("T")


class Partitioned:
    """Something with one piece for each partition. As it is, `make` gives a piece whenever it is asked for."""

    def __init__(self, make: Callable[[int], Any]) -> None:
        self._make = make

    def __getitem__(self, i: int) -> Any:
        return self._make(i)


def pieces(operands: tuple[Any, ...], i: int) -> list[Any]:
    """Return the i-th piece of each operand that is partitioned, and the others as they are."""
    return [operand[i] if isinstance(operand, Partitioned) else operand for operand in operands]


class Vector(Partitioned, np.lib.mixins.NDArrayOperatorsMixin):
    """A thin matrix with a row for each node.

    Arithmetic and NumPy's element-wise functions give a vector that holds no memory: its rows are computed, a partition
    at a time, whenever they are used. `Space.store` computes them once.
    """

    __hash__ = Partitioned.__hash__

    def __getitem__(self, i: int) -> Array:
        rows = self._make(i)
        return rows[:, None] if rows.ndim == 1 else rows

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        return lazily(ufunc, *operands) if method == "__call__" and not options else NotImplemented

    @functools.cached_property
    def columns(self) -> int:
        """How many it has."""
        return self[0].shape[1]

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """The type of its entries."""
        return self[0].dtype

    def band(self, start: int, stop: int) -> "Vector":
        """Return some of its columns."""
        return Vector(lambda i: np.ascontiguousarray(self[i][:, start:stop]))


def lazily(function: Callable[..., Array], *operands: Any) -> Vector:
    """Return the vector whose rows `function` computes from each partition's pieces of the operands."""
    return Vector(lambda i: function(*pieces(operands, i)))


def _elementwise(function: Callable[..., Array]) -> Callable[..., Any]:
    """Let a function of arrays take vectors too."""

    @functools.wraps(function)
    def lifted(*operands: Any) -> Any:
        lazy = any(isinstance(each, Vector) for each in operands)
        return lazily(function, *operands) if lazy else function(*operands)

    return lifted


@_elementwise
def ratio(top: Any, bottom: Any, active: Any = True) -> Array:
    """Divide, giving zero where a column is not active or the divisor is zero."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=active & (bottom != 0))


where, isin = _elementwise(np.where), _elementwise(np.isin)
beside = _elementwise(lambda *columns: np.hstack(columns))


class Loop(SimpleNamespace):
    """A loop's state: vectors, small arrays, plain values and dataclasses of them. `step` counts its finished steps.

    Within a step, change the state only after any inner loop has ended, since that is when it may be saved.
    """

    step: int


class Space(Protocol):
    """All that a solver sees, besides its operator. Every process that shares the space makes the same calls."""

    def vector(self, columns: int = 1, dtype: DTypeLike = np.float64, hot: bool = False) -> Vector:
        """Return zeros that can be written to. A `hot` vector is touched in every iteration."""

    def store(self, x: Vector, hot: bool = False) -> Vector:
        """Return a copy that can be written to."""

    def each(self, function: Callable[..., object], *operands: Any) -> None:
        """Call a function on each partition's pieces."""

    def answers(self, function: Callable[..., T], *operands: Any) -> list[T]:
        """Do the same, and return the answers of this process's partitions in order."""

    def sum(self, function: Callable[..., Any], *operands: Any) -> Any:
        """Do the same, and add up the answers of all partitions."""

    def gather(self, value: T) -> list[T]:
        """Return every process's value, in order."""

    def loop(self, name: str, start: Callable[[], dict[str, Any]]) -> Iterator[Loop]:
        """Yield a state once for each step, without end. `start` makes it, unless it comes from a checkpoint."""

    def progress(self, stage: str, residual: float, tol: float) -> None:
        """Record an iteration's residual, on its way from one to `tol`."""


Operator = Callable[[Vector, Vector], Array]
"""Writes the product with its first argument to its second, and returns each column's inner product of the two."""
Product = Callable[[Vector, Vector], object]
"""Only writes the product."""
Watcher = Callable[[Array], None]
"""Hears each column's relative residual after an iteration."""
