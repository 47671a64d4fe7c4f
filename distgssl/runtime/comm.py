"""How the ranks of one solve talk to each other."""

from collections.abc import Callable
from typing import Any

import numpy as np

from distgssl.base.errors import ClusterError
from distgssl.base.types import Array

Combine = Callable[[Array, Array], Array]


class PeerLostError(ClusterError):
    """A rank could not reach another. The driver answers by starting all of them again."""


class Comm:
    """A rank on its own, as on a laptop. `peers.Peers` connects several."""

    rank = 0
    size = 1
    sent = 0
    """Bytes of halo values sent so far."""

    def swap(self, values: list[Any]) -> list[Any]:
        """Send ``values[r]`` to each rank r, and return what each sent here."""
        return values

    def gather(self, value: Any) -> list[Any]:
        """Return every rank's value, in rank order."""
        return [value]

    def move(self, rows: Array, send: list[Array], receive: list[Array], combine: Combine | None) -> None:
        """Give each rank r ``rows[send[r]]``, and replace ``rows[receive[r]]`` by what it sends, or combine the two."""

    def close(self) -> None:
        """Free what the connections hold."""


def total(values: list[Any]) -> Any:
    """Add some values in order, so that no column's sum depends on the others."""
    return np.add.accumulate(np.array(values))[-1]
