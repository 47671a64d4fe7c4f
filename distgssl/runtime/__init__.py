"""Partitions on ranks: memory, halo exchange, checkpoints and the client."""
