"""What columns are usually called, and what their values look like."""

import re

_NODE = "(node|vertex|page|paper|url|uri|host|domain|user|id|name|label)"
_SOURCE = "(source|src|from|citing|origin|start|head|parent|follower|sender|u|(node|vertex|id|gene|protein)[1a])"
_TARGET = (
    "(target|tgt|dst|dest|destination|to|cited|end|tail|child|followee|receiver|recipient|v|"
    "(node|vertex|id|gene|protein)[2b])"
)
KNOWN = {
    "source": [_SOURCE, f"{_SOURCE}{_NODE}+"],
    "target": [_TARGET, f"{_TARGET}{_NODE}+"],
    "weight": ["(edge|link)?weights?", "(edge|link)?(w|wt|strength|count|value)"],
    "node": ["(node|vertex|page|paper|url|uri|host|domain|site|user|seed|address|id|name)+s?"],
    "class": [
        "(.*class|label|category|y)(id|name|label)?s?",
        "(topic|subject|group|community|type|tag)(id|name|label)?s?",
    ],
    "id": ["(node|vertex)?(id|index)"],
    "name": ["(node|vertex)?name", "(node|vertex)?(url|host|domain|label)"],
}
"""For each role, the patterns of its usual headings, the surest first."""
INDEX = re.compile(r"|unnamed: 0|__index_level_\d+__|__null_dask_index__", re.IGNORECASE)
"""What pandas and R head a table's index with."""
NUMBER = re.compile(
    r"[-+]?((\d+[.,]?\d*|[.,]\d+|\d{1,3}(,\d{3})+(\.\d*)?|\d{1,3}(\.\d{3})+,\d*)([eE][-+]?\d+)?|nan|inf|infinity)",
    re.IGNORECASE,
)
INTEGER = re.compile(r"-?[0-9]+")
FRACTION = re.compile(r"[-+]?(\d*[.,]\d*[1-9]\d*|\d+[.,]?\d*[eE]-\d+)")


def sureness(role: str, name: str) -> int:
    """Say how surely a heading names a role: 0 if not at all."""
    folded, patterns = re.sub(r"[\W_]", "", name.lower()), KNOWN[role]
    return next((len(patterns) - i for i, pattern in enumerate(patterns) if re.fullmatch(pattern, folded)), 0)


def is_known(name: str) -> bool:
    """Say whether a heading is a usual one for any role."""
    return any(sureness(role, name) for role in KNOWN)


def stem(value: str) -> str:
    """Return what node1 and node2, or author_a and author_b, share."""
    return re.sub(r"\d+$|[ _.-][a-zA-Z]$", "", value)


def shape(value: str) -> str:
    """Name what a value looks like."""
    if NUMBER.fullmatch(value):
        return "number"
    if "://" in value:
        return "URL"
    return "dotted" if re.fullmatch(r"\S+\.\S+", value) else "numbered" if value[-1:].isdigit() else "word"
