"""Reading a job file, and filling in its paths and `${NAME}` variables."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from gramloom.schemas.commands import JobSettings
from gramloom.schemas.errors import GramloomError, InputError, SettingsError
from gramloom.schemas.job import Gates, Target, TopLevel
from gramloom.schemas.redaction import hide_credentials, hide_variable
from gramloom.schemas.settings import PrepareSettings, Settings, TrainSettings
from gramloom.schemas.wording import as_toml
from gramloom.storage.locations import Location

S = TypeVar("S", bound=Settings)

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_IN_QUERY_VALUE = re.compile(r"(?:://|^\$\{\w+\}).*[?&]\w+=[^&]*$")
_KEY_FILE = re.compile(r"(?<=[?&]private_key_file=)[^&]+")  # Of a Snowflake URL.
_IN_AUTHORITY = re.compile(r"://[^/?]*$")
_BEFORE_HOST = re.compile(r"[^/?]*@")


@dataclass(frozen=True)
class JobFile:
    """`${NAME}` in a path, URL or Beam option is filled in only when a stage needs that value."""

    folder: Location
    top: TopLevel
    prepare: PrepareSettings
    train: TrainSettings
    gates: Gates
    warehouses: list[Target]

    @classmethod
    def read(cls, file: Location) -> "JobFile":
        try:
            values = tomllib.loads(file.read_text())
        except (tomllib.TOMLDecodeError, InputError) as error:
            raise SettingsError(f"cannot read the job file {file}: {error}") from None
        if isinstance(values.get("inputs"), str):
            values["inputs"] = [values["inputs"]]
        top = _section(TopLevel, values, str(file))
        for name, section in (("prepare", top.prepare), ("train", top.train)):
            if own := {"overwrite", "warm_start", "warm-start"} & section.keys():
                raise SettingsError(f"{file}, [{name}]: the job itself decides {own.pop()}")
        documents = any(each.get("documents") for each in top.warehouses)
        if documents and not str(top.train.get("model")).startswith("pv"):
            raise SettingsError(
                f"{file}: a warehouse wants documents, so the model must be a pv one"
            )
        return cls(
            file.parent,
            top,
            _section(PrepareSettings, top.prepare, f"{file}, [prepare]"),
            _section(TrainSettings, top.train, f"{file}, [train]"),
            _section(Gates, top.gates, f"{file}, [gates]"),
            [_section(Target, each, f"{file}, [[warehouses]]") for each in top.warehouses],
        )

    def path(self, text: str) -> str:
        """A relative path starts from the job file's folder, since a scheduler's own is anywhere."""
        return self._from_folder(expand(text))

    def url(self, target: Target) -> str:
        url = expand(target.url)
        scheme, _, file = url.partition(":///")
        if scheme == "duckdb" and file:
            return f"duckdb:///{self._from_folder(file)}"
        return _KEY_FILE.sub(lambda path: quote(self._from_folder(unquote(path[0]))), url)

    def _from_folder(self, path: str) -> str:
        if "://" in path or path.startswith(("/", "~")):
            return path
        return os.fspath(self.folder / path)


@contextmanager
def errors_naming_keys() -> Iterator[None]:
    """A job's settings are keys of its file. Only the flags of `job` itself stay flags."""
    try:
        yield
    except GramloomError as error:
        keys = {
            name: field.annotation
            for section in (PrepareSettings, TrainSettings, Gates, Target, TopLevel)
            for name, field in section.model_fields.items()
            if name not in JobSettings.model_fields
        }
        error.args = (as_toml(Exception.__str__(error), keys),)
        raise


def expand(text: str) -> str:
    """Fills in each `${NAME}`, and keeps its value out of every later message."""
    for name in _VARIABLE.findall(text):
        if name not in os.environ:
            raise SettingsError(f"the job file uses ${{{name}}}, which is not in the environment")
        hide_variable(name, os.environ[name])
    expanded = _VARIABLE.sub(_value_in_place, text)
    hide_credentials(expanded)
    return expanded


def _value_in_place(variable: re.Match[str]) -> str:
    """In a URL's login or query, a value is escaped, so that its `/`, `@` or `&` ends nothing."""
    value, text = os.environ[variable[1]], variable.string
    before, after = text[: variable.start()], text[variable.end() :]
    if _IN_QUERY_VALUE.search(before):
        return quote(os.fsencode(value), safe=":/")
    if _IN_AUTHORITY.search(before) and _BEFORE_HOST.match(after):
        return quote(os.fsencode(value), safe=":")  # One variable may hold `user:password`.
    return value


def _section(type_: type[S], values: Mapping[str, Any], where: str) -> S:
    values = {key.replace("-", "_"): value for key, value in values.items()}
    homes: dict[str, type[Settings]] = {
        "prepare": PrepareSettings,
        "train": TrainSettings,
        "gates": Gates,
    }
    for key in values.keys() - type_.model_fields.keys():
        if home := [name for name, other in homes.items() if key in other.model_fields]:
            raise SettingsError(f"{where}: {key!r} belongs under [{home[0]}]")
    try:
        return type_.parse(values)
    except SettingsError as error:
        raise SettingsError(f"{where}: {error.args[0]}") from None
