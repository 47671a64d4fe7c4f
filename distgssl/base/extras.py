"""Libraries that only some jobs need."""

import importlib
from typing import Any

from distgssl.base.errors import InputError


def need(module: str, extra: str) -> Any:
    """Import a library that an extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs the package's `{extra}` extra: pip install '.[{extra}]' in its folder ({error})"
        ) from None
