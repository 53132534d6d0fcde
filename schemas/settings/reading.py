"""How files become records."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, field_validator

from gramloom.schemas.settings.base import Settings

LARGEST_SPLIT = 1 << 24
"""Bytes of text with which a worker needs a few hundred MB."""


@dataclass(frozen=True)
class RowField:
    """A field to take from records that have no text, such as events."""

    name: str  # `a.b` is a nested one.
    flag: str  # The flag that named it, for messages.
    as_text: bool = True  # Otherwise it may be a list, and a typed column keeps its type.
    required: bool = True  # Whether a record is bad without it.
    # From one Arrow array to another. A value that it makes null is a bad record: not `expected`.
    convert: Callable[[Any], Any] | None = None
    expected: str = "a plain value"


class ReadSettings(Settings):
    """How files become records."""

    format: Literal["auto", "text", "jsonl", "csv", "tsv", "parquet"] = Field(
        "auto",
        description="`auto` goes by each file's name, or else its first bytes. "
        "`text` reads even markup or JSON as it is.",
    )
    text_field: str | None = Field(
        None,
        description="The field or column with the text, or a list of tokens; `a.b` is a nested "
        "one. Default: `text`.",
    )
    id_field: str | None = Field(
        None, description="The field or column with a unique id. Default: the file and line."
    )
    lists: Literal["auto", "tokens", "text"] = Field(
        "auto",
        description="What a field that is a list holds: ready-made `tokens`, or parts of one "
        "`text`. `auto` takes tokens, and stops at what looks like prose.",
    )
    csv_escape: Literal["quote", "backslash"] = Field(
        "quote",
        description="How a CSV writes a quote inside quotes: doubled, or after a `backslash`, "
        "as Spark does.",
    )
    encoding: str = Field("utf-8", description="Character encoding of the input files.")
    max_bad_records: int = Field(
        0, ge=0, description="Unreadable records to set aside before giving up."
    )

    def row_fields(self) -> tuple[RowField, ...]:
        """The fields that are read in place of a text and its id, if any."""
        return ()

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
            return codecs.lookup(name).name.removesuffix("-sig")
        except LookupError:
            raise ValueError("Python knows no text encoding of that name") from None


class CorpusSettings(ReadSettings):
    """How a corpus becomes batches of records."""

    split_size: int | None = Field(
        None,
        ge=64,
        le=2**28,
        description="Bytes of text in one work item. Default: 1/32 of the input, 0.5 to 16 MiB.",
    )

    @property
    def largest_split(self) -> int:
        """Without `split_size`."""
        return LARGEST_SPLIT


class RowSettings(CorpusSettings):
    """How a table that is no corpus, such as one of items, becomes rows."""

    fields: tuple[RowField, ...]

    def row_fields(self) -> tuple[RowField, ...]:
        return self.fields
