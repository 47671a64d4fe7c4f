"""Iterative solvers that see only operators and partitioned vectors."""
