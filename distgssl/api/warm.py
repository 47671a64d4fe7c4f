"""Reading an earlier result, to start from."""

from functools import partial
from typing import Any

import pyarrow as pa

from distgssl.api.graph import Graph
from distgssl.api.result import Result
from distgssl.api.run import Run
from distgssl.api.tables import Piece
from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.monitor import warn
from distgssl.formats import arrow
from distgssl.formats.delimited import TextRange
from distgssl.formats.files import find_files
from distgssl.formats.head import read_head
from distgssl.formats.ids import as_ids
from distgssl.formats.layout import layouts
from distgssl.formats.options import Dialect
from distgssl.formats.source import Rejects
from distgssl.formats.streams import reading, suffix
from distgssl.runtime.warm import WarmStart, match

RAW = "stored_node"
"""The heading of ids that are spelt as the store spells them."""


def _row_group(file: Location, group: int, names: list[str], graph: Graph) -> pa.Table:
    import pyarrow.parquet as pq

    with reading(file.__str__), file.open() as stream:
        parquet = pq.ParquetFile(stream)
        ids = RAW if RAW in parquet.schema_arrow.names else "node"
        table = parquet.read_row_group(group, [ids, *names], use_threads=False)
    nodes = as_ids(table[ids].combine_chunks(), str(file))
    return table.set_column(0, "node", nodes if ids == RAW else graph.as_stored(nodes))


def _text_range(text: TextRange, names: list[str], graph: Graph) -> pa.Table:
    tables = [pa.table([arrow.from_list([]), *(pa.nulls(0, pa.float64()) for _ in names)], ["node", *names])]
    for rows in text.rows(1 << 22, Rejects()):
        codes, distinct = rows.encode(1, Rejects())
        values = [arrow.from_numpy(rows.numbers(j + 1, None)) for j in range(len(names))]
        tables.append(pa.table([graph.as_stored(arrow.take(distinct, codes[0])), *values], ["node", *names]))
    return pa.concat_tables(tables)


def _file_pieces(files: list[Location], wanted: list[str], graph: Graph) -> tuple[list[Piece], list[str]]:
    pieces: list[Piece] = []
    names: list[str] = []
    for file in files:
        if suffix(file) == ".parquet":
            import pyarrow.parquet as pq

            with reading(file.__str__), file.open() as stream:
                parquet = pq.ParquetFile(stream)
            headings = parquet.schema_arrow.names
        else:
            layout = layouts(read_head(file, "utf-8"), Dialect(), {"node": "node"})[0]
            headings = layout.names
        names = names or [name for name in wanted if name in headings]
        if not {"node", RAW} & set(headings) or not set(names) <= set(headings):
            raise InputError(f"{file}: a warm start needs an earlier result, with its node and score columns")
        if suffix(file) == ".parquet":
            pieces += [partial(_row_group, file, group, names, graph) for group in range(parquet.num_row_groups)]
        else:
            text = TextRange.of(file, layout, [headings.index(name) for name in ("node", *names)])
            pieces += [partial(_text_range, part, names, graph) for part in text.split(1 << 24)]
    return pieces, names


def match_earlier(run: Run, graph: Graph, earlier: Any, wanted: list[str]) -> WarmStart:
    """Match the wanted columns of an earlier result, or of its file, to the graph's nodes."""
    tasks = run.engine.tasks()
    folder = run.stack.enter_context(run.engine.workspace(graph.snapshot.location)).location
    pieces: list[Piece] = []
    names: list[str] = []
    if not isinstance(earlier, Result):
        files = find_files(earlier, run.locate, folder / "input")
        run.ledger.reads([*files, run.locate(earlier)], "the warm start", replaced_by=("output",))
        pieces, names = _file_pieces(files, wanted, graph)
    elif earlier.state:
        pieces, names = earlier.pieces(earlier.state), [name for name in wanted if name in earlier.state.columns]
    if not names:
        raise InputError("the warm start has no scores for this job; make it with --scores, or with pagerank")
    return match(pieces, names, graph.snapshot, folder, tasks)


def read_start(run: Run, graph: Graph, earlier: Any, wanted: dict[str, str]) -> WarmStart | None:
    """Prepare a warm start. `wanted` gives the name that the solver knows each heading by."""
    if earlier is None or run.options.get("dry_run"):
        return None
    warm = earlier if isinstance(earlier, WarmStart) else match_earlier(run, graph, earlier, list(wanted))
    run.summary.append(f"started from an earlier result for {warm.matched:,} nodes")
    if 2 * warm.matched < graph.nodes:
        warn(f"the warm start names only {warm.matched:,} of the graph's {graph.nodes:,} nodes")
    return warm.serving(wanted)
