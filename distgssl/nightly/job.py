"""The job file."""

import os
import tomllib
from dataclasses import dataclass
from typing import Any

from distgssl.api.commands import METHOD, ClassifyOptions
from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.options import Choice, Options, Path, Switch, Values, Whole, option
from distgssl.base.wording import as_keywords, suggestion
from distgssl.formats.options import LabelOptions, ReadOptions, SideOptions
from distgssl.methods.catalog import choose_method
from distgssl.nightly.guards import Guards
from distgssl.nightly.output import TABLE_FORMATS
from distgssl.runtime.settings import ClusterOptions, Settings


@dataclass(frozen=True, kw_only=True)
class JobFile(Options):
    """A checked job, whose paths are absolute: the keys at the top of its file, and its tables."""

    store: str = option(None, Path(), "the graph")
    inbox: str = option(None, Path(), "the folder in which nights arrive")
    labels: str = option(None, Path(), "the known labels")
    output: str = option(None, Path(), "the folder of results")
    keep: int = option(7, Whole(), "runs, and generations of the store")
    format: str = option("parquet", Choice(*TABLE_FORMATS), "of the results")
    ready: str = option("marker", Choice("marker", "renamed"), "how a night is known to be complete")
    warm_start: bool = option(True, Switch(), "keep scores, and start from the last ones")
    pagerank: bool = option(False, Switch(), "publish PageRank too")
    trustrank: Any = option("", Values("CLASS"), "and PageRank from this class's labels")
    antitrustrank: Any = option("", Values("CLASS"), "and PageRank against the links, from this class's")
    read: dict[str, Any]
    classify: dict[str, Any]
    guards: Guards
    run: dict[str, Any]

    @property
    def ranks(self) -> dict[str, dict[str, Any]]:
        """The keywords of `pagerank` for each such table that it publishes."""
        reading = {key: value for key, value in self.classify.items() if key in LabelOptions.declared()}
        seeded = {
            name: {"seeds": self.labels, "class_": kind, "reverse": reverse, **reading}
            for name, kind, reverse in (
                ("trustrank", self.trustrank, False),
                ("antitrustrank", self.antitrustrank, True),
            )
            if kind != ""
        }
        return ({"pagerank": {}} if self.pagerank else {}) | seeded

    @property
    def inputs(self) -> list[str]:
        """The labels, and the files of any other evidence."""
        return [self.labels, *(self.classify[key] for key in ("features", "base_scores") if key in self.classify)]


_CLASSIFY = ClassifyOptions.declared() | METHOD | LabelOptions.declared() | SideOptions.declared()
KEYS = {
    "": JobFile.declared(),
    "read": {key: each for key, each in ReadOptions.declared().items() if key != "vertices"},
    "classify": {key: each for key, each in _CLASSIFY.items() if key not in ("top", "warm_start", "multi_label")},
    "guards": Guards.declared(),
    "run": Settings.declared() | ClusterOptions.declared(),
}


def _table(content: dict[str, Any], section: str, folder: Location) -> dict[str, Any]:
    """Check a table's keys and values, and make its paths absolute."""
    table = content.get(section, {}) if section else {key: content[key] for key in content.keys() - KEYS.keys()}
    if not isinstance(table, dict):
        raise InputError(f"{section} must be a table, headed [{section}]")
    for key, value in table.items():
        if key not in KEYS[section]:
            homes = [
                f"; it belongs {f'under [{other}]' if other else 'at the top'}" for other in KEYS if key in KEYS[other]
            ]
            hint = homes[0] if homes else suggestion(key, [*KEYS[section], *([] if section else KEYS)])
            raise InputError(f"unknown key {key!r}{f' in [{section}]' if section else ''}{hint}")
        values = KEYS[section][key].values
        (Path() if isinstance(values, Path) else values).check(key, value)
        if isinstance(values, Path) and "://" not in value and not os.path.isabs(os.path.expanduser(value)):
            table[key] = (folder / value).url
    return table


def read_job(file: Location) -> JobFile:
    """Read a job file. Relative paths in it start at its own folder."""
    try:
        content = tomllib.loads(file.read().decode("utf-8-sig"))
        top, read, classify, guards, run = (_table(content, section, file.parent) for section in KEYS)
        for key in (key for key, each in KEYS[""].items() if each.default is None and key not in top):
            raise InputError(f"the key {key!r} is missing")
        choose_method(classify)
        return JobFile(**top, read=read, classify=classify, guards=Guards(**guards), run=run)
    except FileNotFoundError:
        raise InputError(f"{file}: no such file") from None
    except UnicodeDecodeError:
        raise InputError(f"{file}: a job file must be saved as UTF-8") from None
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{file}: {as_keywords(str(error))}") from None
