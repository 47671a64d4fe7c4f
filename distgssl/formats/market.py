"""Matrix Market files."""

import io
from dataclasses import replace

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats.delimited import TextRange
from distgssl.formats.edgelist import EdgeText
from distgssl.formats.head import read_head
from distgssl.formats.matrices import MAX_DENSE, matrix_source
from distgssl.formats.options import ReadOptions
from distgssl.formats.source import Source, declare_nodes
from distgssl.formats.streams import compression, open_text, reading


def market_source(file: Location, options: ReadOptions) -> Source:
    """Read a square real, integer or pattern matrix. Ids are the file's numbers, from 1."""
    name, lines = str(file), read_head(file, options.encoding).lines
    banner = lines[0].text.lower().lstrip("%").split() if lines else []
    size = next((line for line in lines if not line.text.lstrip().startswith("%")), None)
    if len(banner) != 5 or banner[:2] != ["matrixmarket", "matrix"] or banner[2] not in ("coordinate", "array"):
        raise InputError(f"{name}, line 1: expected a banner like %%MatrixMarket matrix coordinate real general")
    storage, values, symmetry = banner[2:]
    if values not in ("real", "double", "integer", "pattern"):
        raise InputError(f"{name}, line 1: its values are {values}, and weights must be real")
    if symmetry not in ("general", "symmetric"):
        raise InputError(f"{name}, line 1: a {symmetry} matrix has negative or complex entries, which no graph has")
    numbers = size.text.split() if size else []
    expected = 3 if storage == "coordinate" else 2
    if not size or len(numbers) != expected or not all(n.isascii() and n.isdecimal() and len(n) < 30 for n in numbers):
        raise InputError(f"{name}, line {(size or lines[-1]).number}: expected a size line of {expected} numbers")
    rows, columns, entries = int(numbers[0]), int(numbers[1]), int(numbers[-1])
    if rows != columns and not options.bipartite:
        raise InputError(
            f"{name}, line {size.number}: the matrix is {rows} by {columns}, and a graph's is square; if its rows and "
            "columns are different kinds of node, pass --bipartite"
        )
    if storage == "array":
        return _dense_source(file, max(rows, columns), options)
    columns_read = (0, 1) if values == "pattern" or options.weights == "none" else (0, 1, 2)
    count = 2 if values == "pattern" else 3
    text = TextRange(file, options.dialect, " ", count, columns_read, b"", True, size.end, None, size.number + 1)
    # Text shrinks at most about a thousandfold.
    if entries > file.size() * (1000 if compression(file) else 1):
        raise InputError(f"{name}, line {size.number}: declares {entries:,} entries, more than the file can hold")
    source = Source(name, [declare_nodes(name, 1, rows, entries)], len(columns_read) == 3, symmetry == "general")
    source.pieces += [replace(declare_nodes(name, 1, columns, entries), targets=True)] if options.bipartite else []
    source.pieces += [EdgeText(part, source.weighted, largest=(rows, columns)) for part in text.split()]
    source.promised = entries
    source.notes.append(f"read as Matrix Market: {values}, {symmetry}")
    return source


def _dense_source(file: Location, rows: int, options: ReadOptions) -> Source:
    from scipy.io import mmread

    if rows > MAX_DENSE:
        raise InputError(f"{file}: a dense matrix may have {MAX_DENSE} rows; save it in coordinate format")
    try:
        with reading(lambda: str(file)), open_text(file, options.encoding) as stream:
            matrix = mmread(io.BytesIO(stream.read(64 * rows * rows + (1 << 20)).replace(b"\0", b"?") + b"\n"))
    except (ValueError, OverflowError) as error:
        raise InputError(f"{file}: {error}") from None
    source = matrix_source(matrix, options, str(file), first=1)
    source.integers = False
    return source
