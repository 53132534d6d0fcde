"""`Score`: the judging that `gramloom filter` does, for the elements of any `PCollection`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Unpack

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.metrics import Metrics
from apache_beam.utils.windowed_value import WindowedValue

from gramloom.pipelines.filtering.fields import making_room, with_columns
from gramloom.pipelines.filtering.judge import Judge
from gramloom.pipelines.filtering.models import open_models
from gramloom.pipelines.read import FILE_SETTINGS
from gramloom.pipelines.running.options import require_reach
from gramloom.pipelines.running.overhead import StatelessDoFn
from gramloom.reading.batches import Batch
from gramloom.reading.fields import value_in
from gramloom.reading.records import Batcher, TextBatch
from gramloom.schemas.errors import SettingsError, system_errors
from gramloom.schemas.filtering import Reason
from gramloom.schemas.settings import CorpusSettings
from gramloom.schemas.settings.filtering import RankSettings, ScoreSettings
from gramloom.schemas.signatures import takes
from gramloom.storage.locations import PathLike

if TYPE_CHECKING:
    from gramloom.schemas.keywords import ScoreKeywords

_HELD_BYTES, _BYTES_PER_RECORD = 1 << 20, 64
_LISTS = (list, tuple, np.ndarray)
_NOT_TAKEN = {*FILE_SETTINGS, "id_field", "split_size"}


class Score(beam.PTransform):  # type: ignore[misc]
    """Adds `perplexity` to each record, and with `against`, `cross_entropy_difference` too.

    Input: as for `Prepare`, but it may be a stream, and in any windows.

    Output: a record for each record, in its window. A dict, a `beam.Row` or an Arrow batch stays one,
    and a named tuple becomes a `beam.Row`. A string or a list of tokens becomes a dict, and a
    `TextBatch` an Arrow batch. The scores are None for a record that `gramloom filter` would not
    rank, such as an empty or a looping one; a Beam counter counts each reason.

    The model is opened when the transform is made, and again by each worker, from the same address.
    """

    @takes(ScoreSettings, without=_NOT_TAKEN)
    def __init__(self, model: PathLike, **settings: "Unpack[ScoreKeywords]") -> None:
        super().__init__()
        if given := sorted(settings.keys() & _NOT_TAKEN):
            raise SettingsError(f"{given[0]} is a setting of ReadCorpus: give it there")
        chosen = ScoreSettings.parse(settings)
        with system_errors():
            self._judge = Judge(open_models(model, chosen), chosen.only(RankSettings))
        self._reading = chosen.only(CorpusSettings)

    def expand(self, records: beam.PCollection) -> beam.PCollection:
        needed = [location for model in self._judge.models for location in model.locations()]
        require_reach(records.pipeline, needed)
        return records | beam.ParDo(_Score(self._judge, self._reading)).with_output_types(Any)


class _Score(StatelessDoFn):
    """Holds single records until they make a batch, since each call to the model has a fixed cost."""

    def __init__(self, judge: Judge, reading: CorpusSettings) -> None:
        self._judge, self._reading = judge, reading
        self._field = reading.text_field or "text"

    def start_bundle(self) -> None:
        # Strings and lists of tokens cannot share an array, so each kind waits by itself.
        self._held: dict[bool, list[WindowedValue]] = {False: [], True: []}
        self._held_bytes = 0

    def process(
        self,
        record: Any,
        timestamp: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
        pane: Any = beam.DoFn.PaneInfoParam,
    ) -> Iterator[Any]:
        if isinstance(record, TextBatch):
            record = record.to_arrow().rename_columns({"text": self._field})
        elif isinstance(record, pa.Array | pa.ChunkedArray):
            record = pa.table({self._field: record})
        if isinstance(record, pa.Table | pa.RecordBatch):
            yield with_columns(record, self._scores([record]))
            return
        text = self._text(record)
        self._held[isinstance(text, _LISTS)].append(
            WindowedValue(record, timestamp, [window], pane)
        )
        self._held_bytes += _BYTES_PER_RECORD + (len(text) if hasattr(text, "__len__") else 0)
        if self._held_bytes >= _HELD_BYTES:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[WindowedValue]:
        held = list(self._held.values())
        self.start_bundle()
        for records in filter(None, held):
            scores = self._scores([{self._field: self._text(each.value)} for each in records])
            # Through their text, so that each is the number that `gramloom filter` writes.
            numbers = {name: a.cast(pa.string()).cast(pa.float64()) for name, a in scores.items()}
            for record, added in zip(records, pa.table(numbers).to_pylist(), strict=True):
                yield record.with_value(self._with_fields(record.value, added))

    def _text(self, record: Any) -> Any:
        if isinstance(record, Mapping):
            return value_in(record, self._field)
        return getattr(record, self._field, None) if hasattr(record, "_asdict") else record

    def _with_fields(self, record: Any, added: dict[str, float | None]) -> Any:
        is_row = hasattr(record, "_asdict")
        if is_row:
            record = record._asdict()
        elif not isinstance(record, Mapping):
            record = {self._field: record}
        fields = dict(zip(making_room(list(record), added), record.values(), strict=True)) | added
        return beam.Row(**fields) if is_row else fields

    def _scores(self, elements: list[Any]) -> dict[str, pa.Array]:
        """For each record of these elements, in order. A bad record's text is empty."""
        batcher = Batcher(self._reading, _HELD_BYTES)
        batches = [full for element in elements for full in batcher.add(element)] + batcher.flush()
        parts = [self._fields(each.batch) for each in batches]
        parts = parts or [self._judge.judge(pa.array([], pa.string())).fields()]
        return {name: pa.concat_arrays([part[name] for part in parts]) for name in parts[0]}

    def _fields(self, batch: Batch) -> dict[str, pa.Array]:
        with system_errors():
            judged = self._judge.judge(batch.texts)
        counts = np.bincount(judged.reason[batch.is_sound()], minlength=len(Reason)).tolist()
        named = {reason.name.lower(): counts[reason] for reason in Reason if reason}
        for name, count in (named | {"bad_records": len(batch.bad)}).items():
            if count:
                Metrics.counter("gramloom", name).inc(count)
        return judged.fields()
