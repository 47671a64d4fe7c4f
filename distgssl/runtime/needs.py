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
    per_link: int = 0
    """For each stored link, in matrices that the method builds and would keep."""
    finds_pi: bool = False
    eliminates: bool = False
    """Its hot vectors may leave out the leaves."""
    temporaries: int = 0
    """For each node of the partition at hand, if more than usual."""
    constant: int = 0
    traffic: int = 8
    """Sent and received for each halo node and column in one iteration."""
    lane: int = 16
    """For each node with a slot and each column of a batch: its value and its sum."""
    gathered: int = 0
    """For each node, where the method needs whole rows: the values that those gather."""
