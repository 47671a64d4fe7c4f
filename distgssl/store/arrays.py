"""One-dimensional Zarr arrays, each written once by one task and checked whenever it is read.

Chunks go straight through Zarr's codec libraries. Its own arrays would spend 2 ms of the interpreter's time on
each, one thread at a time, which is more than the codecs take, and a quarter of a second on imports.
"""

import contextlib
import functools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from isal.isal_zlib import crc32

from distgssl.base.errors import DistgsslError, StoreError
from distgssl.base.location import Location
from distgssl.base.types import Array

CHUNK_BYTES = 1 << 24
"""Part of the store format: readers derive an array's chunks from it."""
RESIDUE = 0x48674BC7
"""The CRC32C of any bytes that end in their own."""
GROUP = b'{"zarr_format": 3, "node_type": "group", "attributes": {}}'


class Stored(NamedTuple):
    """Where an array is, relative to its store, and what it must hold.

    Zarr's own checksum covers one chunk's bytes. This one covers the whole array's values, so it also catches
    chunks that were swapped.
    """

    path: str
    length: int
    dtype: str
    crc32: int


def _chunk_length(length: int, itemsize: int) -> int:
    return max(1, min(length, CHUNK_BYTES // itemsize))


@functools.cache
def _blosc() -> Any:
    """Shuffling by bits would save up to a sixth of the links' bytes, but take three times as long to decode."""
    import numcodecs.blosc

    numcodecs.blosc.use_threads = False  # tasks already run on threads; Zarr sets the same
    return numcodecs.Blosc("lz4", 1, numcodecs.Blosc.SHUFFLE)


def _checksum(data: bytes) -> bytes:
    return google_crc32c.value(data).to_bytes(4, "little")


def write_array(root: Location, path: str, values: Array) -> Stored:
    """Write an array whose group exists."""
    values = np.ascontiguousarray(values)
    step = _chunk_length(len(values), values.itemsize)
    # Zarr reads a missing chunk as this, which no chunk holds throughout.
    fill: Any = "NaN" if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    blosc = {"typesize": values.itemsize, "cname": "lz4", "clevel": 1, "shuffle": "shuffle", "blocksize": 0}
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [len(values)],
        "data_type": values.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [step]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": fill,
        "codecs": [
            {"name": "bytes", "configuration": {"endian": "little"}},
            {"name": "blosc", "configuration": blosc},
            {"name": "crc32c"},
        ],
    }
    for number, start in enumerate(range(0, len(values), step)):
        chunk = values[start : start + step]
        data = _blosc().encode(chunk if len(chunk) == step else np.pad(chunk, (0, step - len(chunk))))
        (root / f"{path}/c.{number}").write(data + _checksum(data), durable=False)
    (root / f"{path}/zarr.json").write(json.dumps(metadata).encode(), durable=False)
    return Stored(path, len(values), values.dtype.name, crc32(values.data))


@contextlib.contextmanager
def _naming_damage(array: Location) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise StoreError(f"{array} cannot be read: a file is missing. Restore it, or ingest again") from None
    except (MemoryError, OSError, DistgsslError):  # the storage failed, which is no sign of damage
        raise
    except Exception as error:  # damaged metadata or chunks fail in as many ways as there are parsers
        cause = (str(error) or type(error).__name__).splitlines()[0][:200]
        raise StoreError(f"{array} cannot be read: {cause}. Restore it, or ingest again") from None


def read_chunks(root: Location, stored: Stored) -> list[bytes]:
    """Read an array's chunks, and leave them compressed."""
    count = -(-stored.length // _chunk_length(stored.length, np.dtype(stored.dtype).itemsize))
    with _naming_damage(root / stored.path):
        return [(root / f"{stored.path}/c.{number}").read() for number in range(count)]


def read_array(root: Location, stored: Stored, chunks: list[bytes] | None = None) -> Array:
    """Read an array, or decode its `chunks`, or say what is wrong with it."""
    values, chunks = np.empty(stored.length, stored.dtype), chunks or read_chunks(root, stored)
    step = _chunk_length(len(values), values.itemsize)
    with _naming_damage(root / stored.path):
        for data, start in zip(chunks, range(0, len(values), step)):
            out = values[start : start + step]
            packed = memoryview(data)[:-4]
            if google_crc32c.value(data) != RESIDUE:
                raise ValueError("a chunk does not match its checksum")
            if len(out) == step:
                _blosc().decode(packed, out)
            else:
                out[:] = np.frombuffer(_blosc().decode(packed), values.dtype, len(out))
        if crc32(values.data) != stored.crc32:
            raise ValueError("its values are not the recorded ones")
    return values


def check_metadata(root: Location, stored: Stored) -> None:
    """Make sure that Zarr itself sees the array that the manifest records."""
    import zarr
    import zarr.buffer.cpu

    folder = root / stored.path
    with _naming_damage(folder):
        metadata = zarr.buffer.cpu.Buffer.from_bytes((folder / "zarr.json").read())
        array = zarr.open_array(zarr.storage.MemoryStore({"zarr.json": metadata}), mode="r", zarr_format=3)
        step = _chunk_length(stored.length, array.dtype.itemsize)
        if (array.shape, array.chunks, array.dtype) != ((stored.length,), (step,), stored.dtype):
            raise ValueError("its shape or type is not the recorded one")
