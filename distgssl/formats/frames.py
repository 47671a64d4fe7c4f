"""pandas, Polars and Arrow tables as Arrow's, with the values that only Python can hold set aside."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from distgssl.formats.ids import Originals, library

INDEX_HEADING = "__index_level_0__"
PLAIN_OBJECTS = ("string", "integer", "floating", "empty")


@dataclass
class Frame:
    """A table. Columns of mixed or unusual objects are in it as text."""

    table: pa.Table
    originals: dict[int, Originals] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Any, index: bool = False) -> "Frame":
        """Convert a table. With `index`, a pandas index becomes the first column."""
        if "polars" in library(table) and hasattr(table, "collect"):
            table = table.collect()
        if "pandas" not in library(table):
            return cls(pa.table(table))
        from pandas.api.types import infer_dtype

        columns = [
            (INDEX_HEADING if table.index.name is None else table.index.name, table.index.to_flat_index())
        ] * index
        names, arrays, originals = [], [], {}
        for i, (name, column) in enumerate([*columns, *table.items()]):
            originals[i] = Originals(dtype=column.dtype if column.dtype.name == "category" else None)
            values = (
                column.astype(column.dtype.categories.dtype if not column.hasnans else object)
                if originals[i]
                else column
            )
            vectors = len(values) and values.dtype == object and hasattr(values.to_numpy()[0], "__setitem__")
            try:
                if values.dtype == object and not vectors and infer_dtype(values) not in PLAIN_OBJECTS:
                    raise OverflowError
                arrays.append(pa.array(values, from_pandas=True))
            except (pa.ArrowException, OverflowError):
                arrays.append(
                    originals[i].encode([str(v) if hasattr(v, "__setitem__") else v for v in values.tolist()])
                )
            names.append(str(name))
        return cls(pa.table(arrays, names), originals)

    @classmethod
    def of_lists(cls, columns: dict[str, list[Any]]) -> "Frame":
        """Make a table of Python's values."""
        originals = {i: Originals() for i in range(len(columns))}
        return cls(pa.table([originals[i].encode(c) for i, c in enumerate(columns.values())], list(columns)), originals)

    def ids(self, column: int, name: str, into: Originals) -> pa.Array:
        """Return a column of ids or classes as int64 or text, and record the values behind them."""
        own = self.originals.get(column, Originals())
        into.values.update(own.values)
        into.dtype = own.dtype
        return into.column(self.table[column].combine_chunks(), name)


def has_own_index(table: Any) -> bool:
    """Say whether a table is pandas', with an index that does more than count its rows."""
    if "pandas" not in library(table):
        return False
    return table.index.name is not None or not table.index.equals(type(table)(index=range(len(table))).index)
