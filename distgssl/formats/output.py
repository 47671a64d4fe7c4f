"""Tables as TSV, CSV or Parquet."""

import contextlib
import re
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from isal import igzip

from distgssl.base import disk
from distgssl.base.display import standard_output
from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats import arrow
from distgssl.formats.delimited import FLOAT
from distgssl.formats.streams import compression, suffix

KINDS = {".tsv": "tsv", ".txt": "tsv", ".csv": "csv", ".parquet": "parquet"}
PART = r"part-\d{6}-[0-9a-f]{8}\.parquet"


def output_kind(target: Location | None, parts: bool | None) -> str:
    """Name the format that a target's ending asks for. Standard output (None) and pipes get TSV."""
    stream = target is None or target.is_stream
    kind = KINDS.get(suffix(target), "tsv" if stream else None) if target else "tsv"
    if kind is None or (target and compression(target) not in ((None,) if kind == "parquet" else (None, ".gz"))):
        raise InputError(f"{target}: the name must end in .tsv, .csv, .parquet, .tsv.gz or .csv.gz")
    if parts and (stream or kind != "parquet"):
        raise InputError("--parts needs an output that ends in .parquet")
    if target and (parts or target.is_local) and not stream and target.is_folder():
        ours = all(re.fullmatch(f"{PART}|_SUCCESS", name) or disk.is_temporary(name) for name in target.children())
        if kind != "parquet" or parts is False or not ours:
            raise InputError(f"{target} is a folder, and not one of an earlier result's parts; choose another name")
    return kind


def _is_plain(text: pa.Array, kind: str) -> bool:
    """Say, far faster than the patterns below, that no value can need quotes or a mark."""
    data, offsets = arrow.spans(text)
    whole = data.tobytes()
    if any(mark in whole for mark in b'"\r\n\t' + b",;" * (kind == "csv")):
        return False
    ends = data.take(np.append(offsets[:-1], offsets[1:] - 1), mode="clip").tobytes() if whole else b""
    return ends[: len(text)].isalnum() and b" " not in ends and b"\xa0" not in ends


def _as_text(column: pa.Array) -> pa.Array:
    return pc.fill_null(arrow.as_text(column), arrow.literal("")) if column.null_count else arrow.as_text(column)


def _field(column: pa.Array, kind: str) -> tuple[pa.Array, int]:
    """Quote and mark the text that needs it. Returns the column, and how many values were marked for spreadsheets."""
    if pa.types.is_dictionary(column.type):
        values, marked = _field(column.dictionary, kind)
        return pa.DictionaryArray.from_arrays(column.indices, values, safe=False), marked
    if pa.types.is_primitive(column.type) or _is_plain(text := _as_text(column), kind):
        return column, 0
    marked = 0
    if kind == "csv":
        formula = pc.match_substring_regex(text, r"^\s*[-=+@]|^[\t\r]")
        if formula.true_count:
            formula = pc.and_not(formula, pc.match_substring_regex(text, FLOAT))
            text, marked = pc.if_else(formula, arrow.join("'", text), text), formula.true_count
    # Quotes also keep a name's outer spaces, and a leading comment mark, when the file is read back.
    special = r'["\r\n' + (r",;\t]" if kind == "csv" else r"\t]") + r"|^[ \x{a0}]|[ \x{a0}]$|^(##|%%|[#%] )"
    needs = pc.match_substring_regex(text, special)
    if needs.true_count:
        text = pc.if_else(needs, arrow.join('"', pc.replace_substring(text, '"', '""'), '"'), text)
    return text, marked


def encode_rows(table: pa.Table, kind: str, header: bool, zipped: bool = False) -> tuple[bytes, int]:
    """Write rows as TSV or CSV. Returns them, and how many values were marked to stay text in spreadsheets."""
    separator = "," if kind == "csv" else "\t"
    fields, marks = zip(*(_field(column.combine_chunks(), kind) for column in table.columns))
    try:
        options = pyarrow.csv.WriteOptions(
            include_header=False, batch_size=1 << 13, delimiter=separator, quoting_style="none"
        )
        pyarrow.csv.write_csv(pa.table(list(fields), table.column_names), sink := pa.BufferOutputStream(), options)
        data = sink.getvalue().to_pybytes()
    except pa.ArrowInvalid:  # it cannot quote only the values that need it
        data = arrow.spans(arrow.join(arrow.join(*map(_as_text, fields), separator=separator), "\n"))[0].tobytes()
    if header:
        names = _field(arrow.from_list(table.column_names), kind)[0].to_pylist()
        data = (separator.join(names) + "\n").encode() + data
    return igzip.compress(data, 1, mtime=0) if zipped else data, sum(marks)


def open_output(target: Location | None) -> contextlib.AbstractContextManager[IO[bytes]]:
    """Open standard output, a pipe, or a file that appears only when it is whole."""
    return standard_output() if target is None else target.replacing()


def plain_table(table: pa.Table) -> pa.Table:
    """Decode dictionary columns, so that readers see ordinary values."""
    return pa.table({name: pc.dictionary_decode(table[name]) for name in table.column_names})


def _encodings(schema: pa.Schema) -> dict[str, Any]:
    """Choose how Parquet holds each column. Scores do not compress, and nobody filters on one class's."""
    packed = [field.name for field in schema if not pa.types.is_floating(field.type)]
    return {
        "compression": {name: "snappy" if name in packed else "none" for name in schema.names},
        "use_dictionary": [name for name in schema.names if name in ("label", "cluster", "old", "new")],
        "write_statistics": [*packed, "confidence", "score"],
        "write_page_checksum": True,
        "store_schema": False,  # so that readers see ordinary values where we have a dictionary
    }


def write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    """Write each table as a row group."""
    import pyarrow.parquet as pq

    with contextlib.ExitStack() as stack:
        writer = None
        for table in tables:
            writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema, **_encodings(table.schema)))
            writer.write_table(table)
