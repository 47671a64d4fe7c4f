"""Showing progress: a bar in a terminal or notebook, and timestamped lines in a log."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import IO, Any

from distgssl.base.errors import InputError, ResourceError
from distgssl.base.monitor import Progress

BAR_DELAY, LINE_DELAY, LINE_INTERVAL = 0.5, 2.0, 30.0
"""Seconds. A quick job shows nothing."""


def now() -> str:
    """Return the time as manifests and logs write it."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_interactive() -> bool:
    """Say whether somebody watches standard error."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def _give_up(stream: IO[str]) -> None:
    """Send a failed stream's output nowhere, so that neither later writes nor Python's last flush fail again."""
    with contextlib.suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def say(message: str, stamped: bool = False) -> None:
    """Write a line to standard error, with control characters from users' text made harmless.

    The work goes on whatever has become of that stream.
    """
    text = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in message)
    if sys.stderr is not None:
        try:
            print(f"{now()} {text}" if stamped else text, file=sys.stderr, flush=True)
        except (OSError, ValueError):
            _give_up(sys.stderr)


class _ReaderGoneError(Exception):
    """Nobody reads standard output any more."""


class _StandardOutput:
    """Tells the failures of this stream from those of the work that feeds it."""

    def write(self, data: bytes) -> None:
        try:
            sys.stdout.flush()
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        except OSError as error:
            _give_up(sys.stdout)
            if isinstance(error, BrokenPipeError):
                raise _ReaderGoneError from None
            raise ResourceError(f"cannot write to standard output: {error.strerror}") from None


@contextlib.contextmanager
def standard_output() -> Iterator[Any]:
    """Write to standard output. If its reader, such as ``head``, has all that it wants, the block just ends."""
    if sys.stdout is None:
        raise InputError("standard output is closed; name a file with --output")
    with contextlib.suppress(_ReaderGoneError):
        yield _StandardOutput()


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
            display.start()
            bars.extend([display, display.add_task("", total=1.001, detail="")])
        if bars:
            bars[0].update(bars[1], description=progress.stage, completed=progress.fraction, detail=progress.detail)

    def listen(progress: Progress) -> None:
        with lock, contextlib.suppress(OSError):  # a terminal that has gone
            show(progress, time.monotonic() - started)

    show = bar if is_interactive() else line
    try:
        yield listen
    finally:
        with contextlib.suppress(OSError):
            for display in bars[:1]:
                display.stop()
