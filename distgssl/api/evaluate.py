"""Scoring settings on hidden labels."""

import itertools
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.api import trials
from distgssl.api.about_nodes import Evidence
from distgssl.api.classify import read_priors
from distgssl.api.commands import GRID, EvaluateOptions, Listed
from distgssl.api.graph import Graph
from distgssl.api.matching import several_classes
from distgssl.api.multi_label import refuse_others
from distgssl.api.public import public
from distgssl.api.result import Result, deliver, dry_run
from distgssl.api.run import Run
from distgssl.api.tables import constant
from distgssl.base.errors import InputError
from distgssl.base.options import Values
from distgssl.base.types import Array
from distgssl.base.wording import flag
from distgssl.formats import arrow
from distgssl.formats.grouping import groups_of
from distgssl.formats.ids import id_array
from distgssl.formats.output import output_kind
from distgssl.methods import classify as programs
from distgssl.methods import multi_label
from distgssl.methods.catalog import FEW, Method, choose_method, kind_of, suited
from distgssl.methods.classify import Trial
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


def _held_out(run: Run, graph: Graph, classes: list[Any], trials: list[tuple[dict[str, Any], Trial]]) -> pa.Table:
    """Return a row for each hidden node in each trial."""
    tables, names = [], id_array(classes)
    for cells, trial in trials:
        nodes = graph.as_stored(graph.snapshot.names_of(trial.nodes, run.engine.tasks()))
        columns = {key: pa.repeat(pa.scalar(cell, _kind(key)), len(nodes)) for key, cell in cells.items()} | {
            "node": nodes
        }
        if trial.truth.ndim == 2:
            columns |= {f"truth_{kind}": 1 * trial.truth[:, code] for code, kind in enumerate(classes)}
        else:
            label = names.take(arrow.from_numpy(trial.label, trial.label >= 0))
            columns |= {"truth": arrow.take(names, trial.truth), "label": label, "confidence": trial.confidence}
        if trial.scores is not None:
            columns |= {f"score_{kind}": trial.scores[:, code] for code, kind in enumerate(classes)}
        tables.append(pa.table(columns))
    return pa.concat_tables(tables)


def _kind(setting: str) -> pa.DataType:
    return pa.int64() if setting in ("labels", "repeat") else pa.large_string()


def _draws(run: Run, graph: Graph, seeds: Seeds, own: EvaluateOptions) -> list[Array]:
    """Say which labels each trial is given. All of a node's or a group's go together, and count as its rarest class."""
    nodes, which = np.unique(seeds.nodes, return_inverse=True)
    if own.group_by:
        names = graph.as_stored(graph.snapshot.names_of(nodes, run.engine.tasks()))
        groups = groups_of(names, own.group_by)[0]
        for i in np.flatnonzero(groups < 0)[:1].tolist():
            raise InputError(f"--group-by needs URLs or hosts, and the node {names[i].as_py()!r} is neither")
        which = np.unique(groups, return_inverse=True)[1][which]
    order = np.lexsort((seeds.counts[seeds.codes], which))
    rarest = seeds.codes[order[np.unique(which[order], return_index=True)[1]]]
    present, codes = np.unique(rarest, return_inverse=True)
    units = Seeds.of(np.arange(len(codes)), codes, len(present))
    return [_training(units, size, own.seed * 10_000 + i + 1)[which] for size in own.train for i in range(own.repeats)]


def _work(graph: Graph, seeds: Seeds, training: list[Array], method: Method, rule: Rule | None) -> Work:
    """Describe the trials of one setting. Without a rule, nodes may have several classes."""
    if rule is None:
        program = partial(programs.evaluate_several, seeds=seeds, training=training, method=method)
        needs = multi_label.needs_of(method, seeds)
    else:
        rule = replace(rule, keep_scores=seeds.classes <= FEW)
        program = partial(programs.evaluate, seeds=seeds, training=training, method=method, rule=rule)
        needs = programs.needs_of(method, seeds, rule, len(training))
    cells = sum(np.count_nonzero(~each) for each in training) * min(seeds.classes, FEW if rule else seeds.classes)
    return Work(graph.snapshot, replace(needs, constant=needs.constant + 16 * int(cells)), program)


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
        ``majority_baseline``, ``roc_auc`` and ``average_precision``, and each class's precision and recall.
        A hidden node without a label counts as wrong.
    """
    own = EvaluateOptions.among(run.options)
    if own.multi_label:
        refuse_others(run)
    if target := run.output("held_out"):
        output_kind(target, None)
    grid = {name: Listed(Values()).check(name, run.options[name]) for name in GRID if name in run.options}
    settings, evidence = _settings(run, own.method, grid), Evidence(run, own)
    graph = run.graph(graph, labels, *evidence.given, nodes=evidence.nodes)
    matched = several_classes(run, graph, labels)
    seeds, classes, rows, every = matched.seeds, matched.classes, [], []
    rule, training = None if own.multi_label else Rule(read_priors(own.priors, classes)), _draws(run, graph, seeds, own)
    methods = [suited(method, run.options, seeds.classes) for method, _ in settings]
    for method, (_, cells) in zip(evidence.added_to(methods, graph, classes), settings):
        work = _work(graph, seeds, training, method, rule)
        if run.options.get("dry_run"):
            return dry_run(run, graph, work)
        found = run.engine.solve(work, 0).report["trials"]
        for first in range(0, len(training), own.repeats):
            setting, these = {**cells, "labels": int(training[first].sum())}, found[first : first + own.repeats]
            rows.append({**setting, **trials.row(these, seeds, classes, own.precision)})
            every.append([({**setting, "repeat": i + 1}, trial) for i, trial in enumerate(these)])
    measure = "f1" if own.multi_label else "accuracy"
    best, chosen = max(zip(rows, every), key=lambda pair: (pair[0]["labels"], pair[0][measure]))
    name = " ".join([best["method"], *(flag(key, best[key]) for key in grid if best[key])])
    baseline = "" if own.multi_label else f"; always the largest class, {best['majority_baseline']:.1%}"
    run.summary.append(f"most accurate with {best['labels']:,} labels: {name}, {best[measure]:.1%}{baseline}")
    for kind in classes[:12] if own.precision else ():
        least, recall = best[f"threshold_{kind}"], best[f"threshold_recall_{kind}"]
        reached = (
            "no threshold reaches it" if least is None else f"from confidence {least:.4g}, with recall {recall:.1%}"
        )
        run.summary.append(f"precision {own.precision:g} for {kind}: {reached}")
    if own.held_out is not None:
        table = _held_out(run, graph, classes, [pair for pairs in every for pair in pairs])
        Result(constant(table), {}).write(own.held_out)
    kinds = dict.fromkeys(rows[0], pa.float64()) | {key: _kind(key) for key in setting}
    curves = trials.curves([trial for _, trial in chosen], seeds, classes)
    report = run.report(graph, repeats=own.repeats, settings=list(cells), rows=rows, precision_recall=curves)
    return deliver(run, Result(constant(pa.Table.from_pylist(rows, pa.schema(kinds))), report))
