import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone

import distgssl as dg
from distgssl.api.evaluate import _training
from distgssl.methods.seeds import Seeds
from tests import oracles

ODD = ["=1+1", "@x", "-5", "+a", 'q"x', "a,b", "a\tb", " pad ", "<b>", "007", "é"]


@pytest.fixture(scope="module")
def result(crawl):
    return dg.classify(crawl / "store.zarr", crawl / "labels.tsv", scores=True)


@pytest.mark.parametrize("name", ["r.tsv", "r.csv", "r.tsv.gz", "r.parquet"])
def test_files_hold_the_table(result, tmp_path, name):
    result.write(tmp_path / name)
    read = (
        pd.read_parquet(tmp_path / name)
        if "parquet" in name
        else pd.read_csv(tmp_path / name, sep="," if "csv" in name else "\t", dtype={"node": str})
    )
    pd.testing.assert_frame_equal(read, result.to_pandas(), check_dtype=False, rtol=1e-6)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_parts_replace_only_parts(result, tmp_path):
    for _ in range(2):
        result.write(tmp_path / "r.parquet", parts=True)
    assert len(list((tmp_path / "r.parquet").iterdir())) == 7
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "r.parquet"), result.to_pandas())
    (tmp_path / "r.parquet/notes.txt").touch()
    with pytest.raises(dg.InputError, match="is a folder"):
        result.write(tmp_path / "r.parquet")


def test_a_dask_frame_outlives_its_result():
    frame = dg.classify(oracles.lopsided(50, 0), {0: 1, 1: 2}, partitions=3).to_dask()
    assert frame.npartitions == 3 and frame.compute()["node"].tolist() == list(range(50))


def test_names_are_verbatim_in_tsv_and_stay_text_in_csv(tmp_path):
    result = dg.classify([(name, ODD[0]) for name in ODD], {"=1+1": "=cmd", "@x": "-1"}, scores=True)
    result.write(tmp_path / "r.tsv")
    result.write(tmp_path / "r.csv")
    tsv, csv = (pd.read_csv(tmp_path / name, sep=sep, dtype=str) for name, sep in (("r.tsv", "\t"), ("r.csv", ",")))
    assert set(tsv["node"]) == set(ODD)
    assert set(csv["node"]) - set(ODD) == {"'=1+1", "'@x", "'+a"} and set(csv["label"]) <= {"'=cmd", "-1"}
    assert "stay text in spreadsheets" in repr(result) and "<b>" not in result._repr_html_()
    assert dg.classify([(name, ODD[0]) for name in ODD], tmp_path / "r.tsv").report["unmatched_labels"] == 0


def test_top_and_min_confidence(result, crawl):
    table, options = result.to_pandas(), (crawl / "store.zarr", crawl / "labels.tsv")
    given = [line.split()[0] for line in options[1].read_text().splitlines()]
    expected = (
        table[~table["node"].isin(given)]
        .dropna()
        .sort_values(["label", "confidence"], ascending=[True, False], kind="stable")
        .groupby("label")
        .head(50)
    )
    assert dg.classify(*options, top=50).to_pandas()["node"].tolist() == expected["node"].tolist()
    assert (
        dg.classify(*options, min_confidence=0.6).to_pandas()["node"].tolist()
        == table["node"][table["confidence"] >= 0.6].tolist()
    )
    assert (
        dg.pagerank(options[0], top=5).to_pandas()["score"].tolist()
        == dg.pagerank(options[0]).to_pandas()["score"].nlargest(5).tolist()
    )


@pytest.mark.parametrize("method", ["flow", "directed", "hub", "lgamma", "p-laplacian", "auto"])
def test_a_warm_start_is_matched_by_name(tmp_path, method):
    """The second crawl has other numbers, a node more and a class that sorts first."""
    w, truth = oracles.communities([60, 60], 0)
    links = [(f"n{u}", f"n{v}") for u, v in zip(*w.nonzero())]
    labels = {f"n{node}": "xy"[truth[node]] for node in (0, 1, 70, 71)}
    setting = {"method": method, **({"mu": 0.1} if method == "lgamma" else {})}
    earlier = dg.classify(links, labels, **setting, scores=True, output=tmp_path / "r.parquet")
    graph = dg.ingest([*links, ("a", "n5")], partitions=3)
    for later in (labels, {**labels, "n30": "b"}):
        cold = dg.classify(graph, later, **setting, scores=True)
        for start in (earlier, tmp_path / "r.parquet"):
            warm = dg.classify(graph, later, **setting, scores=True, warm_start=start)
            assert oracles.scores_of(warm) == pytest.approx(
                oracles.scores_of(cold), abs=1e-2 if method == "auto" else 1e-5
            )
    again = dg.classify(links, labels, **setting, warm_start=earlier)
    assert again.report["passes"] < earlier.report["passes"]


def test_evaluate_scores_what_classify_gives():
    w, truth = oracles.communities([40, 60, 30], 0, 2, 1.5)
    w[:5], w[:, :5] = 0, 0
    labels = dict(enumerate(truth.tolist()))
    table = dg.evaluate(
        w, labels, method=["flow", "lgamma", "auto"], alpha=[0.5, 0.9], train=[0.1, 30], repeats=3
    ).to_pandas()
    assert table[["method", "labels"]].values.tolist() == [
        [m, n] for m in ("flow", "flow", "lgamma", "auto") for n in (13, 30)
    ]
    for row, options in ((3, {"alpha": 0.9}), (5, {"method": "lgamma"}), (7, {"method": "auto"})):
        trials = []
        for repeat in range(3):
            chosen = _training(Seeds.of(np.arange(130), truth, 3), 30, repeat + 1)
            found = (
                dg.classify(w, {int(i): labels[i] for i in np.flatnonzero(chosen)}, **options)
                .to_pandas()["label"]
                .fillna(-1)
            )
            pair = truth[~chosen], found.to_numpy(int)[~chosen]
            recall = metrics.recall_score(*pair, labels=[0, 1, 2], average="macro")
            trials.append(
                [
                    metrics.accuracy_score(*pair),
                    recall,
                    metrics.matthews_corrcoef(*pair),
                    (pair[1] >= 0).mean(),
                    (pair[0] == 1).mean(),
                ]
            )
        columns = ["accuracy", "balanced_accuracy", "mcc", "coverage", "majority_baseline"]
        assert table.loc[row, columns].tolist() == pytest.approx(np.mean(trials, axis=0))
        assert table["accuracy_ci95"][row] == pytest.approx(
            4.3027 * np.std(trials, axis=0, ddof=1)[0] / np.sqrt(3), rel=1e-3
        )


def test_plots_and_reports(tmp_path):
    w, truth = oracles.communities([30, 30], 0)
    swept = dg.sweep(w, {0: r"$\bad{$", 40: "_b"}, gamma="auto", plot=tmp_path / "s.png", report=tmp_path / "r.json")
    assert [axes.get_title() for axes in swept.plot().axes] == ["Sweep", "Choice of γ", "Convergence"]
    assert (tmp_path / "s.png").read_bytes()[:4] == b"\x89PNG" and json.loads(
        (tmp_path / "r.json").read_text()
    ) == swept.report
    dg.evaluate(w, dict(enumerate(truth)), train=[4, 8], plot=tmp_path / "e.svg")
    assert "<svg" in (tmp_path / "e.svg").read_text()


def test_the_classifier_marks_unlabelled_nodes_unambiguously(tmp_path):
    w, truth = oracles.communities([30, 30], 0)
    w, signs, hidden = np.pad(w, (0, 1)), 2 * np.append(truth, 0) - 1, ~np.isin(np.arange(61), [0, 1, 40, 41])
    dg.ingest(w, tmp_path / "s.zarr")
    forms = [
        np.where(hidden, np.nan, signs),
        np.ma.array(signs, mask=hidden),
        [None if h else s for h, s in zip(hidden, signs)],
        {0: -1, 1: -1, 40: 1, 41: 1},
    ]
    for y in forms:
        model = dg.GraphClassifier(alpha=0.95).fit(tmp_path / "s.zarr", y)
        assert (
            model.classes_.tolist() == [-1, 1]
            and (model.transduction_[:60] == signs[:60]).all()
            and np.isnan(model.transduction_[60])
        )
        assert model.label_distributions_.sum(axis=1) == pytest.approx([1] * 60 + [0])
    assert clone(model).get_params() == pickle.loads(pickle.dumps(model)).get_params() == model.get_params()
    usual = np.where(hidden, -1, np.append(truth, 0))
    assert dg.GraphClassifier(unlabelled=-1).fit_predict(w, usual).tolist() == [*truth, -1]
    with pytest.raises(dg.InputError, match="unlabelled=-1"):
        dg.GraphClassifier().fit(w, usual)
    assert metrics.adjusted_rand_score(truth, clone(dg.GraphClustering(2)).fit_predict(w[:60, :60])) == 1
