"""Feature vectors: their nearest neighbours, and k-means."""
