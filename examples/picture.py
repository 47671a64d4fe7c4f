"""Draw the small web of examples/web, coloured by predicted class. Needs NetworkX and Matplotlib.

python examples/picture.py web.png
"""

import sys
from pathlib import Path

import networkx as nx
import pandas as pd
from matplotlib.figure import Figure

import distgssl as dg

folder = Path(__file__).parent / "web"
web = nx.from_pandas_edgelist(pd.read_csv(folder / "edges.tsv", sep="\t"), create_using=nx.DiGraph)
given = pd.read_csv(folder / "labels.tsv", sep="\t").set_index("node")["label"]
table = dg.classify(web, given).to_pandas().set_index("node")

places = nx.spring_layout(web.to_undirected(), k=0.2, seed=3)
figure = Figure(figsize=(9, 4.2), layout="constrained")
colours = {"news": "tab:blue", "recipes": "tab:orange", "shops": "tab:green"}
for axes, (title, labels) in zip(figure.subplots(1, 2), {"given": given, "predicted": table["label"].dropna()}.items()):
    nx.draw(web, places, axes, node_size=18, node_color="lightgrey", edge_color="0.85", arrows=False)
    for kind, colour in colours.items():
        nodes = labels.index[labels == kind]
        axes.scatter(*zip(*map(places.get, nodes)), s=45 * table["confidence"][nodes], c=colour, label=kind, zorder=3)
    axes.set_title(title)
axes.legend()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "web.png", dpi=90)
