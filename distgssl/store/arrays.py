"""One-dimensional Zarr arrays, each written once by one task and checked whenever it is read."""

import functools
import os
from typing import Any, NamedTuple

import numpy as np
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from distgssl.base.errors import StoreError
from distgssl.base.location import Location

Array = NDArray[Any]
CHUNK_BYTES = 1 << 24
GROUP = b'{"zarr_format": 3, "node_type": "group", "attributes": {}}'


class Stored(NamedTuple):
    """Where an array is, relative to its store, and what it must hold.

    Zarr's own checksum covers one chunk's bytes. This one covers the whole array's values, so it also catches
    a chunk that is missing or swapped, and damaged metadata.
    """

    path: str
    length: int
    dtype: str
    crc32: int


def _zarr_store(root: Location) -> Any:
    import zarr.storage

    if root.is_local:
        return zarr.storage.LocalStore(root.path)
    return zarr.storage.FsspecStore.from_url(root.url, storage_options=root.options)


@functools.cache
def _codecs(itemsize: int) -> list[Any]:
    from zarr.codecs import BloscCodec, Crc32cCodec

    return [BloscCodec(cname="lz4", clevel=1, shuffle="shuffle", typesize=itemsize), Crc32cCodec()]


def write_array(root: Location, path: str, values: Array) -> Stored:
    """Write an array whose group exists."""
    import zarr

    values = np.ascontiguousarray(values)
    array = zarr.create_array(
        _zarr_store(root / path),
        shape=values.shape,
        dtype=values.dtype,
        chunks=(max(1, min(len(values), CHUNK_BYTES // values.itemsize)),),
        compressors=_codecs(values.itemsize),
        # A missing chunk reads as this, which no chunk holds throughout.
        fill_value=np.nan if values.dtype.kind == "f" else np.iinfo(values.dtype).max,
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},
        overwrite=True,
    )
    array[:] = values
    return Stored(path, len(values), values.dtype.name, crc32(values.data))


def read_array(root: Location, stored: Stored) -> Array:
    """Read an array, or say what is wrong with it."""
    import zarr

    try:
        array = zarr.open_array(_zarr_store(root / stored.path), mode="r", zarr_format=3)
        if array.shape != (stored.length,) or array.dtype != stored.dtype:
            raise ValueError("its shape or type is not the recorded one")
        values = np.asarray(array[:])
        if crc32(values.data) != stored.crc32:
            raise ValueError("a chunk is missing, or its values are not the recorded ones")
    except MemoryError:
        raise
    except Exception as error:  # damaged metadata or chunks fail in as many ways as there are parsers
        cause = "it is missing" if isinstance(error, FileNotFoundError) else str(error).splitlines()[0][:200]
        raise StoreError(f"{root / stored.path} cannot be read: {cause}. Restore it, or ingest again") from None
    return values


def flush(folder: Location) -> None:
    """Make sure that a local folder's files would survive a power cut."""
    if not folder.is_local:
        return
    for parent, _, names in os.walk(folder.path):
        for name in names:
            with open(os.path.join(parent, name), "r+b") as file:
                os.fsync(file.fileno())
        flush_entries(parent)


def flush_entries(folder: str) -> None:
    """Do the same for a folder's list of names, where the system allows it."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
