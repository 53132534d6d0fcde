"""`manifest.json`: written last, and the only thing that a reader trusts."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Protocol

from pydantic import ConfigDict, Field, ValidationError, field_validator, model_validator

from gramloom.schemas.errors import InputError
from gramloom.schemas.evidence import Evidence
from gramloom.schemas.filtering import RECORD_SUFFIX, FilterReport
from gramloom.schemas.record import Record, digest
from gramloom.schemas.recorded import Recorded, distinctive
from gramloom.schemas.settings import PrepareSettings, Settings, TrainSettings
from gramloom.schemas.tokenizer import TokenizerSpec

MANIFEST = "manifest.json"
FORMAT_VERSION = 1


class Shard(Record):
    """A Parquet file, or one of filtered records. A block is a row group; the checksum is XXH3-64."""

    path: Annotated[str, Field(pattern=rf"^([a-z0-9-]+/)+[a-z0-9-]+{RECORD_SUFFIX}$")]
    rows: int
    blocks: int
    size: int
    checksum: str

    @property
    def table(self) -> str:
        return self.path.rpartition("/")[0]


class InputFile(Record):
    """`checksum` is XXH3-64 of a local file, or an object's ETag. `changed_ns` is a local file's
    ctime, which unlike its modification time cannot be set. Release 0.1 recorded neither."""

    path: str
    size: int
    modified_ns: int | None
    changed_ns: int | None = None
    checksum: str | None = None

    def is_same_as(self, other: "InputFile") -> bool:
        """Goes by the best evidence that both have."""
        if (self.path, self.size) != (other.path, other.size):
            return False
        if self.checksum and other.checksum:
            return self.checksum == other.checksum
        if self.changed_ns and other.changed_ns and self.changed_ns != other.changed_ns:
            return False
        return self.modified_ns == other.modified_ns


class Dropped(Record):
    """Everything in the input that is not in the dataset."""

    bad_records: int = 0
    empty_records: int = 0
    long_tokens: int = 0
    marker_tokens: int = 0
    blank_tokens: int = 0
    hidden_files: int = 0
    events_without_group: int = 0
    events_without_item: int = 0
    events_without_time: int = 0
    repeated_items: int = 0  # Within a basket.
    items_past_basket_limit: int = 0

    def __add__(self, other: "Dropped") -> "Dropped":
        return Dropped(**{name: count + getattr(other, name) for name, count in self})


class Totals(Record):
    documents: int
    sentences: int
    tokens: int
    words: int
    trained_words: int
    unknown_tokens: int
    words_over_max_vocab: int


class EventTotals(Record):
    """Of a log's rows, before they are cut into sessions or reduced to baskets."""

    events: int  # Those with a group, an item and, if it was asked for, a time.
    largest_group: int  # Its events.
    largest_group_id: str
    first_time: str | None  # ISO text. None if the times are no dates.
    last_time: str | None


class Discounts(Record):
    """The Kneser-Ney discounts of one order, for adjusted counts 1, 2 and 3 or more."""

    order: int
    values: tuple[float, float, float]
    counts_of_counts: tuple[int, int, int, int]
    fallback: bool


class Epoch(Record):
    """A loss is the mean, in nats, over predictions of one word: its negatives or path included."""

    loss: float | None
    held_out_loss: float | None
    triples: int
    stored: bool
    seconds: float

    def losses(self, settings: TrainSettings) -> str:
        named = {"loss": self.loss, "held-out loss": self.held_out_loss}
        if settings.model == "nnlm" and self.held_out_loss is not None:
            named["held-out perplexity"] = math.exp(min(self.held_out_loss, 700))
        found = [f"{name} {value:.4f}" for name, value in named.items() if value is not None]
        return ", ".join(found) or "no predictions"


class Recipe(NamedTuple):
    """What an output is made from: equal recipes yield the same output.

    `sources` are the fingerprints of what it builds on, such as a model's dataset.
    """

    settings: Recorded
    sources: Mapping[str, str | None]
    inputs: Sequence[InputFile] = ()
    tokenizer: TokenizerSpec | None = None

    def digest(self) -> str:
        """Stored with unfinished work, which only a run with the same digest may use."""
        values = {**self.sources, **self.settings.values}
        if self.inputs:
            values["inputs"] = [
                (file.path, file.size, file.checksum or (file.modified_ns, file.changed_ns))
                for file in self.inputs
            ]
        if spec := self.tokenizer:
            values["tokenizer_spec"] = spec.contents()
        return digest(values)

    def changes(self, wanted: "Recipe") -> list[str]:
        """Why an output of this recipe is not what `wanted` asks for, in words for the user."""
        found = [
            f"its {name.replace('_', ' ')} changed"
            for name, fingerprint in wanted.sources.items()
            if self.sources.get(name) != fingerprint
        ]
        if self.tokenizer and wanted.tokenizer:
            changed = self.tokenizer.changed_lists(wanted.tokenizer)
            found += [f"its {name} changed" for name in changed]
        if len(self.inputs) != len(wanted.inputs) or not all(
            map(InputFile.is_same_as, self.inputs, wanted.inputs)
        ):
            found.insert(0, "its inputs changed")
        return found + [
            _made_otherwise(name, self.settings.value(name), wanted.settings.value(name))
            for name in self.settings.conflicts(wanted.settings)
        ]


def _made_otherwise(name: str, made: object, wanted: object) -> str:
    """A flag that was left out, or that takes no value, has no value to show."""
    flag = f"--{name.replace('_', '-')}"
    if made is None or made is False or made == []:
        return f"it was made without {flag}"
    if made is True:
        return f"it was made with {flag}"
    if wanted is None or wanted == []:
        return f"it was made with {flag} {_as_typed(made)}"
    return f"it was made with {flag} {_as_typed(made)}, not {_as_typed(wanted)}"


def _as_typed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


class Manifest(Record):
    """What datasets and models have in common.

    Settings are held as data (see `recorded.py`). The constructor takes that or a settings object,
    and the `settings` property gives such an object back.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    kind: str
    format_version: Literal[1] = 1
    settings_values: dict[str, Any] = Field(alias="settings")
    given: list[str] | None = None  # The settings that the user chose. Release 0.1 did not say.
    tokenizer: TokenizerSpec
    tables: dict[str, list[Shard]]

    @model_validator(mode="before")
    @classmethod
    def _record_settings(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and isinstance(fields.get("settings"), Settings):
            recorded = Recorded.of(fields["settings"])
            return fields | {"settings": recorded.values, "given": recorded.given}
        return fields

    @field_validator("tokenizer", mode="before")
    @classmethod
    def _first_rules_have_no_number(cls, stored: Any) -> Any:
        return {"rules": 1} | stored if isinstance(stored, dict) else stored

    @property
    def recorded(self) -> Recorded:
        if self.given is None:
            return Recorded.of_first_release(self.settings_values)
        return Recorded(self.settings_values, self.given)

    def was_made_with(self, settings: Settings) -> bool:
        """Whether the command that gives `settings` asks for the settings that are recorded."""
        return not self.recorded.conflicts(Recorded.of(settings))

    def shards(self) -> Iterator[Shard]:
        return (shard for shards in self.tables.values() for shard in shards)

    def rows(self, table: str) -> int:
        return sum(shard.rows for shard in self.tables.get(table, ()))

    def recipe(self) -> Recipe:
        raise NotImplementedError

    def fingerprint(self) -> str:
        """Names the content: it is the same wherever and whenever the same tables were made."""
        checksums = [shard.checksum for shard in self.shards()]
        return digest([distinctive(self.settings_values), checksums])


class DatasetManifest(Manifest):
    kind: Literal["dataset"] = "dataset"
    inputs: list[InputFile]
    totals: Totals
    dropped: Dropped
    events: EventTotals | None = None
    sample: float
    discounts: list[Discounts]

    @cached_property
    def settings(self) -> PrepareSettings:
        return self.recorded.as_settings(PrepareSettings)

    def recipe(self) -> Recipe:
        return Recipe(self.recorded, {}, self.inputs, self.tokenizer)


class ModelManifest(Manifest):
    kind: Literal["model"] = "model"
    dataset: str
    dataset_values: dict[str, Any] = Field(alias="dataset_settings")
    totals: Totals
    dropped: Dropped
    discounts: list[Discounts]
    sample: float
    warm_start: str | None
    empty_documents: int  # They have no trained word, and their vectors are zero.
    device: str
    epochs: list[Epoch]
    items: str | None = None  # The fingerprint of what was read from `--items`.
    evidence: Evidence | None = None  # For a model of events that had groups to hold out.

    @cached_property
    def settings(self) -> TrainSettings:
        return self.recorded.as_settings(TrainSettings)

    @cached_property
    def dataset_settings(self) -> PrepareSettings:
        return Recorded(self.dataset_values, ()).as_settings(PrepareSettings)

    def recipe(self) -> Recipe:
        return Recipe(self.recorded, _model_sources(self.dataset, self.warm_start, self.items))


class CorpusManifest(Manifest):
    """The output of `filter`. `models` are fingerprints, and the tokenizer is the first model's."""

    kind: Literal["corpus"] = "corpus"
    models: dict[str, str | None]
    inputs: list[InputFile]
    report: FilterReport

    def recipe(self) -> Recipe:
        return Recipe(self.recorded, self.models, self.inputs)


def dataset_recipe(
    settings: PrepareSettings, inputs: Iterable[InputFile], tokenizer: TokenizerSpec
) -> Recipe:
    return Recipe(Recorded.of(settings), {}, list(inputs), tokenizer)


class Fingerprinted(Protocol):
    """A manifest, or anything else that a model can start from."""

    def fingerprint(self) -> str: ...


def model_recipe(
    settings: TrainSettings,
    dataset: Manifest,
    warm_start: Fingerprinted | None,
    items: Fingerprinted | None = None,
) -> Recipe:
    others = (source.fingerprint() if source else None for source in (warm_start, items))
    return Recipe(Recorded.of(settings), _model_sources(dataset.fingerprint(), *others))


def _model_sources(dataset: str, start: str | None, items: str | None) -> dict[str, str | None]:
    sources = {"dataset": dataset, "warm_start": start}
    if items:  # Left out otherwise, so that the digests of older checkpoints stand.
        sources["items"] = items
    return sources


def by_table(shards: Iterable[Shard]) -> dict[str, list[Shard]]:
    """Shard names sort in the order of their rows."""
    tables: dict[str, list[Shard]] = {}
    for shard in sorted(shards, key=lambda shard: shard.path):
        tables.setdefault(shard.table, []).append(shard)
    return tables


class _Header(Record):
    format_version: int = 1
    kind: str


def parse_manifest(data: bytes, source: str) -> DatasetManifest | ModelManifest | CorpusManifest:
    try:
        header = _Header.model_validate_json(data)
        if header.format_version != FORMAT_VERSION:
            raise InputError(
                f"{source} has format version {header.format_version}, and this release reads "
                f"version {FORMAT_VERSION}; upgrade gramloom"
            )
        if header.kind == "dataset":
            dataset = DatasetManifest.model_validate_json(data)
            _ = dataset.settings  # Damage to them is better found now than at their first use.
            return dataset
        if header.kind == "corpus":
            return CorpusManifest.model_validate_json(data)
        model = ModelManifest.model_validate_json(data)
        _ = model.settings, model.dataset_settings
        return model
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(
            f"{source} is damaged or not a gramloom manifest ({field}: {first['msg']})"
        ) from None
