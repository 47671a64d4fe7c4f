"""The readings of a table of labels or seeds: which columns may be its nodes, classes and weights."""

from typing import Any

from distgssl.base.errors import InputError
from distgssl.formats.headings import FRACTION, NUMBER, sureness
from distgssl.formats.layout import Layout
from distgssl.formats.options import LabelOptions
from distgssl.formats.readings import Reading
from distgssl.formats.sample import Sample

MOST_COLUMNS = 6


def _chosen(sample: Sample, options: LabelOptions, keyword: str) -> list[Any]:
    value = getattr(options, keyword)
    return [] if value is None else [None if value == "none" else sample.find(keyword, value)]


def _repeats(sample: Sample, column: int) -> bool:
    return len(set(sample.column(column))) < len(sample.column(column))


def _nodes(sample: Sample, free: list[int], spare: int) -> list[int]:
    """Return the columns that may hold the nodes, where `spare` of the free ones must be left for other roles."""
    if named := [i for i in sample.named("node") if i in free]:
        return named
    if len(free) <= 1 + spare:
        return [i for i in free if i not in sample.named("class")][:1] or free[:1]
    whole = [i for i in free if not sample.holds(i, FRACTION, 0.5) and i not in sample.named("class")]
    keys = [i for i in whole if not _repeats(sample, i)] or whole[:1]
    if sample.is_counter(free[0]) and sample.is_index(free[0]):
        return [i for i in keys if i != free[0]] or free[:1]
    return keys[:1] if keys[:1] == free[:1] and not sample.names and not sample.is_counter(free[0]) else keys


def _classes(sample: Sample, free: list[int], bare: bool) -> list[Any]:
    """Return the columns that may hold the classes, with None if it may be that none does."""
    free = [i for i in free if not sample.is_index(i)]
    if named := [i for i in sample.named("class") if i in free]:
        # In an export, "label" is often the name to display, and then differs in every row.
        display = len(sample.rows) > 2 and any(sample.is_key(i) for i in named)
        return named + [i for i in free if display and i not in named and _repeats(sample, i)]
    if len(free) < 2 or (bare and sample.names):
        return [i for i in free if len(free) == 1 and not sureness("node", sample.title(i))] or [None] * bare or free
    if len(free) > 2:  # the first and last are the likeliest
        return free[: MOST_COLUMNS // 2] + free[MOST_COLUMNS // 2 :][-MOST_COLUMNS // 2 :]
    whole = [i for i in free if not sample.holds(i, FRACTION, 0.01)] or free
    return whole[:1] if _repeats(sample, whole[0]) and sample.is_key(whole[-1]) and not sample.names else whole


def label_readings(sample: Sample, options: LabelOptions, bare: bool) -> list[Reading]:
    """List the ways in which a table may hold labels or, if `bare`, perhaps only nodes."""
    nodes, classes, weights = (_chosen(sample, options, f"{role}_column") for role in ("node", "label", "weight"))
    usual = [i for i in sample.named("weight") if sureness("weight", sample.names[i]) > 1 and i not in nodes + classes]
    weight = (weights or usual or [None])[0]
    columns = sorted({*sample.filled, *range(min(sample.count, 1 if bare else 2))})
    free = [i for i in columns if i not in (*nodes, *classes, weight)]
    one_line = isinstance(sample, Layout) and len(sample.rows) == 1 and not sample.header and sample.delimiter != " "
    if bare and one_line and not nodes and sample.count > 1 + (getattr(sample, "delimiter", "") == "\t"):
        raise InputError(
            f"{sample.place}: is this several seeds, or a seed and its class? Put each seed on its own line, and a tab "
            "before any class"
        )
    readings = []
    for node in nodes or _nodes(sample, free, not classes):
        for kind in classes or _classes(sample, [i for i in free if i != node], bare):
            roles = {"node": node, "class": kind, "weight": weight}
            guessed = bare and not (classes or weights) and weight is None and kind is not None
            if guessed and sample.holds(kind, NUMBER) and sample.holds(kind, FRACTION, 0.001):
                roles = {"node": node, "weight": kind}  # beside seeds, fractions are no classes
            choices = {"node_column": sample.choice(node), "label_column": sample.choice(roles.get("class"))}
            if kind is not None or bare:
                readings.append(Reading(sample, {role: i for role, i in roles.items() if i is not None}, choices))
    if not readings:
        raise InputError(f"{sample.place}: expected a node and its class, but found one field")
    return readings
