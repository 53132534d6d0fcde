"""The settings of the commands that use a finished dataset or model. No manifest stores them."""

from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from gramloom.schemas.settings import ReadSettings, Settings, listed

ANALOGY_WORDS = 30_000
"""By custom, analogies are asked and answered among this many of the commonest words."""

Stage = Literal["prepare", "train", "check", "publish", "load"]
Kind = Literal["together", "alike"]


class FileSettings(Settings):
    """What every command that writes one file takes."""

    overwrite: bool = Field(False, description="Replace the file if it exists.")


class ExportSettings(FileSettings):
    """How a model or a dataset becomes another tool's file."""

    format: Literal["word2vec", "word2vec-binary", "fasttext", "arpa", "projector"] = Field(
        description="`arpa` takes a dataset, and the others a model. `projector` writes a folder."
    )
    documents: bool = Field(False, description="Export the document vectors, not the words'.")

    @model_validator(mode="after")
    def _the_format_holds_documents(self) -> Self:
        if self.documents and self.format in ("fasttext", "arpa"):
            raise ValueError(f"--format {self.format} holds words, so it takes no --documents")
        return self


class VectorFileSettings(Settings):
    """How another tool's file of vectors is read."""

    encoding: str = Field("utf-8", description="Character encoding of a vector file's words.")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        return ReadSettings.parse({"encoding": name}).encoding


class EvaluateSettings(VectorFileSettings):
    """Which items of an evaluation set are scored, and against what."""

    analogy_words: int = Field(
        ANALOGY_WORDS, ge=4, description="Answer analogies among this many of the commonest words."
    )
    all_items: bool = Field(
        False,
        description="Let coverage count: a pair with no vector has a similarity of 0, "
        "and an analogy that cannot be answered is wrong.",
    )
    rating_column: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="The ratings' column, by name or from 1, where several hold numbers.",
    )


class MapSettings(FileSettings):
    """What a map of words shows."""

    method: Literal["tsne", "pca"] = Field("tsne", description="How vectors become points.")
    top: int = Field(
        300,
        ge=3,
        le=20_000,
        description="How many words: the commonest, or the named ones' nearest.",
    )
    seed: int = Field(1, ge=0, lt=2**32, description="Seed of t-SNE.")


class PlotSettings(MapSettings, VectorFileSettings):
    """What `plot` draws."""


class ReportSettings(MapSettings):
    """What the report's map shows, and what its search finds."""

    top: int = Field(1500, ge=3, le=20_000, description="How many of the commonest words to map.")
    search_words: int = Field(
        30_000, ge=0, description="How many of the commonest words the page's search finds."
    )


class InferSettings(ReadSettings, FileSettings):
    """How new documents are embedded."""

    epochs: int | None = Field(None, ge=1, description="Passes over each. Default: as in training.")
    threads: int | None = Field(None, ge=1, le=1024, description="Default: every core.")


class NeighbourSettings(Settings):
    """Which neighbours a table of neighbours has."""

    top: int = Field(20, ge=1, le=1000, description="How many neighbours of each item or word.")
    kind: Kind | None = Field(
        None,
        description="`together` lists what comes with it, and `alike` what could stand in for it. "
        "Default: `together` for a model of events, and `alike` for any other.",
    )


class LoadSettings(NeighbourSettings):
    """Where in a warehouse the vectors go, and their neighbours."""

    table: str = Field(min_length=1, description="The table's name, exactly as written.")
    neighbours_table: str | None = Field(
        None, min_length=1, description="A second table, for every item's or word's neighbours."
    )
    namespace: str | None = Field(None, description="Their schema. Default: the connection's own.")
    documents: bool = Field(False, description="Load the document vectors, not the words'.")
    hnsw: bool = Field(False, description="Build an HNSW cosine index (PostgreSQL).")
    replace_foreign: bool = Field(
        False, description="Replace a table that gramloom did not create."
    )

    @property
    def tables(self) -> list[str]:
        return [self.table, self.neighbours_table] if self.neighbours_table else [self.table]

    @model_validator(mode="after")
    def _neighbours_have_a_table_of_their_own(self) -> Self:
        if not self.neighbours_table:
            if self.kind or self.top != NeighbourSettings().top:
                raise ValueError("--top and --kind are for the neighbours; add --neighbours-table")
        elif self.documents:
            raise ValueError("--neighbours-table lists words or items, so it takes no --documents")
        elif self.neighbours_table.casefold() == self.table.casefold():
            raise ValueError("--neighbours-table needs another name than --table")
        return self


class JobSettings(Settings):
    """One run of a job file."""

    run_id: str = Field(
        description="Names the run, and orders it among the others. A date does both."
    )
    stages: Annotated[tuple[Stage, ...], BeforeValidator(listed)] = Field(
        get_args(Stage), description="Which to run, with commas between. `publish` always checks."
    )
    accept: bool = Field(False, description="Publish even if a gate fails.")
    treat_as: Literal["auto", "latest", "backfill"] = Field(
        "auto", description="Whether the run may go live. `auto` goes by the order of the ids."
    )
    overwrite: bool = Field(
        False,
        description="Rebuild a run that was never published, from changed inputs or settings.",
    )
