"""Machine instructions that Numba does not expose: wide byte compares, unaligned words, bit counts, atomics."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from distgssl.kernels.jit import inlined

I32, I64, BYTES = ir.IntType(32), ir.IntType(64), ir.IntType(8).as_pointer()
LINE = 64
"""The bytes of a cache line."""
WINDOW = 32
"""Bytes that `matches` reads, and so the padding that its text needs."""


def declared(module: Any, kind: Any, name: str) -> Any:
    """Return one of LLVM's own functions."""
    return module.globals.get(name) or ir.Function(module, kind, name)


def emit_prefetch(builder: Any, address: Any) -> None:
    """Start fetching the line at an address."""
    function = declared(builder.module, ir.FunctionType(ir.VoidType(), [BYTES, I32, I32, I32]), "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, BYTES), I32(0), I32(3), I32(1)])


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at ``args[0][args[1]]``, unchecked."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [context.cast(builder, args[1], signature.args[1], types.intp)])


def _read(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(_element(context, builder, signature, args), kind.as_pointer()), align=1)


@intrinsic
def word(_: Any, text: Any, index: Any) -> Any:
    """Read the eight bytes from ``text[index]`` as a little-endian number."""
    return types.uint64(text, index), lambda *emitting: _read(*emitting, I64)  # type: ignore[call-arg]


def _comparison(relation: str) -> Any:
    @intrinsic
    def compare(_: Any, text: Any, index: Any, byte: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            window = ir.VectorType(ir.IntType(8), WINDOW)
            one = builder.insert_element(window(None), context.cast(builder, args[2], byte, types.uint8), I32(0))
            wanted = builder.shuffle_vector(one, one, ir.VectorType(I32, WINDOW)(None))
            holds = builder.icmp_signed(relation, _read(context, builder, signature, args, window), wanted)
            return builder.zext(builder.bitcast(holds, I32), I64)

        return types.uint64(text, index, byte), emit

    return compare


matches = _comparison("==")
"""``matches(text, index, byte)`` is a mask whose bit i says whether ``text[index + i] == byte``."""
up_to = _comparison("<=")
"""The same for bytes that are at most `byte`, or not ASCII."""


@intrinsic
def trailing_zeros(_: Any, value: Any) -> Any:
    """Count the zero bits below the lowest one."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def leading_zeros(_: Any, value: Any) -> Any:
    """Count the zero bits above the highest one."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctlz(args[0], ir.IntType(1)(0))


@intrinsic
def ones(_: Any, value: Any) -> Any:
    """Count the one bits."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def swap_bytes(_: Any, value: Any) -> Any:
    """Reverse the byte order."""
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.bswap(args[0])


@intrinsic
def stream(_: Any, values: Any, index: Any) -> Any:
    """Start fetching ``values[index]``. Beside random accesses, a processor reads too little ahead by itself."""
    return types.void(values, index), lambda *emitting: emit_prefetch(emitting[1], _element(*emitting))


@intrinsic
def acquire(_: Any, values: Any, index: Any) -> Any:
    """Read what another thread may have written by `release` or `swap_if`, and see all that it did before."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_element(context, builder, signature, args), "acquire", values.dtype.bitwidth // 8)

    return values.dtype(values, index), emit


@intrinsic
def release(_: Any, values: Any, index: Any, value: Any) -> Any:
    """Write for other threads to `acquire`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place, size = _element(context, builder, signature, args), values.dtype.bitwidth // 8
        builder.store_atomic(args[2], place, "release", size)

    return types.void(values, index, values.dtype), emit


@intrinsic
def swap_if(_: Any, values: Any, index: Any, old: Any, new: Any) -> Any:
    """Write `new` if the value is still `old`, as one step. Says whether it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _element(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(place, args[2], args[3], "acq_rel", "acquire"), 1)

    return types.boolean(values, index, values.dtype, values.dtype), emit


@inlined
def mark(bitmap: Any, value: int) -> None:
    """Set a bit, in a bitmap that other threads may be writing too."""
    at, bit = np.uint64(value) >> np.uint64(6), np.uint64(1) << (np.uint64(value) & np.uint64(63))
    old = acquire(bitmap, at)
    while not old & bit and not swap_if(bitmap, at, old, old | bit):
        old = acquire(bitmap, at)
