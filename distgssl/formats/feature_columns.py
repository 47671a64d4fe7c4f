"""The readings of a table of features: which column, if any, names its rows."""

import re
from typing import Any

from distgssl.base.errors import InputError
from distgssl.base.wording import flag
from distgssl.formats.headings import INTEGER, NUMBER, sureness
from distgssl.formats.options import FeatureOptions
from distgssl.formats.readings import Reading
from distgssl.formats.sample import Sample

ID_HEADING = re.compile(r"(?i:(.*[_ .-])?id|index|node|name)|.*[a-z](Id|ID)")
MEANT_AS_NUMBER = re.compile(
    rf"{NUMBER.pattern}|[-+]?\d{{1,3}}([\s']\d{{3}})+([.,]\d*)?|true|false|\[.*", re.IGNORECASE
)
"""Spaces between thousands are not read, but they must not turn a feature into the names. A list is a vector."""


def _id_columns(sample: Sample, columns: list[int], options: FeatureOptions, first_is_id: bool) -> list[Any]:
    if options.id_column is not None:
        return [None if options.id_column == "none" else sample.find("id_column", options.id_column)]
    headed = [i for i in columns if sample.names and ID_HEADING.fullmatch(sample.names[i])]
    indexes = [i for i in columns if sample.is_index(i)]
    if headed or indexes:
        return [i for i in headed if sample.is_key(i)] or headed[:1] or indexes[:1]
    if first_is_id or not sample.holds(columns[0], MEANT_AS_NUMBER, 0.5):
        return columns[:1]
    # Distinct whole numbers before columns that are not may well be ids.
    like_ids = [sample.holds(i, INTEGER) and sample.is_key(i) for i in columns[:3]]
    odd = like_ids[0] and not all(like_ids) and len(sample.rows) >= (20 if sample.names else 4)
    return [columns[0], None] if odd else [None]


def feature_readings(sample: Sample, options: FeatureOptions, first_is_id: bool = False) -> list[Reading]:
    """List the ways in which a table may hold features."""
    ignore = options.ignore_column
    ignored = {sample.find("ignore_column", each) for each in ([ignore] if isinstance(ignore, str | int) else ignore)}
    columns = [i for i in range(sample.count) if i not in ignored and (sample.column(i) or i in sample.filled)]
    readings = []
    for ids in _id_columns(sample, columns, options, first_is_id) if columns else ():
        features = [i for i in columns if i != ids and not sample.is_index(i)]
        for i in features:
            numeric, heading = sample.holds(i, MEANT_AS_NUMBER, 0.5), sample.names[i] if sample.names else ""
            if not numeric or (len(heading) > 1 and sureness("class", heading)):
                ignoring, naming = flag("ignore_column", sample.choice(i)), flag("id_column", sample.choice(i))
                what = "looks like the classes" if numeric else "is not numeric"
                raise InputError(
                    f"{sample.name}: {sample.title(i)} {what}; pass {ignoring}, or {naming} if it has the names"
                )
        roles = ({} if ids is None else {"name": ids}) | {f"feature {j + 1}": i for j, i in enumerate(features)}
        readings += [Reading(sample, roles, {"id_column": sample.choice(ids)})] if features else []
    if not readings:
        raise InputError(f"{sample.name}: no columns of features found")
    return readings
