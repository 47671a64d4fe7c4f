"""Scoring the trials of one setting of `evaluate`."""

from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.linalg.vectors import ratio
from distgssl.methods import ranking
from distgssl.methods.classify import Trial
from distgssl.methods.seeds import Seeds

WITH_INTERVALS = "accuracy", "balanced_accuracy", "mcc"
CURVE_POINTS = 200


def _counts(trial: Trial, classes: int) -> Array:
    """Return each class's hidden, predicted and correct nodes."""
    if trial.label.ndim == 2:
        return np.array([each.sum(axis=0) for each in (trial.truth, trial.label, trial.truth & trial.label)], float)
    groups = trial.truth, trial.label[trial.label >= 0], trial.truth[trial.label == trial.truth]
    return np.array([np.bincount(codes, minlength=classes) for codes in groups], float)


def _decisions(trial: Trial, seeds: Seeds) -> dict[str, float]:
    """Score the labels. A node without one is wrong."""
    truth, predicted, correct = _counts(trial, seeds.classes)
    total, recall = truth.sum(), ratio(correct, truth)
    if trial.label.ndim == 2:
        return {"f1": 2 * correct.sum() / (total + predicted.sum())}
    unreached = total - predicted.sum()
    spread = (total**2 - predicted @ predicted - unreached**2) * (total**2 - truth @ truth)
    return {
        "accuracy": correct.sum() / total,
        "balanced_accuracy": recall[truth > 0].mean(),
        "mcc": (correct.sum() * total - predicted @ truth) / np.sqrt(spread) if spread > 0 else 0.0,
        "coverage": predicted.sum() / total,
        "majority_baseline": truth[seeds.counts.argmax()] / total,
    }


def _ranked_classes(trial: Trial, seeds: Seeds) -> dict[int, tuple[Array, Array]]:
    """Return the scores and truth of each class that can be ranked. Of two classes, only the rarer one counts."""
    if trial.scores is None:
        return {}
    several = trial.truth.ndim == 2
    codes = [int(seeds.counts.argmin())] if seeds.classes == 2 and not several else range(seeds.classes)
    truths = {code: trial.truth[:, code] if several else trial.truth == code for code in codes}
    return {code: (trial.scores[:, code], truth) for code, truth in truths.items() if 0 < truth.sum() < len(truth)}


def _threshold(trials: list[Trial], code: int, precision: float) -> tuple[float | None, float]:
    """Return the least confidence from which on a class's predictions have some precision, and their recall."""
    if trials[0].label.ndim == 2:
        columns = [(t.scores[:, code], t.truth[:, code], t.scores[:, code] > 0) for t in trials if t.scores is not None]
    else:
        columns = [(t.confidence, t.truth == code, t.label == code) for t in trials]
    confidence, truth, predicted = map(np.concatenate, zip(*columns))
    if truth[predicted].any():
        thresholds, precisions, recalls = ranking.curve(confidence[predicted], truth[predicted])
        for i in np.flatnonzero(precisions >= precision)[-1:]:
            return float(thresholds[i]), recalls[i] * truth[predicted].sum() / truth.sum()
    return None, 0.0


def row(trials: list[Trial], seeds: Seeds, classes: list[Any], precision: float | None) -> dict[str, Any]:
    """Return the means over some trials, and each class's figures over all their hidden nodes."""
    from scipy.special import stdtrit

    scores, cells = [_decisions(trial, seeds) for trial in trials], dict[str, Any]()
    for name in scores[0]:
        values, spare = np.array([score[name] for score in scores]), len(scores) - 1
        cells[name] = values.mean()
        if name in WITH_INTERVALS:
            cells[f"{name}_ci95"] = stdtrit(spare, 0.975) * values.std() / np.sqrt(spare) if spare else None
    truth, predicted, correct = np.sum([_counts(trial, seeds.classes) for trial in trials], axis=0)
    for code, kind in enumerate(classes):
        cells[f"precision_{kind}"] = correct[code] / predicted[code] if predicted[code] else None
        cells[f"recall_{kind}"] = correct[code] / truth[code] if truth[code] else None
    ranked = [pairs for trial in trials if (pairs := _ranked_classes(trial, seeds).values())]
    for measure in (ranking.roc_auc, ranking.average_precision):
        means = [np.mean([measure(*pair) for pair in pairs]) for pairs in ranked]
        cells[measure.__name__] = np.mean(means) if means else None
    for code, kind in enumerate(classes) if precision else ():
        cells[f"threshold_{kind}"], cells[f"threshold_recall_{kind}"] = _threshold(trials, code, precision or 0)
    return cells


def curves(trials: list[Trial], seeds: Seeds, classes: list[Any]) -> dict[str, list[list[float]]]:
    """Return points of recall and precision for the first few classes, over all trials."""
    ranked, found = [_ranked_classes(trial, seeds) for trial in trials], {}
    for code in sorted({code for each in ranked for code in each})[:12]:
        _, precision, recall = ranking.curve(*map(np.concatenate, zip(*(r[code] for r in ranked if code in r))))
        found[str(classes[code])] = np.array([recall, precision])[:, :: len(recall) // CURVE_POINTS + 1].tolist()
    return found
