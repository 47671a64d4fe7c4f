"""The manual's `sh` and `python` blocks, the docstrings and the examples all run."""

import doctest
import importlib
import os
import pkgutil
import re
import shutil
import subprocess
import sys

import pytest

import distgssl as dg
from distgssl.nightly.job import read_job
from tests.conftest import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "cluster/README.md"]


def blocks(page, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL))


def run(folder, *arguments):
    environment = {**os.environ, "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    done = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_a_page_runs_and_its_links_lead_somewhere(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    run(tmp_path, "bash", "-euo", "pipefail", "-c", blocks(page, "sh"))
    run(tmp_path, sys.executable, "-c", blocks(page, "python"))
    if job := blocks(page, "toml"):
        (tmp_path / "job.toml").write_text(job, "utf-8")
        assert read_job(dg.Location(tmp_path / "job.toml")).keep == 7
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], anchor


def test_docstrings():
    names = [module.name for module in pkgutil.walk_packages(dg.__path__, "distgssl.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in ["distgssl", *names]]
    assert sum(result.attempted for result in results) > 20 and not any(result.failed for result in results)


def test_digits(tmp_path):
    shares = re.findall(r"([\d.]+)%", run(tmp_path, sys.executable, ROOT / "examples/digits.py"))
    assert len(shares) == 2 and min(map(float, shares)) > 85


def test_routers(tmp_path):
    trusted, noisy, corrected = map(
        float, re.findall(r"([\d.]+)%", run(tmp_path, sys.executable, ROOT / "examples/routers.py"))
    )
    assert trusted > 90 and corrected > noisy + 4


def test_nights(tmp_path):
    out = run(tmp_path, sys.executable, ROOT / "examples/nights/run.py")
    assert re.findall(r"exit code (\d)", out) == ["0", "0", "4", "0", "0"] and "newcomer.example\t\tnews" in out


def test_picture(tmp_path):
    run(tmp_path, sys.executable, ROOT / "examples/picture.py")
    assert (tmp_path / "web.png").stat().st_size > 10_000


def test_the_spam_example_finds_spam(tmp_path):
    found = run(
        tmp_path,
        sys.executable,
        "-c",
        f"import runpy; print(*runpy.run_path({str(ROOT / 'examples/spam/crawl.py')!r})['spam'].nonzero()[0])",
    )
    queue = dg.classify(tmp_path / "links.tsv", tmp_path / "lists.tsv", group="host", where="rel!=nofollow", top=40)[
        "label"
    ]
    assert queue.index[queue == "spam"].isin([f"site{host}.example" for host in found.split()]).sum() >= 36
