"""Python objects mean what they mean in their own library."""

import uuid

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import distgssl as dg
from distgssl.base.wording import as_keywords
from tests.formats.test_text import edges, unweighted
from tests.oracles import edge_set, labels_of

PATH = [(i, i + 1) for i in range(5)]
ARRAY = np.array(PATH)


@pytest.mark.parametrize(
    "graph",
    [
        ARRAY,
        ARRAY.astype(float),
        ARRAY.T,
        (ARRAY[:, 0], ARRAY[:, 1]),
        (ARRAY[:, 0].tolist(), ARRAY[:, 1].tolist()),
        nx.DiGraph(PATH).edges,
        nx.DiGraph(PATH).edges(data=True),
        set(PATH),
        [(u, float(v)) for u, v in PATH],
        nx.to_pandas_adjacency(nx.DiGraph(PATH)).iloc[::-1],
    ],
    ids=lambda graph: type(graph).__name__,
)
def test_forms_of_a_graph(graph):
    assert edges(graph) == unweighted(*PATH)


def test_direction_and_parallel_edges():
    assert not dg.ingest(nx.Graph(PATH).edges).directed
    assert not dg.ingest(pd.DataFrame({"Source": [1], "Target": [2], "Type": "Undirected"})).directed
    with pytest.raises(dg.InputError, match="row 2: its Type differs"):
        dg.ingest(pd.DataFrame({"Source": [1, 2], "Target": [2, 3], "Type": ["Undirected", "Directed"]}))
    links = [(0, 1), (0, 1), (0, 2)]
    for graph in (nx.MultiDiGraph(links), nx.MultiDiGraph(links).edges, igraph.Graph(links, directed=True)):
        assert edges(graph) == {(0, 1): 2, (0, 2): 1}


def test_two_kinds_of_node():
    ratings = pd.DataFrame({"user": [0, 1], "item": [0, 0]})
    for graph in (ratings, sp.csr_array([[1], [1]])):
        with pytest.raises(dg.InputError, match="bipartite=True"):
            dg.ingest(graph)
        assert edge_set(dg.ingest(graph, bipartite=True))[1] == {"left:0", "left:1", "right:0"}


@pytest.mark.parametrize(
    "convert", [lambda graph: graph, lambda graph: igraph.Graph.from_networkx(graph, vertex_attr_hashable="name")]
)
def test_an_array_follows_the_graph_s_own_order(convert):
    graph, y = convert(nx.path_graph([50, 10, 40, 0, 30, 20])), ["a", None, None, None, None, "b"]
    model = dg.GraphClassifier().fit(graph, y)
    assert model.nodes_.tolist() == [50, 10, 40, 0, 30, 20] and model.transduction_.tolist() == list("aaabbb")
    assert dg.classify(graph, y).to_pandas().set_index("node")["label"][[50, 40, 0]].tolist() == list("aab")
    assert len(set(dg.GraphClustering().fit(graph).labels_[:3])) == 1


@pytest.mark.parametrize(
    "kind",
    [
        list,
        np.array,
        lambda y: np.array(y, float),
        lambda y: np.array(y, object),
        lambda y: np.array(y, str),
        pd.Series,
    ],
)
def test_minus_one_is_asked_about_and_then_obeyed(kind):
    y = kind([0, -1, -1, -1, -1, 1])
    with pytest.raises(dg.InputError, match="unlabelled=-1"):
        dg.GraphClassifier().fit(PATH, y)
    assert list(map(int, dg.GraphClassifier(unlabelled=-1).fit(PATH, y).transduction_)) == [0, 0, 0, 1, 1, 1]


def test_forms_of_labels():
    graph = nx.Graph(PATH)
    nx.set_node_attributes(graph, {0: "a", 5: "b"}, "club")
    table = pd.DataFrame({"age": [1, 2], "label": ["a", "b"]}, pd.Index([0, 5], name="node"))
    filtered = pd.DataFrame({"account": [0, 5], "label": ["a", "b"]}, [3, 4])
    for labels in (graph.nodes(data="club"), table, filtered, [(0, "a"), (5, "b")]):
        assert labels_of(dg.classify(graph, labels)) == list("aaabbb")


def test_a_mask_of_seeds():
    expected = dg.pagerank(PATH, seeds=[2, 4]).to_arrow()
    for mask in ([0, 0, 1, 0, 1, 0], np.isin(np.arange(6), [2, 4]), pd.Series(np.isin(np.arange(6), [2, 4]))):
        assert dg.pagerank(PATH, seeds=mask).to_arrow().equals(expected)


@pytest.mark.parametrize(
    "name", [lambda i: (i, 0), lambda i: i / 2, lambda i: uuid.UUID(int=i), lambda i: [i, str(i) + "x"][i % 2]]
)
@pytest.mark.parametrize(
    "classes", [[True, False], pd.Categorical(["low", "high"], ["low", "high"], ordered=True), [7, 3]]
)
def test_ids_and_classes_come_back_as_given(name, classes):
    nodes, links = list(map(name, range(6))), [(name(u), name(v)) for u, v in PATH]
    labels = pd.Series(classes, pd.Index([nodes[0], nodes[5]], tupleize_cols=False))
    for graph in (nx.Graph(links), links, pd.DataFrame(links, columns=["source", "target"])):
        result = dg.classify(graph, labels).to_pandas()
        joined = pd.DataFrame({"node": nodes}).merge(result, on="node")
        assert (joined["label"] == classes[0]).tolist() == [True] * 3 + [False] * 3
        assert not isinstance(classes, pd.Categorical) or joined["label"].dtype == classes.dtype


def test_knn_keeps_an_integer_index_and_ignores_an_offset():
    points = np.random.default_rng(0).normal(size=(300, 16))
    table = pd.DataFrame(points, index=np.arange(300)[::-1] * 3, columns=list("abcdefghijklmnop"))
    graph = dg.knn(table)
    assert graph.node_ids().tolist() == table.index.tolist()
    assert len(labels_of(dg.classify(graph, {0: "a", 3: "b"}))) == 300
    assert edges(dg.knn(table.assign(a=table["a"] + 1.7e9)).to_scipy()).keys() == edges(graph.to_scipy()).keys()


def test_python_s_errors_name_keywords_and_leave_users_words():
    said = "pass --no-header, --weights none or --source 'a b', and -k 3, not '--x' in /a--b/--c; it's --max-iter"
    assert (
        as_keywords(said)
        == "pass header=False, weights='none' or source='a b', and k=3, not '--x' in /a--b/--c; it's max_iter"
    )
