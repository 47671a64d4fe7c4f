import errno
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import distgssl as dg
from distgssl.store import spill
from tests.conftest import COMMAND, ROOT, command


@pytest.fixture
def files(write):
    return write("edges.tsv", "a\tb\nb\ta\nb\tc\nc\td\nd\tc\na\tb\ne\tf\n"), write("labels.tsv", "a\tnews\nd\tshop\n")


def test_the_main_job(cli, files):
    code, out, err = cli("classify", *files)
    rows = [line.split("\t") for line in out.splitlines()]
    assert code == 0 and [row[:2] for row in rows] == [
        ["node", "label"],
        *map(list, zip("abcdef", ["news", "news", "shop", "shop", "", ""])),
    ]
    assert "1 repeated edges" in err and "2 nodes have no path" in err and "predicted shares" in err
    assert cli("classify", *files, "--quiet")[1:] == (out, "")


def test_a_store_through_its_life(cli, files, tmp_path, write):
    store = tmp_path / "s.zarr"
    assert cli("ingest", files[0], "-o", store)[0] == 0 and cli("ingest", files[0], "-o", store)[0] == 2
    counts = {
        "nodes": 6,
        "edges": 6,
        "dangling": 1,
        "self_loops": 0,
        "duplicates": 1,
        "directed": True,
        "weighted": False,
    }
    assert counts.items() <= json.loads(cli("info", store, "--json")[1]).items()
    for arguments in (
        ["update", "--remove", write("r", "c\td\n")],
        ["compact"],
        ["rollback", "--to", 1],
        ["verify"],
        ["prune", "--keep", 1],
    ):
        assert cli(arguments[0], store, *arguments[1:])[0] == 0
    assert cli("generations", store)[1].splitlines()[1].split("\t")[2:] == ["rollback to 1", "6", "6"]
    for arguments, columns in (
        (["pagerank", store, "--seeds", files[1], "--class", "news", "--reverse"], "node score"),
        (["sweep", store, files[1], "--class", "news", "--gamma", 1], "node label"),
        (["cluster", store, "-k", 2, "--embedding", tmp_path / "e.tsv"], "node cluster"),
        (
            ["classify", store, files[1], "--method", "lgamma", "--mu", "auto", "--scores"],
            "node label confidence score_news score_shop",
        ),
    ):
        code, out, _ = cli(*arguments)
        assert (code, out.splitlines()[0].split("\t")) == (0, columns.split())
    assert (tmp_path / "e.tsv").read_text().startswith("node\teigenvector_1\teigenvector_2\n")


def test_generate_is_seeded_and_shuffling_keeps_the_graph(cli, tmp_path):
    for name, flags in {
        "a": [],
        "b": ["--format", "parquet"],
        "c": ["--shuffle", "--urls", "--format", "tsv.gz"],
    }.items():
        assert (
            cli("generate", "-o", tmp_path / name, "--nodes", "3e3", "--classes", 3, "--labelled", 0.02, *flags)[0] == 0
        )
    a, b, c = (dg.ingest(tmp_path / name / "edges").to_scipy() for name in "abc")
    assert (a != b).nnz == 0 and sorted(a.sum(axis=0)) == sorted(c.sum(axis=0))
    assert cli("generate", "-o", tmp_path / "a", "--nodes", 10)[0] == 2
    assert (
        cli(
            "evaluate", tmp_path / "c/edges", tmp_path / "c/labels.tsv", "--alpha", "0.5,0.9", "-o", tmp_path / "e.csv"
        )[0]
        == 0
    )
    assert (pd.read_csv(tmp_path / "e.csv")["accuracy"] > 0.8).tolist() == [True, True]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--alpha", 1], "--alpha 1.0: give a number above 0 and below 1"),
        (["--alpha", "x"], "invalid number"),
        (["--method", "flwo"], "did you mean 'flow'"),
        (["--gamma", 2], "belongs to lgamma"),
        (["--priors", "nesw=0.5"], "did you mean 'news'"),
        (["--priors", "news=0.9,shop=0.9"], "add up to 1.8"),
        (["--memory", "lots"], "not a size"),
        (["--memory", "10MB"], "needs --memory"),
        (["--threads", 0], "--threads 0"),
        (["--encoding", "klingon"], "no such encoding"),
        (["-o", "out.xlsx"], "must end in"),
        (["--workers", 2, "--scheduler", "tcp://127.0.0.1:1"], "not both"),
        (["--storage-options", '{"secret": "hunter2"'], "expected a JSON object"),
        (["--nonsense"], "unrecognized"),
    ],
)
def test_mistakes_exit_2_without_a_traceback(cli, files, flags, message):
    code, out, err = cli("classify", *files, *flags)
    assert (code, out) == (2, "") and message in err and "Traceback" not in err and "hunter2" not in err


def test_an_input_is_never_overwritten(cli, files):
    for file in files:
        before = file.read_text()
        assert cli("classify", *files, "-o", file)[0] == 2 and file.read_text() == before


@pytest.mark.parametrize("command", ["pagerank", "classify", "lgamma", "cluster"])
def test_no_convergence_exits_3_and_writes_nothing(cli, crawl, tmp_path, command):
    rest = {
        "pagerank": [],
        "classify": [crawl / "labels.tsv"],
        "lgamma": [crawl / "labels.tsv", "--method", "lgamma"],
        "cluster": ["-k", 2],
    }
    code, _, err = cli(
        command.replace("lgamma", "classify"),
        crawl / "store.zarr",
        *rest[command],
        "--max-iter",
        1,
        "-o",
        tmp_path / "o.tsv",
    )
    assert code == 3 and "did not converge" in err and not list(tmp_path.iterdir())


def test_an_unreachable_tolerance_is_no_endless_run(cli, files):
    code, _, err = cli("classify", *files, "--tol", 1e-30)
    assert code == 3 and "raise --tol" in err


def test_a_dry_run_prints_the_plan_and_writes_nothing(cli, crawl, tmp_path):
    code, out, _ = cli("classify", crawl / "store.zarr", crawl / "labels.tsv", "--dry-run", "-o", tmp_path / "o.tsv")
    assert (
        code == 0
        and all(word in out for word in ("peak memory", "scratch", "traffic"))
        and not list(tmp_path.iterdir())
    )


def test_a_full_disk_is_a_clear_error_and_loses_nothing(cli, files, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    dg.ingest([(0, 1)], tmp_path / "s.zarr")
    monkeypatch.setattr(spill.Spill, "write", full)
    code, _, err = cli("ingest", files[0], "-o", tmp_path / "s.zarr", "--overwrite", "--scratch", tmp_path / "scratch")
    assert code == 2 and "disk is full" in err and not list((tmp_path / "scratch").iterdir())
    assert dg.verify(tmp_path / "s.zarr")["generations"] == [1]


def test_a_reader_may_stop_early(crawl):
    with subprocess.Popen(
        [*COMMAND, "pagerank", crawl / "store.zarr", "-q"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"node\tscore\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_help_loads_no_numerical_library():
    script = (
        "import sys\nfrom distgssl.cli.arguments import build_parser\nimport "
        "distgssl.cli.main\nbuild_parser(['classify']).format_help()\nprint('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.slow
def test_after_precompiling_the_main_job_compiles_nothing(tmp_path):
    dg.generate(tmp_path / "crawl", 150_000, classes=3, seed=5)
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    assert "compiling" in command("precompile", env=environment).stderr
    for folder, edges in ((tmp_path / "crawl", "edges"), (ROOT / "examples/web", "edges.tsv")):
        done = command("classify", folder / edges, folder / "labels.tsv", "-o", tmp_path / "o.tsv", env=environment)
        assert done.returncode == 0 and "compiling" not in done.stderr
