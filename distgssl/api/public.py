"""Making a function public: its keywords, their help and their checks all come from `commands`."""

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, Concatenate, TypeVar

from distgssl.api.commands import COMMANDS
from distgssl.api.run import Run, running
from distgssl.base.wording import as_keywords, suggestion

T = TypeVar("T")


def documented(function: Callable[..., T]) -> Callable[..., T]:
    """Show every declared keyword in a function's signature and docstring, and refuse any other."""
    name, signature = function.__name__, inspect.signature(function)
    named = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD and each.name != "run"]
    options = {key: each for key, each in COMMANDS[name].options.items() if key not in signature.parameters}
    keywords = [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=each.default) for key, each in options.items()
    ]
    allowed = [each.name for each in (*named, *keywords)]

    @functools.wraps(function)
    def checked(*arguments: Any, **given: Any) -> T:
        for key in given.keys() - allowed:
            raise TypeError(f"{name}() got an unexpected keyword argument {key!r}{suggestion(key, allowed)}")
        return function(*arguments, **given)

    entries = "".join(
        f"{key} : {each.values.metavar if '|' in each.values.metavar else 'optional'}\n"
        + textwrap.fill(as_keywords(each.described), 100, initial_indent="    ", subsequent_indent="    ")
        + "\n"
        for key, each in options.items()
    )
    head, returns, tail = inspect.cleandoc(function.__doc__ or "").partition("Returns\n-------")
    checked.__doc__ = f"{head}Other Parameters\n----------------\n{entries}\n{returns}{tail}"
    checked.__signature__ = signature.replace(parameters=[*named, *keywords])  # type: ignore[attr-defined]
    return checked


def public(function: Callable[Concatenate[Run, ...], T]) -> Callable[..., T]:
    """Do the same for a function whose first parameter is the `Run` that holds those keywords."""
    positional = list(inspect.signature(function).parameters)[1:]

    @functools.wraps(function)
    def run_it(*arguments: Any, **options: Any) -> T:
        named = {key: options.pop(key) for key in positional if key in options}
        with running(function.__name__, options) as run:
            return function(run, *arguments, **named)

    return documented(run_it)
