"""Every public function's keywords, which are also its command's flags. This imports no numerical library."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from distgssl.base.options import Choice, Data, Number, Option, Options, Path, Switch, Values, Whole, option
from distgssl.formats.options import FeatureOptions, LabelOptions, ReadOptions, SideOptions
from distgssl.methods import catalog
from distgssl.runtime.settings import ClusterOptions, Settings

MOST_CLUSTERS = 256
Declared = dict[str, Option]
TOP = None, Whole()
WARM_START = None, Values("RESULT"), "start from an earlier result with scores, matched by name"
MULTI_LABEL = False, Switch(), "a node may have several classes, each in a row of its own"
SEED = 0, Whole(0, 2**32 - 1)


class Listed(Values):
    """One or more of other values."""

    def __init__(self, each: Values) -> None:
        super().__init__(f"{each.metavar},...")
        self.each = each

    def parse(self, text: str) -> list[Any]:
        return [self.each.parse(item.strip()) for item in text.split(",")]

    def check(self, name: str, value: Any) -> list[Any]:
        values = value.tolist() if hasattr(value, "tolist") else value
        values = values if isinstance(values, Sequence) and not isinstance(values, str) else [values]
        return [self.each.check(name, each) for each in values]


@dataclass(frozen=True)
class ReportOptions(Options):
    """What any call says of itself."""

    report: Any = option(None, Path("FILE.json"), "write the settings, counts and convergence, or the failure")
    quiet: bool = option(False, Switch(), "show only warnings and errors")


@dataclass(frozen=True)
class OutputOptions(Options):
    """What becomes of a result."""

    output: Any = option(None, Path(), ".tsv, .csv or .parquet, perhaps with .gz; - is TSV on standard output")
    parts: bool | None = option(None, Switch(negatable=True), "write Parquet as a folder of parts (if it is large)")
    plot: Any = option(None, Path(), "draw the run as .png, .svg or .pdf")
    dry_run: bool = option(False, Switch(), "only give the plan: memory, scratch and traffic")


@dataclass(frozen=True)
class EvidenceOptions(Options):
    """What else is known about nodes."""

    features: Any = option(None, Data(), "for auto: the nodes' features, in any form that knn reads")
    base_scores: Any = option(None, Data(), "for auto: another model's probabilities, in a column for each class")
    votes: bool = option(False, Switch(), "rows that disagree about a node are shares, and no error")


@dataclass(frozen=True)
class ExplainOptions(EvidenceOptions):
    """Those of `explain` that no method owns."""

    method: Any = option(None, Values("NAME"), f"{', '.join(catalog.METHODS)}, or a walk ({catalog.DEFAULT.name})")
    priors: Any = option(
        None, Values("CLASS=SHARE,..."), "known shares of classes, which predictions are made to match"
    )
    relabel: bool = option(False, Switch(), "let the graph overrule given labels")
    top: int | None = option(*TOP, "keep each node's N largest contributions")


@dataclass(frozen=True)
class ClassifyOptions(ExplainOptions):
    """Those of `classify` that no method owns."""

    multi_label: bool = option(*MULTI_LABEL)
    scores: bool = option(False, Switch(), "add a score column for each class")
    top: int | None = option(*TOP, "keep each class's N most confident predictions, without the given labels")
    min_confidence: float = option(0.0, Number(0, 1, "[]"), "keep the rows with at least this confidence")
    warm_start: Any = option(*WARM_START)


@dataclass(frozen=True)
class EvaluateOptions(EvidenceOptions):
    """Those of `evaluate` that no method owns."""

    method: Any = option((None,), Listed(Values("NAME")), f"methods to compare ({catalog.DEFAULT.name})")
    train: Any = option(0.8, Listed(Number(0)), "the share of the labels to classify from or, from 1 up, their number")
    repeats: int = option(5, Whole(1, 10_000), "draws for each setting")
    seed: int = option(*SEED, "for the draws")
    multi_label: bool = option(*MULTI_LABEL)
    group_by: str | None = option(None, Choice("host", "domain"), "hide all the labelled pages of one together")
    precision: float | None = option(None, Number(0, 1, "]"), "find the confidence from which each class has this")
    held_out: Any = option(None, Path(), "write each hidden node's truth, label and scores")
    priors: Any = option(*vars(ClassifyOptions.declared()["priors"]).values())


@dataclass(frozen=True)
class PageRankOptions(Options):
    """Those of `pagerank`."""

    damping: float = option(0.85, Number(0, 1, "["), "the probability of following a link")
    seeds: Any = option(None, Values("SEEDS"), "jump only to these nodes: equally, or by their weights")
    class_: Any = option(None, Values("NAME"), "use only the seeds of this class")
    reverse: bool = option(False, Switch(), "walk against the links")
    top: int | None = option(*TOP, "keep the N highest")
    warm_start: Any = option(*WARM_START)
    tol: float = option(1e-8, Number(0, 1), "a guaranteed bound on the error in L1")
    max_iter: int = option(10_000, *catalog.MAX_ITER)


@dataclass(frozen=True)
class SweepOptions(Options):
    """Those of `sweep`, besides L^γ-PageRank's."""

    class_: Any = option(None, Values("NAME"), "sweep only this class")
    cut: str = option("seeds", Choice("seeds", "half", "any"), "which prefixes may win; any is the slides' rule")


@dataclass(frozen=True)
class SpectralOptions(Options):
    """The walk that `cluster` and `normalized_cut` measure."""

    method: str = option("directed", Choice("directed", "flow"), "the walk")
    damping: float = option(0.85, *catalog.DAMPING)


@dataclass(frozen=True)
class ClusteringOptions(SpectralOptions):
    """Those of `cluster`."""

    method: str = option(
        None, Choice("regularised", "directed", "flow"), "the walk (regularised; with --damping, the paper's directed)"
    )
    k: int = option(None, Whole(2, MOST_CLUSTERS), "the number of clusters")
    min_component: int | None = option(None, Whole(), "leave out smaller components (a tenth of a mean cluster)")
    embedding: Any = option(None, Path(), "write the eigenvectors too")
    seed: int = option(*SEED, "for k-means")
    tol: float = option(1e-5, Number(0, 1), "the bound on each eigenvector's residual")
    max_iter: int = option(10_000, *catalog.MAX_ITER)


@dataclass(frozen=True)
class StoreOptions(Options):
    """Where a new graph goes."""

    store: Any = option(None, Path("STORE"), "a path or URL; from Python the store may be temporary")
    overwrite: bool = option(False, Switch(), "replace an existing store")


@dataclass(frozen=True)
class KnnOptions(Options):
    """Those of `knn`."""

    k: int = option(10, Whole(1, 1000), "neighbours of each point")
    metric: str = option("euclidean", Choice("euclidean", "cosine"), "cosine scales each row to unit length")
    sigma: float | None = option(
        None, Number(0), "weights are exp(-distance^2 / sigma^2) (the mean distance to the k-th)"
    )
    approximate: bool | None = option(
        None, Switch(negatable=True), "search approximately (if large, with over 15 features)"
    )


@dataclass(frozen=True)
class GenerateOptions(Options):
    """Those of `generate`."""

    output: Any = option(None, Path("DIR"), "a new or empty folder")
    nodes: int = option(None, Whole(2, (1 << 39) - 2), "pages")
    degree: float = option(16.5, Number(0, 200, "]"), "roughly the mean number of links from a page")
    classes: int = option(8, Whole(1, 10**6), "planted classes")
    dangling: float = option(0.15, Number(0, 1, "["), "the share of pages without links")
    labelled: float = option(0.001, Number(0, 1, "[]"), "the share of pages in labels.tsv")
    shuffle: bool = option(False, Switch(), "number the same graph at random, so that it has no locality")
    urls: bool = option(False, Switch(), "name the pages by URLs")
    format: str = option("tsv", Choice("tsv", "tsv.gz", "parquet"), "of the edges")
    seed: int = option(0, Whole(0, math.inf), "for the graph")


@dataclass(frozen=True)
class Command:
    """A public function. With a `summary`, it is a command too."""

    summary: str
    arguments: dict[str, str]
    """The help for its positional arguments. A name that ends in ``...`` takes several."""
    own: Declared
    shared: dict[str, Declared] = field(default_factory=dict)
    """Groups of options, by title."""
    required: tuple[str, ...] = ()
    json: bool = False
    """The command can print its answer as JSON."""

    @property
    def options(self) -> Declared:
        """All that it takes, its own first."""
        return self.own | {
            name: each for group in self.shared.values() for name, each in group.items() if name not in self.own
        }


def _some(options: Declared, *names: str) -> Declared:
    return {name: options[name] for name in names}


GRAPH = {"graph...": "a store, or edge files: a file, folder, glob, URL, or - for standard input"}
LABELS, STORE = {**GRAPH, "labels": "a table of nodes and their classes"}, {"store": "a path or URL"}
RUNNING = {"where it runs": Settings.declared() | ClusterOptions.declared() | ReportOptions.declared()}
READING = {"reading edges": ReadOptions.declared(), **RUNNING}
SEEDING = {"reading labels or seeds": LabelOptions.declared(), **READING}
COMPUTING = {"output": OutputOptions.declared(), **SEEDING}
LEARNING = {**COMPUTING, "reading features": SideOptions.declared()}
METHOD, LGAMMA = catalog.method_options(), catalog.LGamma.declared()
GRID = {
    name: replace(each, values=Listed(each.values)) for name, each in METHOD.items() if name not in ("tol", "max_iter")
}
CHANGES = Values("FILE...", repeated=True)
_TEXT = _some(ReadOptions.declared(), "delimiter", "header", "quoting", "decimal", "encoding", "partitions")

COMMANDS = {
    "classify": Command(
        "label every node from a few known labels", LABELS, ClassifyOptions.declared() | METHOD, LEARNING
    ),
    "pagerank": Command("find the stationary distribution", GRAPH, PageRankOptions.declared(), COMPUTING),
    "sweep": Command(
        "find the set around each class's seeds",
        {**GRAPH, "seeds": "labels, or a list of nodes"},
        SweepOptions.declared() | _some(LGAMMA, "gamma", "mu", "diagonal", "tol", "max_iter"),
        COMPUTING,
    ),
    "cluster": Command(
        "split a directed graph without labels",
        GRAPH,
        ClusteringOptions.declared(),
        {"output": OutputOptions.declared(), **READING},
        ("k",),
    ),
    "evaluate": Command(
        "score settings on hidden labels", LABELS, EvaluateOptions.declared() | METHOD | GRID, LEARNING
    ),
    "explain": Command(
        "say which labels and neighbours gave some nodes their class",
        LABELS,
        {"node": Option(None, Values("NODE...", repeated=True), "the nodes to explain")}
        | ExplainOptions.declared()
        | METHOD,
        {**LEARNING, "output": _some(OutputOptions.declared(), "output", "dry_run")},
        ("node",),
    ),
    "propagate": Command(
        "estimate numbers for every node from those of a few",
        {**GRAPH, "values": "a table of nodes and numbers"},
        {"method": Option(None, Values("NAME"), "a walk (flow)")}
        | _some(catalog.Flow.declared(), "alpha", "damping", "preconditioner", "tol", "max_iter"),
        {"output": OutputOptions.declared(), "reading values": SideOptions.declared(), **READING},
    ),
    "ingest": Command(
        "build a store from edge files",
        {"edges...": "files, folders, globs, URLs, or - for standard input"},
        StoreOptions.declared(),
        READING,
        ("store",),
    ),
    "knn": Command(
        "build a store of nearest neighbours from feature vectors",
        {"features": ".npy, sparse .npz, Parquet or delimited text"},
        StoreOptions.declared() | KnnOptions.declared(),
        {"reading features": FeatureOptions.declared() | _TEXT, **RUNNING},
        ("store",),
    ),
    "info": Command("count a graph's nodes and edges", GRAPH, {}, READING, json=True),
    "verify": Command("read a whole store and name any damage", STORE, {}, RUNNING),
    "generate": Command(
        "write a synthetic crawl with planted classes", {}, GenerateOptions.declared(), RUNNING, ("output", "nodes")
    ),
    "update": Command(
        "apply changed links as a new generation",
        STORE,
        {
            "add": Option(None, CHANGES, "links to add, or to give a new weight"),
            "remove": Option(None, CHANGES, "links to remove, before any is added"),
        },
        READING,
    ),
    "generations": Command("list a store's generations", STORE, {}, RUNNING, json=True),
    "rollback": Command(
        "make an earlier generation the latest",
        STORE,
        {"to": Option(None, Whole(), "the generation")},
        RUNNING,
        ("to",),
    ),
    "prune": Command(
        "remove all but the latest generations", STORE, {"keep": Option(None, Whole(), "how many")}, RUNNING, ("keep",)
    ),
    "compact": Command("rewrite an updated store as a fresh one", STORE, {}, RUNNING),
    "reindex": Command(
        "run a nightly job: update, classify, check, publish",
        {"job": "a TOML file"},
        {
            "status": Option(False, Switch(), "only say what is published, pending, held back or failed"),
            "accept": Option(False, Switch(), "publish what a guard held back"),
        },
        RUNNING,
        json=True,
    ),
    "precompile": Command("compile the usual kernels now, as when building an image", {}, {}, RUNNING),
    "conductance": Command("", {}, _some(LGAMMA, "diagonal"), SEEDING),
    "estimate_gamma": Command(
        "",
        {},
        {
            "most": Option(7.0, catalog.GAMMA, "the candidates are 1, 1.2, … up to this"),
            "details": Option(False, Switch(), "return a report, with each class's conductance for every candidate"),
        },
        SEEDING,
    ),
    "normalized_cut": Command("", {}, SpectralOptions.declared(), SEEDING),
    "theta": Command("", {}, _some(SpectralOptions.declared(), "damping"), READING),
    "laplacian_power": Command(
        "",
        {},
        {
            "degree": Option(
                None, Whole(2, 10**6), "accurate above λ_max (8 / degree)² (a thousandth of the mean degree)"
            ),
            "normalized": Option(False, Switch(), "take the power of D^−½ L D^−½"),
        },
        READING,
    ),
    "small_matrix": Command("", {}, {}, READING),
}
