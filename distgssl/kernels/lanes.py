"""A row of a thin matrix as one SIMD value, so that one instruction serves every class.

Kernels take the row width as a tuple from `width`: its length is part of its type, so Numba compiles one
version per width. Lanes never mix and nothing is reassociated, which makes a column's result independent of
the columns that share its batch.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from distgssl.kernels.bits import BYTES, I32, LINE, declared, emit_prefetch


def width(rows: NDArray[Any]) -> tuple[int, ...]:
    """Return the width argument for a C-contiguous matrix."""
    return (0,) * rows.shape[1]


class Lanes(types.Type):
    """Numba's name for an LLVM vector of floats."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count))


def _row(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    """Point at row ``args[1]`` of the matrix ``args[0]``, unchecked."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    start = builder.gep(data, [builder.mul(index, index.type(count))])
    return builder.bitcast(start, context.get_value_type(Lanes(signature.args[0].dtype, count)).as_pointer())


def _as(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """Convert a scalar or lanes of another precision."""
    target = context.get_value_type(lanes)
    if isinstance(kind, Lanes):
        if kind == lanes:
            return value
        return (builder.fpext if kind.dtype.bitwidth < lanes.dtype.bitwidth else builder.fptrunc)(value, target)
    first = builder.insert_element(target(None), context.cast(builder, value, kind, lanes.dtype), I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes.count)(None))


@intrinsic
def load(_: Any, rows: Any, index: Any, size: Any) -> Any:
    """Read ``rows[index]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row(context, builder, signature, args, size.count), align=4)

    return Lanes(rows.dtype, size.count)(rows, index, size), emit


@intrinsic
def store(_: Any, rows: Any, index: Any, value: Any) -> Any:
    """Write ``rows[index]``, in the precision of `rows`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        converted = _as(context, builder, args[2], value, Lanes(rows.dtype, value.count))
        builder.store(converted, _row(context, builder, signature, args, value.count), align=4)

    return types.void(rows, index, value), emit


@intrinsic
def prefetch(_: Any, rows: Any, index: Any, size: Any) -> Any:
    """Start fetching ``rows[index]``. Any index is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_row(context, builder, signature, args, size.count), BYTES)
        for offset in range(0, size.count * rows.dtype.bitwidth // 8, LINE):
            emit_prefetch(builder, builder.gep(address, [I32(offset)]))

    return types.void(rows, index, size), emit


@intrinsic
def zeros(_: Any, rows: Any, size: Any) -> Any:
    """Return a zero row in the precision of `rows`."""
    lanes = Lanes(rows.dtype, size.count)
    return lanes(rows, size), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def double(_: Any, value: Any) -> Any:
    """Widen to float64."""
    lanes = Lanes(types.float64, value.count)
    return lanes(value), lambda context, builder, _, args: _as(context, builder, args[0], value, lanes)


@intrinsic
def fma(_: Any, a: Any, x: Any, y: Any) -> Any:
    """Return ``a * x + y`` in the precision of `y`. `a` is a scalar or lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [_as(context, builder, value, kind, y) for value, kind in zip(args, signature.args)]
        kind = ir.FunctionType(values[0].type, [values[0].type] * 3)
        name = f"llvm.fmuladd.v{y.count}f{y.dtype.bitwidth}"
        return builder.call(declared(builder.module, kind, name), values)

    return y(a, x, y), emit


def _arithmetic(symbols: tuple[Any, Any], instruction: str) -> None:
    """Define operators on lanes, or on lanes and a scalar. An overload would be compiled apart for every type."""

    def typer(a, b):  # type: ignore[no-untyped-def]
        return next((each for each in (a, b) if isinstance(each, Lanes)), None)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [_as(context, builder, *each, signature.return_type) for each in zip(args, signature.args)]
        return getattr(builder, instruction)(*values)

    for symbol in symbols:
        type_callable(symbol)(lambda _: typer)
        for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(symbol, *kinds)(emit)


_arithmetic((operator.add, operator.iadd), "fadd")
_arithmetic((operator.sub, operator.isub), "fsub")
_arithmetic((operator.mul, operator.imul), "fmul")
