"""Features, base scores, votes, several labels, numbers and many classes."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets, metrics
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.utils.estimator_checks import check_estimator

import distgssl as dg
from tests import oracles
from tests.oracles import labels_of


def planted(n, classes, inside, seed=0, degree=3):
    rng, truth = np.random.default_rng(seed), np.arange(n) % classes
    source = np.repeat(np.arange(n), degree)
    anywhere = rng.integers(0, n, len(source))
    target = np.where(rng.random(len(source)) < inside, (anywhere - anywhere % classes + truth[source]) % n, anywhere)
    return sparse.csr_array((np.ones(len(source)), (source, target)), (n, n)).sign(), truth


@pytest.fixture(scope="module")
def case():
    w, truth = planted(1500, 3, 0.55)
    features = np.random.default_rng(1).normal(size=(1500, 20)) + 1.5 * np.eye(3, 20)[truth]
    return w, truth, {node: int(truth[node]) for node in range(150)}, features


def accuracy(result, truth):
    return np.mean(labels_of(result)[150:] == truth[150:])


def test_features_and_links_beat_either_and_useless_features_cost_nothing(case):
    w, truth, labels, features = case
    alone, rng = accuracy(dg.classify(w, labels), truth), np.random.default_rng(2)
    best_without_links = np.mean(features[:, :3].argmax(axis=1) == truth)
    assert accuracy(dg.classify(w, labels, features=features), truth) > max(alone, best_without_links) + 0.05
    assert accuracy(dg.classify(w, labels, features=rng.normal(size=(1500, 20))), truth) > alone - 0.02


def test_every_form_of_features_gives_one_answer_on_any_partitions_and_threads(case, tmp_path):
    w, _, labels, features = case
    graph, table = dg.ingest(w, partitions=3), pd.DataFrame(features).add_prefix("x").rename_axis("node")
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "f.csv")
    np.save(tmp_path / "f.npy", features)
    expected = dg.classify(graph, labels, features=features, threads=1).to_pandas()
    for form in (tmp_path / "f.csv", tmp_path / "f.npy", table, sparse.csr_array(features)):
        pd.testing.assert_frame_equal(dg.classify(graph, labels, features=form).to_pandas(), expected, atol=1e-3)


def test_a_node_needs_only_features_or_only_links(case):
    w, truth, labels, features = case
    table = pd.DataFrame(np.vstack([features, 4 * np.eye(3, 20)])).add_prefix("x").rename_axis("node")
    found = dg.classify(list(zip(*w.nonzero())), labels, features=table.drop(range(1000, 1500)))["label"]
    assert found[[1500, 1501, 1502]].tolist() == [0, 1, 2] and np.mean(found[1000:1500] == truth[1000:]) > 0.7


def test_base_scores_count_by_their_headings(case):
    w, truth, labels, features = case
    odds = np.exp(1.5 * features[:, :3])
    table = pd.DataFrame(odds / odds.sum(axis=1, keepdims=True), columns=["a", "b", "c"]).rename_axis("node")
    labels = {node: "abc"[code] for node, code in labels.items()}
    alone, both = (dg.classify(w, labels, base_scores=scores)["label"] for scores in (None, table[["c", "a", "b"]]))
    assert np.mean(both == np.array(list("abc"))[truth]) > np.mean(alone == np.array(list("abc"))[truth]) + 0.05


@pytest.mark.parametrize(
    ("option", "table", "message"),
    [
        ("features", {"node": ["x", "y"], "f": [1.5, 2.5]}, "2 of the 2 rows .* such as 'x'"),
        ("features", {"node": [0, 1], "f": [1.5, np.nan]}, "point 1 .* not finite"),
        ("features", {"node": [0, 1, 1], "f": [1.5, 2.5, 3.5]}, "several rows for the node 1"),
        ("features", {"node": [700, 701], "f": [1.5, 2.5]}, "no labelled node has features"),
        ("base_scores", {"node": [0, 7], "spam": [0.5, 1.5]}, r"of 7, in row 2, are outside \[0, 1\]"),
        ("base_scores", {"node": [0, 1], "spam": [0.5, 0.25]}, "column 'spam', and the labels no such class"),
    ],
)
def test_bad_evidence_is_named(case, option, table, message):
    with pytest.raises(dg.InputError, match=message):
        dg.classify(case[0], case[2], **{option: pd.DataFrame(table)})


def dense_walk(w, y, alpha=0.9):
    both = np.maximum(w.toarray(), w.toarray().T)
    root = np.sqrt(both.sum(axis=1))
    return (1 - alpha) * np.linalg.solve(np.eye(len(y)) - alpha * both / np.outer(root, root), y)


def test_votes_are_shares():
    w, rows = planted(60, 2, 0.8)[0], [(0, "a"), (0, "a"), (0, "b"), (1, "b"), (2, "a"), (2, "b")]
    with pytest.raises(dg.InputError, match="votes"):
        dg.classify(w, rows)
    y = np.zeros((60, 2))
    y[:3] = [2 / 3, 1 / 3], [0, 1], [0.5, 0.5]
    table = dg.classify(w, rows, votes=True, method="undirected", balance="none", scores=True).to_pandas()
    np.testing.assert_allclose(table[["score_a", "score_b"]], dense_walk(w, y), atol=1e-6)
    assert table["label"][0] == dg.classify(w, rows, votes=True)["label"][0] == "a" and table["confidence"][2] < 1


def test_propagate_matches_a_dense_solve(tmp_path):
    w, known = planted(80, 2, 0.8)[0], np.arange(80) < 12
    values = np.random.default_rng(0).normal(size=(80, 3)) * [1, 1e-3, 50] + [0, 0, 1e6]
    pd.DataFrame(values[known], columns=list("xyz")).rename_axis("node").to_csv(tmp_path / "v.csv")
    graph = sparse.block_diag([w, np.ones((2, 2))])
    found = dg.propagate(graph, tmp_path / "v.csv", method="undirected").to_pandas()[list("xyz")].to_numpy()
    expected = dense_walk(w, values * known[:, None]) / dense_walk(w, 1.0 * known)[:, None]
    assert abs((found[:80] - np.where(known[:, None], values, expected)) / values.std(axis=0)).max() < 1e-5
    assert np.isnan(found[80:]).all()


def test_values_reach_the_end_of_a_long_path():
    found = dg.propagate(sparse.eye_array(3000, k=1), {0: -5.0, 2999: 7.0})["value"].to_numpy()
    np.testing.assert_allclose(found[[1, 1000, 2000, 2998]], [-5, -5, 7, 7], atol=1e-3)


def test_several_labels():
    rng = np.random.default_rng(0)
    truth = rng.random((600, 5)) < 0.25
    w = np.triu(rng.random((600, 600)) < 0.003 + 0.08 * (1.0 * truth @ truth.T), 1)
    labels = {node: np.flatnonzero(truth[node]).tolist() for node in range(300)}
    rows = dg.classify(w | w.T, labels, multi_label=True).to_pandas()
    found = np.zeros_like(truth)
    found[rows["node"], rows["label"].to_numpy(int)] = True
    given = truth[:300].any(axis=1)
    assert (found[:300] == truth[:300])[given].all() and metrics.f1_score(
        truth[300:], found[300:], average="micro"
    ) > 0.8
    assert dg.evaluate(w | w.T, labels, multi_label=True, repeats=1)["average_precision"][0] > 0.85


def test_many_classes_keep_their_few_best():
    w, truth = planted(6000, 150, 0.9, degree=5)
    graph, labels = dg.ingest(w, partitions=3), {node: int(truth[node]) for node in range(450)}
    few, exact = dg.classify(graph, labels), dg.classify(graph, labels, method="undirected")
    assert few.report["classes_kept"] == 8 and "classes_kept" not in exact.report
    assert accuracy(few, truth) > max(0.9, accuracy(exact, truth) - 0.005)
    assert dg.classify(graph, labels, scores=True).report["method"] == "undirected"
    assert few.to_arrow() == dg.classify(graph, labels, threads=1).to_arrow()


@pytest.mark.parametrize("classes", [2, 3])
def test_the_ranking_figures_equal_scikit_learns(classes, tmp_path):
    w, truth = planted(600, classes, 0.5)
    options = {"method": ["auto", "flow"], "repeats": 3, "precision": 0.8, "held_out": tmp_path / "h.parquet"}
    rows = dg.evaluate(w, dict(enumerate(truth[:301].tolist())), plot=tmp_path / "p.png", **options).to_pandas()
    for (_, row), (_, held) in zip(rows.iterrows(), pd.read_parquet(tmp_path / "h.parquet").groupby("method")):
        pairs = [
            (t["truth"] == c, t[f"score_{c}"]) for _, t in held.groupby("repeat") for c in range(classes == 2, classes)
        ]
        assert row["roc_auc"] == pytest.approx(np.mean([metrics.roc_auc_score(*pair) for pair in pairs]))
        assert row["average_precision"] == pytest.approx(np.mean([metrics.average_precision_score(*p) for p in pairs]))
        kept = held[(held["label"] == 1) & (held["confidence"] >= row["threshold_1"])]["truth"] == 1
        assert kept.mean() >= 0.8 and row["threshold_recall_1"] == pytest.approx(kept.sum() / sum(held["truth"] == 1))


def test_a_result_in_a_notebook(case):
    result = dg.classify(case[0], case[2])
    assert len(result) == 1500 and result["label"][5] == 2
    figure = result.plot()
    assert [axes.get_title() for axes in figure.axes][:2] == ["Largest classes", "Confidence"]
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.slow
def test_scikit_learn_accepts_the_estimator():
    checks = check_estimator(dg.GraphClassifier(affinity="knn"), on_fail=None)
    assert len(checks) > 50 and [(c["check_name"], c["exception"]) for c in checks if c["status"] == "failed"] == []


def test_the_estimator_replaces_label_spreading():
    X, truth = datasets.load_digits(return_X_y=True)
    y = np.where(np.random.default_rng(0).random(len(X)) < 0.05, truth, -1)[:1500]
    models = dg.GraphClassifier(affinity="knn"), LabelSpreading("knn", n_neighbors=10, alpha=0.9, max_iter=300)
    ours, theirs = (make_pipeline(MinMaxScaler(), model).fit(X[:1500], y) for model in models)
    assert np.mean(ours[-1].transduction_ == truth[:1500]) >= np.mean(theirs[-1].transduction_ == truth[:1500])
    assert ours.score(X[1500:], truth[1500:]) > 0.85
    assert GridSearchCV(models[0], {"n_neighbors": [3, 7]}, cv=2).fit(X[:400], truth[:400]).best_score_ > 0.8


@pytest.mark.slow
def test_two_workers_give_the_same_answers(case):
    w, _, labels, features = case
    graph, many = dg.ingest(w, partitions=4), {node: node % 90 for node in range(300)}
    pages = [(f"http://h{u % 50}.test/{u}", f"http://h{v % 50}.test/{v}") for u, v in zip(*w.nonzero())]

    def answers():
        results = [
            dg.classify(graph, labels, features=features, top=50),
            dg.classify(graph, many),
            dg.classify(graph, labels, multi_label=True),
            dg.propagate(graph, {0: 1.5, 1400: 2.5}),
            dg.explain(graph, labels, [200, 1400]),
            dg.pagerank(pages, group="domain"),
        ]
        return [result.to_arrow() for result in results]

    expected = answers()
    with dg.connect(workers=2):
        for found, table in zip(answers(), expected):
            oracles.assert_agree(found, table)


CHAIN, ENDS = list(zip("abcde", "bcdef")), {"a": 0, "f": 1}


def test_a_frame_with_numbered_columns_keeps_its_index():
    frame = pd.DataFrame([[0.1, 0.9], [0.9, 0.1], [0.1, 0.9], [0.9, 0.1]], index=list("fazy"))
    for evidence in ({"features": frame}, {"base_scores": frame}, {"base_scores": frame[1]}):
        assert dg.classify(CHAIN, ENDS, **evidence)["label"][["z", "y"]].tolist() == [1, 0]


@pytest.mark.parametrize("mark", ["missing", "-1"])
def test_points_with_text_classes_can_be_unlabelled(mark):
    X, codes = datasets.make_moons(120, noise=0.08, random_state=0)
    y = np.where(np.arange(120) < 30, np.array(["ham", "spam"])[codes], "-1")
    y = y if mark == "-1" else pd.Series(y, dtype="string").replace("-1", None)
    model = dg.GraphClassifier(affinity="knn").fit(X, y)
    assert model.classes_.tolist() == ["ham", "spam"] and model.score(X, y) > 0.9


def test_single_labels_do_not_give_every_node_every_class():
    w = sparse.block_diag([np.ones((6, 6))] * 30) + sparse.eye_array(180, k=1)
    assert len(dg.classify(w, {6 * c + 2: c for c in range(30)}, multi_label=True)) < 300
