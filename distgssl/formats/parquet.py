"""Parquet files, with the columns that Hive-style folders such as ``label=spam`` stand for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats.head import SAMPLE_ROWS
from distgssl.formats.headings import is_known
from distgssl.formats.streams import reading


@dataclass(frozen=True)
class ParquetFile:
    """One file of a set."""

    file: Location
    constants: dict[str, pa.Scalar]
    """The values of the columns that its folders name."""
    names: list[str]
    group_rows: list[int]

    def tables(
        self, rows: int, columns: list[str] | None = None, groups: list[int] | None = None
    ) -> Iterator[pa.Table]:
        """Yield some columns of some row groups, at most `rows` rows at a time."""
        import pyarrow.parquet as pq

        columns = self.names if columns is None else columns
        if missing := [name for name in columns if name not in self.names]:
            raise InputError(f"{self.file}: it lacks the column {missing[0]!r} that the first file has")
        stored = [name for name in dict.fromkeys(columns) if name not in self.constants] or self.names[:1]
        with reading(self.file.__str__), self.file.open() as stream:
            parquet = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
            for batch in parquet.iter_batches(rows, groups, stored, use_threads=False):
                arrays = [
                    pa.repeat(self.constants[n], len(batch)) if n in self.constants else batch[n] for n in columns
                ]
                yield pa.Table.from_arrays(arrays, columns)


def partition_columns(files: list[Location]) -> list[dict[str, pa.Scalar]]:
    """Return what each file's folders say, leaving out a key that all share unless its name is a known one."""
    folders = [[part for part in str(file).split("/")[:-1] if part.find("=") > 0] for file in files]
    keys = list(dict.fromkeys(part.partition("=")[0] for parts in folders for part in parts))
    if not keys:
        return [{} for _ in files]
    import pyarrow.dataset as ds

    hive = ds.partitioning(pa.schema([(key, pa.string()) for key in keys]), flavor="hive")
    parsed = [ds.get_partition_keys(hive.parse("/".join(parts) + "/")) for parts in folders]
    columns: dict[str, Any] = {key: pa.array([each.get(key) for each in parsed], pa.string()) for key in keys}
    for key, text in columns.items():
        if all(
            value is None or (value.lstrip("-").isdecimal() and str(int(value)) == value and len(value) < 19)
            for value in text.to_pylist()
        ):
            columns[key] = text.cast(pa.int64())
    kept = [key for key in keys if len(columns[key].unique()) > 1 or is_known(key)]
    return [{key: columns[key][i] for key in kept} for i in range(len(files))]


def open_parquet(files: list[Location]) -> list[ParquetFile]:
    """Read the files' footers."""
    import pyarrow.parquet as pq

    opened = []
    for file, constants in zip(files, partition_columns(files)):
        with reading(file.__str__), file.open() as stream:
            parquet = pq.ParquetFile(stream)
        own = parquet.schema_arrow.names
        constants = {key: value for key, value in constants.items() if key not in own}
        groups = [parquet.metadata.row_group(i).num_rows for i in range(parquet.num_row_groups)]
        opened.append(ParquetFile(file, constants, [*own, *constants], groups))
    return opened


def first_rows(files: list[ParquetFile]) -> pa.Table:
    """Return the head of a set. Where folders hold columns, it is taken from several files."""
    filled = [file for file in files if sum(file.group_rows)]
    if not filled:
        return pa.table([pa.nulls(0)] * len(files[0].names), files[0].names)
    chosen = filled[: 10 if filled[0].constants else 1]
    tables = [next(file.tables(SAMPLE_ROWS // len(chosen), filled[0].names)) for file in chosen]
    return pa.concat_tables([table for table in tables if table.schema == tables[0].schema])
