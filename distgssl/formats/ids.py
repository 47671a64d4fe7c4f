"""Ids and classes of any Python type, as the integers or text that a store holds, and back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.errors import InputError
from distgssl.formats import arrow


def library(value: object) -> set[str]:
    """Name the packages that an object's class and its bases come from, without importing any."""
    return {kind.__module__.split(".")[0] for kind in type(value).__mro__}


def is_missing(value: Any) -> bool:
    """Say whether a value is None, NaN, or pandas' or NumPy's mark for a missing one."""
    return value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType") or value != value


def plain(value: Any) -> Any:
    """Return NumPy's scalars as Python's, and a whole float as the integer that pandas or a list made it from."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple | list):
        return tuple(map(plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


@dataclass
class Originals:
    """The Python values behind ids or classes that are stored as text, and the pandas type that they came in."""

    values: dict[str, Any] = field(default_factory=dict)
    dtype: Any = None

    def encode(self, given: Iterable[Any]) -> pa.Array:
        """Return values as int64 if all are such integers, and otherwise as text. Missing ones are null."""
        values = given if isinstance(given, list) else list(given)
        kinds = set(map(type, values))
        if kinds == {str} and not self.values:
            return arrow.from_list(values)
        if kinds != {int}:
            values = [None if is_missing(value) else plain(value) for value in values]
        present = np.array([value is not None for value in values], bool)
        if all(
            v is None or (isinstance(v, Integral) and not isinstance(v, bool) and -(2**63) <= int(v) < 2**63)
            for v in values
        ):
            return arrow.from_numpy(
                np.array([value or 0 for value in values], np.int64), None if present.all() else present
            )
        for value in {(type(value), value) for value in values if value is not None}:
            if self.values.setdefault(str(value[1]), value[1]) != value[1]:
                raise InputError(f"{value[1]!r} and {self.values[str(value[1])]!r} need distinct spellings as text")
        text = arrow.from_list(map(str, values))
        return text if present.all() else pc.if_else(pa.array(present), text, None)

    def column(self, column: pa.Array, name: str) -> pa.Array:
        """Do the same for a typed column."""
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        kind = column.type
        if pa.types.is_floating(kind):  # often what pandas makes of integers beside a missing value
            if (pc.max(pc.abs(column)).as_py() or 0) >= 2**53:
                raise InputError(f"{name}: ids this large lose digits as floats; store them as integers or text")
            column = pc.if_else(pc.is_nan(column), None, column)
            if pc.all(pc.equal(column, pc.floor(column))).as_py() is not False:
                return column.cast(pa.int64())
        elif pa.types.is_integer(kind) and (kind != pa.uint64() or (pc.max(column).as_py() or 0) < 2**63):
            return column.cast(pa.int64())
        elif not (
            pa.types.is_boolean(kind) or pa.types.is_temporal(kind) or pa.types.is_nested(kind) or _is_uuid(kind)
        ):
            try:
                return arrow.as_text(column)
            except pa.ArrowException as error:
                raise InputError(f"{name}: ids must be numbers or text ({error})") from None
        try:
            return self.encode(column.to_pylist())
        except TypeError:
            raise InputError(f"{name}: values of the type {kind} cannot name nodes or classes") from None

    def __bool__(self) -> bool:
        return self.dtype is not None or any(not isinstance(value, str) for value in self.values.values())

    def decode(self, stored: Iterable[Any]) -> list[Any]:
        """Return the values as they were given."""
        return [None if value is None else self.values.get(str(value), value) for value in stored]

    def to_arrow(self, column: pa.ChunkedArray) -> Any:
        """Return a column in its own type, if Arrow has one for it."""
        try:
            return pa.array(self.decode(column.to_pylist())) if self.values else column
        except (pa.ArrowException, OverflowError):
            return column

    def to_pandas(self, column: pa.ChunkedArray) -> Any:
        """Return a column as a Series of the values as they were given."""
        import pandas as pd

        series = pd.Series(self.decode(column.to_pylist()), dtype=object)
        booleans = all(isinstance(value, bool) for value in self.values.values())
        return series.astype(self.dtype or "boolean") if self.dtype is not None or booleans else series.infer_objects()


def _is_uuid(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", "") == "arrow.uuid"


def as_ids(column: pa.Array, name: str) -> pa.Array:
    """Return a typed column's ids as int64 or text."""
    return Originals().column(column, name)


def id_array(values: Iterable[Any]) -> pa.Array:
    """Return Python's ids as int64 or text."""
    return Originals().encode(values)
