"""The errors that users can meet. Each carries its command-line exit code."""

import concurrent.futures
from typing import Any


class DistgsslError(Exception):
    """Base of every error that this package raises on purpose."""

    exit_code = 1
    report: dict[str, Any] | None = None
    """What the call had done, and why it stopped."""


class InputError(DistgsslError, ValueError):
    """A file, object or option cannot be used. The message says where and why."""

    exit_code = 2


class StoreError(InputError):
    """A store is missing, damaged or in the way."""


class ResourceError(InputError):
    """The job does not fit in the memory or on the disk that it was given."""


class ConvergenceError(DistgsslError):
    """A solver did not reach its tolerance, so there is no result."""

    exit_code = 3


class HeldBackError(DistgsslError):
    """A nightly guard kept the last published results."""

    exit_code = 4


class BusyError(DistgsslError):
    """Another run is writing to the same store or job."""

    exit_code = 5


class OutageError(DistgsslError):
    """Storage is out of reach. Nothing is known to be damaged, and the same call may succeed later."""


class ClusterError(DistgsslError):
    """The Dask cluster is unreachable, or kept losing workers."""


class CancelledError(DistgsslError, concurrent.futures.CancelledError):
    """The job was cancelled."""


class DistgsslWarning(UserWarning):
    """The job went on, but something in its input deserves a look."""
