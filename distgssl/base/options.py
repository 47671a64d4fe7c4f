"""Declaring an option once, as a dataclass field with its default, its help and the values that it takes.

The command line, Python's keywords and the job file all read these declarations. Nothing here imports a numerical
library, so that ``--help`` is instant.
"""

import dataclasses
import functools
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.wording import flag, suggestion


@dataclass(frozen=True)
class Values:
    """What an option takes. As it is, anything: the code that uses the value checks it."""

    metavar: str = "TEXT"
    repeated: bool = False
    """The flag may be given several times."""

    def parse(self, text: str) -> Any:
        """Read a value from the command line."""
        return text

    def check(self, name: str, value: Any) -> Any:
        """Return a value in its usual form, or refuse it."""
        return value


@dataclass(frozen=True)
class Text(Values):
    """Any text."""

    def check(self, name: str, value: Any) -> Any:
        if not (isinstance(value, str) and value):
            raise InputError(f"{flag(name)} must be text, in quotes")
        return value


@dataclass(frozen=True)
class Path(Values):
    """A path or URL."""

    metavar: str = "FILE"

    def check(self, name: str, value: Any) -> Any:
        if not (isinstance(value, str | os.PathLike | Location) and value):
            raise InputError(f"{flag(name)} must be a path, in quotes")
        return value


@dataclass(frozen=True)
class Data(Path):
    """A path or URL or, from Python, a matrix or table."""

    def check(self, name: str, value: Any) -> Any:
        return value


@dataclass(frozen=True)
class Switch(Values):
    """True or false. With `negatable`, there is a ``--no-`` flag too."""

    negatable: bool = False

    def check(self, name: str, value: Any) -> bool:
        if isinstance(value, str) or value not in (True, False):
            raise InputError(f"{name} must be true or false, without quotes")
        return bool(value)


class Choice(Values):
    """One of some words."""

    def __init__(self, *words: str) -> None:
        super().__init__("|".join(words))

    def check(self, name: str, value: Any) -> str:
        words = self.metavar.split("|")
        if not isinstance(value, str) or value not in words:
            raise InputError(f"{flag(name, str(value))}: choose from {', '.join(words)}{suggestion(value, words)}")
        return value


class Number(Values):
    """A number between two bounds, of which `closed` names those allowed (``[``, ``]``), or perhaps ``auto``."""

    def __init__(self, low: float, high: float = math.inf, closed: str = "", auto: bool = False) -> None:
        super().__init__("X|auto" if auto else "X")
        self.low, self.high, self.closed, self.auto = low, high, closed, auto

    def parse(self, text: str) -> float | str:
        return text if self.auto and text == "auto" else float(text)

    def check(self, name: str, value: Any) -> Any:
        if self.auto and isinstance(value, str) and value == "auto":
            return value
        low, high, closed = self.low, self.high, self.closed
        valid = isinstance(value, Real) and not isinstance(value, bool)
        if not (
            valid and (low < value < high or (value == low and "[" in closed) or (value == high and "]" in closed))
        ):
            limits = [f"{'at least' if '[' in closed else 'above'} {low:g}"]
            limits += [f"{'at most' if ']' in closed else 'below'} {high:g}"] if high < math.inf else []
            quotes = ", without quotes" if isinstance(value, str) else ""
            shown = flag(name, float(value) if valid and not isinstance(value, int) else value)
            raise InputError(f"{shown}: give a number {' and '.join(limits)}{quotes}")
        return float(value)


class Whole(Values):
    """A whole number, which may be typed as 2e6 or 2_000_000."""

    def __init__(self, low: int = 1, high: float = math.inf) -> None:
        super().__init__("N")
        self.range = Number(low, high, "[]" if high < math.inf else "[")

    def parse(self, text: str) -> int:
        if not float(text).is_integer():
            raise ValueError(text)
        return int(float(text))

    def check(self, name: str, value: Any) -> int:
        if self.range.check(name, value) % 1:
            raise InputError(f"{flag(name, value)}: give a whole number")
        return int(value)


@dataclass(frozen=True)
class Option:
    """A declaration."""

    default: Any
    values: Values
    help: str

    @property
    def shown(self) -> str:
        """The default, if it is a value worth showing."""
        plain = isinstance(self.default, str | int | float) and not isinstance(self.default, bool) and self.default
        return "" if not plain else f"{self.default:g}" if isinstance(self.default, float) else str(self.default)

    @property
    def described(self) -> str:
        """The help, with the default."""
        return f"{self.help} ({self.shown})" if self.shown else self.help


def option(default: Any, values: Values, help: str) -> Any:
    """Declare a field of an `Options` dataclass. Where the default is None, the help says what then happens."""
    return dataclasses.field(default=default, metadata={"option": Option(default, values, help)})


@dataclass(frozen=True)
class Options:
    """Some declared options, which are checked when they are set."""

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, declared.values.check(name, value))

    @classmethod
    @functools.cache
    def declared(cls) -> dict[str, Option]:
        """Return the declarations by keyword."""
        return {field.name: field.metadata["option"] for field in dataclasses.fields(cls) if field.metadata}

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> Self:
        """Take this class's options from a call's keywords. None stands for the default."""
        return cls(**{name: keywords[name] for name in cls.declared() if keywords.get(name) is not None})
