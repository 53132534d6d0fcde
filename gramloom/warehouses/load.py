"""One load: stage, read back, swap."""

import importlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from operator import itemgetter
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from gramloom.progress import Progress
from gramloom.schemas.commands import LoadSettings
from gramloom.schemas.errors import SettingsError, TransientError, needing_extra
from gramloom.schemas.redaction import hide_credentials
from gramloom.storage.folders import Model
from gramloom.storage.signals import signals_deferred
from gramloom.warehouses.base import MARK, Existing, Warehouse, fits
from gramloom.warehouses.contents import (
    Searches,
    TableContents,
    neighbour_contents,
    vector_contents,
)

log = logging.getLogger(__name__)

_SCHEMES = {"postgres": "postgresql"} | {
    name: name for name in ("duckdb", "postgresql", "bigquery", "snowflake")
}
_SAMPLE = 64

Row: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Loaded:
    warehouse: str
    table: str
    rows: int
    run_id: str
    changed: bool
    neighbours_table: str | None = None
    neighbour_rows: int | None = None


def check_target(url: str, settings: LoadSettings) -> ModuleType:
    """The module for the URL's warehouse, or an error for what can be seen without connecting."""
    hide_credentials(url)
    name = _SCHEMES.get(url.partition("://")[0])
    if name is None:
        raise SettingsError(
            "the URL must start with duckdb://, postgresql://, bigquery:// or snowflake://"
        )
    if settings.hnsw and name != "postgresql":
        raise SettingsError("--hnsw is for PostgreSQL")
    if "\0" in "".join(settings.tables) + (settings.namespace or ""):
        raise SettingsError("the name of a table or a schema cannot hold a NUL")
    with needing_extra(name):
        return importlib.import_module(f"gramloom.warehouses.{name}")


def load_vectors(
    model: Model, url: str, run_id: str, settings: LoadSettings, shared: Searches | None = None
) -> Loaded:
    """Replaces the rows of the tables that `settings` names with the model's vectors and neighbours."""
    module = check_target(url, settings)
    name = module.__name__.rpartition(".")[2]
    tables, neighbour_rows = [vector_contents(model, run_id, settings)], None
    with nullcontext(shared) if shared else Searches(model) as searches:
        if second := settings.neighbours_table:
            tables.append(neighbour_contents(model, run_id, second, settings, searches))
            neighbour_rows = tables[1].rows
        changed = _load(tables, module.connect(url, settings), settings.replace_foreign)
    state = "loaded" if changed else "up to date"
    log.info("%s table %s: %s", name, " and ".join(settings.tables), state)
    return Loaded(name, settings.table, tables[0].rows, run_id, changed, second, neighbour_rows)


def holds_another_run(model: Model, url: str, run_id: str, settings: LoadSettings) -> bool:
    """Whether gramloom has filled the table of vectors from some other run. It changes no table."""
    contents = vector_contents(model, run_id, settings)
    with check_target(url, settings).connect(url, settings) as warehouse:
        existing = warehouse.existing(contents)
        if existing is None or (existing.comment, existing.columns) != (MARK, contents.columns):
            return False
        held = warehouse.read_back(contents, [""], staged=False)
        return bool(held.rows != held.of_this_run)


def _load(
    tables: Sequence[TableContents],
    connection: AbstractContextManager[Warehouse],
    replace_foreign: bool,
) -> bool:
    """Returns whether a table changed. If it is interrupted, it logs what each now holds."""
    outcome, stale = "is unchanged", dict.fromkeys(tables)
    try:
        with connection as warehouse:
            found = {t: _replaceable(warehouse.existing(t), t, replace_foreign) for t in tables}
            stale = {
                contents: existing
                for contents, existing in found.items()
                if not (fits(existing) and _is_up_to_date(warehouse, contents))
            }
            if not stale:
                return False
            for contents, existing in stale.items():
                sample: list[Row] = []
                warehouse.stage(contents, _sampled(contents, sample), existing)
                if not _holds(warehouse, contents, sample, staged=True):
                    raise TransientError(
                        "the staged rows did not read back as written; nothing was changed"
                    )
            # A server may keep us waiting, so its swap must stay open to Ctrl-C.
            with signals_deferred() if warehouse.is_embedded else nullcontext():
                outcome = "holds either all its old rows or all the new ones"
                warehouse.swap(stale)
                outcome = f"was committed, and holds run {tables[0].run_id}"
    except (KeyboardInterrupt, SystemExit):
        for contents in stale:
            log.warning("the load was interrupted; table %s %s", contents.name, outcome)
        raise
    return True


def _replaceable(
    existing: Existing | None, contents: TableContents, replace_foreign: bool
) -> Existing | None:
    """Refuses what a load may not replace. A foreign table that it may comes back unmarked."""
    table, flag = contents.name, "--table" if contents.dim else "--neighbours-table"
    if existing is None:
        return None
    if existing.kind != "table":
        raise SettingsError(
            f"{table!r} exists and is not an ordinary table ({existing.kind}); "
            f"drop it yourself, or choose another {flag}"
        )
    if existing.other_spelling:
        raise SettingsError(
            f"the warehouse ignores case, so {table!r} would replace {existing.other_spelling!r}; "
            f"spell the name that way, or choose another {flag}"
        )
    if (existing.comment, existing.columns) == (MARK, contents.columns):
        return existing
    if replace_foreign:
        return Existing(columns=existing.columns)
    if existing.comment == MARK:
        why = f"has the columns {existing.columns}"
    else:
        why = "gramloom did not create it"
    raise SettingsError(
        f"the table {table!r} exists and {why}; pass --replace-foreign to replace it"
    )


def _is_up_to_date(warehouse: Warehouse, contents: TableContents) -> bool:
    """The counts come first, since the sample costs a pass over the model."""
    if warehouse.read_back(contents, [""], staged=False)[:2] != (contents.rows, contents.rows):
        return False
    sample: list[Row] = []
    for _ in _sampled(contents, sample):
        pass
    return _holds(warehouse, contents, sample, staged=False)


def _sampled(contents: TableContents, sample: list[Row]) -> Iterator[pa.Table]:
    """The parts of `contents`. On the way, it puts rows from end to end of them in `sample`."""
    wanted, first = np.linspace(0, contents.rows - 1, _SAMPLE).astype(int), 0
    with Progress("load", contents.rows, "rows") as progress:
        for part in contents.parts():
            within = wanted[(first <= wanted) & (wanted < first + len(part))]
            sample += part.take(within - first).to_pylist()
            first += len(part)
            yield part
            progress.advance(len(part))


def _holds(
    warehouse: Warehouse, contents: TableContents, sample: list[Row], *, staged: bool
) -> bool:
    keys = list(dict.fromkeys(row[contents.key] for row in sample))
    held = warehouse.read_back(contents, keys or [""], staged=staged)  # SQL has no empty `IN`.
    identity = itemgetter(*contents.identity)
    rows = (dict(zip(contents.columns, values, strict=True)) for values in held.found)
    found = {identity(row): row for row in rows}
    return held.rows == held.of_this_run == contents.rows and all(
        identity(row) in found and all(map(_is_same, found[identity(row)].values(), row.values()))
        for row in sample
    )


def _is_same(found: Any, written: Any) -> bool:
    """A number may come back as rounded text."""
    if not isinstance(written, float | list):
        return bool(found == written)
    return np.shape(found) == np.shape(written) and np.allclose(found, written, 1e-6, 2e-6)
