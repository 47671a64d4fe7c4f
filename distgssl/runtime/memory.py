"""Arrays that live in memory while an allowance lasts, and otherwise in a scratch file."""

import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike

from distgssl.base.types import Array
from distgssl.kernels.bits import LINE
from distgssl.linalg.vectors import Partitioned, Vector

READ_AHEAD = 2


class Account:
    """An allowance of memory, refunded as what was charged to it is collected."""

    def __init__(self, allowance: int) -> None:
        self.allowance, self.used = allowance, 0
        self._lock = threading.RLock()

    def charge(self, size: int, owner: object) -> bool:
        """Take `size` bytes for as long as `owner` lives, if they are left."""
        with self._lock:
            if self.used + size > self.allowance:
                return False
            self.used += size
        weakref.finalize(owner, self._refund, size).atexit = False
        return True

    def _refund(self, size: int) -> None:
        with self._lock:
            self.used -= size


def aligned_zeros(size: int) -> Array:
    """Return zero bytes that start on a cache line, so that no row of a thin matrix straddles two."""
    raw = np.zeros(size + LINE, np.uint8)
    start = -raw.ctypes.data % LINE
    return raw[start : start + size]


def zeros_like(x: Array) -> Array:
    """Return a matrix of zeros, as `zero_rows` does."""
    return zero_rows(len(x), x.shape[1], x.dtype)


def zero_rows(rows: int, columns: int, dtype: DTypeLike) -> Array:
    """Return such a matrix. Aligning a small one would cost more than it saves."""
    if rows < 4096:
        return np.zeros((rows, columns), dtype)
    return aligned_zeros(rows * columns * np.dtype(dtype).itemsize).view(dtype).reshape(rows, columns)


def _buffers(value: Any) -> dict[int, int]:
    """Return the size of each piece of memory that some nested arrays or bytes keep alive."""
    if isinstance(value, np.ndarray):
        owner = value.base if isinstance(value.base, np.ndarray) else value
        return {id(owner): owner.nbytes}
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return {key: size for item in items for key, size in _buffers(item).items()}
    return {id(value): len(value)} if isinstance(value, bytes) else {}


class Kept:
    """Something for each partition that can be made again, and so is kept only while an allowance lasts."""

    def __init__(self, count: int) -> None:
        self._held: list[Any] = [None] * count

    def __contains__(self, i: int) -> bool:
        return self._held[i] is not None

    def get(self, i: int, make: Callable[[int], Any], account: Account) -> Any:
        """Return a partition's."""
        if (value := self._held[i]) is None and account.charge(sum(_buffers(value := make(i)).values()), self):
            self._held[i] = value
        return value


class ScratchFile:
    """A file without a name, which the system removes however the process ends. It is opened when first needed."""

    def __init__(self, folder: str) -> None:
        self._folder, self._end, self.lock = folder, 0, threading.Lock()

    @cached_property
    def file(self) -> IO[bytes]:
        """The open file. Hold `lock` to write."""
        os.makedirs(self._folder, exist_ok=True)
        file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def extend(self, size: int) -> int:
        """Return where `size` more bytes start. Hold `lock`."""
        self._end += size
        return self._end - size


class BlockArrays(Partitioned):
    """Some arrays for each partition. Those on disk are mapped while in use, so they are resident only then."""

    def __init__(self, scratch: ScratchFile, count: int) -> None:
        self._scratch, self._lock = scratch, scratch.lock
        self._held: list[tuple[Array | None, ...] | None] = [None] * count
        self._places: dict[int, tuple[int, int, list[tuple[int, Any, tuple[int, ...]] | None]]] = {}

    def _place(self, i: int, shapes: Sequence[tuple[Any, tuple[int, ...]] | None]) -> tuple[IO[bytes], int, int]:
        """Claim room in the file. Call with the lock held."""
        layout: list[tuple[int, Any, tuple[int, ...]] | None] = []
        size = 0
        for shape in shapes:
            layout.append(shape and (size, *shape))
            size += -(-np.dtype(shape[0]).itemsize * int(np.prod(shape[1])) // LINE) * LINE if shape else 0
        size = (size // mmap.ALLOCATIONGRANULARITY + 1) * mmap.ALLOCATIONGRANULARITY
        self._places[i] = (start := self._scratch.extend(size), size, layout)
        return self._scratch.file, start, size

    def put(self, i: int, arrays: Sequence[Array | None], account: Account) -> None:
        """Keep a partition's arrays."""
        if account.charge(sum(array.nbytes for array in arrays if array is not None), self):
            # A slice would keep the whole of its base alive.
            trimmed = (
                a.copy() if a is not None and getattr(a.base, "nbytes", 0) > a.nbytes + LINE else a for a in arrays
            )
            self._held[i] = tuple(trimmed)
            return
        with self._lock:
            file, start, size = self._place(i, [None if a is None else (a.dtype, a.shape) for a in arrays])
            for array, place in zip(arrays, self._places[i][2]):
                if array is not None and place:
                    file.seek(start + place[0])
                    file.write(array.reshape(-1).view(np.uint8).data)
            file.seek(start + size - 1)
            file.write(b"\0")
            file.flush()

    def reserve(self, i: int, dtype: DTypeLike, shape: tuple[int, ...]) -> None:
        """Give a partition one array of zeros on disk. The space is claimed now, so a full disk is an error now."""
        with self._lock:
            file, start, size = self._place(i, [(dtype, shape)])
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), start, size)
            else:
                file.seek(start)
                file.write(bytes(size))
                file.flush()

    def __contains__(self, i: int) -> bool:
        return self._held[i] is not None or i in self._places

    def __getitem__(self, i: int) -> tuple[Array | None, ...]:
        if (held := self._held[i]) is not None:
            return held
        start, size, layout = self._places[i]
        if hasattr(os, "posix_fadvise") and (later := self._places.get(i - READ_AHEAD)):
            os.posix_fadvise(self._scratch.file.fileno(), later[0], later[1], os.POSIX_FADV_WILLNEED)
        window = mmap.mmap(self._scratch.file.fileno(), size, offset=start)
        return tuple(place and np.ndarray(place[2], place[1], window, place[0]) for place in layout)  # type: ignore[misc]


class StoredVector(Vector):
    """A vector that holds the rows of a rank's own partitions, at first all zero."""

    def __init__(
        self, bounds: Array, columns: int, dtype: DTypeLike, accounts: Sequence[Account], scratch: ScratchFile
    ) -> None:
        self.columns, self.dtype = columns, np.dtype(dtype)
        self.nbytes = int(bounds[-1]) * columns * self.dtype.itemsize
        self.hot, self.lasting = len(accounts) > 1, False
        self._on_disk: BlockArrays | None = None
        if any(account.charge(self.nbytes, self) for account in accounts):
            whole = zero_rows(int(bounds[-1]), columns, self.dtype)
            self._parts = [whole[start:stop] for start, stop in zip(bounds.tolist(), bounds[1:].tolist())]
        else:
            self._on_disk = BlockArrays(scratch, len(bounds) - 1)
            for i, rows in enumerate(np.diff(bounds).tolist()):
                self._on_disk.reserve(i, self.dtype, (rows, columns))

    @property
    def in_memory(self) -> bool:
        """Whether its rows are in memory."""
        return self._on_disk is None

    def __getitem__(self, i: int) -> Array:
        return self._parts[i] if self._on_disk is None else self._on_disk[i][0]  # type: ignore[return-value]
