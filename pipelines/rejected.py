"""Bad records: the line of each, the limit on their number, and the `rejected` table."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gramloom.arrays import to_numpy
from gramloom.pipelines import scratch
from gramloom.pipelines.blocks import Origin, records_file
from gramloom.pipelines.context import Context
from gramloom.reading.batches import origins as origins_of_rows
from gramloom.reading.reader import too_many_bad
from gramloom.schemas.manifest import Dropped, Shard
from gramloom.schemas.tables import REJECTED
from gramloom.storage.shards import write_shard


def first_lines(origins: Sequence[Origin]) -> list[int]:
    """The line of its first file at which each batch begins."""
    lines, lines_read = [], Counter[str]()
    for origin in origins:
        first_file = origin.files[0][0] if origin.files else ""
        if origin.continues:
            lines_read[first_file] -= 1
        lines.append(lines_read[first_file] + 1)
        lines_read.update(dict(origin.files))
    return lines


def total_dropped(context: Context, origins: Sequence[Origin]) -> Dropped:
    """Refuses a corpus with more bad records than `--max-bad-records`."""
    dropped, allowed = Dropped(), context.settings.max_bad_records
    for origin, first_line in zip(origins, first_lines(origins), strict=True):
        dropped += origin.dropped
        if origin.first_bad and dropped.bad_records > allowed:
            row, reason = origin.first_bad
            files, lines = origins_of_rows(origin.files, first_line, np.array([row]))
            raise too_many_bad(f"{files[0].as_py()}, line {lines[0]}", reason, allowed)
    return dropped


def write_rejected(context: Context, origin: Origin, first_line: int, number: int) -> Shard:
    records = scratch.load_arrays(records_file(context, origin.digest))
    files, lines = origins_of_rows(origin.files, first_line, to_numpy(records["bad_rows"]))
    rejected = REJECTED.of(files, lines, records["bad_reasons"], records["bad_contents"])
    return write_shard(context.tables, REJECTED, number, [rejected])
