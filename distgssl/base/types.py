"""Types that every layer names."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Width = tuple[int, ...]
"""The columns of a thin matrix, as kernels take them: see `kernels.lanes`."""
Report = dict[str, Any]
"""What becomes JSON for the user. No code branches on one."""
