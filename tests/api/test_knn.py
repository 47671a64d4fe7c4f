import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

import distgssl as dg
from tests.oracles import edge_set

POINTS = np.random.default_rng(0).normal(size=(80, 4)).round(4)
TABLE = pd.DataFrame(POINTS, columns=list("abcd"))


def expected(points, k=5):
    distances = cdist(points, points) + np.diag(np.full(len(points), np.inf))
    kth = np.sort(distances)[:, k - 1 : k]
    return np.exp(-((distances / kth.mean()) ** 2)) * ((distances <= kth) | (distances <= kth.T))


SAVERS = {
    "f.npy": lambda path: np.save(path, POINTS),
    "g.npy": lambda path: np.save(path, np.asfortranarray(POINTS)),
    "f.npz": lambda path: sp.save_npz(path, sp.coo_matrix(POINTS)),
    "f.parquet": TABLE.to_parquet,
    "g.parquet": lambda path: pd.DataFrame({"vector": list(POINTS)}).to_parquet(path),
    "f.csv": lambda path: TABLE.to_csv(path, index=False),
    "g.csv": lambda path: TABLE.to_csv(
        path, index=False, sep=";", decimal=",", lineterminator="\r\n", encoding="utf-8-sig"
    ),
    "f.txt": lambda path: np.savetxt(path, POINTS),
}


@pytest.mark.parametrize("name", SAVERS)
def test_files(tmp_path, name):
    SAVERS[name](tmp_path / name)
    assert dg.knn(tmp_path / name, k=5).to_scipy().toarray() == pytest.approx(expected(POINTS), abs=1e-6)


@pytest.mark.parametrize(
    "features", [POINTS, sp.csr_array(POINTS), da.from_array(POINTS, (3, 2)), TABLE, dd.from_pandas(TABLE, 4)], ids=type
)
def test_objects_and_chunks(features):
    graph = dg.knn(features, k=5)
    assert not graph.directed and graph.to_scipy().toarray() == pytest.approx(expected(POINTS), abs=1e-6)


def test_cosine_and_names(write):
    unit = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
    assert dg.knn(POINTS, k=5, metric="cosine").to_scipy().toarray() == pytest.approx(expected(unit), abs=1e-6)
    path = write("f.csv", "name,x,label\n007,0,1\nb,1,1\nc,5,2\n")
    assert set(edge_set(dg.knn(path, k=1, ignore_column="label"))[0]) == {
        ("007", "b"),
        ("b", "007"),
        ("b", "c"),
        ("c", "b"),
    }
    with pytest.raises(dg.InputError, match="ignore_column='label'"):
        dg.knn(path, k=1)


def test_duplicates_and_outliers_keep_their_neighbours():
    for points in (np.zeros((9, 2)), np.vstack([np.zeros((200, 2)), [[1e6, 0]]])):
        w = dg.knn(points, k=3).to_scipy()
        assert (np.diff(w.indptr) >= 3).all() and not w.diagonal().any() and np.isfinite(w.data).all()


def test_bad_features(write, tmp_path):
    with pytest.raises(dg.InputError, match=r"point 1.*not finite"):
        dg.knn([[0], [np.nan], [2]], k=1)
    with pytest.raises(dg.InputError, match="line 3: the feature 'NaN'"):
        dg.knn(write("f.csv", "1,2\n3,4\n5,NaN\n"), k=1)
    with pytest.raises(dg.InputError, match="lower k"):
        dg.knn(POINTS[:5])
    np.save(tmp_path / "o.npy", np.array([[{}]], object))
    with pytest.raises(dg.InputError, match="real numbers"):
        dg.knn(tmp_path / "o.npy")


@pytest.mark.slow
def test_an_approximate_search_measures_its_recall():
    points = np.random.default_rng(0).normal(size=(3000, 20))
    graph = dg.knn(points, approximate=True)
    exact = dg.knn(points).to_scipy() > 0
    assert graph.report["recall"] == pytest.approx((graph.to_scipy() > 0).multiply(exact).nnz / exact.nnz, abs=0.03)
    assert graph.report["recall"] > 0.9


def test_names_and_headers_as_pandas_writes_them(tmp_path):
    named = TABLE.set_axis([f"p{i}" for i in range(80)])
    named.to_csv(tmp_path / "a.csv")
    named.to_parquet(tmp_path / "a.parquet")
    TABLE.assign(sample_id=range(5000, 5080)).to_csv(tmp_path / "b.csv", index=False)
    pd.DataFrame(POINTS).to_csv(tmp_path / "c.csv", index=False)
    for features, first in ((named, "p0"), ("a.csv", "p0"), ("a.parquet", "p0"), ("b.csv", "5000"), ("c.csv", 0)):
        graph = dg.knn(tmp_path / features if isinstance(features, str) else features, k=5)
        assert graph.node_ids()[0] == first and graph.to_scipy().toarray() == pytest.approx(expected(POINTS), abs=1e-6)
    with pytest.raises(dg.InputError, match="header differs"):
        dg.knn(tmp_path / "[ab].csv")


@pytest.mark.parametrize(
    "text, message",
    [
        ("x;y\n1\xa0200;1\n3\xa0000;2\n2\xa0500;7\n", "line 2: the feature .* is not a finite number"),
        ("id,x,y\na,1,2\nb,2,3\nc,3,5\nTotal,6,10\n", "line 5: this row holds the totals"),
    ],
)
def test_rows_and_columns_that_would_be_misread(write, text, message):
    with pytest.raises(dg.InputError, match=message):
        dg.knn(write("f.csv", text), k=1)


@pytest.mark.parametrize("rows", ["a,1,2\nb,2,3\ntotal,3,9\n", "7,1,2\n8,2,3\n9,3,9\n"])
def test_headings_may_be_numbers_and_a_name_may_be_total(write, rows):
    assert dg.knn(write("f.csv", "name,450,500\n" + rows), k=1).nodes == 3
