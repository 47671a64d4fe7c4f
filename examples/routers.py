"""Splitting a router graph into autonomous systems, from a few trusted labels or from many noisy ones.

The topology is generated, not measured: each system grows by preferential attachment, and a few border links
join the systems.
"""

import numpy as np

import distgssl as dg

rng = np.random.default_rng(0)
sizes = {"AS64500": 400, "AS64501": 250, "AS64502": 150, "AS64503": 80}
truth, links = {}, []
for number, (system, size) in enumerate(sizes.items()):
    routers = [f"10.{number}.{i // 256}.{i % 256}" for i in range(size)]
    ends = routers[:2]
    for router in routers[2:]:
        for other in sorted(set(rng.choice(ends, 2))):
            links.append((router, other))
            ends += [router, other]
    links += [(rng.choice(routers), rng.choice(list(truth))) for _ in range(8 if truth else 0)]
    truth.update(dict.fromkeys(routers, system))
graph = dg.ingest(links, undirected=True)


def share_right(result):
    table = result.to_pandas()
    return f"{(table['label'] == table['node'].map(truth)).mean():.1%}"


trusted = {router: system for system in sizes for router in rng.choice([r for r in truth if truth[r] == system], 4)}
print("from", len(trusted), "trusted labels:", share_right(dg.classify(graph, trusted, method="lgamma")), "right")
for system, found in dg.sweep(graph, trusted).report["sets"].items():
    print(f"  the sweep gives {system} {found['size']} routers, of its {sizes[system]}")

noisy = {r: rng.choice(list(sizes)) if rng.random() < 0.2 else truth[r] for r in truth if rng.random() < 0.6}
for relabel in (False, True):
    result = dg.classify(graph, noisy, method="lgamma", relabel=relabel)
    print(f"from {len(noisy)} noisy labels, relabel={relabel}:", share_right(result), "right")
