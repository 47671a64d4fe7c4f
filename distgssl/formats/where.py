"""``--where``: keeping only the rows whose columns have, or lack, some values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.errors import InputError
from distgssl.base.types import Array
from distgssl.base.wording import flag
from distgssl.formats import arrow
from distgssl.formats.sample import Sample


@dataclass(frozen=True)
class Condition:
    """A column, by its position in the input, and the text that it must equal or differ from."""

    column: int
    equal: bool
    value: str


def conditions(sample: Sample, given: str | Sequence[str]) -> tuple[Condition, ...]:
    """Read conditions like ``rel!=nofollow``."""
    found = []
    for text in [given] if isinstance(given, str) else given:
        if not (match := re.fullmatch(r"\s*([^=]*[^=!<>\s])\s*(!=|==?)\s*(.*?)\s*", str(text))):
            raise InputError(f"{flag('where', text)}: write COLUMN=VALUE or COLUMN!=VALUE")
        column = int(match[1]) if match[1].isdecimal() and match[1] not in sample.names else match[1]
        found.append(Condition(sample.find("where", column), match[2] != "!=", match[3]))
    return tuple(found)


def satisfied(wanted: Sequence[Condition], columns: Sequence[pa.Array]) -> Array:
    """Say which rows meet all conditions. Case is ignored, and a missing value is empty text."""
    texts = (pc.utf8_lower(pc.fill_null(arrow.as_text(column), arrow.literal(""))) for column in columns)
    met = [arrow.to_numpy(pc.equal(t, arrow.literal(c.value.lower()))) == c.equal for c, t in zip(wanted, texts)]
    return np.logical_and.reduce(met)
