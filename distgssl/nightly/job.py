"""The job file."""

import math
import os
import tomllib
from dataclasses import dataclass, fields
from typing import Any

from distgssl.api.options import InputOptions, RunOptions, choice, count, number
from distgssl.api.recipes import OWN_OPTIONS, make_recipe
from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.wording import as_keywords, suggestion
from distgssl.formats.options import LabelOptions, ReadOptions
from distgssl.nightly.guards import Guards
from distgssl.nightly.output import TABLE_FORMATS

_PATHS = ("store", "inbox", "labels", "output")
_METHOD = {"method", "tol", "max_iter", *(option for options in OWN_OPTIONS.values() for option in options)}
KEYS = {
    "": {*_PATHS, "keep", "format", "ready", "warm_start"},
    "read": InputOptions.__optional_keys__ - RunOptions.__optional_keys__ - {"vertices"},
    "classify": {*_METHOD, "priors", "relabel", *LabelOptions.declared(), "scores", "min_confidence"},
    "guards": {field.name for field in fields(Guards)},
    "run": RunOptions.__optional_keys__ - {"quiet", "report"},
}
SWITCHES = {"warm_start", "header", "undirected", "skip_bad_rows", "reverse_hosts", "relabel", "scores"}
WORDS = {
    *_PATHS,
    "delimiter",
    "encoding",
    "decimal",
    "scheduler",
    "scratch",
    "work_dir",
    "tls_ca_file",
    "tls_cert",
    "tls_key",
}
NUMBERS = {"keep", "alpha", "damping", "p", "tol", "max_iter", "min_confidence", "threads", "workers", *KEYS["guards"]}
RUN_PATHS = ("scratch", "work_dir", "tls_ca_file", "tls_cert", "tls_key")


@dataclass(frozen=True)
class JobFile:
    """A checked job. Its paths are absolute."""

    store: str
    inbox: str
    labels: str
    output: str
    keep: int
    format: str
    needs_marker: bool
    warm_start: bool
    guards: Guards
    read: dict[str, Any]
    classify: dict[str, Any]
    run: dict[str, Any]


def _check_keys(content: dict[str, Any]) -> None:
    for section, keys in KEYS.items():
        table = content.get(section, {}) if section else content
        if not isinstance(table, dict):
            raise InputError(f"{section} must be a table, headed [{section}]")
        for key, value in table.items():
            if not section and key in KEYS:
                continue
            if key not in keys:
                homes = [
                    f"; it belongs {f'under [{other}]' if other else 'at the top'}"
                    for other in KEYS
                    if key in KEYS[other]
                ]
                hint = homes[0] if homes else suggestion(key, [*keys, *([] if section else KEYS)])
                raise InputError(f"unknown key {key!r}{f' in [{section}]' if section else ''}{hint}")
            if key in SWITCHES and not isinstance(value, bool):
                raise InputError(f"{key} must be true or false, without quotes")
            if key in WORDS and not (isinstance(value, str) and value):
                raise InputError(f"{key} must be text, in quotes")
            if key in NUMBERS and not isinstance(value, int | float):
                raise InputError(f"{key} must be a number, without quotes")
            if key == "ignore_class" and not all(
                isinstance(v, str) for v in (value if isinstance(value, list) else [value])
            ):
                raise InputError("ignore_class must be a class, or a list of classes, in quotes")
            if key == "priors" and not all(
                isinstance(v, str | float) for v in (value.values() if isinstance(value, dict) else [value])
            ):
                raise InputError("priors must be like {spam = 0.05}")


def read_job(file: Location) -> JobFile:
    """Read a job file. Relative paths in it start at its own folder."""

    def absolute(path: str) -> str:
        path = os.path.expanduser(path)
        return path if "://" in path or os.path.isabs(path) else (file.parent / path).url

    try:
        content = tomllib.loads(file.read().decode("utf-8-sig"))
        _check_keys(content)
        for key in (key for key in _PATHS if key not in content):
            raise InputError(f"the key {key!r} is missing")
        guards, options, run = (content.get(name, {}) for name in ("guards", "classify", "run"))
        make_recipe(**{name: value for name, value in options.items() if name in _METHOD})
        for name in {"checkpoint_every", "worker_timeout"} & run.keys():
            number(name, run[name], 0, closed="[")
        number("min_confidence", options.get("min_confidence", 0), 0, 1, "[]")
        ReadOptions.among(content.get("read", {}))
        for name, value in guards.items():
            low, high = (1, math.inf) if name == "max_class_factor" else (0, 1)
            number(name, value, low, high, "[]")
        return JobFile(
            **{key: absolute(content[key]) for key in _PATHS},
            keep=count("keep", content.get("keep", 7)),
            format=choice("format", content.get("format", "parquet"), TABLE_FORMATS),
            needs_marker=choice("ready", content.get("ready", "marker"), ("marker", "renamed")) == "marker",
            warm_start=content.get("warm_start", True),
            guards=Guards(**guards),
            read=content.get("read", {}),
            classify=options,
            run={name: absolute(value) if name in RUN_PATHS else value for name, value in run.items()},
        )
    except FileNotFoundError:
        raise InputError(f"{file}: no such file") from None
    except UnicodeDecodeError:
        raise InputError(f"{file}: a job file must be saved as UTF-8") from None
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{file}: {as_keywords(str(error))}") from None
