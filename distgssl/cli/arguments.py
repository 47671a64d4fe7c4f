"""The commands and their flags. A flag's name is the keyword of the function that its command calls."""

import argparse
import json
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NoReturn

from distgssl.base.errors import InputError
from distgssl.base.failures import without_secrets
from distgssl.base.options import Options, Switch
from distgssl.base.version import __version__
from distgssl.base.wording import flag
from distgssl.formats.options import FeatureOptions, LabelOptions, ReadOptions

METHODS = "flow (default), directed, degree, undirected, hub, authority, second-order, p-laplacian, lgamma or auto"
GRAPH = "a store, or edge files: a file, folder, glob, URL, or - for standard input"


class Parser(argparse.ArgumentParser):
    """Leaves out flags that were not given, so that defaults live in one place: the functions."""

    def __init__(self, **options: Any) -> None:
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        """Raise bad usage as any other bad input."""
        raise InputError(f"{without_secrets(message)} (see `{self.prog} --help`)")


def number_or_auto(text: str) -> float | str:
    """Read a number or the word auto."""
    return text if text == "auto" else float(text)


def whole(text: str) -> int:
    """Read a whole number, also as 2e6 or 2_000_000."""
    value = float(text)
    if not value.is_integer():
        raise ValueError(text)
    return int(value)


def _list_of(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def values(text: str) -> list[Any]:
        return [kind(item.strip()) for item in text.split(",")]

    values.__name__ = f"list of {kind.__name__}"
    return values


class _FromFile(dict[str, Any]):
    """Options that remember their file, so that no output replaces it."""

    file: str | None = None


def storage_options(text: str) -> dict[str, Any]:
    """Read JSON, or the JSON file that follows an @. No error repeats it, since it may hold secrets."""
    try:
        options = json.loads(Path(text[1:]).read_text("utf-8-sig") if text.startswith("@") else text)
    except (OSError, ValueError):
        options = None
    if not isinstance(options, dict):
        raise argparse.ArgumentTypeError("expected a JSON object, or @FILE for a readable file that holds one")
    options = _FromFile(options)
    options.file = text[1:] if text.startswith("@") else None
    return options


def _running(parser: Parser) -> None:
    add = parser.add_argument_group("where it runs").add_argument
    add("--memory", metavar="SIZE", help="the most that each process may hold, like 4GB (70%% of what is free)")
    add("--threads", type=whole, metavar="N", help="threads in each process (all cores)")
    add("--workers", type=whole, metavar="N", help="start a local Dask cluster")
    add("--scheduler", metavar="ADDRESS", help="use a running Dask cluster")
    add("--scratch", metavar="DIR", help="each process's local disk")
    add("--work-dir", metavar="URL", help="a folder that all workers share")
    add("--checkpoint-every", type=float, metavar="SECONDS", help="time between checkpoints (300)")
    add("--worker-timeout", type=float, metavar="SECONDS", help="silence after which a worker is lost (60)")
    add(
        "--storage-options",
        type=storage_options,
        metavar="JSON|@FILE",
        help="fsspec options, for all URLs or by prefix",
    )
    for name, what in (("ca-file", "certificate authority"), ("cert", "certificate"), ("key", "private key")):
        add(f"--tls-{name}", metavar="FILE", help=f"the {what} for a tls:// scheduler")
    add("--report", metavar="FILE.json", help="write the settings, counts and convergence")
    add("-q", "--quiet", action="store_true", help="show only warnings and errors")


def _declared(parser: Parser, title: str, options: type[Options], only: Collection[str] | None = None) -> None:
    """Add the flags of some declared options."""
    add = parser.add_argument_group(title).add_argument
    for name, option in options.declared().items():
        values, text = option.values, option.described.replace("%", "%%")
        if only is not None and name not in only:
            continue
        if isinstance(values, Switch):
            add(flag(name), action=argparse.BooleanOptionalAction if values.negatable else "store_true", help=text)
        elif values.metavar.endswith("..."):
            add(flag(name), nargs="+", action="extend", metavar=values.metavar[:-3], help=text)
        else:
            add(
                flag(name),
                action="append" if values.repeated else "store",
                type=values.parse,
                metavar=values.metavar,
                help=text,
            )


def _reading(parser: Parser) -> None:
    _declared(parser, "reading edges", ReadOptions)


def _computing(parser: Parser, second: tuple[str, str] | None = None) -> Callable[..., Any]:
    parser.add_argument("graph", metavar="GRAPH", nargs="+", help=GRAPH)
    if second:
        parser.add_argument(second[0], metavar=second[0].upper(), help=second[1])
        _declared(parser, "reading labels", LabelOptions)
    add = parser.add_argument_group("output and stopping").add_argument
    add("-o", "--output", metavar="FILE", default="-", help=".tsv, .csv or .parquet (TSV on standard output)")
    add("--parts", action=argparse.BooleanOptionalAction, help="write Parquet as a folder of parts")
    add("--plot", metavar="FILE", help="draw the run as .png, .svg or .pdf")
    add("--dry-run", action="store_true", help="print the plan: memory, scratch and traffic")
    add("--tol", type=float, help="the tolerance")
    add("--max-iter", type=whole, metavar="N", help="fail with exit code 3 after this many iterations")
    _reading(parser)
    _running(parser)
    return parser.add_argument


def _method(add: Callable[..., Any], kind: Callable[[Any], Any]) -> None:
    add("--method", type=kind(str), help=METHODS)
    add("--alpha", type=kind(float), help="how far labels spread, between 0 and 1 (0.9)")
    add("--damping", type=kind(float), help="the probability of following a link (0.85)")
    add("--p", type=kind(float), help="for p-laplacian, at least 1 (1.5)")
    _lgamma(add, kind)
    add("--laplacian", type=kind(str), help="for lgamma: combinatorial (default) or normalized")
    add("--metric", type=kind(str), help="what auto aims for: accuracy (default) or balanced")
    add("--preconditioner", type=kind(str), help="block-jacobi or jacobi (by the store)")
    add("--balance", type=kind(str), help="tempered, none, mass or counts (tempered; mass for directed and lgamma)")
    add("--priors", metavar="CLASS=SHARE,...", help="make predicted shares match known ones")


def _lgamma(add: Callable[..., Any], kind: Callable[[Any], Any] = lambda kind: kind) -> None:
    add("--gamma", type=kind(number_or_auto), metavar="X|auto", help="the power of the Laplacian (2)")
    add("--mu", type=kind(number_or_auto), metavar="X|auto", help="the weight of the labels (0.01^gamma)")
    add("--diagonal", type=kind(str), help="how to obtain D_gamma: auto, exact or estimate")


def _storing(parser: Parser) -> None:
    parser.add_argument("-o", "--output", dest="store", metavar="STORE", required=True, help="a path or URL")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing store")
    _running(parser)


def build_parser() -> Parser:
    """Return the parser of the whole command line."""
    main = Parser(prog="distgssl", description="Label every node of a huge graph from a few known labels.")
    main.epilog = (
        "Exit codes: 0 done, 2 bad usage, input or store, 3 not converged, 4 held back, 5 busy, 1 an outage or other."
    )
    main.add_argument("--version", action="version", version=f"distgssl {__version__}")
    commands = main.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, store: bool = False) -> Parser:
        parser = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if store:
            parser.add_argument("store", metavar="STORE", help="a path or URL")
            _running(parser)
        return parser

    labels = ("labels", "a table of two columns: node and class")
    warm = {"metavar": "RESULT", "help": "start from an earlier result with scores"}
    add = _computing(command("classify", "label every node from a few known labels"), labels)
    _method(add, lambda kind: kind)
    add("--relabel", action="store_true", help="let the graph overrule given labels")
    add("--scores", action="store_true", help="add a score column for each class")
    add("--top", type=whole, metavar="N", help="keep each class's N most confident nodes")
    add("--min-confidence", type=float, metavar="X", help="keep the rows with at least this confidence")
    add("--warm-start", **warm)

    add = _computing(parser := command("pagerank", "find the stationary distribution"))
    _declared(parser, "reading seeds", LabelOptions)
    add("--class", dest="class_", metavar="NAME", help="use only the seeds of this class")
    add("--damping", type=float, help="the probability of following a link (0.85)")
    add("--seeds", metavar="SEEDS", help="jump only to these nodes")
    add("--reverse", action="store_true", help="walk against the links")
    add("--top", type=whole, metavar="N", help="keep the N highest")
    add("--warm-start", **warm)

    add = _computing(
        command("sweep", "find the set around each class's seeds"), ("seeds", "labels, or a list of nodes")
    )
    _lgamma(add)
    add("--class", dest="class_", metavar="NAME", help="sweep only this class")

    add = _computing(command("cluster", "split a directed graph without labels"))
    add("-k", type=whole, required=True, help="the number of clusters")
    add("--method", help="directed (default) or flow")
    add("--damping", type=float, help="the probability of following a link (0.85)")
    add("--min-component", type=whole, metavar="N", help="leave out smaller components (nodes / 10k)")
    add("--embedding", metavar="FILE", help="write the eigenvectors too")
    add("--seed", type=whole, help="for k-means (0)")

    add = _computing(command("evaluate", "score settings on hidden labels; options take comma-separated lists"), labels)
    _method(add, _list_of)
    add("--train", type=_list_of(float), metavar="SHARE|N", help="how many labels to classify from (0.8)")
    add("--repeats", type=whole, metavar="N", help="draws for each setting (5)")
    add("--seed", type=whole, help="for the draws (0)")

    parser = command("ingest", "build a store from edge files")
    parser.add_argument(
        "edges", metavar="EDGES", nargs="+", help="files, folders, globs, URLs, or - for standard input"
    )
    _reading(parser)
    _storing(parser)

    parser = command("knn", "build a store of nearest neighbours from feature vectors")
    add = parser.add_argument
    add("features", metavar="FEATURES", help=".npy, sparse .npz, Parquet or delimited text")
    add("-k", type=whole, help="neighbours of each point (10)")
    add("--metric", help="euclidean (default) or cosine")
    add("--sigma", type=float, help="weights are exp(-distance^2 / sigma^2) (the mean distance to the k-th)")
    add("--approximate", action=argparse.BooleanOptionalAction, help="search approximately (for large inputs)")
    _declared(parser, "reading features", FeatureOptions)
    _declared(parser, "reading text", ReadOptions, ("delimiter", "header", "quoting", "decimal", "encoding"))
    _storing(parser)

    parser = command("info", "count a graph's nodes and edges")
    parser.add_argument("graph", metavar="GRAPH", nargs="+", help=GRAPH)
    parser.add_argument("--json", action="store_true", help="print JSON")
    _reading(parser)
    _running(parser)

    command("verify", "read a whole store and name any damage", store=True)

    parser = command("generate", "write a synthetic crawl with planted classes")
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", required=True, help="a new folder")
    add("--nodes", type=whole, metavar="N", required=True)
    add("--degree", type=float, help="mean links from a page (16.5)")
    add("--classes", type=whole, metavar="N", help="planted classes (8)")
    add("--dangling", type=float, metavar="SHARE", help="pages without links (0.15)")
    add("--labelled", type=float, metavar="SHARE", help="pages in labels.tsv (0.001)")
    add("--shuffle", action="store_true", help="number the pages at random")
    add("--urls", action="store_true", help="name the pages by URLs")
    add("--format", help="tsv (default), tsv.gz or parquet")
    add("--seed", type=whole, help="(0)")
    _running(parser)

    parser = command("update", "apply changed links as a new generation", store=True)
    parser.add_argument(
        "--add", nargs="+", action="extend", metavar="FILE", help="links to add, or to give a new weight"
    )
    parser.add_argument(
        "--remove", nargs="+", action="extend", metavar="FILE", help="links to remove, before any is added"
    )
    _reading(parser)
    command("generations", "list a store's generations", store=True).add_argument(
        "--json", action="store_true", help="print JSON"
    )
    command("rollback", "make an earlier generation the latest", store=True).add_argument(
        "--to", type=whole, metavar="N", required=True
    )
    command("prune", "remove all but the latest generations", store=True).add_argument(
        "--keep", type=whole, metavar="N", required=True
    )
    command("compact", "rewrite an updated store as a fresh one", store=True)

    parser = command("reindex", "run a nightly job: update, classify, check, publish")
    parser.add_argument("job", metavar="JOB.toml")
    parser.add_argument("--status", action="store_true", help="say what is published, pending, held back or failed")
    parser.add_argument("--accept", action="store_true", help="publish what a guard held back")
    parser.add_argument("--json", action="store_true", help="print the status or report as JSON")
    _running(parser)
    return main
