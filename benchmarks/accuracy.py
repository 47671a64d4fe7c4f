"""The default's accuracy against the best of four peers in each case, however the labels were chosen.

Each graph is cut to its largest component, and 2% of it is labelled, but at least four nodes for each class.
"""

import warnings

import numpy as np
import pandas as pd
from cases import TUNED, UNSEEN, WAYS, draw, load, peers
from harness import arguments, as_labels, header, predictions, row

import distgssl as dg


def trials(data, name, draws, first):
    w, codes = load(data, name)
    graph = dg.ingest(w)
    for way, seed in ((way, seed) for way in WAYS for seed in range(first, first + draws)):
        seeds = draw(w, codes, way, seed)
        test, result = np.setdiff1d(np.flatnonzero(codes >= 0), seeds), dg.classify(graph, as_labels(seeds, codes))
        flow = predictions(dg.classify(graph, as_labels(seeds, codes), method="flow"))
        found = {"default": predictions(result), "flow": flow, **peers(w, seeds, codes)}
        scores = {method: 100 * np.mean(labels[test] == codes[test]) for method, labels in found.items()}
        yield {"graph": name, "way": way, "confidence": 100 * result["confidence"].to_numpy()[test].mean(), **scores}


def main():
    args = arguments(__doc__, data=True, draws=4, seed=2027)
    warnings.simplefilter("ignore")
    for title, names in (("Not tuned on", UNSEEN), ("Tuned on", TUNED)):
        rows = pd.DataFrame([trial for name in names for trial in trials(args.data, name, args.draws, args.seed)])
        means = rows.groupby(["graph", "way"], sort=False).mean()
        lead, excess = means["default"] - means.iloc[:, 3:].max(axis=1), means["confidence"] - means["default"]
        header(title, "Accuracy", *(f"Lead, {way}" for way in WAYS), "Confidence less accuracy")
        for name in names:
            span = f"{excess[name].min():+.0f} to {excess[name].max():+.0f}"
            leads = (f"{value:+.1f}" for value in lead[name])
            row(name.rpartition("/")[2], f"{means['default'][name].mean():.1f}", *leads, span)
        print(f"\nMean lead {lead.mean():.1f}, median {lead.median():.1f}; {sum(lead < -2)} of {len(lead)} behind by 2")
        print(f"Confidence over 10 too high in {sum(excess > 10)}. Means: {means.mean().round(1).to_dict()}")


if __name__ == "__main__":
    main()
