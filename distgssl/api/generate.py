"""Synthetic crawls."""

import os
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.api.commands import GenerateOptions
from distgssl.api.public import public
from distgssl.api.run import Run
from distgssl.base.errors import InputError
from distgssl.base.location import Location, PathLike
from distgssl.base.options import Whole
from distgssl.base.types import Report
from distgssl.base.workspace import Workspace
from distgssl.formats import arrow
from distgssl.formats.output import encode_rows, write_parquet
from distgssl.graph.synthetic import SEGMENT, Crawl

SEGMENTS_PER_PART = 4


def _write_part(
    part: int, crawl: Crawl, folder: Location, ending: str, urls: bool, labelled: float
) -> tuple[int, bytes]:
    """Write one part of the edges and of the planted classes. Returns its edge count, and its known labels."""

    def names(pages: Any) -> pa.Array:
        ids = crawl.ids(pages)
        if not urls:
            return arrow.from_numpy(ids)
        return arrow.join(
            "https://www.site", arrow.as_text(ids // 64 + 10**7), ".example/pages/", arrow.as_text(ids), ".html"
        )

    edges, known, truth = [0], [], []

    def tables() -> Any:
        for segment in range(part * SEGMENTS_PER_PART, min((part + 1) * SEGMENTS_PER_PART, -(-crawl.nodes // SEGMENT))):
            sources, targets, draws = crawl.segment(segment)
            pages = np.arange(len(draws)) + segment * SEGMENT
            table = pa.table({"node": names(pages), "class": arrow.join("class", arrow.as_text(crawl.class_of(pages)))})
            # Only pages with links are sure to be in the edge list. Every class gets a label, however few there are.
            linking = np.unique(sources) - pages[0]
            chosen = linking[draws[linking] < labelled / (1 - crawl.dangling)]
            first = np.unique(crawl.class_of(pages[linking]), return_index=True)[1]
            chosen = np.union1d(chosen, linking[first[pages[linking[first]] < crawl.run * crawl.classes]])
            truth.append(encode_rows(table, "tsv", False)[0])
            known.append(encode_rows(table.take(arrow.from_numpy(chosen)), "tsv", False)[0])
            edges[0] += len(sources)
            for start in range(0, max(1, len(sources)), 1 << 17):
                span = slice(start, start + (1 << 17))
                yield pa.table({"source": names(sources[span]), "target": names(targets[span])})

    with (folder / f"edges/part-{part:05d}.{ending}").writing() as file:
        if ending == "parquet":
            write_parquet(tables(), file)
        else:
            file.writelines(encode_rows(table, "tsv", False, ending.endswith("gz"))[0] for table in tables())
    with (folder / f"truth/part-{part:05d}.tsv").writing() as file:
        file.writelines(truth)
    return edges[0], b"".join(known)


@public
def generate(run: Run, output: PathLike, nodes: int) -> Report:
    """Write a seeded synthetic crawl: hosts that hold most of their links, heavy tails and planted classes.

    The folder gets ``edges/`` in parts, ``labels.tsv`` with some pages' classes, and ``truth/`` with all.

    Parameters
    ----------
    output : path or URL
        A new or empty folder.
    nodes : int

    Returns
    -------
    dict
        A report with the counts.
    """
    own = GenerateOptions.among({**run.options, "output": output, "nodes": nodes})
    nodes, degree, target = own.nodes, own.degree, run.locate(output)
    run.ledger.reads([target / name for name in ("edges", "truth", "labels.tsv")], "an output")
    crawl = Crawl(nodes, degree, Whole(1, nodes).check("classes", own.classes), own.dangling, own.shuffle, own.seed)
    settings = own.format, own.urls, own.labelled
    if target.is_file() or target.children():
        raise InputError(f"{target} already holds files; choose a new folder")
    folder = run.stack.enter_context(Workspace(target.parent)).location if target.is_local else target
    tasks, edges = run.engine.tasks().fit(int(SEGMENT * degree * 90) + 5 * 10**7, "generating"), 0
    with (folder / "labels.tsv").replacing() as labels:
        for written, known in tasks.stream(
            "generating", _write_part, range(-(-nodes // (SEGMENT * SEGMENTS_PER_PART))), crawl, folder, *settings
        ):
            edges += written
            labels.write(known)
    if target.is_local:
        if os.path.isdir(target.path):
            for name in folder.children():
                os.rename((folder / name).path, (target / name).path)
        else:
            os.rename(folder.path, target.path)
    run.summary.append(f"wrote {edges:,} edges among {nodes:,} pages to {target / 'edges'}, with labels.tsv and truth")
    return run.publish(run.report(nodes=nodes, edges=edges))
