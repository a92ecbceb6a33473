"""Reading a study file into the arguments of one Python call. docs/study-files.md gives the format."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from saltus.description.model import Model
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError, suggest
from saltus.studies.files.catalogue import find_study, read_toml
from saltus.studies.files.named_models import build_model
from saltus.studies.files.names import as_table, as_text, find_name, located, match_keys, match_name
from saltus.studies.files.recorded import read_members
from saltus.studies.files.values import ValueReader, each_leaf, keywords_of, names_in_laws, read_number, read_numbers
from saltus.studies.kinds import KINDS, Kind, resolve

_KEYS = ("title", "study", "model", "arguments", "members", "values", "options", "cluster", "compare")
_RUN_OPTIONS = (*(item.name for item in dataclasses.fields(Settings)), "chunk_size", "threads", "cluster", "summary")
_NUMBER_OPTIONS = ("until", "start_time", "times", "step", "tolerance")
# These may differ between members, so a table of members can give them.
_MEMBER_OPTIONS = ("until", "start_time")
# Where results go is for whoever runs a study to say: a file that is passed around must not overwrite anything.
_CALLER_OPTIONS = ("out", "overwrite", "progress", "shard")


@dataclass(frozen=True)
class Study:
    """What a study file asks for: the function of `kind`, called as `function(model, values, **options)`."""

    kind: str
    model: Model
    values: dict[Any, Any]
    options: dict[str, Any] = field(default_factory=dict)
    name: str = "study"
    title: str = ""


def read_study(study: str | PathLike[str]) -> Study:
    """Read a study file, or the shipped study of that name, without running it."""
    path = find_study(study)
    with located(path):
        document = _sections(read_toml(path))
        kind = match_name(as_text(document.get("study", "simulate"), "study").replace("-", "_"), KINDS, "kind of study")
        model = build_model(as_text(document["model"], "model"), as_table(document.get("arguments", {})), path.parent)
        reader = ValueReader(model, path.parent)
        with located("[values]"):
            values = reader.values(document.get("values", {}))
        with located("[options]"):
            options = _options(document.get("options", {}), KINDS[kind], reader)
        if "compare" in document:
            with located("[compare]"):
                if kind not in ("simulate", "return_map", "compare"):
                    raise SaltusError(f"The study {kind} is no plain ensemble. Use simulate or return_map.")
                kind, options = "compare", options | _options(document["compare"], KINDS["compare"], reader)
        if "cluster" in document:
            options["cluster"] = document["cluster"]
        if "members" in document:
            _add_members(document["members"], reader, values, options)
        return Study(kind, model, values, options, path.stem, as_text(document.get("title", ""), "title"))


def options_of(function: Callable[..., Any]) -> list[str]:
    """The options that a study's function takes. One with `**options` takes those of `simulate`."""
    parameters = list(inspect.signature(function).parameters.values())[2:]
    named = [item.name for item in parameters if item.kind not in (item.VAR_KEYWORD, item.VAR_POSITIONAL)]
    forwards = any(item.kind is item.VAR_KEYWORD for item in parameters)
    return [*named, *_RUN_OPTIONS, *_CALLER_OPTIONS] if forwards else named


def check_options(kind: str, options: Mapping[str, Any]) -> None:
    function = resolve(KINDS[kind].function)
    known = options_of(function)
    for name in options.keys() - set(known):
        raise SaltusError(f"The study {kind} has no option {name!r}. {suggest(name, known)}")
    for item in list(inspect.signature(function).parameters.values())[2:]:
        if item.name in known and item.default is item.empty and item.name not in options:
            raise SaltusError(f"The study {kind} needs {item.name}. Add {item.name} = ... below [options].")


def _sections(document: Mapping[str, Any]) -> dict[str, Any]:
    for key in document:
        if find_name(key, _RUN_OPTIONS) and not find_name(key, _KEYS):
            raise SaltusError(f"{key} is an option. Move it below the heading [options].")
    document = match_keys(document, _KEYS)
    if "model" not in document:
        raise SaltusError('It names no model. Add model = "file.py:function", or a shipped one, above any [heading].')
    return document


def _options(table: Any, kind: Kind, reader: ValueReader) -> dict[str, Any]:
    for key in as_table(table):
        if name := find_name(key, _CALLER_OPTIONS):
            raise SaltusError(
                f"{name} is not set in a study file. Use --out, --overwrite, --shard or --quiet when you run it."
            )
    known = [name for name in options_of(resolve(kind.function)) if name not in _CALLER_OPTIONS]
    options = match_keys(table, known, "option")
    for name, value in options.items():
        with located(name):
            if name in kind.values and name in kind.paths and not isinstance(value, Mapping):
                options[name] = value if isinstance(value, bool) else reader.path(value)
            elif name in kind.values:
                options[name] = reader.values(value)
            elif name in kind.formulas:
                options[name] = each_leaf(reader.formula, value)
            elif name in kind.paths:
                options[name] = reader.path(value)
            elif name == "summary" and isinstance(value, Mapping) and "bins" in value:
                options[name] = {
                    **value,
                    "bins": {key: read_numbers(item) for key, item in as_table(value["bins"]).items()},
                }
            elif isinstance(value, Mapping) and find_name("grid", value):
                options[name] = read_numbers(value)
            elif name in kind.numbers or name in _NUMBER_OPTIONS:
                options[name] = each_leaf(read_number, value)
    return options


def _add_members(given: Any, reader: ValueReader, values: dict[Any, Any], options: dict[str, Any]) -> None:
    with located("members"):
        known = ["file", *(name for name in keywords_of(read_members) if name != "further")]
        settings = match_keys(given if isinstance(given, Mapping) else {"file": given}, known)
        if "file" not in settings:
            raise SaltusError('It names no file. Add file = "starts.csv".')
    path: Path = reader.path(settings.pop("file"))
    members = read_members(path, reader.model, further=[*_MEMBER_OPTIONS, *names_in_laws(values)], **settings)
    for name, column in members.items():
        section, target = ("options", options) if name in _MEMBER_OPTIONS else ("values", values)
        if any(name in (key if isinstance(key, tuple) else [key]) for key in target):
            raise SaltusError(f"{name!r} is both in [{section}] and in {path.name}. Remove one, or ignore the column.")
        target[name] = column
