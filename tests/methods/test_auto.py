import numpy as np
import pandas as pd
import pytest

import distgssl as dg
from tests import oracles
from tests.oracles import labels_of


def test_roles_are_learned_where_links_join_unlike_nodes():
    """Lists link to members of one role, and never to each other: only the two-step walks see that."""
    rng, n = np.random.default_rng(0), 900
    truth = np.arange(n) % 3
    w = np.zeros((n, n))
    for node in range(n):
        w[node, rng.choice(np.flatnonzero(truth == (truth[node] + 1) % 3), 6)] = 1
    labels = {node: int(truth[node]) for node in range(150)}
    result = dg.classify(w, labels, method="auto")
    assert (
        np.mean(labels_of(result)[150:] == truth[150:])
        > 0.97
        > np.mean(labels_of(dg.classify(w, labels, method="flow"))[150:] == truth[150:])
    )
    assert result.report["held_out_accuracy"] > 0.9
    assert all(result.report["weights"][name] == 0 for name in result.report["dropped"])


@pytest.mark.parametrize("each", [1, 2])
def test_very_few_labels_fall_back_on_typical_weights(each):
    w, truth = oracles.communities([80, 80, 80], 0)
    labels = {start + i: start // 80 for start in (0, 80, 160) for i in range(each)}
    result = dg.classify(w, labels, method="auto")
    assert np.mean(labels_of(result) == truth) > 0.9
    assert (result.report["held_out_accuracy"] is None) == (each == 1)


@pytest.mark.parametrize("labelled", ["cora", "pubmed", "webkb/wisconsin", "citations", "roles"], indirect=True)
def test_confidence_is_a_calibrated_probability(labelled):
    graph = dg.ingest(labelled / "edges.tsv")
    truth = pd.read_csv(labelled / "labels.tsv", sep="\t", header=None, dtype=str).set_index(0)[1][graph.node_ids()]
    given = truth.sample(frac=0.1, random_state=0)
    result = dg.classify(graph, given, method="auto", scores=True)
    table = result.to_pandas().set_index("node").drop(given.index).query("confidence > 0")
    table["right"] = table["label"] == truth[table.index]
    bins = table.groupby(pd.qcut(table["confidence"], 5))[["confidence", "right"]].mean()
    assert (bins["confidence"] - bins["right"]).abs().mean() < 0.07
    assert table.filter(like="score_").sum(axis=1).to_numpy() == pytest.approx(1)
    assert result.report["held_out_accuracy"] == pytest.approx(table["right"].mean(), abs=0.08)


def test_the_balanced_metric_finds_more_of_a_rare_class():
    w, truth = oracles.communities([60, 940], 0, 2, 6)
    labels = {node: int(truth[node]) for node in range(0, 1000, 5)}
    rare = [
        labels_of(dg.classify(w, labels, method="auto", metric=metric))[:60].count(0)
        for metric in ("accuracy", "balanced")
    ]
    assert rare[1] > rare[0] + 3
