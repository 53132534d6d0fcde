"""`--items`: a table with a row for each item, which gives it a label and features."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from gramloom.arrays import Array, Ragged, contiguous, offsets_of, ranges, to_numpy
from gramloom.items.twins import Families
from gramloom.reading.fields import matches
from gramloom.reading.inputs import find_inputs
from gramloom.reading.reader import Reader
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.settings import PrepareSettings, ReadSettings, TrainSettings
from gramloom.schemas.settings.reading import LARGEST_SPLIT, RowField, RowSettings
from gramloom.text.words import fold

log = logging.getLogger(__name__)

_ROW_NUMBERS = ("", "Unnamed: 0")  # What pandas and R write over them. They can pass for ids.
_NAME_THE_IDS = "give the column of ids the name in --item-field, or put it first"


@dataclass(frozen=True)
class Catalog:
    """Row `i` describes `ids[i]`. A feature is a number that stands for one value of one column."""

    path: str
    ids: pa.Array
    labels: pa.Array | None
    features: Ragged | None

    @classmethod
    def check(cls, settings: TrainSettings, log_settings: PrepareSettings) -> None:
        """Finds a wrong path or column at once, before a log is prepared."""
        next(_read(settings, log_settings), None)

    @classmethod
    def of(cls, settings: TrainSettings, log_settings: PrepareSettings) -> "Catalog | None":
        """The ids are in the column that is named as the log's, or else in the first."""
        parts = list(_read(settings, log_settings))
        if settings.items is None:
            return None
        if all(part[0].null_count == len(part) for part in parts):
            raise InputError(f"--items {settings.items} has no rows with an id")
        if nameless := sum(part[0].null_count for part in parts):
            log.warning("%d rows of %s have no id, and are left out", nameless, settings.items)
            parts = [part.filter(part[0].is_valid()) for part in parts]
        ids = _joined([part[0] for part in parts])
        rows = _last_rows(ids, settings.items)
        labels = _joined([part[1] for part in parts]).take(rows) if settings.item_label else None
        columns = [
            _joined([_as_lists(part[column], name) for part in parts]).take(rows)
            for column, name in enumerate(settings.item_features, 2 if settings.item_label else 1)
        ]
        return cls(settings.items, ids.take(rows), labels, _numbered(columns) if columns else None)

    def fingerprint(self) -> str:
        """Names what was read, so a change in another column or in the file's format is none."""
        arrays: list[Array] = [*(self.features or ())]
        for column in (self.ids, self.labels):
            if column is not None:
                offsets, data = Ragged.of_strings(column.fill_null(""))
                arrays += [np.diff(offsets), data[offsets[0] : offsets[-1]]]
        digest = xxhash.xxh3_128()
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def rows_of(self, tokens: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Null for a token that has no row."""
        return contiguous(pc.index_in(tokens, self.ids))

    def features_of(self, tokens: pa.Array | pa.ChunkedArray) -> Ragged:
        assert self.features is not None
        rows = to_numpy(self.rows_of(tokens).fill_null(len(self.ids)))
        lengths = np.append(np.diff(self.features.offsets), 0)[rows]
        values = self.features.values[ranges(self.features.offsets[rows], lengths)]
        return Ragged(offsets_of(lengths), values)

    def families_of(self, tokens: pa.Array | pa.ChunkedArray) -> Families:
        offsets, features = self.features_of(tokens)
        # A set of features is told by the sum of their random keys.
        keys = np.random.default_rng(0).integers(1, 2**64, features.max(initial=0) + 1, np.uint64)
        sums = np.diff(np.cumsum(np.append(np.uint64(0), keys[features]))[offsets])
        columns = np.unique(sums, return_inverse=True)[1], self.rows_of(tokens).fill_null(-1)
        return Families(*(np.where(np.diff(offsets) > 0, column, -1) for column in columns))

    def check_against(self, tokens: pa.Array | pa.ChunkedArray) -> None:
        """`tokens` are those that are trained."""
        missing = self.rows_of(tokens).null_count
        if missing == len(tokens):
            raise InputError(
                f"--items {self.path} has ids such as {self.ids[0].as_py()!r}, and none is among "
                f"the dataset's, such as {tokens[0].as_py()!r}; {_NAME_THE_IDS}"
            )
        if missing:
            log.warning("%d of %d items have no row in %s", missing, len(tokens), self.path)


def _read(settings: TrainSettings, log_settings: PrepareSettings) -> Iterator[pa.Table]:
    """The id, perhaps the label, and the features. The file has the log's encoding."""
    is_used = bool(settings.item_label or settings.item_features)
    if settings.items is None:
        if is_used:
            raise SettingsError("--item-label and --item-features name columns of --items")
        return
    if not is_used:
        raise SettingsError("--items needs --item-label, --item-features or both")
    sources = find_inputs([settings.items], []).sources
    written = log_settings.model_dump(include={"encoding", "csv_escape"})
    names = Reader(ReadSettings.parse(written), LARGEST_SPLIT).column_names(sources[0])
    id_field = _id_column(names, log_settings.item_field, settings.items)
    fields = [RowField(id_field, "--items", required=False)]
    if settings.item_label:
        fields.append(RowField(settings.item_label, "--item-label", required=False))
    fields += [
        RowField(name, "--item-features", as_text=False, required=False)
        for name in settings.item_features
    ]
    reader = Reader(RowSettings.parse({**written, "fields": fields}), LARGEST_SPLIT)
    yield from (rows.columns for rows in reader.rows(sources) if len(rows.columns))


def _id_column(names: list[str], item_field: str | None, path: str) -> str:
    if not names:
        raise InputError(f"--items {path} has no columns")
    if item_field and matches(names, item_field):
        return item_field
    if names[0].strip() in _ROW_NUMBERS:
        raise InputError(
            f"--items {path} starts with a column that has no name, and may only number its rows; "
            f"{_NAME_THE_IDS}"
        )
    return names[0]


def _joined(columns: list[pa.Array | pa.ChunkedArray]) -> pa.Array:
    return pa.concat_arrays([contiguous(column) for column in columns])


def _last_rows(ids: pa.Array, path: str) -> Array:
    """The last row of each id, in the order of the ids' first rows."""
    encoded = ids.dictionary_encode()
    rows = np.zeros(len(encoded.dictionary), np.int64)
    np.maximum.at(rows, to_numpy(encoded.indices), np.arange(len(ids)))
    if repeats := len(ids) - len(rows):
        log.warning("%d rows of %s repeat an id; the last row of each counts", repeats, path)
    return rows


def _as_lists(column: pa.ChunkedArray, name: str) -> pa.Array:
    """A list of values, such as tags, stays one. Any other value becomes a list of one text."""
    values = contiguous(column)
    if pa.types.is_list(values.type):
        return values.cast(pa.list_(pa.string()))
    try:
        texts = values.cast(pa.string())
    except pa.ArrowException:
        raise InputError(
            f"--item-features {name}: it holds {values.type}, not single values or lists"
        ) from None
    return pa.ListArray.from_arrays(np.arange(len(texts) + 1, dtype=np.int32), texts)


def _numbered(columns: list[pa.Array]) -> Ragged:
    """Each row's distinct features. Case does not tell values apart, but their column does."""
    pairs, first = [], 0
    for lists in columns:
        values = fold(pc.utf8_trim_whitespace(lists.flatten().fill_null("")))
        present = pc.not_equal(values, "")
        encoded = values.filter(present).dictionary_encode()
        rows = to_numpy(pc.list_parent_indices(lists).filter(present)).astype(np.int64)
        pairs.append(rows << 32 | first + to_numpy(encoded.indices))
        first += len(encoded.dictionary)
    rows, features = np.divmod(np.unique(np.concatenate(pairs)), 1 << 32)
    lengths = np.bincount(rows, minlength=len(columns[0]))
    return Ragged(offsets_of(lengths), features.astype(np.int32))
