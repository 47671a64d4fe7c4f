"""Machine instructions that Numba does not expose: wide byte compares, unaligned words, bit counts."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

I32, I64 = ir.IntType(32), ir.IntType(64)
WINDOW = 32
"""Bytes that `matches` reads, and so the padding that its text needs."""


def _read(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.load(builder.bitcast(builder.gep(data, [index]), kind.as_pointer()), align=1)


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
