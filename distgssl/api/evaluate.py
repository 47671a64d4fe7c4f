"""Scoring settings on hidden labels."""

import itertools
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.api.about_nodes import Evidence
from distgssl.api.classify import read_priors
from distgssl.api.commands import GRID, EvaluateOptions, Listed
from distgssl.api.matching import several_classes
from distgssl.api.public import public
from distgssl.api.result import Result, deliver, dry_run
from distgssl.api.run import Run
from distgssl.api.tables import constant
from distgssl.base.errors import InputError
from distgssl.base.options import Values
from distgssl.base.types import Array
from distgssl.base.wording import flag
from distgssl.linalg.vectors import ratio
from distgssl.methods import classify as programs
from distgssl.methods.catalog import Method, choose_method, kind_of
from distgssl.methods.decision import Rule
from distgssl.methods.seeds import Seeds
from distgssl.runtime.work import Work

MOST_SETTINGS = 1000


def _settings(run: Run, methods: list[Any], grid: dict[str, list[Any]]) -> list[tuple[Method, dict[str, str | None]]]:
    """Cross each method with the values of the options that it takes. Returns each with its cells in the table."""
    settings = []
    for method in methods:
        own = [name for name in grid if name in kind_of(method, grid).declared()]
        for values in itertools.islice(itertools.product(*(grid[name] for name in own)), MOST_SETTINGS + 1):
            chosen = dict(zip(own, values))
            made = choose_method({**chosen, "method": method, **{k: run.options.get(k) for k in ("tol", "max_iter")}})
            cells = {name: str(chosen[name]) if name in chosen else None for name in grid}
            settings.append((made, {"method": getattr(method, "__name__", made.name), **cells}))
    for name in (name for name in grid if not any(cells[name] for _, cells in settings)):
        raise InputError(f"{flag(name)} applies to none of these methods")
    if not 0 < len(settings) <= MOST_SETTINGS:
        raise InputError(f"give from 1 to {MOST_SETTINGS} settings")
    return settings


def _training(seeds: Seeds, size: float, seed: int) -> Array:
    """Draw a share of the labels, or from 1 up a number of them, in proportion and with one of every class."""
    total = size * len(seeds.nodes) if size < 1 else size
    exact = seeds.counts * total / len(seeds.nodes)
    wanted = np.maximum(1, np.floor(exact)).astype(int)
    wanted[np.argsort(wanted - exact, kind="stable")[: max(0, round(total) - wanted.sum())]] += 1
    if (wanted >= seeds.counts).all():
        raise InputError(f"--train {size:g} hides none of the {len(seeds.nodes):,} labels")
    return seeds.turns(seed) < wanted[seeds.codes]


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


def _row(trials: list[Array], seeds: Seeds, classes: list[Any]) -> dict[str, Any]:
    from scipy.special import stdtrit

    scores = [_metrics(trial, int(seeds.counts.argmax())) for trial in trials]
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


@public
def evaluate(run: Run, graph: Any, labels: Any) -> Result:
    """Hide some labels, classify from the rest as `classify` would, and score the hidden ones.

    Every setting sees the same stratified draws, which are solved together as extra columns. The methods' options
    take lists, and each method is tried with every combination of those that it takes.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    labels : path, mapping, Series or table

    Returns
    -------
    Result
        A row for each setting and training size, with means over the repeats of ``accuracy``,
        ``balanced_accuracy`` and ``mcc``, the half-widths of their 95% intervals, ``coverage``,
        ``majority_baseline``, and each class's precision and recall. A hidden node without a label counts as wrong.
    """
    own = EvaluateOptions.among(run.options)
    grid = {name: Listed(Values()).check(name, run.options[name]) for name in GRID if name in run.options}
    settings, evidence = _settings(run, own.method, grid), Evidence(run, own)
    graph = run.graph(graph, labels, *evidence.given, nodes=evidence.nodes)
    matched = several_classes(run, graph, labels)
    seeds, rule, rows = matched.seeds, Rule(read_priors(own.priors, matched.classes)), []
    training = [_training(seeds, size, own.seed * 10_000 + i + 1) for size in own.train for i in range(own.repeats)]
    methods = evidence.added_to([method for method, _ in settings], graph, matched.classes)
    for method, (_, cells) in zip(methods, settings):
        program = partial(programs.evaluate, seeds=seeds, training=training, method=method, rule=rule)
        work = Work(graph.snapshot, programs.needs_of(method, seeds, rule, len(training)), program)
        if run.options.get("dry_run"):
            return dry_run(run, graph, work)
        trials = run.engine.solve(work, 0).report["counts"]
        for first in range(0, len(training), own.repeats):
            scores = _row(trials[first : first + own.repeats], seeds, matched.classes)
            rows.append({**cells, "labels": int(training[first].sum()), **scores})
    best = max(rows, key=lambda row: (row["labels"], row["accuracy"]))
    name = " ".join([best["method"], *(flag(key, best[key]) for key in grid if best[key])])
    run.summary.append(
        f"most accurate with {best['labels']:,} labels: {name}, {best['accuracy']:.1%}; always the largest class, "
        f"{best['majority_baseline']:.1%}"
    )
    kinds = dict.fromkeys(rows[0], pa.float64()) | dict.fromkeys(cells, pa.large_string()) | {"labels": pa.int64()}
    report = run.report(graph, repeats=own.repeats, settings=list(cells), rows=rows)
    return deliver(run, Result(constant(pa.Table.from_pylist(rows, pa.schema(kinds))), report))
