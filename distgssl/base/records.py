"""This package's own state as JSON. Unlike a pickle, a record can name nothing but the package's dataclasses."""

import base64
import dataclasses
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np


def encode(value: Any, special: Any, describe: Callable[[Any], Any]) -> Any:
    """Return a value as JSON can hold it. `describe` gives what stands for each instance of the `special` type."""

    def plain(value: Any) -> Any:
        if isinstance(value, special):
            return {"special": describe(value)}
        if dataclasses.is_dataclass(value):
            return {"class": [type(value).__module__, type(value).__name__], "fields": plain(vars(value))}
        if isinstance(value, np.ndarray | np.generic):
            return {"array": base64.b64encode(value.tobytes()).decode(), "dtype": value.dtype.str, "shape": value.shape}
        if isinstance(value, dict):
            return {"dict": {key: plain(item) for key, item in value.items()}}
        return [plain(item) for item in value] if isinstance(value, list | tuple) else value

    return plain(value)


def decode(value: Any, restore: Callable[[Any], Any]) -> Any:
    """Undo `encode`. `restore` makes each special instance from what stands for it. Tuples come back as lists."""
    if isinstance(value, list):
        return [decode(item, restore) for item in value]
    if not isinstance(value, dict):
        return value
    if "dict" in value:
        return {key: decode(item, restore) for key, item in value["dict"].items()}
    if "array" in value:
        return np.frombuffer(base64.b64decode(value["array"]), value["dtype"]).reshape(value["shape"]).copy()[()]
    if "class" in value:
        module, name = value["class"]
        kind = getattr(importlib.import_module("distgssl." + module.removeprefix("distgssl.")), name)
        if not (dataclasses.is_dataclass(kind) and kind.__module__ == module):
            raise ValueError(f"a record names {name}, which none holds")
        return kind(**decode(value["fields"], restore))  # type: ignore[operator]
    return restore(value["special"])
