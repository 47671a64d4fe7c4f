"""Reports as JSON, of calls that fail too."""

import contextlib
import json
import math
from collections.abc import Mapping
from typing import Any

from distgssl.base.errors import DistgsslError
from distgssl.base.failures import without_secrets
from distgssl.base.location import Location
from distgssl.base.version import __version__


def jsonable(value: Any) -> Any:
    """Turn NumPy values into Python's, numbers that JSON cannot hold into None, and other objects into text."""
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return jsonable(value.tolist())
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def write_json(target: Location, value: Any) -> None:
    """Write a report."""
    target.write(json.dumps(jsonable(value), indent=2, ensure_ascii=False).encode(errors="replace") + b"\n")


def describe_failure(error: BaseException) -> str:
    """Say in one message why a call stopped."""
    if isinstance(error, DistgsslError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "interrupted; nothing was left half written"
    if isinstance(error, MemoryError):
        return "the machine ran out of memory; pass a --memory that it has free"
    return without_secrets(f"{type(error).__name__}: {error}")


def failure_report(command: str | None, error: BaseException) -> dict[str, Any]:
    """Return the report of a call that failed, with whatever report the error already carries."""
    report = {"command": command, "version": __version__, "outcome": "failed"}
    report.update(getattr(error, "report", None) or {})
    return {**report, "error": describe_failure(error), "exit_code": getattr(error, "exit_code", 1)}


def write_failure(target: Location, report: dict[str, Any]) -> None:
    """Write such a report, if that is possible and safe.

    A call can fail before it knows all its inputs, so this replaces only an empty file or an earlier report.
    """
    with contextlib.suppress(DistgsslError, OSError, ValueError):
        if not target.is_stream and (size := target.size()):
            earlier = json.loads(target.read()) if size < 1 << 26 else None
            if not (isinstance(earlier, dict) and earlier.keys() & {"command", "summary", "notes"}):
                return
        write_json(target, report)
