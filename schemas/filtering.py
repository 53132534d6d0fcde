"""What a filtered corpus holds, beside the records themselves."""

from enum import IntEnum

import pyarrow as pa

from gramloom.schemas.record import Record

RECORDS, SCORES = "records", "scores"
"""The folders of the records that were kept, and of a table with a row for every record."""

RECORD_SUFFIX = r"\.(parquet|(txt|jsonl|csv|tsv)(\.(gz|bz2|xz|zst|lz4))?)"

PERPLEXITY, DIFFERENCE = "perplexity", "cross_entropy_difference"
"""The fields that records gain. The second comes with `--against`, and is then what is ranked."""


class Reason(IntEnum):
    """What speaks against a record: the first of these that applies."""

    NONE = 0
    # These have no rank, and so no perplexity.
    EMPTY = 1
    TOO_SHORT = 2
    LOOPING = 3
    UNKNOWN_WORDS = 4
    ZERO_PROBABILITY = 5
    # These have one, but not good enough.
    OVER_MAX_PERPLEXITY = 6
    SCRAMBLED = 7
    BEYOND_KEEP = 8


REASON_NAMES = pa.array([reason.name.lower() if reason else None for reason in Reason])


class Sample(Record):
    """The start of one record's text. `score` is None if it has no rank."""

    file: str
    line: int
    score: float | None
    text: str


class Quantile(Record):
    """`share` of the ranked records score at most `score`, and `sample` scores about that."""

    share: float
    score: float
    sample: Sample


class FilterReport(Record):
    """`reasons` and `samples` are by the names of `Reason`. Bad records are not among `records`."""

    records: int
    kept: int
    reasons: dict[str, int]
    bad_records: int
    hidden_files: int
    renamed: int  # Kept records that had a field of our name, which now starts with `previous_`.
    ranked_by: str
    cutoff: Quantile | None  # The worst score that `--keep` let in, unless it was scrambled.
    spread: list[Quantile]
    samples: dict[str, Sample]
