"""Byte counts as people write them."""

import re

from distgssl.base.errors import InputError

MB = 10**6
GB = 10**9


def parse_size(size: str | int) -> int:
    """Read ``4GB``, ``512 MiB`` or a number of bytes."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e\d{1,2})?)\s*(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match or float(match[1]) == 0:
        raise InputError(f"{size!r} is not a size; write it like 4GB or 512MiB")
    power = " kmgt".index(match[2] or " ")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def format_size(size: float) -> str:
    """Write a size that `parse_size` reads back, rounded up so that it can be quoted as a need."""
    for unit, scale in (("TB", 10**12), ("GB", GB), ("MB", MB), ("kB", 1000)):
        if size >= scale:
            return f"{-(-size * 10 // scale) / 10:g}{unit}"
    return f"{int(size)}B"
