"""One reading or a question. Every question's own options must then give the right graph."""

import ast
import bz2
import csv
import io
import lzma
import os
import re
import tarfile
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import distgssl as dg
from distgssl.formats import delimited
from tests.formats.test_text import NAMES, edges, tiny_ranges, unweighted, zstd  # noqa: F401
from tests.oracles import edge_set, labels_of

# ruff: noqa: F811

CYCLE = unweighted("pq", "qr", "rp")
PATH = [(str(i), str(i + 1)) for i in range(1, 8)]


def offers(error):
    """Return the keywords of each reading that a question offers."""
    lines = re.findall(r"^  (\w+=.*)$", str(error), re.MULTILINE)
    pairs = [re.findall(r"(\w+)=('[^']*'|\"[^\"]*\"|\S+)", line) for line in lines]
    return [{name: ast.literal_eval(value) for name, value in each} for each in pairs]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("e.csv", "Kind,Source,Destination,Target\nx,p,q,_top\nx,q,r,_blank\nx,r,p,_top\n", CYCLE),
        ("e.csv", "Source,Destination,Source Label,Target Label\np,q,P,Q\nq,r,Q,R\nr,p,R,P\n", CYCLE),
        ("e.csv", "0,1\np,q\nq,r\nr,p\n", CYCLE),
        ("e.csv", ",0,1\n0,5,6\n1,6,7\n", unweighted("56", "67")),
        ("e.csv", "Unnamed: 0,who,whom\n4,5,6\n9,6,7\n", unweighted("56", "67")),
        ("e.txt", '"x" "y"\n"1" "p" "q"\n"2" "q" "r"\n"3" "r" "p"\n', CYCLE),
        ("e.txt", "5   6\n5\t7\n6\t7\n", unweighted("56", "57", "67")),
        ("e.txt", "p q\nq\tr\nr\tp\nr\tp\nr\tp\n", CYCLE),
        ("e.txt", "% asym positive\n% 2 3 3\n1,2,4\n2,3,5\n", {("1", "2"): 4, ("2", "3"): 5}),
        ("e.tsv", "p\tq\t\t\nq\tr\tnote\t7\nr\tp\t\t\n", CYCLE),
        ("e.txt", "3\n1 2\n2 3\n", unweighted("12", "23")),
        ("e.txt", "p q {}\nq r {}\nr p {}\n", CYCLE),
        ("e.csv", "Ann Lee,Bo Wu\nBo Wu,Cy Ng\n", unweighted(["Ann Lee", "Bo Wu"], ["Bo Wu", "Cy Ng"])),
        ("e.csv", "page,link\nhttp://a/,http://b/\n", unweighted(["http://a/", "http://b/"])),
        ("e.csv", "from;to;weight\np;q;1.300,25\nq;r;2\n", {("p", "q"): 1300.25, ("q", "r"): 2}),
        ("e.csv", "source,target,year\np,q,2020\nq,r,2021\nr,p,2020\n", CYCLE),
        ("e.adjlist", "#\n1 2 3\n2 3 1\n", unweighted("12", "13", "23", "21")),
        ("e.adjlist", "p q\nq r\nr p\nalone\n", CYCLE),
        ("e.mtx", "%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n2 1\n", unweighted("12", "21")),
        ("e.net", '*Vertices 3\n1 "p"\n2 "q"\n3 "r"\n*Arcs :1 "likes"\n1 2\n2 3\n3 1\n', CYCLE),
    ],
)
def test_one_reading(write, name, text, expected):
    assert edges(write(name, text)) == expected


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("60\t1\t2\tA\tB\n80\t2\t3\tB\tA\n90\t1\t3\tA\tA\n", unweighted("12", "23", "13")),
        ("60 1 2\n80 2 3\n90 3 1\n", unweighted("12", "23", "31")),
        ("0,5,6\n1,6,7\n2,7,5\n", unweighted("56", "67", "75")),
        ("p\tlikes\tq\nq\thates\tr\nr\tlikes\tp\n", CYCLE),
        ("actor,part,film,year\n1,a,7,1990\n2,b,7,1990\n", unweighted("17", "27")),
        ("0,1,0\n0,0,1\n1,0,0\n", unweighted("01", "12", "20")),
        ("0 2 0 0\n0 0 0 0\n0 0 0 3\n0 0 0 0\n", {("0", "1"): 2, ("2", "3"): 3}),
        (",q,p,r\np,1,0,0\nq,0,0,1\nr,0,1,0\n", CYCLE),
        ("3 3\n1 2\n2 3\n3 1\n", unweighted("12", "23", "31")),
        ("3 3\n1 2\n2 3\n3 1\n", unweighted("33", "12", "23", "31")),
        ("hero,villain\np,q\nq,r\nr,p\n", CYCLE),
        ("0,1\n5,6\n6,7\n7,5\n", unweighted("56", "67", "75")),
        ("1,2 3,4\n3,4 5,6\n", unweighted(["1,2", "3,4"], ["3,4", "5,6"])),
        ("source,target,Freq\np,q,2\nq,r,3\n", {("p", "q"): 2, ("q", "r"): 3}),
        ("user,item\n1,1\n", unweighted(["left:1", "right:1"], ["right:1", "left:1"])),
        ("1 2 3 4\n2 3 4 1\n", unweighted("12", "13", "14", "23", "24", "21")),
    ],
)
def test_a_question_offers_what_was_meant(write, text, meant):
    with pytest.raises(dg.InputError, match="Choose one") as caught:
        dg.ingest(path := write("e.txt", text))
    graphs = []
    for options in offers(caught.value):
        try:
            graphs.append(edges(path, **options))
        except dg.InputError as error:
            assert "Choose one" not in str(error)
    assert meant in graphs


def test_a_question_at_the_command_line_has_flags_that_a_shell_takes(write, cli):
    code, _, err = cli("info", write("e.csv", "it's,$(a),b c,d\n1,2,3,4\n2,3,4,1\n"))
    assert code == 2 and "--source 'it'\\''s' --target '$(a)'" in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(1, 1) (1, 2)\n(1, 2) (2, 2)\n", "within brackets"),
        ("from,to\n" + "7,8\n" * 400 + "8,2e+05\n", r"line 402: the id '2e\+05'"),
        ("Source,Target,Type\n" + "a,b,Directed\n" * 400 + "b,c,Undirected\n", "line 402: its Type differs"),
        ("a;b;1.300\nb;c;950\n", "decimals or thousands"),
        ("nodedef>name VARCHAR\na\n", "GDF.*Gephi"),
        ("c x\np sp 2 1\na 1 2 5\n", "DIMACS"),
        ("digraph g {\na -> b\n}\n", "DOT"),
        ("*Vertices 2\n*Arcs\n1 2\n*Edges\n1 2\n", "mixes arcs and edges"),
        ("*Vertices 2\n*Bipartite 2\n1 2\n", r"section \*bipartite"),
    ],
)
def test_refusals_name_the_cause(write, text, message):
    with pytest.raises(dg.InputError, match=message):
        dg.ingest(write("e.txt", text))


def test_metis_is_not_taken_for_a_webgraph(write):
    with pytest.raises(dg.InputError, match="METIS"):
        dg.ingest(write("m.graph", "2 1\n2\n1\n"))


@pytest.mark.parametrize("delimiter", "\t,")
@pytest.mark.parametrize("closing", [41, 42, 55, 390])
def test_stray_quotes_swallow_no_rows(write, tiny_ranges, delimiter, closing):
    notes = {40: '"best', closing: 'disk 3"'}
    rows = [("source", "target", "anchor"), *((f"n{i}", f"n{i + 1}", notes.get(i, "home")) for i in range(400))]
    path = write("e.txt", "".join(delimiter.join(row) + "\n" for row in rows))
    with pytest.raises(dg.InputError, match=r"line 42: a quote opens.*quoting='none'"):
        dg.ingest(path)
    assert dg.ingest(path, quoting="none").edges == 400
    assert dg.ingest(write("e.txt", path.read_text().replace('3"', "3"))).edges == 400


def test_quoted_line_breaks_are_read_in_parallel(write, tiny_ranges, monkeypatch):
    out, pieces, split = io.StringIO(), [], delimited.TextRange.split
    monkeypatch.setattr(delimited.TextRange, "split", lambda self: pieces.extend(split(self)) or pieces)
    rows = [(f"n{i}", f"n{i + 1}", 'one, "two"\n\nand so, on, and on\n' * (i % 3)) for i in range(200)]
    csv.writer(out).writerows([("source", "target", "anchor"), *rows])
    assert edges(write("e.csv", out.getvalue())) == unweighted(*(row[:2] for row in rows)) and len(pieces) > 20


HEADINGS = [
    None,
    None,
    ("source", "target"),
    ("From", "To"),
    ("page", "link"),
    ("Character1", "Character2"),
    ("x", "y"),
]
EXTRAS = {
    "time": lambda rng, i: str(1_700_000_000 + 20 * i),
    "step": lambda rng, i: str(1000 + 20 * i),
    "relation": lambda rng, i: rng.choice(["likes", "cites"]),
    "anchor": lambda rng, i: rng.choice(["go home", 'a "b"', "x, y", "two\nlines", "3; 4"]),
    "Target": lambda rng, i: rng.choice(["_blank", "_self"]),
}


@settings(max_examples=int(os.environ.get("DISTGSSL_EXAMPLES", 300)))
@given(st.integers(0, 10**6))
def test_a_random_dialect_gives_the_same_graph_or_a_question(tmp_path, tiny_ranges, seed):
    rng = np.random.default_rng(seed)
    pools = [
        NAMES,
        list(map(str, range(30))),
        [f"http://h{i}.org/a,b" for i in range(20)],
        [f"Name {i}" for i in range(20)],
    ]
    pool, heading = pools[rng.integers(len(pools))], HEADINGS[rng.integers(len(HEADINGS))]
    links = rng.choice(pool, (rng.integers(20, 80), 2)).tolist()
    columns = [(heading and heading[end], [link[end] for link in links]) for end in (0, 1)]
    for extra in rng.choice(list(EXTRAS), rng.integers(3), replace=False):
        if (extra != "step" or heading) and not (extra == "Target" and heading == HEADINGS[2]):  # or nobody could tell
            columns.insert(rng.integers(len(columns) + 1), (extra, [EXTRAS[extra](rng, i) for i in range(len(links))]))
    out = io.StringIO(newline="")
    quoting = [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][rng.integers(2)]
    writer = csv.writer(
        out, delimiter=rng.choice(list("\t,;| ")), lineterminator=rng.choice(["\n", "\r\n"]), quoting=quoting
    )
    writer.writerows([[name for name, _ in columns]] if heading else [])
    writer.writerows(zip(*(values for _, values in columns)))
    (tmp_path / "e.txt").write_bytes(out.getvalue().encode())
    try:
        found = edges(tmp_path / "e.txt")
    except dg.InputError as error:
        assert re.search("Choose one|quoting=|runs over a line break", str(error)), out.getvalue()[:300]
    else:
        assert found == unweighted(*links), out.getvalue()[:300]


@pytest.mark.parametrize(
    "text",
    [
        "Id,Label,Category\n1,Al,x\n2,Bo,x\n7,Cy,y\n8,Di,y\n",
        "1\t0\t1\t1\tx\n2\t1\t1\t0\tx\n7\t0\t0\t1\ty\n8\t1\t0\t0\ty\n",
        "1 x 0.0 a:N,b:N\n2 x 0.0 c:N,d:N\n7 y 1.0 a:S,c:S\n8 y 1.0 b:S,d:S\n",
        "Unnamed: 0,account,label\n0,1,x\n1,2,x\n2,7,y\n3,8,y\n",
        "rank,account,label\n11,1,x\n12,2,x\n13,7,y\n14,8,y\n",
        "1,Al,x\n2,Bo,x\n7,Cy,y\n8,Di,y\n",
        "node;label;weight\n1;x;0,5\n2;x;0,5\n5;x;0\n7;y;0,5\n8;y;0,5\n",
    ],
)
def test_labels_are_read_rightly_or_by_an_offered_reading(write, text):
    path, choices = write("l.txt", text), [{}]
    try:
        dg.classify(PATH, path)
    except dg.InputError as error:
        choices = offers(error)
    assert list("xxxxyyyy") in [labels_of(dg.classify(PATH, path, **options)) for options in choices]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,class\n1,a\n" + "".join(f"{i},unknown\n" for i in range(2, 8)) + "8,b\n", "ignore_class='unknown'"),
        ("1\t0.25\n8\t0.75\n", "probability"),
        ("1\t['a']\n8\t['a', 'b']\n", "list of classes"),
        ("1\tt1,t7\n8\tt2\n", "list of classes"),
        ("node,label\n1,\n8,\n", "column of classes is empty"),
        ("node,label,weight\n1,a,1\n8,b,-2\n", "line 3: the weight"),
    ],
)
def test_labels_that_may_mean_something_else(write, text, message):
    with pytest.raises(dg.InputError, match=message):
        dg.classify(PATH, write("l.txt", text))


def test_classes_that_only_look_like_something_else(write):
    assert labels_of(dg.classify(PATH, write("l", "1\t0.25\n8\t0.75\n"), label_column=2))[0] == "0.25"
    assert labels_of(dg.classify(PATH, write("l", "1\tArts, Crafts\n8\tLaw\n")))[0] == "Arts, Crafts"


def test_weights_and_classes_of_seeds(write):
    graph = nx.DiGraph(PATH)
    expected = pytest.approx(
        list(nx.pagerank(graph, personalization={"2": 3, "5": 1}, tol=1e-12, max_iter=999).values()), abs=1e-7
    )
    both = write("c.csv", "node,label,weight\n2,a,3\n5,a,1\n7,b,1\n")
    for seeds, options in (
        (write("a.csv", "node,weight\n1,0\n2,3\n5,1\n"), {}),
        (write("b.txt", "2 0.75\n5 0.25\n"), {}),
        ({"2": 3, "5": 1}, {}),
        (np.array([0, 3, 0, 0, 1, 0, 0, 0]), {}),
        (both, {"class_": "a"}),
    ):
        assert dg.pagerank(graph, seeds=seeds, **options).to_pandas()["score"].tolist() == expected
    with pytest.raises(dg.InputError, match="Choose one with class_"):
        dg.pagerank(graph, seeds=both)


def test_a_label_s_weight_is_its_entry_of_y(write):
    def scores(text):
        table = dg.classify(PATH, write("l.csv", text), method="undirected", balance="none", scores=True).to_pandas()
        return table[["score_a", "score_b"]].to_numpy()

    assert scores("node,label,weight\n1,a,1.5\n8,b,0.5\n") == pytest.approx(scores("1,a\n8,b\n") * [1.5, 0.5], rel=1e-4)


def test_labels_in_the_folder_of_edges_are_no_edges(write, tmp_path):
    write("d/edges.tsv", "".join(f"{u}\t{v}\n" for u, v in PATH))
    assert len(labels_of(dg.classify(tmp_path / "d", write("d/labels.tsv", "1\tx\n8\ty\n")))) == 8


def test_accents_in_two_encodings(write):
    with pytest.warns(dg.DistgsslWarning, match="how their accents are encoded"):
        dg.ingest(write("e.tsv", "caf\u00e9\ta\na\tcafe\u0301\n"))
    assert labels_of(dg.classify([("caf\u00e9", "z")], {"cafe\u0301": "x", "z": "y"})) == ["x", "y"]


def test_a_name_given_twice_is_placed_and_can_be_passed_by(write):
    links, vertices = write("e", "0\t1\n1\t2\n"), write("v", "0\tcom.a\t4\n1\tcom.b\t1\n2\tcom.a\t2\n")
    with pytest.raises(dg.InputError, match=r"v, line 1 and .*v, line 3.*vertex_name_column='none'"):
        dg.ingest(links, vertices=vertices)
    assert dg.ingest(links, vertices=vertices, vertex_name_column="none").nodes == 3


def test_word2vec_and_a_first_column_that_may_be_ids(write):
    rows = "21 0.1 0.2\n4 0.9 0.8\n700 0.1 0.21\n9 0.9 0.81\n"
    assert ("21", "700") in edge_set(dg.knn(write("v.emb", "4 2\n" + rows), k=1))[0]
    with pytest.raises(dg.InputError, match=r"(?s)id_column=1.*id_column='none'"):
        dg.knn(write("v.txt", rows), k=1)


@pytest.mark.parametrize("kind", ["graphml", "gexf", "gml", "pajek"])
@pytest.mark.parametrize("directed", [False, True])
def test_exchange_formats(tmp_path, kind, directed):
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_weighted_edges_from([("a b", "é", 2.5), ("é", "007", 1.0)])
    graph.add_node("alone")
    if kind == "gml":  # igraph decodes no numbered entities
        graph = nx.relabel_nodes(graph, {"é": "e"})
    getattr(nx, f"write_{kind}")(graph, tmp_path / "g.dat")
    assert edge_set(dg.ingest(tmp_path / "g.dat")) == edge_set(dg.ingest(graph))


@pytest.mark.parametrize("name", ["d.zip", "d.tar.bz2"])
def test_an_archive_is_read_whole_or_by_member(write, tmp_path, name):
    def pack(*files):
        zipped = name.endswith("zip")
        with zipfile.ZipFile(tmp_path / name, "w") if zipped else tarfile.open(tmp_path / name, "w:bz2") as archive:
            for file in files:
                (archive.write if zipped else archive.add)(file, f"in/{file.name}")
        return tmp_path / name

    files = write("a.tsv", "p\tq\n"), write("b.tsv", "q\tr\nr\tp\n"), write("README", "Words here\n")
    assert edges(pack(*files[1:])) == unweighted("qr", "rp")
    with pytest.raises(dg.InputError, match=r"several files: 'in/a.tsv', 'in/b.tsv'"):
        dg.ingest(pack(*files))
    assert edges(tmp_path / name / "*") == CYCLE and edges(tmp_path / name / "in/a.tsv") == unweighted("pq")


@pytest.mark.parametrize("key", ["source", "weight", "day"])
def test_hive_folders_are_columns(tmp_path, key):
    table = pd.DataFrame(
        {"source": ["007", "a/b", "7"], "target": ["7", "007", "a/b"], "weight": [0.5, 2, 2], "day": [1, 1, 2]}
    )
    table.to_parquet(tmp_path / "e", partition_cols=[key])
    assert edges(tmp_path / "e") == edges(table)
    pd.DataFrame({"id": [1, 8], "note": "n", "label": [3, 4]}).to_parquet(tmp_path / "l", partition_cols=["label"])
    assert labels_of(dg.classify(PATH, tmp_path / "l")) == [3] * 4 + [4] * 4


def test_folders(write, tmp_path, monkeypatch):
    write("k/out.x", "% asym unweighted\n1 2\n"), write("k/ent.x.name", "Al Bo\nCy Di\n"), write("k/meta.x", "a: b\n")
    assert edges(tmp_path / "k") == unweighted("12")
    write("real/a", "q r\nr p\n"), write("f/a", "p q\n"), (tmp_path / "f/linked").symlink_to(tmp_path / "real")
    assert edges(tmp_path / "f") == CYCLE
    write("real/_delta_log/0.json", "{}")
    with pytest.raises(dg.InputError, match="Delta Lake"):
        dg.ingest(tmp_path / "real")

    def refusing(path, scandir=os.scandir):
        if str(path).endswith("real"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr("os.scandir", refusing)
    with pytest.raises(dg.InputError, match="real: Permission denied"):
        dg.ingest(tmp_path / "f")


@pytest.mark.xdist_group("s3")
def test_a_folder_s_marker_on_s3(bucket):
    bucket.fs.call_s3("put_object", Bucket=bucket.path, Key="pq/", Body=b"")
    (bucket / "pq/a.parquet").write(pd.DataFrame({"u": [1], "v": [2]}).to_parquet())
    assert dg.ingest(bucket / "pq").edges == 1


@pytest.mark.parametrize(("ending", "pack"), [("bz2", bz2.compress), ("xz", lzma.compress)])
def test_several_compressed_streams(write, ending, pack):
    first, second = pack(b"p q\n"), pack(b"q r\nr p\n")
    assert (
        edges(write(f"e.{ending}", first + second)) == edges(write(f"e.{ending}", first + bytes(8) + second)) == CYCLE
    )
    with pytest.raises(dg.InputError, match="damaged"):
        dg.ingest(write(f"e.{ending}", first + b"x" + second[1:]))


def test_a_long_zstd_window_is_named(write):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    with pytest.raises(dg.InputError, match="window of over 128 MiB"):
        dg.ingest(write("e.zst", packer.compress(b"p q\n") + packer.flush()))
