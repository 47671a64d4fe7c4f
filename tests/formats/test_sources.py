import gzip

import dask.dataframe as dd
import igraph
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import distgssl as dg
from tests import oracles
from tests.conftest import command
from tests.oracles import edge_set


def frame(w):
    rows, columns = w.nonzero()
    return pd.DataFrame({"source": rows, "target": columns, "weight": w[rows, columns]})


def as_parquet(w, folder):
    table = pa.Table.from_pandas(frame(w).iloc[::-1])
    pq.write_table(table[:5], folder / "a.parquet")
    pq.write_table(table[5:], folder / "b.snappy", row_group_size=7)
    (folder / "_SUCCESS").touch()
    return folder


MAKERS = {
    "numpy": lambda w, _: w,
    "coo": lambda w, _: sp.coo_matrix(w),
    "csc": lambda w, _: sp.csc_array(w),
    "pandas": lambda w, _: frame(w),
    "unnamed": lambda w, _: frame(w).set_axis([0, 1, 2], axis=1),
    "polars": lambda w, _: pl.from_pandas(frame(w)).lazy(),
    "arrow": lambda w, _: pa.Table.from_pandas(frame(w)),
    "dask": lambda w, _: dd.from_pandas(frame(w), 3),
    "dask, shuffled": lambda w, _: dd.from_pandas(frame(w), 3).shuffle(frame(w).columns[1]),
    "triples": lambda w, _: list(frame(w).itertuples(index=False)),
    "networkx": lambda w, _: nx.from_numpy_array(w, create_using=nx.DiGraph),
    "igraph": lambda w, _: igraph.Graph.Weighted_Adjacency(w),
    "parquet": as_parquet,
}


@pytest.mark.parametrize("kind", MAKERS)
@settings(max_examples=4)
@given(st.integers(5, 40), st.integers(0, 999))
def test_objects_and_parquet_keep_the_graph_and_its_integer_ids(tmp_path_factory, kind, n, seed):
    w = oracles.lopsided(n, seed, True)
    found = edge_set(dg.ingest(MAKERS[kind](w, tmp_path_factory.mktemp("source"))))[0]
    assert found == {(u, v): w[u, v] for u, v in zip(*w.nonzero())}


def test_graph_objects_keep_isolated_nodes_and_direction():
    graph = nx.Graph([("a", "b"), ("b", 3)])
    graph.add_node("alone")
    stored = dg.ingest(graph)
    assert not stored.directed and edge_set(stored)[1] == {"a", "b", 3, "alone"} and stored.edges == 4
    with pytest.raises(dg.InputError, match="distinct"):
        dg.ingest(nx.DiGraph([(1, "1")]))


def test_typed_columns(tmp_path):
    names = pa.array(["a", "b", "a"]).dictionary_encode()
    pq.write_table(pa.table({"kind": [1, 1, 1], "dst": names, "src": ["b", None, "c"]}), tmp_path / "e.parquet")
    with pytest.raises(dg.InputError, match=r"e\.parquet, row 2: an id is missing"):
        dg.ingest(tmp_path / "e.parquet")
    with pytest.warns(dg.DistgsslWarning):
        assert edge_set(dg.ingest(tmp_path / "e.parquet", skip_bad_rows=True))[0] == {("b", "a"): 1, ("c", "a"): 1}
    assert list(dg.ingest([(-(2**63), 2**63 - 1), (-5, 2**40)]).node_ids()) == [-(2**63), -5, 2**40, 2**63 - 1]
    assert set(dg.ingest(pd.DataFrame(np.array([[2**64 - 1, 1]], np.uint64))).node_ids()) == {str(2**64 - 1), 1}
    (tmp_path / "e.parquet").write_bytes((tmp_path / "e.parquet").read_bytes()[:-9])
    with pytest.raises(dg.InputError, match="cut short"):
        dg.ingest(tmp_path / "e.parquet")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.ones((3, 2)), "square"),
        (-np.eye(2), "row 0, column 0.*negative"),
        (np.eye(2) * 1j, "real"),
        (object(), "cannot read a graph"),
    ],
)
def test_bad_objects(bad, message):
    with pytest.raises(dg.InputError, match=message):
        dg.ingest(bad)


@settings(max_examples=12)
@given(st.integers(2, 30), st.integers(0, 999), st.booleans(), st.booleans(), st.booleans())
def test_matrix_market(tmp_path, n, seed, weighted, symmetric, dense):
    w = oracles.lopsided(n, seed, weighted, 1)
    w = np.maximum(w, w.T) if symmetric else w
    scipy.io.mmwrite(
        tmp_path / "m.mtx",
        w if dense else sp.coo_array(w),
        field="real" if weighted or dense else "pattern",
        symmetry="symmetric" if symmetric else "general",
    )
    graph = dg.ingest(tmp_path / "m.mtx")
    assert graph.to_scipy().toarray() == pytest.approx(w) and list(graph.node_ids()) == [str(i + 1) for i in range(n)]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("3 3 2\n1 2\n", "declares 2 entries, but it holds 1"),
        ("3 3 1\n1 4\n", "line 3: .*from 1 to 3"),
        (f"{10**15} {10**15} 1\n1 2\n", "limit"),
        (f"3 3 {10**15}\n1 2\n", "more than the file can hold"),
    ],
)
def test_matrix_market_headers_are_held_to_account(write, body, message):
    with pytest.raises(dg.InputError, match=message):
        dg.ingest(write("m.mtx", "%%MatrixMarket matrix coordinate pattern general\n" + body))


def test_common_crawl(write, tmp_path):
    write("v/0.txt.gz", gzip.compress(b"0\tcom.a\t3\n1\tcom.a.www\t1\n"))
    write("v/1.txt.gz", gzip.compress(b"2\torg.alone\t1\n3\torg.b\t1\n"))
    links, labels = write("e.txt", "0\t1\n3\t1\n3\t0\n"), {"a.com": "x", "b.org": "y"}
    graph = dg.ingest(links, tmp_path / "s.zarr", vertices=tmp_path / "v")
    assert list(graph.node_ids()) == ["com.a", "com.a.www", "org.alone", "org.b"]
    with pytest.raises(dg.InputError, match="reverse_hosts=True"):
        dg.classify(graph, labels)
    for result in (
        dg.classify(graph, labels, reverse_hosts=True),
        dg.classify(links, labels, vertices=tmp_path / "v", reverse_hosts=True),
    ):
        assert result.to_pandas()["node"].tolist() == ["a.com", "www.a.com", "alone.org", "b.org"]


def test_web_data_commons_and_graphalytics(write):
    assert list(dg.ingest(write("e", "1 2\n"), vertices=write("v", ",name\n1,a\n2,b\n")).node_ids()) == ["a", "b"]
    graph = dg.ingest(write("arcs", "5000000000\t7\n"), vertices=write("index", "b.com\t7\na.com\t5000000000\n"))
    assert edge_set(graph)[0] == {("a.com", "b.com"): 1}
    graph = dg.ingest(write("g.e", f"{2**64 - 1} 2 0.5\n"), vertices=write("g.v", f"2\n9\n{2**64 - 1}\n"))
    assert edge_set(graph) == ({(str(2**64 - 1), "2"): 0.5}, {"2", "9", str(2**64 - 1)})


@pytest.mark.parametrize(
    ("vertices", "message"),
    [
        ("0\ta\n", "id 1 has edges but"),
        ("0\ta\n1\ta\n", "one name to several ids.*'a'"),
        ("0\ta\n1\tb\n1\tc\n", "id 1 both"),
    ],
)
def test_inconsistent_vertices(write, vertices, message):
    with pytest.raises(dg.InputError, match=message):
        dg.ingest(write("e", "0\t1\n"), vertices=write("v", vertices))


def test_standard_input():
    done = command("pagerank", "-", input="a b\nb a\n")
    assert (done.returncode, done.stdout) == (0, "node\tscore\na\t0.5\nb\t0.5\n")
    assert "standard input, line 2" in command("info", "-", input="a b\nc\n").stderr


def independent_counts(path, undirected=False):
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    rows = [line.split() for line in text.splitlines() if line.strip() and not line.startswith(("# ", "% "))]
    pairs = {(row[0], other) for row in rows for other in (row[1:] if "input" in path.name else row[1:2])}
    pairs |= {(v, u) for u, v in pairs if undirected}
    return len({row[0] for row in rows} | {v for _, v in pairs}), len(pairs)


@pytest.mark.slow
def test_every_public_edge_list(data):
    patterns = [
        "**/edges.tsv*",
        "formats/gap/*el",
        "formats/snap/*",
        "formats/konect/*/out.*",
        "formats/konect/*.konect",
        "graphalytics/*/*input",
        "graphalytics/*/*.e",
    ]
    paths = [path for pattern in patterns for path in data.glob(pattern) if "cnr" not in str(path)]
    assert len(paths) > 20
    for path in paths:
        graph = dg.ingest(path)
        assert (graph.nodes, graph.edges) == independent_counts(path, "arenas" in path.name), path


def test_every_public_matrix(data):
    for path in data.glob("formats/*/*.mtx"):
        matrix = sp.csr_array(scipy.io.mmread(path))
        if matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind == "c" or (matrix.data < 0).any():
            with pytest.raises(dg.InputError, match=r"square|complex|negative"):
                dg.ingest(path)
        else:
            graph = dg.ingest(path)
            assert (graph.nodes, graph.edges) == (matrix.shape[0], matrix.count_nonzero()), path
