"""One reading or a question: the decision that every table of edges, labels, vertices or features goes through.

Each kind of input lists the readings that fit its head. Where they would differ, the user chooses.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from distgssl.base.errors import InputError
from distgssl.base.wording import flag
from distgssl.formats.layout import Layout
from distgssl.formats.sample import Sample

SHOWN_READINGS, SHOWN_ROWS = 8, 3


@dataclass(frozen=True)
class Reading:
    """What the columns of a table may mean."""

    sample: Sample
    columns: dict[str, int]
    """By role."""
    choices: dict[str, Any] = field(default_factory=dict)
    """The options that select it."""
    meaning: str = ""
    """What it makes of the rows, if that is not just to pick columns."""

    @property
    def rows(self) -> tuple[tuple[str, ...], ...]:
        """The sample as it reads it."""
        return tuple(tuple(row[i] if i < len(row) else "" for i in self.columns.values()) for row in self.sample.rows)

    def show(self) -> str:
        """Show its first rows."""
        rows = [
            ", ".join(f"{role} {v[:40]!r}" for role, v in zip(self.columns, row[:3])) for row in self.rows[:SHOWN_ROWS]
        ]
        return "\n      ".join([self.meaning] * bool(self.meaning) + rows * bool(self.columns))


def question(place: str, readings: Sequence[Reading]) -> InputError:
    """Return the error that shows each reading, with the flags in which it differs from the others."""
    choices = [{**reading.sample.choices, **reading.choices} for reading in readings]
    lines = [f"{place}: this can be read in {len(readings)} ways. Choose one by its options:"]
    for reading, own in list(zip(readings, choices))[:SHOWN_READINGS]:
        differing = [name for name in own if name in reading.choices or any(c.get(name) != own[name] for c in choices)]
        lines += ["  " + " ".join(flag(name, own[name]) for name in differing), f"      {reading.show()}"]
    more = [f"  and {len(readings) - SHOWN_READINGS} more like these"] if len(readings) > SHOWN_READINGS else []
    return InputError("\n".join(lines + more))


def decide(
    samples: Sequence[Sample],
    readings_of: Callable[[Sample], list[Reading]],
    plausible: Callable[[Reading], bool] = lambda _: True,
) -> Reading:
    """Return the one reading that fits, or ask. Further evidence, `plausible`, is consulted only among several."""
    readings: dict[Any, Reading] = {}
    errors = []
    for sample in samples:
        try:
            for reading in readings_of(sample):
                readings.setdefault((tuple(reading.columns), reading.rows, reading.meaning), reading)
        except InputError as error:
            errors.append(error)
    found = list(readings.values())
    if not found:
        raise errors[0]
    found = (list(filter(plausible, found)) or found) if len(found) > 1 else found
    if len(found) > 1:
        raise question(samples[0].place, found)
    return found[0]


def decimal_mark(sample: Sample, columns: list[int]) -> str | None:
    """Return the decimal mark of numeric columns. None means a point, with no marks between thousands."""
    if not isinstance(sample, Layout):
        return None
    if sample.dialect.decimal:
        return sample.dialect.decimal
    values = [value for column in columns for value in sample.column(column)]
    forms = {
        ",": r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE].*)?",
        ".": r"[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE].*)?",
    }
    marked = [v for v in values if re.search("[.,]", v) and any(re.fullmatch(form, v) for form in forms.values())]
    fitting = [mark for mark, form in forms.items() if all(re.fullmatch(form, value) for value in marked)]
    commas = any("," in value for value in marked)
    # Points alone are decimal ones, unless the file's semicolons come from a country where they mark thousands.
    if not commas and not (marked and "," in fitting and sample.delimiter == ";" and len(marked) < len(values)):
        return None
    if len(fitting) == 1:
        return fitting[0]
    example = next(value for value in marked if "," in value or not commas)
    raise InputError(
        f"{sample.place}: in {example!r} the mark may stand before decimals or thousands; pass "
        f"{sample.dialect.flag('decimal', ',')} for decimal commas or {sample.dialect.flag('decimal', '.')} for points"
    )
