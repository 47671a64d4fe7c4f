"""The readings of a table of edges: which columns may be its source, target and weight."""

import itertools
import re
from dataclasses import replace
from typing import Any

from distgssl.base.errors import InputError
from distgssl.formats.headings import FRACTION, INTEGER, NUMBER, shape
from distgssl.formats.layout import Layout
from distgssl.formats.options import ReadOptions
from distgssl.formats.readings import Reading
from distgssl.formats.sample import Sample
from distgssl.formats.where import conditions

TIMESTAMP = re.compile(r"(9\d{8}|[12]\d{9})(\.\d+|(\d{3}){0,3})|(19|20)\d{6}")
TWO_KINDS = r"(user|customer|buyer|reader)(id)?,(item|movie|product|book|artist|song|anime|business)(id)?"
NO_AMOUNT = re.compile(
    r"(?i)time|date|year|month|day|week|id$|^ts?$|type|kind|label|class|layer|line|code|status|key|index"
)
OPEN_BRACKET = re.compile(r"\([^)]*|\[[^]]*|\{[^}]*")
MOST_COLUMNS = 12
Pair = tuple[int, int]


def _alike(sample: Sample, pair: Pair) -> bool:
    a, b = ({shape(value) for value in sample.column(i)} for i in pair)
    return bool(a & b) and sample.holds(pair[0], TIMESTAMP) == sample.holds(pair[1], TIMESTAMP)


def _beats_weights(sample: Sample, pair: Pair, usual: Pair) -> bool:
    """Say whether a third column of whole numbers may be an end, beside a time or a row's number, and not weights."""
    own, other, rows = sample.overlap(*usual), sample.overlap(*pair), len(sample.rows)
    if not _alike(sample, usual) and _alike(sample, pair) and other:
        return True
    if pair[0] == usual[0]:  # the first sources of a sorted file are small numbers, as weights are
        runs = len(list(itertools.groupby(sample.column(pair[0]))))
        return other >= 0.5 and other > 3 * own and runs > 1.2 * len(set(sample.column(pair[0])))
    varied = rows >= 20 and 2 * len(set(sample.column(pair[1]))) > rows
    return (other >= 0.1 and other > 3 * own) or (sample.is_counter(usual[0]) and (varied or other >= max(own, 0.6)))


def _by_position(sample: Sample, columns: list[int]) -> list[Pair]:
    """Return the pairs that may be the ends where no heading says. Of three columns they are usually the first two."""
    pairs = list(itertools.combinations(columns[:MOST_COLUMNS], 2))
    if len(columns) != 3:
        return sorted(pairs, key=lambda pair: (-sample.overlap(*pair), not _alike(sample, pair)))
    usual, rivals = pairs[0], pairs[1:]
    last = columns[2]
    if sample.holds(last, NUMBER, 0.5):
        whole = len(sample.rows) > 2 and not sample.holds(last, FRACTION, 0.01)
        return [usual, *(pair for pair in rivals if whole and _beats_weights(sample, pair, usual))]
    support = {pair: (sample.overlap(*pair), _alike(sample, pair)) for pair in pairs}
    return [usual, *(pair for pair in rivals if support[pair] >= support[usual])]


def _ends(sample: Sample, options: ReadOptions, columns: list[int]) -> list[Pair]:
    """Return the pairs of columns that may be the source and the target."""
    chosen = {"source": options.source, "target": options.target}
    sources, targets = (sample.named(role) if c is None else [sample.find(role, c)] for role, c in chosen.items())
    others = [i for i in columns if i not in sources + targets]
    if not sources and not targets:
        whole = [i for i in columns if not sample.holds(i, FRACTION, 0.5)]
        pairs = _by_position(sample, columns)
        return [pair for pair in pairs if set(pair) <= set(whole)] or pairs if len(columns) == 3 else pairs
    pairs = [(u, v) for u in sources or others for v in targets or others if u != v]
    if not (sources and targets):  # one end is known, and the other must be the only column like it
        known = (sources or targets)[0]
        if len(columns) == 3 and len(pairs) == 2 and not sample.names:
            usual = pairs[0] if known != 0 or sources else pairs[1]
            return [pair for pair in pairs if pair == usual or sample.overlap(*pair) > sample.overlap(*usual)]
        return [pair for pair in pairs if _alike(sample, pair)] or pairs if len(columns) <= 3 else pairs
    if None in chosen.values() and not any(_alike(sample, pair) for pair in pairs):  # such as HTML's target attribute
        return pairs + [(u, v) for u in sources for v in others if options.target is None and sample.overlap(u, v)]
    return [pair for pair in pairs if sample.overlap(*pair)] or [p for p in pairs if _alike(sample, p)] or pairs


def _weights(sample: Sample, options: ReadOptions, ends: Pair, columns: list[int]) -> list[int | None]:
    """Return the columns that may hold the weights, with None if it may be that none does."""
    if options.weights is not None:
        return [None if options.weights == "none" else sample.find("weights", options.weights)]
    if named := [i for i in sample.named("weight") if i not in ends]:
        return list(named)
    rest = [
        i for i in (columns if sample.count > 3 else range(sample.count)) if i not in ends and not sample.is_index(i)
    ]
    rest = [i for i in rest if i not in {condition.column for condition in conditions(sample, options.where)}]
    if len(rest) != 1 or not sample.holds(rest[0], NUMBER, 0.5):
        return [None]
    column, values = rest[0], sample.column(rest[0])
    if sample.names:  # a lone column of amounts may be meant, whatever its heading
        amounts = len(set(values)) > 1 and not any(value.startswith("-") for value in values)
        amounts = amounts and not sample.holds(column, TIMESTAMP) and not NO_AMOUNT.search(sample.names[column])
        return [None, column] if amounts and options.target is None else [None]
    if column < max(ends):
        return [column, None] if sample.holds(column, FRACTION, 0.01) else [None]
    coded = len(values) >= 10 and sample.holds(column, INTEGER) and values.count("0") > len(values) / 10
    return [None, column] if coded or sample.holds(column, TIMESTAMP) else [column]


def _other_formats(sample: Sample) -> list[Reading]:
    """Return the readings in which rows are no edges."""
    rows = sample.rows
    numeric = all(sample.holds(i, NUMBER) for i in range(1, sample.count))
    bare = numeric and (len(rows) == sample.count or sample.count > len(rows) > 50) and sample.holds(0, NUMBER)
    likely = bare and (all(row[i] == "0" for i, row in enumerate(rows)) or {*itertools.chain(*rows)} <= {"0", "1"})
    readings = []
    if sample.count > 2 and numeric and (likely or sample.count > 3):
        readings.append(Reading(sample, {}, {"format": "matrix"}, "an adjacency matrix, with a row for each node"))
    listed = isinstance(sample, Layout) and sample.delimiter in " \t" and not sample.header and sample.is_key(0)
    if listed and sample.count > 3 and _alike(sample, (0, sample.count - 1)):
        readings.append(Reading(sample, {}, {"format": "adjacency"}, "on each line a node, and then its successors"))
    return readings


def edge_readings(sample: Sample, options: ReadOptions) -> list[Reading]:
    """List the ways in which a table may hold edges."""
    columns = [i for i in sample.filled if not sample.is_index(i)]
    tested = {condition.column for condition in conditions(sample, options.where)}
    columns = [i for i in columns if i not in tested or i in columns[:2] or i in sample.named("weight")]
    columns = columns if len(columns) > 1 else sorted({*sample.filled, *range(min(2, sample.count))})
    if len(columns) < 2:
        found = repr(sample.rows[0][0][:80]) if sample.rows and sample.rows[0] else "it"
        raise InputError(
            f"{sample.place}: expected a source and a target, but found one field in {found}; if they are separated "
            "by something unusual, pass --delimiter"
        )
    if options.delimiter is None and all(sample.holds(i, OPEN_BRACKET, 0.7) for i in columns[:1]):
        raise InputError(
            f"{sample.place}: the delimiter also stands within brackets; put ids in quotes, or tabs between them"
        )
    if options.group and options.weights is None:  # page links are counted, whatever they weigh
        options = replace(options, weights="none")
    weighing = sample.named("weight") if options.weights is None else _weights(sample, options, (0, 0), columns)
    ends = _ends(sample, options, [i for i in columns if i not in weighing] if len(columns) > 2 else columns)
    readings = []
    for u, v in ends:
        for weight in _weights(sample, options, (u, v), columns):
            roles = {"source": u, "target": v} | ({} if weight is None else {"weight": weight})
            choices: dict[str, Any] = {role: sample.choice(i) for role, i in (("source", u), ("target", v))}
            choices = choices if len(ends) > 1 else {}
            if len(_weights(sample, options, (u, v), columns)) > 1:
                choices["weights"] = sample.choice(weight)
            readings += [Reading(sample, roles, choices)] if weight not in (u, v) else []
    if not readings:
        raise InputError(f"{sample.place}: expected a column each for the source, the target and any weight")
    settled = options.format or options.source or options.target or (sample.named("source") and sample.named("target"))
    if not settled and (others := _other_formats(sample)):
        return others + [Reading(sample, each.columns, {"format": "edges", **each.choices}) for each in readings]
    headings = re.sub(r"[^a-z,]", "", ",".join(sample.names[i] for i in ends[0] if sample.names).lower())
    if options.bipartite is None and re.fullmatch(TWO_KINDS, headings) and _alike(sample, ends[0]):
        meanings = {True: "two kinds of node, whose ids are kept apart", False: "one kind of node"}
        return [
            Reading(sample, each.columns, {**each.choices, "bipartite": apart}, meaning)
            for each in readings
            for apart, meaning in meanings.items()
        ]
    return readings


def direction_column(sample: Sample, options: ReadOptions) -> tuple[int, str] | None:
    """Return the column in which Gephi says ``directed`` or ``undirected``, with what its first row says."""
    for i, name in enumerate(sample.names):
        first = "".join(sample.column(i)[:1]).lower()
        if name.lower() == "type" and first in ("directed", "undirected") and not options.undirected:
            return i, first
    return None


def mixed_directions(first: str) -> str:
    """Say what is wrong with a row of the other direction."""
    return f"its Type differs from the first row's, which is {first}; pass --undirected, or remove that column"


def describe(reading: Reading) -> str:
    """State a reading, for the summary."""
    source, target, *weight = (reading.sample.title(i) for i in reading.columns.values())
    weights = f"weights in {weight[0]}" if weight else "no weights"
    return f"read edges from {source} to {target}, {weights}{reading.sample.describe()}"
