"""A classifier's settings, once checked and with every default filled in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from distgssl.methods.stationary import Teleport
from distgssl.methods.theta import Theta
from distgssl.runtime.rank import Rank
from distgssl.runtime.warm import Warm

BALANCES = {"none": None, "mass": 0.0, "tempered": 0.5, "counts": 1.0}
"""Each class's mass is made proportional to this power of its number of labels."""


@dataclass(frozen=True)
class Recipe:
    """How to turn labels into scores, and scores into labels."""

    method: str | Callable[[Rank, Teleport], Theta]
    tol: float
    limit: int
    alpha: float = 0.9
    damping: float = 0.85
    blocked: bool = False
    p: float = 2.0
    gamma: float | str = 2.0
    mu: float | str | None = None
    normalized: bool = False
    diagonal: str = "auto"
    patient: bool = False
    """Run even if the predicted time is hopeless."""
    metric: str = "accuracy"
    balance: str = "tempered"
    priors: NDArray[Any] | None = None
    """Each class's share, or NaN where it is not known."""
    relabel: bool = False

    def teleport(self, warm: Warm | None = None) -> Teleport:
        """Say how to find π. Its bound in L1 is a cautious one, so the solve's own tolerance suffices."""
        return Teleport(self.damping, max(min(self.tol, 1e-4), 1e-14 / (1 - self.damping)), self.limit, warm)
