"""Pictures of a report."""

import io
from collections import defaultdict
from typing import Any

from matplotlib.figure import Figure

from distgssl.base.location import Location

LEGEND = 12


class Picture(Figure):
    """A figure that a notebook shows without ``%matplotlib``."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def _classes(axes: Any, report: dict[str, Any]) -> list[str]:
    largest = sorted(report["predicted"].items(), key=lambda item: -item[1])[:LEGEND][::-1]
    axes.barh(range(len(largest)), [count for _, count in largest])
    axes.set_yticks(range(len(largest)), [str(name)[:30] for name, _ in largest], parse_math=False)
    axes.set(title="Largest classes", xlabel="nodes")
    return []


def _confidences(axes: Any, report: dict[str, Any]) -> list[str]:
    counts = report["confidence_histogram"]
    axes.stairs(counts, [i / len(counts) for i in range(len(counts) + 1)], fill=True)
    axes.set(title="Confidence", xlabel="confidence", ylabel="nodes")
    return []


def _convergence(axes: Any, report: dict[str, Any]) -> list[str]:
    for trace in report["convergence"].values():
        axes.semilogy(range(1, len(trace) + 1), [value or None for value in trace])
    axes.set(title="Convergence", xlabel="iteration", ylabel="relative residual")
    return list(report["convergence"])


def _profiles(axes: Any, report: dict[str, Any]) -> list[str]:
    sets = {name: found for name, found in report["sets"].items() if found["profile"]}
    lines = [axes.loglog(*zip(*found["profile"]))[0] for found in sets.values()]
    for line, found in zip(lines, sets.values()):
        axes.scatter([found["size"]], [found["conductance"]], color=line.get_color(), zorder=3)
    axes.set(title="Sweep", xlabel="nodes in the set", ylabel="conductance")
    return list(sets)


def _gammas(axes: Any, report: dict[str, Any]) -> list[str]:
    estimate = report["gamma_estimate"]
    curves = {str(name): each for name, each in zip(report["classes"], estimate["classes"]) if each}
    for each in curves.values():
        axes.plot(estimate["gammas"], each["conductance"], marker=".")
    axes.axvline(estimate["gamma"], color="grey", linestyle=":")
    axes.set(title="Choice of γ", xlabel="γ", ylabel="conductance of the guessed class")
    return list(curves)


def _errors(axes: Any, report: dict[str, Any]) -> list[str]:
    curves = defaultdict(list)
    for row in sorted(report["rows"], key=lambda row: row["labels"]):
        name = ", ".join(row[key] if key == "method" else f"{key} {row[key]}" for key in report["settings"] if row[key])
        curves[name].append(
            (row["labels"], 1 - row["accuracy"], row["accuracy_ci95"] or 0, 1 - row["majority_baseline"])
        )
    for points in curves.values():
        labels, errors, halves, baseline = zip(*points)
        (line,) = axes.plot(labels, errors, marker="o")
        axes.vlines(labels, *zip(*((e - h, e + h) for e, h in zip(errors, halves))), color=line.get_color())
    axes.plot(labels, baseline, color="grey", linestyle=":", marker="_")
    axes.set(title="Error on hidden labels", xlabel="labels given", ylabel="error")
    return [*curves, "always the largest class"]


def _precision_recall(axes: Any, report: dict[str, Any]) -> list[str]:
    for recall, precision in report["precision_recall"].values():
        axes.step(recall, precision, where="pre")
    axes.set(title="Ranking of hidden nodes", xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    return list(report["precision_recall"])


def draw(report: dict[str, Any], target: Location | None) -> Figure:
    """Draw a panel for each thing that the report has, and save the figure if there is a target."""
    kinds = {"predicted": _classes, "confidence_histogram": _confidences}
    kinds |= {"sets": _profiles, "gamma_estimate": _gammas, "rows": _errors, "convergence": _convergence}
    kinds |= {"precision_recall": _precision_recall}
    if "f1" in report.get("rows", [{}])[0]:
        del kinds["rows"]
    panels = [panel for key, panel in kinds.items() if key in report]
    figure = Picture(figsize=(5 * len(panels), 3.8), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels):
        names = panel(axes, report)[:LEGEND]
        if names:
            # Users' class names are text, even with a dollar sign or a leading underscore.
            for text, name in zip(
                axes.legend(axes.lines[: len(names)], ["name"] * len(names), fontsize="small").texts, names
            ):
                text.set(text=name, parse_math=False)
    if target:
        with target.replacing() as file:
            figure.savefig(file, format=target.name.rpartition(".")[2], dpi=130)
    return figure
