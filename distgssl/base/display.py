"""Showing progress: a bar in a terminal or notebook, and timestamped lines in a log."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from distgssl.base.monitor import Progress

BAR_DELAY, LINE_DELAY, LINE_INTERVAL = 0.5, 2.0, 30.0
"""Seconds. A quick job shows nothing."""


def now() -> str:
    """Return the time as manifests and logs write it."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_interactive() -> bool:
    """Say whether somebody watches standard error."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def say(message: str, stamped: bool = False) -> None:
    """Write a line to standard error, with control characters from users' text made harmless."""
    text = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in message)
    print(f"{now()} {text}" if stamped else text, file=sys.stderr, flush=True)


@contextlib.contextmanager
def showing() -> Iterator[Callable[[Progress], None]]:
    """Yield a listener for a monitor."""
    started, lock = time.monotonic(), threading.Lock()
    last: list[Any] = ["", 0.0]
    bars: list[Any] = []

    def line(progress: Progress, elapsed: float) -> None:
        if elapsed - last[1] > (LINE_DELAY if progress.stage != last[0] else LINE_INTERVAL):
            last[:] = progress.stage, elapsed
            say(f"{progress.stage} {progress.fraction:.0%} {progress.detail}".rstrip(), stamped=True)

    def bar(progress: Progress, elapsed: float) -> None:
        if elapsed > BAR_DELAY and not bars:
            from rich import console
            from rich import progress as rich

            columns = (
                rich.TextColumn("{task.description}"),
                rich.BarColumn(),
                rich.TextColumn("{task.fields[detail]}"),
            )
            display = rich.Progress(
                *columns,
                rich.TimeElapsedColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            bars.extend([stack.enter_context(display), display.add_task("", total=1.001, detail="")])
        if bars:
            bars[0].update(bars[1], description=progress.stage, completed=progress.fraction, detail=progress.detail)

    def listen(progress: Progress) -> None:
        with lock:
            show(progress, time.monotonic() - started)

    show = bar if is_interactive() else line
    with contextlib.ExitStack() as stack:
        yield listen
