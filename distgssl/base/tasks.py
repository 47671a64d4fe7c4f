"""What one-pass work asks of a scheduler, so that it runs on threads and on a cluster alike."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Tasks(Protocol):
    """Runs independent, repeatable tasks."""

    @property
    def slots(self) -> int:
        """How many run at once."""

    @property
    def memory(self) -> int:
        """Bytes that each may use."""

    @property
    def most(self) -> int:
        """Bytes that one may use if it runs alone."""

    def map(self, stage: str, function: Callable[..., T], items: Sequence[Any], *shared: Any) -> list[T]:
        """Return ``function(item, *shared)`` for each item."""

    def stream(self, stage: str, function: Callable[..., T], items: Sequence[Any], *shared: Any) -> Iterator[T]:
        """Like `map`, for large answers: yield them in order, holding only a few at a time."""

    def fit(self, size: int, purpose: str) -> "Tasks":
        """Run fewer at once if that gives each `size` bytes, or refuse the job and name the budget it needs."""


class Allowance:
    """Memory for input that is held whole. Past the budget it is only counted, so that a refusal names enough."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks, self._size = tasks, 0

    def admits(self, size: int) -> bool:
        """Count `size` more bytes, and say whether all so far fit."""
        self._size += size
        return self._size <= self._tasks.most

    def settle(self, purpose: str) -> None:
        """Refuse the job if some did not."""
        self._tasks.fit(self._size, purpose)
