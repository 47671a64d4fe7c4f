"""The ``distgssl`` command: a thin shell over the functions of the same names."""

import argparse
import contextlib
import gc
import json
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import distgssl
from distgssl.base.display import is_interactive, say, showing, standard_output
from distgssl.base.errors import DistgsslError, DistgsslWarning
from distgssl.base.monitor import Monitor, active_monitor
from distgssl.base.wording import at_command_line
from distgssl.cli.arguments import build_parser


def _print(lines: list[str]) -> None:
    with standard_output() as out:
        out.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))


def _show(command: str, value: Any, as_json: bool, tell: Callable[[str], None]) -> None:
    """Print what was asked for on standard output, and the summary on standard error."""
    report = getattr(value, "report", value)
    if as_json:
        _print([json.dumps(report, indent=2)])
    elif command == "info":
        _print([f"{name}: {json.dumps(item)}" for name, item in report.items() if name != "notes"])
    elif command == "generations":
        _print(["\t".join(map(str, row)) for row in [report[0], *(row.values() for row in report)]])
    elif command == "prune":
        tell(f"removed generations: {', '.join(map(str, report)) or 'none'}")
    elif "plan" in report or "state" in report:
        _print(report["summary"])
        return
    for line in (report.get("summary") or report.get("notes") or []) if isinstance(report, dict) else []:
        tell(line)


def _call(command: str, options: dict[str, Any], stamped: bool) -> None:
    from distgssl.kernels.jit import announcing
    from distgssl.runtime.client import using

    as_json, quiet = options.pop("json", False), options.get("quiet", False)

    def tell(message: str) -> None:
        if not quiet:
            say(message, stamped)

    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always", DistgsslWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}", stamped)
        stack.enter_context(using(whole_process=True))
        stack.callback(at_command_line.reset, at_command_line.set(True))
        compiling = "compiling kernels for this job and machine; they are kept for later runs"
        stack.enter_context(announcing(lambda: tell(compiling)))
        # A bar would be drawn through rows that go to the same terminal.
        shown = not quiet and not (options.get("output") == "-" and sys.stdout and sys.stdout.isatty())
        listener = stack.enter_context(showing()) if shown else None
        stack.callback(active_monitor.reset, active_monitor.set(Monitor(listener)))
        value = getattr(distgssl, command)(**options)
    _show(command, value, as_json, tell)


def _fail(error: BaseException, arguments: Sequence[str], stamped: bool) -> int:
    """Tell of a failure on standard error, and under ``--json`` and ``--report`` even if the usage is what failed."""
    from distgssl.base.failures import local_failure
    from distgssl.base.location import Location
    from distgssl.base.reports import failure_report, write_failure

    error = local_failure(error) if isinstance(error, OSError) else error
    report = failure_report(next(iter(arguments), None), error)
    if not isinstance(error, DistgsslError | KeyboardInterrupt | MemoryError):
        import traceback

        from distgssl.base.failures import without_secrets

        say(without_secrets("".join(traceback.format_exception(error))), stamped)
    say(report["error"] if isinstance(error, KeyboardInterrupt) else f"error: {report['error']}", stamped)
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--report", nargs="?")
    target = parser.parse_known_args(arguments)[0].report
    if target and target != "-" and not getattr(error, "report", None):
        write_failure(Location(target), report)
    if "--json" in arguments:
        with contextlib.suppress(DistgsslError, OSError):
            _print([json.dumps(report, indent=2)])
    return report["exit_code"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    arguments = sys.argv[1:] if arguments is None else arguments
    stamped = "reindex" in arguments[:1] and not is_interactive()
    try:
        options = vars(build_parser(arguments).parse_args(arguments))
        _call(options.pop("command"), options, stamped)
    except (Exception, KeyboardInterrupt) as error:
        return _fail(error, arguments, stamped)
    return 0


def run() -> NoReturn:
    """Run this process's command line."""
    # A standard stream that was closed must not lend its number to the first file that is opened.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    # A scheduler's stop cleans up as Ctrl-C does.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    # Importing the libraries makes a million objects and no garbage; collecting meanwhile only costs time.
    gc.set_threshold(200_000)
    logging.disable()  # Dask logs a traceback for each lost connection, all of which the errors here explain
    code = main()
    gc.freeze()
    sys.exit(code)
