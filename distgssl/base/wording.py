"""Naming options in the caller's terms. Messages are written with flags, and Python's callers get keywords."""

import difflib
import re
from collections.abc import Collection
from contextvars import ContextVar
from typing import Any

at_command_line: ContextVar[bool] = ContextVar("at_command_line", default=False)
SWITCHES = [
    "accept",
    "approximate",
    "bipartite",
    "dry-run",
    "header",
    "label-header",
    "vertex-header",
    "feature-header",
    "multi-label",
    "overwrite",
    "parts",
    "relabel",
    "reverse-hosts",
    "scores",
    "skip-bad-rows",
    "undirected",
    "votes",
]
_FLAG = re.compile(
    r"""(?P<text>(?<![\w'])'(?:[^'\\\n]|\\.)*'(?!\w)|\S*[/\\]\S*--\S*)"""  # users' own words and paths stay
    r"""|(?<![\w-])(?:--(?P<no>no-)?(?P<name>[a-z]+(?:-[a-z]+)*)|-(?P<k>k)\b)"""
    r"""(?:\ (?:(?P<number>-?\d[\d.]*(?:e[-+]?\d+)?(?!\w))(?<!\.)|(?P<word>\d[\d.]*[kMGT]?B|none|auto|nan|inf)\b"""
    r"""|(?P<quoted>'(?:[^']|'\\'')*')))?"""
)


def flag(name: str, *value: Any) -> str:
    """Spell a keyword, and perhaps its value, as it is typed in a shell. Text is always in quotes."""
    name = name.rstrip("_").replace("_", "-")
    if not value or isinstance(value[0], bool):
        return "-k" if name == "k" else f"--{'no-' if value and not value[0] else ''}{name}"
    plain = isinstance(value[0], int | float) or value[0] in ("none", "auto")
    return f"{flag(name)} " + (str(value[0]) if plain else "'" + str(value[0]).replace("'", "'\\''") + "'")


def _keyword(match: re.Match[str]) -> str:
    if match["text"]:
        return match[0]
    name = match["name"] or match["k"]
    keyword = "class_" if name == "class" else name.replace("-", "_")
    if match["number"]:
        return f"{keyword}={match['number']}"
    if text := match["word"] or (match["quoted"] or "")[1:-1].replace("'\\''", "'"):
        return f"{keyword}={text!r}"
    return f"{keyword}={not match['no']}" if name in SWITCHES else keyword


def as_keywords(message: str) -> str:
    """Turn ``--weights none`` into ``weights='none'``, and so on."""
    return _FLAG.sub(_keyword, message)


def for_caller(message: str) -> str:
    """Word a message for whoever made the call."""
    if at_command_line.get():  # the shell needs no quotes around a plain word
        return re.sub(r"(?<![\w-])(--[a-z-]+) '([\w.,][\w.,-]*)'(?!\\)", r"\1 \2", message)
    return as_keywords(message)


def suggestion(word: Any, choices: Collection[str]) -> str:
    """Offer the nearest choice, if one is near."""
    close = difflib.get_close_matches(str(word).lower(), choices, 1)
    return f"; did you mean {close[0]!r}?" if close else ""
