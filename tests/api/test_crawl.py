"""From a crawl of pages to a queue and its explanation."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import distgssl as dg
from tests import oracles


def weights(graph):
    names, w = graph.node_ids(), graph.to_scipy().tocoo()
    return {(names[u], names[v]): value for u, v, value in zip(w.row, w.col, w.data)}


def page_links(rng, count, hosts=40):
    pages = [f"https://h{host}.example.org/{page}" for host, page in rng.integers(0, [hosts, 4], (2 * count, 2))]
    return list(zip(pages[::2], pages[1::2]))


def rolled_up(links):
    return dict(
        Counter((a.split("/")[2], b.split("/")[2]) for a, b in set(links) if a.split("/")[2] != b.split("/")[2])
    )


@pytest.mark.parametrize(
    ("url", "host", "domain"),
    [
        ("HTTPS://me:secret@WWW.Example.COM:8080/a/b?c=//d#e", "www.example.com", "example.com"),
        ("http://news.bbc.co.uk.?q=a@b", "news.bbc.co.uk", "bbc.co.uk"),
        ("//a.b.github.io/", "a.b.github.io", "b.github.io"),
        ("shop.example.net/x//y", "shop.example.net", "example.net"),
        ("http://192.0.2.1/", "192.0.2.1", "192.0.2.1"),
        ("http://[2001:DB8::1]:80/", "[2001:db8::1]", "[2001:db8::1]"),
        ("http://BÜCHER.example/ä", "bücher.example", "bücher.example"),
    ],
)
def test_hosts_and_domains(url, host, domain):
    for kind, name in (("host", host), ("domain", domain)):
        assert weights(dg.ingest([(url, "http://z.test/")], group=kind)) == {(name, "z.test"): 1}


@pytest.mark.parametrize("url", ["/relative", "mailto:a@example.com", "javascript:void(0)", "http://", "two words.x"])
def test_a_malformed_url_is_a_bad_row(url, tmp_path):
    (tmp_path / "e.tsv").write_text(f"http://a.test/\thttp://b.test/\n{url}\thttp://b.test/\n")
    with pytest.raises(dg.InputError, match=r"line 2: .* not a URL"):
        dg.ingest(tmp_path / "e.tsv", group="host")
    with pytest.warns(dg.DistgsslWarning, match="1 bad rows"):
        assert dg.ingest(tmp_path / "e.tsv", group="host", skip_bad_rows=True).edges == 1


@pytest.mark.parametrize("form", ["tsv", "csv", "parquet", "frame"])
@pytest.mark.parametrize(
    ("column", "marks"), [("rel", ["", "nofollow"]), ("nofollow", [0, 1]), ("skip", [False, True])]
)
def test_distinct_wanted_page_links_are_counted(form, column, marks, tmp_path):
    rng, file = np.random.default_rng(0), tmp_path / f"e.{form}"
    frame = pd.DataFrame(page_links(rng, 4000, 12), columns=["source", "target"])
    frame[column] = rng.choice(marks, len(frame))
    frame.to_parquet(file) if form == "parquet" else frame.to_csv(file, sep="\t" if form == "tsv" else ",", index=False)
    graph = dg.ingest(frame if form == "frame" else file, group="host", where=f"{column}!={marks[1]}", partitions=3)
    assert weights(graph) == rolled_up(map(tuple, frame[frame[column] == marks[0]].to_numpy()[:, :2]))


def test_where_names_its_mistakes():
    frame = pd.DataFrame({"source": ["a"], "target": ["b"], "rel": ["x"]})
    for edges, where, message in (
        (frame, "rel>1", "write COLUMN"),
        (frame, "re=x", "rel"),
        (np.ones((3, 3)), "a=b", "table"),
    ):
        with pytest.raises(dg.InputError, match=message):
            dg.ingest(edges, where=where)


def test_ten_nights_of_page_changes_equal_a_fresh_store(tmp_path):
    rng = np.random.default_rng(1)
    links = set(page_links(rng, 900))
    dg.ingest(sorted(links), tmp_path / "s", group="host", partitions=3)
    for night in range(10):
        gone, new = sorted(links)[night::6], set(page_links(rng, 120, 40 + night)) - links
        graph = dg.update(tmp_path / "s", add=sorted(new) * 2, remove=gone)
        links = links - set(gone) | new
    assert (
        weights(graph)
        == weights(dg.compact(graph))
        == weights(dg.ingest(sorted(links), group="host"))
        == rolled_up(links)
    )
    assert dg.open_graph(tmp_path / "s").group == "host"


def test_labels_may_name_pages_and_hosts_need_a_grouped_graph():
    links, hosts = page_links(np.random.default_rng(2), 300), {"h1.example.org": "a", "h2.example.org": "b"}
    graph = dg.ingest(links, group="host")
    pages = {"http://H1.example.org/x": "a", "https://h1.example.org/y": "a", "h2.example.org": "b"}
    assert dg.classify(graph, pages).to_arrow() == dg.classify(links, hosts, group="host").to_arrow()
    with pytest.raises(dg.InputError, match="group"):
        dg.classify(links, hosts)


def test_pages_that_inherit_a_label_are_hidden_together():
    rng = np.random.default_rng(3)
    links = [(f"http://h{h}.test/{p}", f"http://h{h}.test/{q}") for h in range(60) for p in range(5) for q in range(p)]
    links += [(f"http://h{a}.test/0", f"http://h{b}.test/0") for a, b in rng.integers(0, 60, (200, 2))]
    labels = {f"http://h{h}.test/{p}": h % 2 for h in range(60) for p in range(5)}
    leaky, true = (dg.evaluate(links, labels, group_by=by)["accuracy"][0] for by in (None, "host"))
    assert leaky > 0.9 and true < 0.7


def test_the_queue_has_only_predictions_and_doubted_labels_come_worst_first():
    w, truth = oracles.communities([100, 100], 0)
    labels = {node: int(truth[node]) for node in range(0, 200, 4)} | {1: 1, 2: 1, 101: 0}
    result = dg.classify(w, labels, top=5)
    assert len(result) == 10 and not set(result["node"]) & labels.keys()
    scores = {each["node"]: each["score"] for each in result.report["contradicted"]}
    assert {1, 2, 101} <= scores.keys() and list(scores.values()) == sorted(scores.values(), reverse=True)


@pytest.mark.parametrize("method", ["flow", "directed", "degree", "undirected", "hub", "authority", "second-order"])
def test_contributions_add_up_to_the_scores_and_match_a_dense_solve(method):
    w, labels, nodes = (
        oracles.communities([30, 30], 1)[0],
        {0: "a", 3: "a", 9: "a", 40: "b", 50: "b"},
        [*range(0, 60, 6)],
    )
    table = dg.explain(w, labels, nodes, method=method).to_pandas()
    sums = table.pivot_table("contribution", "node", "label", "sum", fill_value=0)
    scores = dg.classify(w, labels, method=method, scores=True).to_pandas().loc[sums.index, ["score_a", "score_b"]]
    np.testing.assert_allclose(sums, scores, atol=1e-6)
    plain = dg.explain(w, labels, nodes, method=method, alpha=0.8, balance="none").to_pandas()
    inverse = 0.2 * np.linalg.inv(np.eye(60) - 0.8 * dg.analysis.theta(w, method) @ np.eye(60))
    np.testing.assert_allclose(plain["contribution"], inverse[plain["node"], plain["seed"]], atol=1e-7)
    assert plain.groupby("node")["contribution"].is_monotonic_decreasing.all()


def test_autos_evidence_adds_up_to_its_log_odds():
    w, truth = oracles.communities([60, 60], 2)
    result = dg.explain(w, {node: int(truth[node]) for node in range(0, 120, 10)}, [5, 77])
    for entry in result.report["explanations"]:
        odds = entry["confidence"] / (1 - entry["confidence"])
        assert sum(entry["evidence"].values()) == pytest.approx(np.log(odds), rel=0.01) and "prior" in entry["evidence"]
        assert all((w + w.T)[entry["node"], each["node"]] for each in entry["neighbours"]) and entry["neighbours"]
    assert result["contribution"].groupby("node").sum().tolist() == pytest.approx([1, 1])


def test_a_nightly_job_groups_pages_takes_features_and_publishes_ranks(tmp_path):
    rng = np.random.default_rng(4)
    (tmp_path / "in").mkdir()
    pd.DataFrame(links := page_links(rng, 400)).to_csv(tmp_path / "in/1.full.csv", header=False, index=False)
    (tmp_path / "l.csv").write_text("".join(f"h{i}.example.org,{'good' if i % 2 else 'spam'}\n" for i in range(10)))
    features = pd.DataFrame(rng.random((40, 2)), [f"h{i}.example.org" for i in range(40)], ["x", "y"])
    features.rename_axis("node").to_csv(tmp_path / "f.csv")
    (tmp_path / "job.toml").write_text(
        'store = "s"\ninbox = "in"\nlabels = "l.csv"\noutput = "out"\nready = "renamed"\npagerank = true\n'
        'trustrank = "good"\nantitrustrank = "spam"\n[read]\ngroup = "host"\n[classify]\nfeatures = "f.csv"\n'
    )
    files = dg.reindex(tmp_path / "job.toml")["published"]["ranks"]
    expected = dg.pagerank(links, group="host", seeds=tmp_path / "l.csv", class_="spam", reverse=True)["score"]
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "out" / files[2])["score"], expected)
    assert dg.reindex(tmp_path / "job.toml")["outcome"] == "unchanged"
    (1 - features).rename_axis("node").to_csv(tmp_path / "f.csv")
    assert dg.reindex(tmp_path / "job.toml", accept=True)["outcome"] == "published"
