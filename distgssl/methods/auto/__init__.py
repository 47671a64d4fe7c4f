"""The default method: evidence from walks, weighed on held-out labels and checked against the other nodes."""
