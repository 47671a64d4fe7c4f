import numpy as np
import pandas as pd
import pytest

import distgssl as dg
from tests.oracles import labels_of


@pytest.fixture(scope="module")
def graph():
    return dg.ingest([("1", "2"), ("2", "1"), ("2", "é"), ("é", "4"), ("4", "é")])


@pytest.mark.parametrize(
    "text",
    [
        "1\tspam\n4\tham\n",
        '\ufeffNode,LABEL\r\n1 , spam\r\n\r\n,\r\n"4","ham"',
        "My labels\n\nid;class\n1;spam\n4;ham\n1;spam\n",
        ",label\n1,spam\n4,ham\n",
        "node,verdict\n1,spam\n2,\n4,ham\n",
        "id,type,label\n1,p,spam\n4,q,ham\n",
        "category,url\nspam,1\nham,4\n",
        "1 spam 1.0\n4 ham 0.25\n",
        "# checked\n1\tspam\xa0\n4\tham\n",
    ],
)
def test_files_as_people_save_them(graph, write, text):
    assert labels_of(dg.classify(graph, write("l.txt", text))) == ["spam", "spam", "ham", "ham"]


@pytest.mark.parametrize("classes", [("+1", "-1"), ("7", "3"), ("NA", "007")])
def test_classes_come_back_as_typed(graph, write, classes):
    assert labels_of(dg.classify(graph, write("l.tsv", "1\t{}\n4\t{}\n".format(*classes))))[1:3] == list(classes)


def test_objects(graph, tmp_path):
    table = pd.DataFrame({"node": ["1", "4", "2"], "label": [1, -1, np.nan]})
    table.to_parquet(tmp_path / "l.parquet")
    for labels in ({1: 1, 4: -1}, table, table.set_index("node")["label"], tmp_path / "l.parquet"):
        assert labels_of(dg.classify(graph, labels)) == [1, 1, -1, -1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\tSpam\n4\tspam\n2\tham\n", r"'Spam' \(.*line 1\) and 'spam' \(.*line 2\)"),
        ("1\ta\n4\tb\n\n1\tb\n", r"'1' has the class 'a' \(.*line 1\) and the class 'b' \(.*line 4\)"),
        ("1\ta\n4\ta\n", "only the class 'a'.*sweep.*pagerank"),
        ("1\ta\nx\tb\ny\tb\n", "2 of the 3 .* such as 'x', 'y'"),
        ("1\n4\n", "line 1: expected a node and its class"),
        ("1\ta\n4\tb\n2\n", "line 3: .*missing"),
        ("id,name,party\n1,Al,x\n4,Bo,y\n", "label_column="),
        ("Id,Label,modularity_class\n1,Al,0\n4,Bo,1\n", "label_column="),
        ("", "no labels"),
        pytest.param("".join(f"n{i}\tc{i}\n" for i in range(1_000_001)), "limit of 1,000,000", id="many classes"),
    ],
)
def test_labels_that_cannot_be_used(graph, write, text, message):
    with pytest.raises(dg.InputError, match=message):
        dg.classify(graph, write("l.tsv", text))


def test_unmatched_labels_warn_and_may_leave_one_class(graph):
    with pytest.warns(dg.DistgsslWarning, match="1 of the 3 .* such as '01'"):
        assert dg.classify(graph, {"1": "a", "4": "b", "01": "c"}).report["classes"] == ["a", "b"]
    with pytest.warns(dg.DistgsslWarning), pytest.raises(dg.InputError, match="only the class"):
        dg.classify(graph, {"1": "a", "4": "a", "01": "c"})


def test_ignoring_a_class(graph):
    labels = {"1": "a", "4": "b", "2": "undecided", "absent": "undecided"}
    assert labels_of(dg.classify(graph, labels, ignore_class="undecided")) == ["a", "a", "b", "b"]
    with pytest.raises(dg.InputError, match="no such class"):
        dg.classify(graph, labels, ignore_class="undecide")


@pytest.mark.parametrize("text", ["1\né\n", "node\r\né\r\n1\r\n", "1,a\né,a\n"])
def test_seeds(graph, write, text):
    assert dg.pagerank(graph, seeds=write("s", text)).to_arrow().equals(dg.pagerank(graph, seeds=["1", "é"]).to_arrow())


def test_a_word_above_numbered_classes_is_a_class_and_a_column_can_be_chosen(write):
    links = [("a", "b"), ("b", "c")]
    assert labels_of(dg.classify(links, write("l", "a,unknown\nb,1\nc,0\n"))) == ["unknown", "1", "0"]
    assert labels_of(dg.classify(links, write("m", "id,name,party\na,Al,x\nc,Cy,y\n"), label_column="party"))[::2] == [
        "x",
        "y",
    ]


@pytest.mark.parametrize("names", [["New York", "Los Angeles"], ["Anna", "Carl Jr"]])
def test_a_bare_list_may_have_spaces(write, names):
    graph = dg.ingest([tuple(names), (names[0], "other")])
    assert (
        dg.pagerank(graph, seeds=write("s", "\n".join(names)))
        .to_arrow()
        .equals(dg.pagerank(graph, seeds=names).to_arrow())
    )


def test_seeds_that_could_mean_something_else(graph, write):
    for seeds in (pd.Series([2, 4]), write("s", "1,2,4\n"), write("t", "1,4\n")):
        with pytest.raises(dg.InputError, match=r"list\(series\)|several seeds"):
            dg.pagerank(graph, seeds=seeds)
