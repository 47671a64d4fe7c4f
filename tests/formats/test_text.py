import bz2
import csv
import gzip
import io
import lzma
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import distgssl as dg
from distgssl.formats import delimited
from distgssl.store import parse
from tests.oracles import edge_set

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PACKERS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zst": zstd.compress}
NAMES = [
    "007",
    "7",
    "1e3",
    "NA",
    "null",
    str(2**53),
    str(2**53 + 1),
    "9" * 30,
    "-1",
    "%C3%89ire",
    "http://a/b#c",
    "é",
    "#tag",
    "a b",
    'q"x',
    "x,y;z",
]


def edges(path, **options):
    return edge_set(dg.ingest(path, **options))[0]


def unweighted(*pairs):
    return dict.fromkeys(map(tuple, pairs), 1.0)


@pytest.fixture
def tiny_ranges(monkeypatch):
    """Cut files every few lines, so that small ones cross every kind of boundary."""
    monkeypatch.setattr(delimited, "RANGE_BYTES", 150)
    monkeypatch.setattr(parse, "batch_bytes", lambda _: 64)


@settings(max_examples=120)
@given(
    seed=st.integers(0, 9999),
    kind=st.sampled_from(["dense", "sparse", "names"]),
    delimiter=st.sampled_from("\t,;| "),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    header=st.sampled_from(
        [None, ["Source", "Target", "Weight"], ["CITING", "cited", "w"], ["node1", "node2", "count"]]
    ),
    packing=st.sampled_from(list(PACKERS)),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    flags=st.tuples(*[st.booleans()] * 6),
)
def test_every_dialect_reads_back_the_same_graph(
    tmp_path_factory, tiny_ranges, seed, kind, delimiter, ending, header, packing, encoding, flags
):
    weighted, quoted, padded, blank_rows, title, unterminated = flags
    rng = np.random.default_rng(seed)
    names = {
        "dense": list(map(str, range(3, 40))),
        "sparse": list(map(str, rng.integers(0, 10**18, 30))),
        "names": NAMES,
    }[kind]
    rows = [[*rng.choice(names, 2), float(rng.integers(1, 80) / 4)] for _ in range(60)]
    out = io.StringIO(newline="")
    writer = csv.writer(
        out, delimiter=delimiter, lineterminator=ending, quoting=csv.QUOTE_ALL if quoted else csv.QUOTE_MINIMAL
    )
    out.write(f"Export{ending}{ending}" if title and header else "")
    writer.writerows([header[: 2 + weighted]] if header else [])
    expected = {}
    for u, v, weight in rows:
        expected[u, v] = expected.get((u, v), 0) + weight if weighted else 1.0
        out.write(" " * padded)
        writer.writerow([u, v, str(weight).replace(".", "," if delimiter == ";" else ".")][: 2 + weighted])
        out.write((delimiter * 2 + ending) * (blank_rows and rng.random() < 0.1))
    path = tmp_path_factory.mktemp("dialect") / f"edges.txt{packing}"
    path.write_bytes(
        PACKERS[packing]((out.getvalue().rstrip("\r\n") if unterminated else out.getvalue()).encode(encoding))
    )
    assert edges(path, encoding=encoding.removesuffix("-sig"), partitions=2) == expected


def test_ids_are_text(write):
    graph = dg.ingest(write("e.tsv", "".join(f"{name}\t{NAMES[0]}\n" for name in NAMES)))
    assert set(graph.node_ids()) == set(NAMES) and graph.edges == len(NAMES)
    assert list(dg.ingest(write("gaps.tsv", "0 1\n1 1000\n")).node_ids()) == ["0", "1", "1000"]


def test_a_late_leading_zero_is_still_its_own_node(write):
    graph = dg.ingest(write("e.tsv", "".join(f"{i % 1000}\t{i % 997}\n" for i in range(1_100_000)) + "007\t7\n"))
    assert graph.nodes == 1001 and edge_set(graph)[0]["007", "7"] == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Nodes: 3\r\n# FromNodeId\tToNodeId\r\n1\t2\r\n#3\t4\r\n2\t5\r\n", unweighted("12", "25")),
        ("#source,target\na,b\n", unweighted("ab")),
        ("Export,2026\nsource,target\na,b\nb,c\n", unweighted("ab", "bc")),
        ("\ufeffsource,target\r\na,b\r\n\ufeffsource,target\r\nb,c\r\n", unweighted("ab", "bc")),
        ("id,u,v\n0,5,6\n1,6,7\n", unweighted("56", "67")),
        ("u,v\nv,w\n", unweighted("uv", "vw")),
        ("a\tb\t1,200.5\n", {("a", "b"): 1200.5}),
        ("node1\tnode2\nnode3\tnode4\n", unweighted(["node1", "node2"], ["node3", "node4"])),
        ("start,end\nend,middle\n", unweighted(["start", "end"], ["end", "middle"])),
        ("sep=;\na;b\n", unweighted("ab")),
        ("page\tlink\n1\t2\n2\t3\n", unweighted("12", "23")),
        ("a\tb\nb\tc\n", unweighted("ab", "bc")),
        (
            'Type,Source,Destination,Anchor\nHyperlink,a,b,"two\nlines, ""quoted"""\nHyperlink,b,c,\n',
            unweighted("ab", "bc"),
        ),
        ("target,source\na,b\n", unweighted("ba")),
        (",source,target\n0,a,b\n1,b,c\n", unweighted("ab", "bc")),
        ("source,target\na,b\nsource,target\nb,c\n", unweighted("ab", "bc")),
        ("Links of May 2026\nfrom to\n1 2\n2 3\n", unweighted("12", "23")),
        ("Source,Target,Type,Weight\na,b,Undirected,2\n", {("a", "b"): 2, ("b", "a"): 2}),
        ("1 \t 2   0,5\n2\t3 1e1\n", {("1", "2"): 0.5, ("2", "3"): 10}),
        ("a\tb\t1\na\tb\t2\nb\tc\t0\n", {("a", "b"): 3}),
        ('"Weird_Al"_Yankovic\tx\nx\ty\n', unweighted(['"Weird_Al"_Yankovic', "x"], "xy")),
        ("New York\tSan Juan\nSan Juan\tLa Paz\n", unweighted(["New York", "San Juan"], ["San Juan", "La Paz"])),
        ("% sym unweighted\n% 2 3 3\n1 2 1 999\n3 3 1 1000\n", unweighted("12", "21", "33")),
        ("% bip unweighted\n1 1\n", unweighted(["left:1", "right:1"], ["right:1", "left:1"])),
    ],
)
def test_layouts(write, text, expected):
    assert edges(write("e.txt", text)) == expected


def test_flags_override_each_decision(write):
    assert edges(write("a", "source,target\na,b\n"), header=False) == unweighted(["source", "target"], "ab")
    assert edges(write("b", "x,y\na,b\n"), header=True) == unweighted("ab")
    assert edges(write("c", "a:b\n"), delimiter=":") == unweighted("ab")
    assert edges(write("d", "a,b,7\n"), weights="none") == unweighted("ab")
    assert edges(write("e", "n,p,q\n2,a,b\n"), source="Q", target="p", weights="n") == {("b", "a"): 2}
    assert edges(write("f", "a\tb\t1,234\n"), decimal=".") == {("a", "b"): 1234}
    assert edges(write("g", "a\tb\t1.001,5\n"), decimal=",") == {("a", "b"): 1001.5}
    assert edges(write("h", "a b c\nd\n"), format="adjacency") == unweighted("ab", "ac")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tb\t1\nb\tc\t-1\n", r"e.tsv, line 2: the weight '-1' is negative"),
        ("a\tb\t1\n\n# note\nb\tc\tnan\n", "line 4: the weight 'nan'"),
        ("a\tb\t1\nb\tc\tinf\n", "line 2: the weight"),
        ("a\tb\t1\nb\tc\t2\nc\td\theavy\n", "line 3: the weight 'heavy'"),
        ("a\tb\nc\n", "line 2: expected 2 fields"),
        ("a\nb\tc\nd\te\n", "line 1: expected 2 fields"),
        ("1\t2\n3\t4\n5\t6\t7\n8\t9\n", "line 3: .*found more"),
        ("a,b\n,c\nd,e\n", "line 2: .*missing"),
        ("a\nb\n", "line 1: expected a source and a target"),
        ("1\t2\t1700000000\n2\t3\t1700000500\n", "weights='none'"),
        ("a\tb\t1,234\n", "decimals or thousands"),
        (b"a\tb\ncaf\xe9\tb\n", "line 2: this is not UTF-8.*encoding="),
        ("a\tb\n".encode("utf-16"), "encoding='utf-16'"),
        ("source,target,weight\na,b,1,5\nb,c,2,25\n", "line 2: .*found more"),
        ("1\t2\n#N/A\t2\n2\t3\n", "line 2: a spreadsheet's error"),
        ("1 2 {'weight': 3}\n", "NetworkX"),
        ("a -> b\nb -> c\n", "source=1 target=3"),
        (",a,b,c\na,0,1,0\nb,0,0,1\nc,1,0,0\n", "adjacency matrix"),
        ('{"source":"a","target":"b"}\n', "JSON"),
        (b"PK\x03\x04\0", "save it as CSV"),
        ("", "no edges"),
        ("source,target\n", "no edges"),
        pytest.param("a\tb\n" + "x" * 70_000 + "\tb\n", "line 2: .*64 KiB", id="long id"),
        pytest.param("a\tb\n" * 400 + "x" * 40_000_000, "line 401: .*1 MiB", id="long line"),
    ],
)
def test_bad_input_names_its_place_and_leaves_nothing(write, tmp_path, content, message):
    with pytest.raises(dg.InputError, match=message):
        dg.ingest(write("e.tsv", content), tmp_path / "out/store.zarr")
    assert not list((tmp_path / "out").iterdir())


def test_a_line_deep_in_a_split_file_is_named(write, tiny_ranges):
    with pytest.raises(dg.InputError, match="line 702:"):
        dg.ingest(write("e.tsv", "from\tto\r\n" + "10\t20\r\n" * 700 + "oops\r\n" + "1\t2\r\n" * 50))


@pytest.mark.parametrize("packing", list(PACKERS)[1:])
def test_a_truncated_archive_is_an_error(write, packing):
    data = PACKERS[packing]("".join(f"{i}\t{i * 7919 % 100003}\n" for i in range(150_000)).encode())
    with pytest.raises(dg.InputError, match=rf"e.tsv{packing}, line.*cut short"):
        dg.ingest(write(f"e.tsv{packing}", data[:-40]), skip_bad_rows=True)


def test_bad_rows_can_be_skipped_and_are_sampled(write):
    with pytest.warns(dg.DistgsslWarning, match="skipped 3 bad rows.*line 3"):
        graph = dg.ingest(
            write("e.tsv", b"a\tb\t1\nb\tc\t1\nlone\nx\ty\t-2\n\xff\tz\t1\nc\td\t1\nd\te\t1\n"), skip_bad_rows=True
        )
    assert edge_set(graph) == (unweighted("ab", "bc", "cd", "de"), set("abcde")) and graph.info()["bad_rows"] == 3


def test_one_decision_serves_a_set_of_files(write, tmp_path):
    for name, text in {
        "0": "",
        "1": "source,target\na,b\n",
        "2": "Target,Source\nc,b\n",
        "3": "c,d\n",
        "_SUCCESS": "x",
        ".1.crc": "x",
    }.items():
        write(f"parts/{name}", text)
    assert edges(tmp_path / "parts") == edges(tmp_path / "parts/[0-9]") == unweighted("ab", "bc", "cd")
    write("parts/4", "d\te\n")
    with pytest.raises(dg.InputError, match="4, line 1: expected 2 fields separated by commas"):
        dg.ingest(tmp_path / "parts")


@pytest.mark.parametrize("form", ["edges", "adjacency"])
@settings(max_examples=150)
@given(
    st.lists(
        st.sampled_from(
            [
                b"1",
                b"23",
                b"a",
                b"\t",
                b",",
                b" ",
                b"\n",
                b"\n",
                b"\r",
                b'"',
                b"#",
                b"%",
                b"\xc2",
                b"\xa0",
                b"\0",
                b".",
                b"1\t2\n",
            ]
        ),
        max_size=80,
    )
)
@pytest.mark.filterwarnings("ignore")
def test_scrambled_text_is_read_or_refused(tmp_path, tiny_ranges, form, parts):
    (tmp_path / "e").write_bytes(b"".join(parts))
    try:
        graph = dg.ingest(tmp_path / "e", format=form, skip_bad_rows=len(parts) % 2 == 0)
    except dg.InputError as error:
        assert str(tmp_path) in str(error)
    else:
        assert len(set(graph.node_ids()) - {""}) == graph.nodes


def test_ids_that_a_table_turned_into_floats_are_refused_unless_meant(write):
    for text in ("source,target\n1,2.0\n2,3.0\n3,1.0\n", "source,target\n1003,7\n7,1.003E+03\n"):
        with pytest.raises(dg.InputError, match="saved as floats"):
            dg.ingest(write("e.csv", text))
    assert dg.ingest(write("e.csv", "1,2.0\n2,3.0\n"), source=1, target=2).nodes == 4
    assert dg.ingest(write("e.csv", "1,1.0\n1.0,1.1\n")).nodes == 3


def test_an_empty_vertices_file_and_a_zero_byte_are_named(write):
    with pytest.raises(dg.InputError, match=r"v\.tsv: no vertices found"):
        dg.ingest(write("e.tsv", "1\t2\n"), vertices=write("v.tsv", ""))
    with pytest.raises(dg.InputError, match="line 3: a zero byte"):
        dg.ingest(write("e.csv", "source,target\na,b\nb,c\0\n"))
