"""Scoring settings on hidden labels."""

import itertools
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distgssl.api.matching import several_classes
from distgssl.api.options import Options, count, number
from distgssl.api.recipes import OWN_OPTIONS, for_graph, make_recipe, read_priors
from distgssl.api.result import Result, deliver, dry_run
from distgssl.api.run import running
from distgssl.api.tables import constant
from distgssl.base.errors import InputError
from distgssl.base.wording import flag
from distgssl.linalg.cg import ratio
from distgssl.methods import classify as programs
from distgssl.methods.seeds import Known
from distgssl.runtime.work import Work

Array = NDArray[Any]
MOST_SETTINGS = 1000


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str) else [value]


def _settings(methods: list[Any], grid: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Cross each method with the values of the options that it takes."""
    settings = []
    for method in methods:
        make_recipe(method)
        own = [name for name in grid if name in OWN_OPTIONS["flow" if callable(method) else method]]
        values = itertools.islice(itertools.product(*(grid[name] for name in own)), MOST_SETTINGS + 1)
        settings += [{"method": method, **dict(zip(own, each))} for each in values]
    for name in grid.keys() - {name for setting in settings for name in setting}:
        raise InputError(f"{flag(name)} applies to none of these methods")
    if not 0 < len(settings) <= MOST_SETTINGS:
        raise InputError(f"give from 1 to {MOST_SETTINGS} settings")
    return settings


def _training(known: Known, size: float, seed: int) -> Array:
    """Draw a share of the labels, or from 1 up a number of them, in proportion and with one of every class."""
    total = size * len(known.nodes) if size < 1 else size
    exact = known.counts * total / len(known.nodes)
    wanted = np.maximum(1, np.floor(exact)).astype(int)
    wanted[np.argsort(wanted - exact, kind="stable")[: max(0, round(total) - wanted.sum())]] += 1
    if (wanted >= known.counts).all():
        raise InputError(f"--train {size:g} hides none of the {len(known.nodes):,} labels")
    return known.turns(seed) < wanted[known.codes]


def _metrics(counts: Array, majority: int) -> dict[str, Any]:
    """Score one trial from each class's hidden, predicted and correct nodes. A node without a label is wrong."""
    truth, predicted, correct = counts.astype(np.float64)
    total, recall = truth.sum(), ratio(correct, truth)
    unreached = total - predicted.sum()
    spread = (total**2 - predicted @ predicted - unreached**2) * (total**2 - truth @ truth)
    return {
        "accuracy": correct.sum() / total,
        "balanced_accuracy": recall[truth > 0].mean(),
        "mcc": (correct.sum() * total - predicted @ truth) / np.sqrt(spread) if spread > 0 else 0.0,
        "coverage": predicted.sum() / total,
        "majority_baseline": truth[majority] / total,
    }


def _row(trials: list[Array], known: Known, classes: list[Any]) -> dict[str, Any]:
    from scipy.special import stdtrit

    scores = [_metrics(trial, int(known.counts.argmax())) for trial in trials]
    row: dict[str, Any] = {}
    for name in scores[0]:
        values = np.array([score[name] for score in scores])
        row[name] = values.mean()
        if name in ("accuracy", "balanced_accuracy", "mcc"):
            half = (
                stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else None
            )
            row[f"{name}_ci95"] = half
    truth, predicted, correct = np.sum(trials, axis=0)
    for code, kind in enumerate(classes):
        row[f"precision_{kind}"] = correct[code] / predicted[code] if predicted[code] else None
        row[f"recall_{kind}"] = correct[code] / truth[code] if truth[code] else None
    return row


def evaluate(
    graph: Any,
    labels: Any,
    *,
    method: Any = "flow",
    train: float | Sequence[float] = 0.8,
    repeats: int = 5,
    seed: int = 0,
    alpha: Any = None,
    damping: Any = None,
    p: Any = None,
    gamma: Any = None,
    mu: Any = None,
    laplacian: Any = None,
    diagonal: Any = None,
    metric: Any = None,
    preconditioner: Any = None,
    balance: Any = None,
    priors: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
    **options: Unpack[Options],
) -> Result:
    """Hide some labels, classify from the rest as `classify` would, and score the hidden ones.

    Every setting sees the same stratified draws, which are solved together as extra columns.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    labels : path, mapping, Series or table
    method, alpha, damping, p, gamma, mu, laplacian, diagonal, metric, preconditioner, balance
        As for `classify`, or lists. Each method is tried with every combination of the options that it takes.
    train : float or list
        The share of the labels to classify from or, from 1 up, their number.
    repeats : int
    seed : int
    priors, tol, max_iter
        As for `classify`.
    **options
        `output`, `report`, `plot`, `dry_run`, and the keywords of `ingest` and `connect`.

    Returns
    -------
    Result
        A row for each setting and training size, with means over the repeats of ``accuracy``,
        ``balanced_accuracy`` and ``mcc``, the half-widths of their 95% intervals, ``coverage``,
        ``majority_baseline``, and each class's precision and recall. A hidden node without a label counts as wrong.
    """
    grid = {
        "alpha": alpha, "damping": damping, "p": p, "gamma": gamma, "mu": mu, "laplacian": laplacian,
        "diagonal": diagonal, "metric": metric, "preconditioner": preconditioner, "balance": balance,
    }  # fmt: skip
    with running("evaluate", options) as run:
        grid = {name: _listed(values) for name, values in grid.items() if values is not None}
        settings = _settings(_listed(method), grid)
        recipes = [make_recipe(tol=tol, max_iter=max_iter, **setting) for setting in settings]
        sizes, repeats = [number("train", size, 0) for size in _listed(train)], count("repeats", repeats, 1, 10_000)
        graph = run.graph(graph, labels)
        matched = several_classes(run, graph, labels)
        known, classes = matched.known, matched.classes
        training = [
            _training(known, size, count("seed", seed, 0) * 10_000 + i + 1) for size in sizes for i in range(repeats)
        ]
        rows = []
        for setting, fields in zip(settings, recipes):
            recipe = for_graph(fields, graph, priors=read_priors(priors, classes))
            arguments = {"known": known, "training": training, "recipe": recipe}
            work = Work(graph.snapshot, programs.evaluate, arguments, programs.needs_of(recipe, known, len(training)))
            if run.options.get("dry_run"):
                return dry_run(run, graph, work)
            trials = run.engine.solve(work, 0).report["counts"]
            named = {
                name: str(getattr(setting[name], "__name__", setting[name])) if name in setting else None
                for name in ("method", *grid)
            }
            for first in range(0, len(training), repeats):
                rows.append(
                    {
                        **named,
                        "labels": int(training[first].sum()),
                        **_row(trials[first : first + repeats], known, classes),
                    }
                )
        best = max(rows, key=lambda row: (row["labels"], row["accuracy"]))
        name = " ".join(
            str(value if key == "method" else f"{flag(key)} {value}")
            for key, value in best.items()
            if key in ("method", *grid) and value
        )
        run.summary.append(
            f"most accurate with {best['labels']:,} labels: {name}, {best['accuracy']:.1%}; always the "
            f"largest class, {best['majority_baseline']:.1%}"
        )
        kinds = {
            key: pa.large_string() if key in ("method", *grid) else pa.int64() if key == "labels" else pa.float64()
            for key in rows[0]
        }
        report = run.report(graph, repeats=repeats, settings=["method", *grid], rows=rows)
        return deliver(run, Result(constant(pa.Table.from_pylist(rows, pa.schema(kinds))), report))
