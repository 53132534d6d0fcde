"""One way in for every format, and for every command that reads records."""

import logging
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.reading.batches import Batch, coalesce, line_ids, origins
from gramloom.reading.chunks import Chunker
from gramloom.reading.delimited import find_header, read_delimited
from gramloom.reading.formats import refuse_mixture, require_fields, syntax_in
from gramloom.reading.inputs import Source, one_of_each_kind
from gramloom.reading.jsonl import json_names, read_json, read_unparsed_json
from gramloom.reading.lists import LISTS_HINT, item_with_spaces, with_lists_read
from gramloom.reading.opening import Extent, Opened, open_extent, reading
from gramloom.reading.parquet import parquet_names, read_parquet
from gramloom.reading.pieces import Records, in_pieces
from gramloom.reading.rows import Rows, sound_rows
from gramloom.reading.text import read_text
from gramloom.schemas.errors import InputError
from gramloom.schemas.settings import ReadSettings
from gramloom.schemas.wording import worded

log = logging.getLogger(__name__)

_SAMPLE_BYTES, _SAMPLE_RECORDS = 1 << 16, 50
_BAD_RECORDS_SHOWN = 10


def too_many_bad(where: str, reason: str, allowed: int) -> InputError:
    if allowed:
        return InputError(
            f"{where}: {reason}. There are more bad records than --max-bad-records {allowed}"
        )
    return InputError(f"{where}: {reason}. To set such records aside, use --max-bad-records")


@dataclass(frozen=True)
class Reader:
    """Reads about `size` bytes at a time.

    `breaks` is a pattern for where a giant text may be cut; without it, texts stay whole. With
    `whole_records`, each record keeps its other fields too: see `Batch.raw`.
    """

    settings: ReadSettings
    size: int
    breaks: bytes | None = None
    max_bad_records: int | None = None  # Default: that of the settings.
    whole_records: bool = False
    unparsed: bool = False  # For JSON that is known to be sound: only `raw`, and null texts.

    def read(self, extents: Sequence[Extent]) -> Iterator[Batch]:
        """Whole records come in batches of one file each, since each file has its own columns."""
        batches = self._counting_bad(extents)
        return batches if self.whole_records else coalesce(batches, self.size)

    def records(self, sources: Sequence[Source]) -> Iterator[Records]:
        """Every sound record with its id. A blank line of plain text is a record; a header is not."""
        self.survey(sources)
        records = self._records(sources)
        return in_pieces(records, self.size, self.breaks) if self.breaks else records

    def rows(self, sources: Sequence[Source]) -> Iterator[Rows]:
        """The `row_fields` of every sound record."""
        self.survey(sources)
        for batch, files, first_line in self._numbered(sources):
            columns, rows = sound_rows(batch)
            yield Rows(columns, files, first_line, rows)

    def column_names(self, source: Source) -> list[str]:
        """Those of a file's header, schema or first record. Plain text has none."""
        whole = Extent(0, source, 0, source.size)
        chunker = Chunker(_SAMPLE_BYTES, self.settings.encoding, None)
        with reading(source) as file, closing(open_extent(file, whole, self.settings)) as parts:
            opened = next(parts)
            if opened.format == "parquet":
                return parquet_names(opened)
            if opened.format in ("json", "jsonl"):
                return json_names(opened, chunker)
            if opened.format == "text":
                return []
            header, _ = find_header((chunk.data for chunk in chunker.chunks(opened)), [], opened)
            return header.names if header else []

    def survey(self, sources: Sequence[Source]) -> None:
        """Looks into one file of each kind, so that most mistakes are named before any long work."""
        formats: dict[str, dict[str, str]] = {}
        warnings: dict[str, str] = {}
        sampler = replace(self, size=_SAMPLE_BYTES, whole_records=False)
        plain: list[str] = []
        for source in one_of_each_kind(sources):
            whole = Extent(0, source, 0, source.size)
            with reading(source) as file, closing(open_extent(file, whole, self.settings)) as parts:
                opened = next(parts)
                if source.found_in and not opened.is_empty:
                    in_folder = formats.setdefault(source.found_in, {})
                    in_folder.setdefault(opened.format, source.name)
                    refuse_mixture(in_folder, source.found_in)
                if opened.format == "text":
                    plain += [] if opened.is_empty else [str(opened)]
                elif doubt := sampler._doubt(opened):
                    warnings.setdefault(opened.format, doubt)
        for shown in plain:
            require_fields("text", self.settings, shown)
        for warning in warnings.values():
            log.warning("%s", worded(warning))

    def _doubt(self, opened: Opened) -> str | None:
        """What the user should hear about the first records of a file of records."""
        with closing(self._in_format(opened)) as batches:
            batch = next(batches, None)
        if batch is None:
            return None
        if fields := self.settings.row_fields():
            # JSON has no header, so a misspelt name is only ever a field with no values.
            columns, rows = sound_rows(batch)
            for field, column in zip(fields, columns.columns, strict=True):
                if opened.format.startswith("json") and column.null_count == len(rows) > 0:
                    return f"{opened}: its first records have no {field.name!r} (see {field.flag})"
            return None
        if pa.types.is_list(batch.texts.type):
            if self.settings.lists == "auto" and (item := item_with_spaces(batch.texts)):
                return (
                    f"{opened}: each item of a list is one token, even {item[:60]!r}. {LISTS_HINT}"
                )
            return None
        texts = pc.utf8_slice_codeunits(batch.texts[:_SAMPLE_RECORDS], 0, _SAMPLE_BYTES).to_pylist()
        syntax = syntax_in("\n".join(texts))
        return syntax and f"{opened}: its texts hold {syntax}, which is taken for words"

    def _records(self, sources: Sequence[Source]) -> Iterator[Records]:
        records_read = 0
        for batch, files, first_line in self._numbered(sources):
            records_read -= batch.continues
            if records := _sound_records(batch, files, first_line, records_read):
                yield records
            records_read += len(batch) - len(batch.fillers)

    def _numbered(
        self, sources: Sequence[Source]
    ) -> Iterator[tuple[Batch, list[tuple[str, int]], int]]:
        """Each batch with its files' paths and its first line's number. Bad records are logged."""
        lines_read, skipped = Counter[str](), 0
        for batch in self.read([Extent(file, s, 0, s.size) for file, s in enumerate(sources)]):
            files = batch.paths(sources)
            lines_read[files[0][0]] -= batch.continues
            first_line = 1 + lines_read[files[0][0]]
            lines_read = Counter({files[-1][0]: lines_read[files[-1][0]] + files[-1][1]})
            for record in batch.bad[: max(_BAD_RECORDS_SHOWN - skipped, 0)]:
                paths, lines = origins(files, first_line, np.array([record.row]))
                log.warning("skipped %s, line %s: %s", paths[0], lines[0], worded(record.reason))
            skipped += len(batch.bad)
            yield batch, files, first_line
        if skipped:
            log.warning("bad records skipped: %d", skipped)

    def _counting_bad(self, extents: Sequence[Extent]) -> Iterator[Batch]:
        """Stops at once if these extents alone have too many bad records."""
        limit = (
            self.settings.max_bad_records if self.max_bad_records is None else self.max_bad_records
        )
        allowed = limit
        for extent in extents:
            lines = Counter[str]()
            for batch in self._batches(extent):
                (member,) = batch.members
                if len(batch.bad) > allowed:
                    record = batch.bad[allowed]
                    line = self._lines_before(extent) + lines[member] + record.row + 1
                    where = f"{extent.source}{member}, line {line}"
                    raise too_many_bad(where, record.reason, limit)
                allowed -= len(batch.bad)
                lines = Counter({member: lines[member] + len(batch.texts) - batch.open_ended})
                yield batch

    def _lines_before(self, extent: Extent) -> int:
        starts = range(0, extent.start, self.size)
        parts = (Extent(0, extent.source, at, min(at + self.size, extent.start)) for at in starts)
        return sum(len(b.texts) - b.open_ended for part in parts for b in self._batches(part))

    def _batches(self, extent: Extent) -> Iterator[Batch]:
        with (
            reading(extent.source) as file,
            closing(open_extent(file, extent, self.settings)) as parts,
        ):
            position = 0
            for opened in parts:
                if not opened.is_empty:
                    require_fields(opened.format, self.settings, str(opened))
                for batch in self._in_format(opened):
                    consumed = batch.consumed
                    if opened.is_stream:
                        consumed = max(file.tell() - position, 0)
                        position += consumed
                    elif opened.format != "parquet":  # A part of a file is one batch.
                        consumed = extent.stop - extent.start
                    yield replace(
                        batch,
                        files=[(extent.file, len(batch.texts))],
                        members=[opened.path_in_archive],
                        consumed=consumed,
                        format=opened.format,
                    )

    def _in_format(self, opened: Opened) -> Generator[Batch, None, None]:
        settings, whole = self.settings, self.whole_records
        chunker = Chunker(self.size, settings.encoding, None)
        if opened.format == "text" and self.breaks:
            # To KenLM's tokenizers a lone carriage return parts two words, as a space does.
            chunker = replace(
                chunker,
                breaks=None if whole else self.breaks,
                lone_cr_ends_line=not re.match(self.breaks, b"\r"),
            )
        if opened.format == "text":
            batches = read_text(opened, chunker, whole)
        elif opened.format in ("json", "jsonl") and self.unparsed:
            batches = read_unparsed_json(opened, chunker)
        elif opened.format in ("json", "jsonl"):
            batches = read_json(opened, chunker, settings, whole)
        elif opened.format == "parquet":
            batches = read_parquet(opened, self.size, settings, whole)
        else:
            batches = read_delimited(opened, chunker, settings, whole)
        for batch in batches:
            yield with_lists_read(batch, settings, opened)


def _sound_records(
    batch: Batch, files: Sequence[tuple[str, int]], first_line: int, records_before: int
) -> Records:
    """A bad part of a line that was cut stays, as a null, since the other parts depend on it."""
    is_record = np.ones(len(batch.texts), bool)
    is_record[list(batch.fillers)] = False
    is_bad = np.zeros(len(batch.texts), bool)
    is_bad[[record.row for record in batch.bad]] = True
    kept = is_record & ~is_bad
    kept[0] |= batch.continues
    kept[-1] |= batch.open_ended
    rows = np.flatnonzero(kept)
    texts = batch.texts
    if batch.bad or batch.fillers:
        texts = texts.take(pa.array(rows, mask=is_bad[rows]))
    return Records(
        line_ids(*origins(files, first_line, rows)) if batch.ids is None else batch.ids.take(rows),
        texts,
        records_before + np.cumsum(is_record)[rows],
        None if batch.columns is None else batch.columns.take(rows),
        None if batch.raw is None else batch.raw.take(rows),
        batch.continues,
        batch.open_ended,
    )
