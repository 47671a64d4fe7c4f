"""How running work reports progress and learns that it was cancelled."""

import threading
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from distgssl.base.errors import CancelledError, DistgsslWarning
from distgssl.base.wording import for_caller


@dataclass(frozen=True)
class Progress:
    """Where a job is.

    Attributes
    ----------
    stage : str
        What it is doing, such as ``"reading edges"``.
    fraction : float
        How much of that stage is done, from 0 to 1.
    detail : str
        Such as the iteration and its residual.
    """

    stage: str = "starting"
    fraction: float = 0.0
    detail: str = ""


class Monitor:
    """Carries progress out of a job and cancellation into it."""

    def __init__(self, listener: Callable[[Progress], None] | None = None) -> None:
        self.progress = Progress()
        self.listener = listener
        self.cancelled = threading.Event()

    def update(self, stage: str, fraction: float = 0.0, detail: str = "") -> None:
        """Record progress, and stop here if the job was cancelled."""
        self.check()
        self.progress = Progress(stage, min(1.0, max(0.0, float(fraction))), detail)
        if self.listener:
            self.listener(self.progress)

    def warn(self, message: str) -> None:
        """Tell the user something, from wherever the work runs."""
        warn(message)

    def check(self) -> None:
        """Raise if the job was cancelled."""
        if self.cancelled.is_set():
            raise CancelledError("the job was cancelled")


active_monitor: ContextVar[Monitor | None] = ContextVar("monitor", default=None)


def monitor() -> Monitor:
    """Return the running job's monitor, or one that nobody watches."""
    return active_monitor.get() or Monitor()


def warn(message: str) -> None:
    """Tell the user something that does not stop the job."""
    warnings.warn(for_caller(message), DistgsslWarning, stacklevel=3)
