"""Dask tables of edges. Where each partition can be computed on its own, the task that reads it does that."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats.files import expand
from distgssl.formats.head import SAMPLE_ROWS
from distgssl.formats.ids import library
from distgssl.formats.options import ReadOptions
from distgssl.formats.source import Batch, Rejects, Source
from distgssl.formats.tables import EdgeRows, TableSlice, choose_columns, parquet_source


@dataclass(frozen=True)
class LazyPartition:
    """The tasks that make one partition."""

    tasks: dict[Any, Any]
    key: Any
    name: str

    def compute(self) -> pa.Table:
        """Run them in this thread."""
        import dask

        frame = dask.get(self.tasks, self.key).rename(columns=str)
        try:
            return pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
        except (pa.ArrowException, ValueError) as error:
            raise InputError(f"{self.name}: each column needs one name and one type ({error})") from None

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # the tasks may hold the user's own functions

        return _restore, (cloudpickle.dumps(vars(self)),)


def _restore(fields: bytes) -> LazyPartition:
    import cloudpickle

    return LazyPartition(**cloudpickle.loads(fields))


@dataclass(frozen=True)
class LazyRows:
    """The wanted columns of such a partition."""

    partition: LazyPartition
    columns: list[int]
    rows: EdgeRows

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the edges."""
        table = self.partition.compute().select(self.columns)
        return TableSlice(table, self.rows, 0, self.partition.name).batches(size, rejects)


def _independent_partitions(table: Any) -> list[LazyPartition]:
    """Return the partitions, or none if they share a task, as after a shuffle, or are held by a cluster."""
    from dask.optimization import cull

    table, partitions, used = table.optimize(), [], set[Any]()
    graph = dict(table.__dask_graph__())
    for number, key in enumerate(table.__dask_keys__()):
        tasks = cull(graph, [key])[0]
        if not used.isdisjoint(tasks) or any("distributed" in library(task) for task in tasks.values()):
            return []
        used.update(tasks)
        partitions.append(LazyPartition(tasks, key, f"the table's partition {number}"))
    return partitions


def dask_source(table: Any, options: ReadOptions, spool: Location) -> Source:
    """Read a table lazily, or else have its own scheduler write it under `spool`."""
    if partitions := _independent_partitions(table):
        head = next(filter(len, (each.compute() for each in partitions)), None)
        if head is None:
            raise InputError("the table: no edges found")
        columns, rows, source = choose_columns("the table", head.slice(0, SAMPLE_ROWS), options)
        source.pieces += [LazyRows(each, columns, rows) for each in partitions]
        return source
    folder = spool / "table"
    table.rename(columns=str).to_parquet(folder.url, write_index=False, storage_options=folder.options)
    return parquet_source(expand(folder), options)
