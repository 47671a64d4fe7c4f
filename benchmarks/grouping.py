"""Rolling page links up into hosts, against DuckDB; and explaining eight hosts, against classifying all."""

import duckdb
import numpy as np
import pandas as pd
from harness import arguments, crawl, header, row, scratch, timed

import distgssl as dg

ROLL_UP = """
copy (
    with links as (select distinct source, target from read_csv('{0}', delim='\t', header=true) where rel is null),
    hosts as (select lower(split_part(source, '/', 3)) as a, lower(split_part(target, '/', 3)) as b from links)
    select a, b, count(*) as weight from hosts where a <> b group by all
) to '{1}'
"""
"""These URLs have no ports or credentials, so DuckDB need only split them."""
PAGES = """
copy (
    select 'https://www.site' || (i // 400) || '.example/page/' || (hash(i) % 30) as source,
        'https://www.site' || if(hash(i + 1) % 3 = 0, hash(i // 8) % {0}, i // 400)
            || '.example/page/' || (hash(-i) % 30) as target,
        if(hash(3 * i) % 10 = 0, 'nofollow', null) as rel
    from range({1}) as links(i)
) to '{2}' (delimiter '\t')
"""


def main():
    args = arguments(__doc__, sizes="2000000,20000000", nodes=2_000_000)
    with scratch(args.scratch) as folder:
        header("Page links", "distgssl, s", "DuckDB, s", "Ratio", "Equal")
        for links in map(int, args.sizes.split(",")):
            duckdb.sql(PAGES.format(links // 400, links, file := folder / "pages.tsv"))
            options = {"group": "host", "where": "rel!=nofollow", "overwrite": True}
            ours, graph = timed(lambda: dg.ingest(file, folder / "hosts.zarr", **options), 2)
            theirs = timed(lambda: duckdb.sql(ROLL_UP.format(file, folder / "hosts.parquet")), 2)[0]
            table, ids, w = pd.read_parquet(folder / "hosts.parquet"), graph.node_ids(), graph.to_scipy()
            same = w.nnz == len(table) and np.array_equal(
                w[ids.get_indexer(table.a), ids.get_indexer(table.b)], table.weight
            )
            row(links, ours, theirs, f"{theirs / ours:.2f}x", str(same))
            file.unlink()
        files = crawl(folder, "crawl", args.nodes)
        graph, nodes = dg.ingest(files / "edges"), list(range(0, args.nodes, args.nodes // 8))
        header("Method", "`classify`, s", "`explain`, s")
        for method in ("auto", "flow"):
            jobs = dg.classify, lambda *inputs, **options: dg.explain(*inputs, nodes, **options)
            row(method, *(timed(lambda: job(graph, files / "labels.tsv", method=method), 2)[0] for job in jobs))


if __name__ == "__main__":
    main()
