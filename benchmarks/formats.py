"""Ingest of one graph in every format, at two sizes, and against DuckDB."""

import shutil

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import scipy_versions
from harness import COMMAND, arguments, crawl, hardware, header, measured, row, scratch, timed

import distgssl as dg

PLAIN = "TSV"


def text(path, columns, head=b"", delimiter="\t", quoting="none", compression=None):
    with pa.output_stream(path, compression=compression) as file:
        file.write(head)
        pyarrow.csv.write_csv(
            pa.table(columns, list(map(str, range(len(columns))))),
            file,
            pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style=quoting),
        )
    return path


def writers(folder, u, v):
    """Each format's name, kind of ids, and a function that writes it and returns its path and any flags."""
    n, weights = int(max(u.max(), v.max())) + 1, np.round(np.random.default_rng(0).uniform(0.1, 9, len(u)), 3)

    def urls(ids):
        return pc.binary_join_element_wise(
            "https://www.example.org/pages/", pa.array(ids).cast(pa.string()), ".html", ""
        )

    def parquet(*columns):
        pq.write_table(pa.table(columns, ["source", "target"]), folder / "e.parquet", row_group_size=1 << 20)
        return [folder / "e.parquet"]

    def adjacency():
        lists = pa.LargeListArray.from_arrays(np.searchsorted(u, np.arange(n + 1)), pa.array(v).cast(pa.string()))
        return [text(folder / "e.txt", [np.arange(n), pc.binary_join(lists, " ")]), "--format", "adjacency"]

    market = f"%%MatrixMarket matrix coordinate pattern general\n{n} {n} {len(u)}\n".encode()
    return [
        (PLAIN, "integer", lambda: [text(folder / "e.tsv", [u, v])]),
        ("TSV, gzip", "integer", lambda: [text(folder / "e.tsv.gz", [u, v], compression="gzip")]),
        ("TSV, zstd", "integer", lambda: [text(folder / "e.tsv.zst", [u, v], compression="zstd")]),
        ("SNAP", "integer", lambda: [text(folder / "e.txt", [u, v], b"# Directed graph\n# FromNodeId\tToNodeId\n")]),
        ("KONECT, weights", "integer", lambda: [text(folder / "out.e", [u, v, weights], b"% asym posweighted\n", " ")]),
        ("Matrix Market", "integer", lambda: [text(folder / "e.mtx", [u + 1, v + 1], market, " ")]),
        ("Adjacency lists", "integer", adjacency),
        (
            "Quoted CSV export",
            "integer",
            lambda: [
                text(folder / "e.csv", [pa.repeat("Link", len(u)), u, v], b"Type,Source,Target\n", ",", "all_valid")
            ],
        ),
        ("Parquet", "integer", lambda: parquet(u, v)),
        (
            "Common Crawl",
            "integer",
            lambda: [
                text(folder / "e.tsv", [u, v]),
                "--vertices",
                text(folder / "v.tsv", [np.arange(n), urls(np.arange(n))]),
            ],
        ),
        (PLAIN, "64-bit", lambda: [text(folder / "e.tsv", [u * 99_999_999_977, v * 99_999_999_977])]),
        (PLAIN, "URL", lambda: [text(folder / "e.tsv", [urls(u), urls(v)])]),
        ("Parquet", "URL", lambda: parquet(urls(u), urls(v))),
    ]


def duckdb_ingest(path, kind, folder):
    """Number the nodes in order, and write the distinct edges sorted in both orientations."""
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        db.execute(
            "CREATE TABLE e AS FROM read_csv(?, delim = '\t', header = false, auto_detect = false, columns = "
            f"{{'u': '{kind}', 'v': '{kind}'}})",
            [str(path)],
        )
        db.execute(
            "CREATE TABLE n AS SELECT name, (row_number() OVER (ORDER BY name) - 1)::UINTEGER AS id FROM "
            "(SELECT u AS name FROM e UNION SELECT v FROM e)"
        )
        db.execute(
            "CREATE TABLE d AS SELECT DISTINCT a.id AS u, b.id AS v FROM e JOIN n a ON u = a.name JOIN n b "
            "ON v = b.name"
        )
        for name, query in {"n": "FROM n", "out": "FROM d ORDER BY u, v", "in": "FROM d ORDER BY v, u"}.items():
            db.sql(query).write_parquet(str(folder / f"{name}.parquet"))


def main():
    args = arguments(__doc__, data="optional", nodes=1_000_000)
    print(hardware())
    with scratch(args.scratch) as root:
        folder, results, plain, peers = root / "formats", {}, {}, []
        for nodes in (args.nodes // 10, args.nodes):
            edges = scipy_versions.read_table(
                crawl(root, f"formats-{nodes}", nodes) / "edges", {"u": pa.int64(), "v": pa.int64()}
            )
            for name, ids, write in writers(folder, edges["u"].to_numpy(), edges["v"].to_numpy()):
                folder.mkdir()
                path, *flags = write()
                options = {flags[0][2:]: flags[1]} if flags else {}
                seconds = timed(lambda: dg.ingest(path, folder / "s.zarr", overwrite=True, **options), 2)[0]
                peak = measured([*COMMAND, "ingest", path, *flags, "-o", folder / "t.zarr", "-q"])[1]
                results.setdefault((name, ids), []).append((len(edges) / seconds, seconds, peak))
                if name == PLAIN and nodes == args.nodes:
                    plain[ids] = seconds
                    peers.append(
                        (
                            ids,
                            len(edges),
                            seconds,
                            timed(lambda: duckdb_ingest(path, "VARCHAR" if ids == "URL" else "BIGINT", folder))[0],
                        )
                    )
                shutil.rmtree(folder)
        header(
            "Format", "Ids", "M edges a second", "Time against TSV", "Time at 10x the size", "Peak, GB: small, large"
        )
        for (name, ids), (small, large) in results.items():
            row(
                name,
                ids,
                large[0] / 1e6,
                f"{large[1] / plain[ids]:.2f}x",
                f"{large[1] / small[1]:.1f}x",
                f"{small[2] / 1e9:.2f}, {large[2] / 1e9:.2f}",
            )
        if args.data:
            packed, listed = args.data / "cnr-2000/cnr-2000.graph", root / "cnr.tsv"
            listed.write_bytes(pa.input_stream(args.data / "cnr-2000/edges.tsv.gz").read())
            (seconds, graph), (baseline, _) = (
                timed(lambda: dg.ingest(path, root / "cnr.zarr", overwrite=True), 3) for path in (packed, listed)
            )
            row("WebGraph (cnr-2000)", "integer", graph.edges / seconds / 1e6, f"{seconds / baseline:.2f}x", "", "")
        header("Ids", "Edges", "distgssl, s", "DuckDB, s", "Ratio")
        for ids, count, ours, theirs in peers:
            row(ids, count, ours, theirs, f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
