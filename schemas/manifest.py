"""`manifest.json`: written last, and the only thing that a reader trusts."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import xxhash
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from gramloom.schemas.errors import InputError
from gramloom.schemas.settings import PrepareSettings, Settings, TrainSettings

MANIFEST = "manifest.json"
FORMAT_VERSION = 1

Recipe = dict[str, Any]
"""What an output is made from, as JSON values: equal recipes yield the same output."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Shard(Record):
    """One Parquet file. A block is a row group; the checksum is XXH3-64 of the whole file."""

    path: Annotated[str, Field(pattern=r"^([a-z0-9-]+/)+[a-z0-9-]+\.parquet$")]
    rows: int
    blocks: int
    size: int
    checksum: str

    @property
    def table(self) -> str:
        return self.path.rpartition("/")[0]


class InputFile(Record):
    path: str
    size: int
    modified_ns: int | None


class TokenizerSpec(Record):
    """All that is needed to treat a query as the corpus was treated."""

    name: Literal["auto", "whitespace"]
    user_words: tuple[tuple[str, int | None], ...] = ()  # Each with its jieba frequency, if given.
    split_sentences: bool = False


class Dropped(Record):
    """Everything in the input that is not in the dataset."""

    bad_records: int = 0
    empty_records: int = 0
    long_tokens: int = 0
    marker_tokens: int = 0
    blank_tokens: int = 0
    hidden_files: int = 0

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


class Manifest(Record):
    """What datasets and models have in common."""

    kind: str
    format_version: Literal[1] = 1
    settings: Settings
    tokenizer: TokenizerSpec
    tables: dict[str, list[Shard]]

    def shards(self) -> Iterator[Shard]:
        return (shard for shards in self.tables.values() for shard in shards)

    def rows(self, table: str) -> int:
        return sum(shard.rows for shard in self.tables.get(table, ()))

    def recipe(self) -> Recipe:
        raise NotImplementedError

    def fingerprint(self) -> str:
        """Names the content: it is the same wherever and whenever the same tables were made."""
        checksums = [shard.checksum for shard in self.shards()]
        return digest([self.settings.model_dump(exclude_defaults=True), checksums])


class DatasetManifest(Manifest):
    kind: Literal["dataset"] = "dataset"
    settings: PrepareSettings
    inputs: list[InputFile]
    totals: Totals
    dropped: Dropped
    sample: float
    discounts: list[Discounts]

    def recipe(self) -> Recipe:
        return dataset_recipe(self.settings, self.inputs, self.tokenizer)


class ModelManifest(Manifest):
    kind: Literal["model"] = "model"
    settings: TrainSettings
    dataset: str
    dataset_settings: PrepareSettings
    totals: Totals
    dropped: Dropped
    discounts: list[Discounts]
    sample: float
    warm_start: str | None
    empty_documents: int  # They have no trained word, and their vectors are zero.
    device: str
    epochs: list[Epoch]

    def recipe(self) -> Recipe:
        return recipe(self.settings, dataset=self.dataset, warm_start=self.warm_start)


def recipe(settings: Settings, **sources: object) -> Recipe:
    return sources | settings.model_dump(mode="json")


def dataset_recipe(
    settings: PrepareSettings, inputs: Iterable[InputFile], tokenizer: TokenizerSpec
) -> Recipe:
    files = [file.model_dump() for file in inputs]
    return recipe(settings, inputs=files, user_dict=digest(tokenizer.user_words))


def digest(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def by_table(shards: Iterable[Shard]) -> dict[str, list[Shard]]:
    """Shard names sort in the order of their rows."""
    tables: dict[str, list[Shard]] = {}
    for shard in sorted(shards, key=lambda shard: shard.path):
        tables.setdefault(shard.table, []).append(shard)
    return tables


def parse_manifest(data: bytes, source: str) -> DatasetManifest | ModelManifest:
    either: TypeAdapter[DatasetManifest | ModelManifest] = TypeAdapter(
        Annotated[DatasetManifest | ModelManifest, Field(discriminator="kind")]
    )
    try:
        return either.validate_json(data)
    except ValidationError as error:
        first = min(error.errors(), key=lambda problem: "format_version" not in problem["loc"])
        if "format_version" in first["loc"]:
            raise InputError(
                f"{source} has format version {first['input']}, and this release reads version "
                f"{FORMAT_VERSION}; upgrade gramloom"
            ) from None
        place = ".".join(map(str, first["loc"][1:])) or "the file"
        raise InputError(
            f"{source} is damaged or not a gramloom manifest ({place}: {first['msg']})"
        ) from None
