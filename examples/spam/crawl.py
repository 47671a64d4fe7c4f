"""Write a made-up crawl of pages, with a whitelist of popular hosts and a blacklist, into the current folder."""

import numpy as np
import pandas as pd

HOSTS, LINKS = 2000, 60_000
rng = np.random.default_rng(0)
spam = rng.random(HOSTS) < 0.06
fame = (rng.pareto(1.5, HOSTS) + 1) * ~spam
source = rng.integers(0, HOSTS, LINKS)

# Spam links to spam and to famous hosts. Honest hosts link to spam by mistake, or in comments that are marked nofollow.
comment = ~spam[source] & (rng.random(LINKS) < 0.15)
to_spam = rng.random(LINKS) < np.select([spam[source], comment], [0.2, 0.8], 0.015)
target = np.where(to_spam, rng.choice(np.flatnonzero(spam), LINKS), rng.choice(HOSTS, LINKS, p=fame / fame.sum()))


def pages(hosts):
    return [f"https://site{host}.example/page{rng.integers(20)}" for host in hosts]


links = pd.DataFrame({"source": pages(source), "target": pages(target), "rel": np.where(comment, "nofollow", "")})
links.to_csv("links.tsv", sep="\t", index=False)
lists = {"good": np.argsort(-fame)[:150], "spam": np.flatnonzero(spam)[:50]}
rows = [(f"site{host}.example", label) for label, hosts in lists.items() for host in hosts]
pd.DataFrame(rows, columns=["host", "label"]).to_csv("lists.tsv", sep="\t", index=False)
