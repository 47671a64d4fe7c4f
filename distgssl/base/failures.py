"""Telling the failures of storage apart: what is absent, what is refused, what is full and what is an outage."""

import errno
import re
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from distgssl.base.errors import DistgsslError, InputError, OutageError, ResourceError

T = TypeVar("T")
RETRY_SECONDS = (0.25, 1.0, 4.0)
"""The waits before each further try of a request. A back end's own library may retry within each."""
PASSING = ("ExpiredToken", "TokenRefreshRequired", "RequestExpired", "RequestTimeout", "RequestTimeTooSkewed")
"""S3 refuses with these codes, and yet a later run may well succeed."""
MISCONFIGURED = (
    "TypeError",
    "NoCredentialsError",
    "PartialCredentialsError",
    "ProfileNotFound",
    "ParamValidationError",
)
LOCAL_OUTAGES = {errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN, errno.EHOSTUNREACH}


def without_secrets(text: str) -> str:
    """Remove the user, password and query of every URL in a text."""
    text = re.sub(r"(?<=://)[^/\s:@]*:(?!\d+/)[^\s@]*@", "", text)
    return re.sub(r"(://[^\s?'\"]*)\?[^\s]*?(?=['\"),:;]*(\s|$))", r"\1", text)


def _chain(error: BaseException | None) -> Iterator[Any]:
    while error is not None:
        yield error
        error = error.__cause__


def _answer(error: BaseException) -> tuple[int | None, str | None]:
    """Return the HTTP status behind an error, and S3's code for it."""
    for cause in _chain(error):
        if isinstance(response := getattr(cause, "response", None), dict):
            return response.get("ResponseMetadata", {}).get("HTTPStatusCode"), response.get("Error", {}).get("Code")
        for name in ("status", "status_code"):
            if isinstance(status := getattr(cause, name, None), int):
                return status, None
    return None, None


def remote_failure(error: Exception, place: str) -> Exception:
    """Return what a failed request means. An `OutageError` is worth trying again."""
    status, code = _answer(error)
    root = list(_chain(error))[-1]
    said = without_secrets(str(getattr(root, "message", root)) or type(root).__name__)[:300]
    said = f"HTTP {status}, {said}" if status else said
    if isinstance(error, FileExistsError) or status == 412:
        return FileExistsError(errno.EEXIST, "it exists", place)
    # fsspec reports every failure of an HTTP server as a missing file, with the true one as its cause.
    unreached = type(root).__module__.startswith("aiohttp") or (isinstance(root, OSError) and root is not error)
    absent = isinstance(error, FileNotFoundError | NotADirectoryError)
    if status in (404, 410) or (absent and not status and (isinstance(root, FileNotFoundError) or not unreached)):
        return FileNotFoundError(errno.ENOENT, "no such file", place)
    if any(type(cause).__name__ in MISCONFIGURED for cause in _chain(error)) or type(error) is ValueError:
        return InputError(f"{place}: {said}; check the credentials and --storage-options")
    refused = isinstance(error, PermissionError) if status is None else status in (400, 401, 403, 405, 501)
    # The answer to a HEAD request has no body, so that an expired token is then a bare 400.
    if refused and code not in (*PASSING, "400"):
        return InputError(f"{place}: the storage refuses ({said}); check the credentials and what they allow")
    return OutageError(f"{place}: the storage is out of reach ({said}); run this again when it is back")


def request(place: str, call: Callable[[], T], retry: bool = True) -> T:
    """Make a request of remote storage, and again while it meets an outage. No error repeats a secret."""
    waits = list(RETRY_SECONDS if retry else ())
    while True:
        try:
            return call()
        except (DistgsslError, MemoryError, ImportError):
            raise
        except Exception as error:  # each back end has its own kinds
            failure = remote_failure(error, place)
        if not (isinstance(failure, OutageError) and waits):
            raise failure
        time.sleep(waits.pop(0))


def local_failure(error: OSError) -> DistgsslError:
    """Return what the system's complaint about a file means for the user."""
    where = f" at {error.filename}" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return ResourceError(f"the disk is full{where}; free some space, or move --scratch and --work-dir")
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return ResourceError("too many files are open; raise the limit, as with `ulimit -n 4096`")
    if error.errno in LOCAL_OUTAGES:
        return OutageError(f"the storage is out of reach{where} ({error.strerror}); run this again when it is back")
    return InputError(f"cannot use the storage{where}: {without_secrets(error.strerror or str(error))}")
