"""Arrow arrays as the plain buffers that kernels take, and back.

Going through buffers copies nothing, and spares small jobs the import of pandas that `pyarrow.array` sets off.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.types import Array
from distgssl.kernels.names import copy_spans, deduplicate


def from_numpy(values: Array, valid: Array | None = None) -> pa.Array:
    """Wrap numbers, of which those that are not `valid` are null."""
    values = np.ascontiguousarray(values)
    mask = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [mask, pa.py_buffer(values)])


def to_numpy(array: pa.Array) -> Array:
    """Copy numbers or booleans out. Nulls hold anything."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(bool)
    dtype = np.dtype(array.type.to_pandas_dtype())
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize).copy()


def offsets_of(lengths: Array) -> Array:
    """Return where each of consecutive runs starts, and then where the last ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def strings(text: Array, offsets: Array) -> pa.Array:
    """Wrap consecutive spans as strings, without checking that they are UTF-8."""
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(text)])


def from_list(values: Iterable[str]) -> pa.Array:
    """Make strings from Python's."""
    encoded = [value.encode() for value in values]
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    return strings(np.frombuffer(bytearray().join(encoded), np.uint8), offsets_of(lengths))


def literal(value: str) -> pa.Scalar:
    """Make one string."""
    return from_list([value])[0]


def spans(array: pa.Array) -> tuple[Array, Array]:
    """Return the bytes and offsets of strings. The offsets start at zero."""
    if not len(array):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    _, offsets, text = array.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
    text = np.frombuffer(text, np.uint8)[offsets[0] : offsets[-1]]
    # Numba compiles again for read-only arrays.
    return text if text.flags.writeable else text.copy(), offsets - offsets[0]


def gather(text: Array, starts: Array, ends: Array) -> pa.Array:
    """Copy spans out as strings."""
    offsets = offsets_of(ends - starts)
    out = np.empty(offsets[-1], np.uint8)
    copy_spans(text, starts, offsets, out)
    return strings(out, offsets)


def encode_spans(text: Array, starts: Array, ends: Array) -> tuple[Array, pa.Array]:
    """Return a code for each span, and the distinct strings that the codes index."""
    codes, firsts = np.empty(len(starts), np.int64), np.empty((len(starts), 2), np.int64)
    table = np.zeros(1 << (len(starts) * 5 // 4 + 1).bit_length(), np.uint64)
    firsts = firsts[: deduplicate(text, starts, ends, table, codes, firsts)]
    return codes, gather(text, firsts[:, 0].copy(), firsts[:, 1])


def encode(array: pa.Array) -> tuple[Array, pa.Array]:
    """Return a code for each string, and the distinct strings that the codes index."""
    text, offsets = spans(array)
    return encode_spans(text, offsets[:-1], offsets[1:])


def take(array: pa.Array, positions: Array) -> pa.Array:
    """Pick elements by position."""
    return array.take(from_numpy(positions))


def as_text(values: Array | pa.Array) -> pa.Array:
    """Write numbers in decimal. Strings stay as they are."""
    return (from_numpy(values) if isinstance(values, np.ndarray) else values).cast(pa.large_string())


def search(array: pa.Array, pattern: str) -> Array:
    """Say which strings hold a regular expression."""
    return to_numpy(pc.match_substring_regex(array, pattern))


def join(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    """Concatenate strings element by element."""
    arrays = [literal(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*arrays, literal(separator))


def reverse_hosts(names: pa.Array) -> pa.Array:
    """Turn ``com.example.www`` into ``www.example.com``, and back."""
    parts = pc.split_pattern(names, ".")
    offsets = to_numpy(parts.offsets)
    mirrored = np.repeat(offsets[:-1] + offsets[1:] - 1, np.diff(offsets)) - np.arange(offsets[-1])
    return pc.binary_join(pa.ListArray.from_arrays(parts.offsets, take(parts.values, mirrored)), literal("."))
