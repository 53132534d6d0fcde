"""Getting texts into batches: from files, or from the elements of any `PCollection`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from gramloom.pipelines.running.overhead import Keys, StatelessDoFn
from gramloom.reading.inputs import Corpus, find_inputs
from gramloom.reading.reader import Reader
from gramloom.reading.records import Batcher, RowBatcher, TextBatch
from gramloom.reading.splits import Split, plan_splits, split_size
from gramloom.schemas.errors import SettingsError, system_errors
from gramloom.schemas.settings import CorpusSettings, EventFieldSettings, PrepareSettings
from gramloom.schemas.signatures import takes
from gramloom.storage.locations import Location, PathLike

if TYPE_CHECKING:
    from gramloom.schemas.keywords import EventFieldKeywords

FILE_SETTINGS = {"format", "encoding", "csv_escape", "lists"}
"""These apply only to the reading of files."""

_BATCH_BYTES = 1 << 22  # Small enough to be turned into Python objects.

Guard = Callable[[], AbstractContextManager[None]]


class ReadCorpus(beam.PTransform):  # type: ignore[misc]
    """Reads files, folders or globs, in every format that `gramloom prepare` reads.

    Output: `TextBatch`, a few megabytes of records. Iterating over one gives its texts, so
    `ReadCorpus(...) | beam.FlatMap(list)` is a `PCollection` of strings. With `group_field` and
    `item_field`, it gives a dict for each event.
    """

    @takes(EventFieldSettings)
    def __init__(
        self, inputs: PathLike | Iterable[PathLike], **settings: "Unpack[EventFieldKeywords]"
    ) -> None:
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        if not paths:
            raise SettingsError("name at least one input file, folder or glob")
        chosen = EventFieldSettings.parse(settings)
        with system_errors():
            self._set_up(CorpusReader(find_inputs(paths, []), chosen))

    @classmethod
    def using(cls, reader: "CorpusReader") -> Self:
        transform = cls.__new__(cls)
        transform._set_up(reader)
        return transform

    def _set_up(self, reader: "CorpusReader") -> None:
        super().__init__()
        self.reader = reader

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        numbers = begin | "Splits" >> Keys(len(self.reader.splits))
        return numbers | "Read" >> beam.ParDo(_ReadSplit(self.reader)).with_output_types(TextBatch)


def reader_of(texts: beam.PCollection) -> "CorpusReader | None":
    """The reader, if `texts` come straight from `ReadCorpus`, and so are whole and have an order."""
    producer = texts.producer and texts.producer.parent and texts.producer.parent.transform
    return producer.reader if isinstance(producer, ReadCorpus) else None


@dataclass(frozen=True)
class CorpusReader:
    """`breaks` says where a giant line may be cut; without it, lines stay whole.

    `guard` surrounds each read. With `deferred`, a split is passed on as an iterator over its
    batches, for a runner that would otherwise hold all the batches of a large file at once.
    """

    corpus: Corpus
    settings: CorpusSettings
    breaks: bytes | None = None
    guard: Guard = system_errors
    deferred: bool = False
    whole_records: bool = False  # As for `Reader`.

    @cached_property
    def split_size(self) -> int:
        return split_size(self.corpus.sources, self.settings)

    @cached_property
    def splits(self) -> list[Split]:
        return plan_splits(self.corpus.sources, self.settings)

    def added_to(self, given: Mapping[str, Any], out: Location) -> PrepareSettings:
        """The settings of a dataset that is made from this reader's records in `out`."""
        for source in self.corpus.sources:
            if str(source.location).startswith(f"{out}/"):
                raise SettingsError(f"the input {source.location} lies inside {out}")
        own = {name: getattr(self.settings, name) for name in self.settings.model_fields_set}
        settings = PrepareSettings.parse({**own, **given})
        for name in given.keys() & EventFieldSettings.model_fields.keys():
            if getattr(settings, name) != getattr(self.settings, name):
                raise SettingsError(f"{name} is a setting of ReadCorpus: give it there")
        return settings

    def read(self, number: int) -> Iterator[TextBatch]:
        reader = Reader(
            self.settings, self.split_size, self.breaks, whole_records=self.whole_records
        )
        batches = enumerate(reader.read(self.splits[number].extents))
        while True:
            with self.guard():  # Not round the `yield`, where later steps of the pipeline run.
                index, batch = next(batches, (0, None))
            if batch is None:
                return
            yield TextBatch(batch, batch.paths(self.corpus.sources), (number, index))


@dataclass(frozen=True)
class DeferredSplit:
    reader: CorpusReader
    number: int

    def read(self) -> Iterable[TextBatch]:
        return self.reader.read(self.number)


class _ReadSplit(StatelessDoFn):
    def __init__(self, reader: CorpusReader) -> None:
        self._reader = reader

    def process(self, split: tuple[int, Any]) -> Iterator[TextBatch | DeferredSplit]:
        number, _ = split
        if self._reader.deferred:
            yield DeferredSplit(self._reader, number)
        else:
            yield from self._reader.read(number)


class BatchTexts(beam.PTransform):  # type: ignore[misc]
    """Any of the element types that `Prepare` lists in; `TextBatch` out, in the global window."""

    def __init__(self, settings: CorpusSettings, usual_size: int = _BATCH_BYTES) -> None:
        super().__init__()
        if given := sorted(settings.model_fields_set & FILE_SETTINGS):
            raise SettingsError(f"{given[0]} is a setting of ReadCorpus: give it there")
        self._settings, self._size = settings, settings.split_size or usual_size

    def expand(self, texts: beam.PCollection) -> beam.PCollection:
        if not texts.is_bounded:
            raise SettingsError("gramloom needs a bounded PCollection, and this one is a stream")
        if not texts.windowing.is_default():
            texts |= beam.WindowInto(GlobalWindows())
        return texts | beam.ParDo(_Batch(self._settings, self._size)).with_output_types(TextBatch)


class _Batch(StatelessDoFn):
    def __init__(self, settings: CorpusSettings, size: int) -> None:
        self._settings, self._size = settings, size

    def start_bundle(self) -> None:
        batcher = RowBatcher if self._settings.row_fields() else Batcher
        self._batcher = batcher(self._settings, self._size)

    def process(self, element: Any) -> list[TextBatch]:
        return self._batcher.add(element)

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._batcher.flush())
