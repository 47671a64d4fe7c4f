"""Figure 3 of Zhou, Huang and Schölkopf, with the recall and the majority baseline that it leaves out."""

from pathlib import Path

import numpy as np
from harness import arguments, header, read_pairs, row
from matplotlib.figure import Figure

import distgssl as dg

TASKS = [
    *((site, "student") for site in ("cornell", "texas", "washington", "wisconsin")),
    ("cornell", "faculty"),
    ("cornell", "course"),
]
METHODS = ["directed", "second-order", "degree", "undirected"]


def main():
    args = arguments(__doc__, data=True, trials=50, figure=Path("webkb.png"))
    figure = Figure(figsize=(15, 5), layout="constrained")
    header("Task, 20 labels", "Always no: error", *(f"{method}: error, recall" for method in METHODS))
    for (site, kind), (upper, lower) in zip(TASKS, figure.subplots(2, len(TASKS), sharex=True, sharey="row").T):
        graph = dg.ingest(args.data / "webkb" / site / "edges.tsv")
        (pages, classes) = read_pairs(args.data / "webkb" / site / "labels.tsv")
        linked = np.isin(pages, graph.node_ids())
        labels = dict(zip(pages[linked], np.where(classes[linked] == kind, "yes", "no")))
        table = dg.evaluate(
            graph,
            labels,
            method=METHODS,
            alpha=0.1,
            damping=0.99,
            balance="none",
            train=[2, 5, 10, 15, 20],
            repeats=args.trials,
        ).to_pandas()
        # The paper has no "unreached": such a page gets the sign of zero, which is taken here as no.
        yes = 1 - table["majority_baseline"]
        table["error"] = yes * (1 - table["recall_yes"]) + (
            yes * table["recall_yes"] * (1 / table["precision_yes"] - 1)
        ).fillna(0)
        for method, rows in table.groupby("method", sort=False):
            upper.plot(rows["labels"], rows["error"], marker=".", label=method)
            lower.plot(rows["labels"], rows["recall_yes"], marker=".")
        upper.plot(rows["labels"], 1 - rows["majority_baseline"], "k:", label="always no")
        upper.set(title=f"{site}: {kind}", ylabel="error")
        lower.set(xlabel="labelled pages", ylabel="recall")
        last = table[table["labels"] == 20]
        row(
            f"{site}, {kind}",
            f"{1 - last['majority_baseline'].mean():.1%}",
            *(f"{e:.1%}, {r:.0%}" for e, r in zip(last["error"], last["recall_yes"])),
        )
    figure.axes[0].legend(fontsize="small")
    figure.savefig(args.figure, dpi=80)


if __name__ == "__main__":
    main()
