"""What a job tells the planner."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Needs:
    """The memory that a method asks for, in bytes."""

    columns: int = 1
    """Right-hand sides, which may be solved in batches."""
    hot: int = 16
    """For each node and column of a batch: vectors that every iteration touches."""
    cold: int = 16
    """For each node and column of a batch: other vectors."""
    per_node: int = 48
    per_entry: int = 0
    """For each entry of W and its transpose, in matrices that the method builds."""
    finds_pi: bool = False
    """It sweeps a copy of one orientation."""
    orientations: int = 2
    """Of W, that it loads."""
    temporaries: int = 0
    """For each node of the partition at hand, if more than usual."""
    constant: int = 0
    traffic: int = 4
    """Sent for each halo node and column in one iteration."""
    gathered: int = 16
    """For each node: the least that the vector that products gather from must hold."""
