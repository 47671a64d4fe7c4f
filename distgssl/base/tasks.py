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

    def map(self, stage: str, function: Callable[..., T], items: Sequence[Any], *shared: Any) -> list[T]:
        """Return ``function(item, *shared)`` for each item."""

    def stream(self, stage: str, function: Callable[..., T], items: Sequence[Any], *shared: Any) -> Iterator[T]:
        """Like `map`, for large answers: yield them in order, holding only a few at a time."""

    def fit(self, size: int, purpose: str) -> "Tasks":
        """Run fewer at once if that gives each `size` bytes, or refuse the job and name the budget it needs."""
