"""The command line, made from the declarations of the functions that its commands call."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from distgssl.api.commands import COMMANDS, Command
from distgssl.base.errors import InputError
from distgssl.base.failures import without_secrets
from distgssl.base.options import Option, Switch, Values
from distgssl.base.version import __version__
from distgssl.base.wording import flag

FLAGS = {"output": ["-o", "--output"], "store": ["-o", "--output"], "quiet": ["-q", "--quiet"]}
"""Where a keyword's flags are more than its name."""


class Parser(argparse.ArgumentParser):
    """Leaves out flags that were not given, so that defaults live in one place: the declarations."""

    def __init__(self, **options: Any) -> None:
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        """Raise bad usage as any other bad input."""
        raise InputError(f"{without_secrets(message)} (see `{self.prog} --help`)")


def _reader(values: Values) -> Any:
    def parse(text: str) -> Any:
        try:
            return values.parse(text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    parse.__name__ = type(values).__name__.lower()
    return parse


def _add(group: Any, name: str, option: Option, required: bool) -> None:
    values, how = option.values, dict[str, Any](dest=name, required=required, help=option.described.replace("%", "%%"))
    if isinstance(values, Switch):
        how.update(action=argparse.BooleanOptionalAction if values.negatable else "store_true")
    elif values.repeated and values.metavar.endswith("..."):
        how.update(nargs="+", action="extend", metavar=values.metavar[:-3])
    else:
        how.update(action="append" if values.repeated else "store", type=_reader(values), metavar=values.metavar)
    group.add_argument(*FLAGS.get(name, [flag(name)]), **how)


def _fill(parser: Parser, command: Command) -> None:
    for name, text in command.arguments.items():
        several = {"nargs": "+"} if name.endswith("...") else {}
        parser.add_argument(name.rstrip("."), metavar=name.rstrip(".").upper(), help=text, **several)  # type: ignore[arg-type]
    if command.json:
        parser.add_argument("--json", action="store_true", help="print JSON, also of a failure")
    for title, options in {"": command.own, **command.shared}.items():
        group = parser.add_argument_group(title) if title else parser
        for name, option in options.items():
            _add(group, name, option, name in command.required)
    parser.set_defaults(**({"output": "-"} if "output" in command.shared else {}))
    parser.usage = " ".join(["%(prog)s", *map(str.upper, command.arguments), "[options]"])


def build_parser(arguments: Sequence[str]) -> Parser:
    """Return the parser of a command line. Only the commands that it names get their flags."""
    main = Parser(prog="distgssl", description="Label every node of a huge graph from a few known labels.")
    main.epilog = (
        "Exit codes: 0 done, 2 bad usage, input or store, 3 not converged, 4 held back, 5 busy, 1 an outage or other."
    )
    main.add_argument("--version", action="version", version=f"distgssl {__version__}")
    commands = main.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        if summary := command.summary:
            parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
            if name in arguments:
                _fill(parser, command)
    return main
