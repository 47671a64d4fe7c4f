"""The ``distgssl`` command: a thin shell over the functions of the same names."""

import contextlib
import gc
import json
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import distgssl
from distgssl.base.display import is_interactive, say, showing
from distgssl.base.errors import DistgsslError, DistgsslWarning
from distgssl.base.monitor import Monitor, active_monitor
from distgssl.cli.arguments import build_parser


@contextlib.contextmanager
def _announcing_compilation(tell: Callable[[str], None]) -> Iterator[None]:
    from numba.core import event

    class Listener(event.Listener):
        told = False

        def on_start(self, _: Any) -> None:
            if not self.told:
                self.told = True
                tell("compiling kernels for this job and machine; they are kept for later runs")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


def _show(command: str, value: Any, as_json: bool, tell: Callable[[str], None]) -> None:
    """Print what was asked for on standard output, and the summary on standard error."""
    report = getattr(value, "report", value)
    if as_json:
        print(json.dumps(report, indent=2))
    elif command == "info":
        print("\n".join(f"{name}: {json.dumps(item)}" for name, item in report.items() if name != "notes"))
    elif command == "generations":
        print("\n".join("\t".join(map(str, row)) for row in [report[0], *(row.values() for row in report)]))
    elif command == "prune":
        tell(f"removed generations: {', '.join(map(str, report)) or 'none'}")
    elif "plan" in report or "state" in report:
        print("\n".join(report["summary"]))
        return
    for line in (report.get("summary") or report.get("notes") or []) if isinstance(report, dict) else []:
        tell(line)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    stamped = False
    try:
        options = vars(build_parser().parse_args(arguments))
        command, as_json, quiet = options.pop("command"), options.pop("json", False), options.get("quiet", False)
        stamped = command == "reindex" and not is_interactive()

        def tell(message: str) -> None:
            if not quiet:
                say(message, stamped)

        from distgssl.runtime.client import using

        with contextlib.ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.simplefilter("always", DistgsslWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}", stamped)
            stack.enter_context(using(whole_process=True))
            stack.enter_context(_announcing_compilation(tell))
            # A bar would be drawn through rows that go to the same terminal.
            shown = not quiet and not (options.get("output") == "-" and sys.stdout.isatty())
            stack.callback(
                active_monitor.reset, active_monitor.set(Monitor(stack.enter_context(showing()) if shown else None))
            )
            value = getattr(distgssl, command)(**options)
        _show(command, value, as_json, tell)
    except DistgsslError as error:
        say(f"error: {error}", stamped)
        return error.exit_code
    except MemoryError:
        say("error: the machine ran out of memory; pass a --memory that it has free", stamped)
        return 1
    except KeyboardInterrupt:
        say("interrupted; nothing was left half written", stamped)
        return 1
    return 0


def run() -> NoReturn:
    """Run this process's command line."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a scheduler's stop cleans up too
    # Importing the libraries makes a million objects and no garbage; collecting meanwhile only costs time.
    gc.set_threshold(200_000)
    logging.disable()  # Dask logs a traceback for each lost connection, all of which the errors here explain
    try:
        code = main()
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    gc.freeze()
    sys.exit(code)
