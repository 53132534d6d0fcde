"""The first pass over the input: every record is judged, and a few bytes are stored for each.

With no `--keep`, a record's fate does not depend on the others, so it is written in the same pass.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, to_numpy
from gramloom.pipelines import scratch
from gramloom.pipelines.context import Context
from gramloom.pipelines.filtering.blocks import RecordBlock, read_blocks
from gramloom.pipelines.filtering.judge import Judge, Judged
from gramloom.pipelines.filtering.writing import as_file
from gramloom.pipelines.stages import MapStage, Outcome, Plan
from gramloom.reading.reader import Reader, too_many_bad
from gramloom.reading.splits import Split
from gramloom.schemas.errors import InputError, TransientError
from gramloom.schemas.filtering import RECORDS, Reason
from gramloom.schemas.manifest import Shard
from gramloom.schemas.record import Record
from gramloom.schemas.settings.filtering import ChoiceSettings
from gramloom.storage.locations import Location
from gramloom.storage.shards import check_shard, shard_number, store_shard
from gramloom.threads import map_ahead

R = TypeVar("R")

_RANKED_SAMPLES = 101  # One for each percentile of a block, so that one is near any score.
_SAMPLE_CHARACTERS = 200


class Written(Record):
    shards: Sequence[Shard] = ()
    renamed: int = 0


class ScoredBlock(Record):
    """Lines are counted from the start of the split, until `lines_before` is known for `first_file`."""

    split: int
    number: int
    reasons: list[int]  # How many records have each `Reason`.
    first_file: str
    last_file: str
    last_line: int
    lines_before: int = 0
    bad_records: int
    written: Written

    @property
    def name(self) -> str:
        return block_name(self.split, self.number)

    def lines(self, files: pa.Array, lines: pa.Array) -> Array:
        """True line numbers, from those that were stored."""
        in_first = to_numpy(pc.equal(files, self.first_file))
        return np.where(in_first, to_numpy(lines) + self.lines_before, to_numpy(lines))


class Scored(Outcome):
    blocks: list[ScoredBlock]


def block_name(split: int, number: int) -> str:
    return f"{shard_number(split)}-{shard_number(number)}"


@dataclass(frozen=True)
class Input:
    """The corpus, as both passes read it. `workers` is 1 unless they are threads of the driver."""

    splits: Sequence[Split]
    settings: ChoiceSettings
    breaks: bytes  # The tokenizer's, which say whether a lone carriage return ends a line.
    workers: int

    def size(self, number: int) -> int:
        return sum(extent.stop - extent.start for extent in self.splits[number].extents)

    @cached_property
    def total_size(self) -> int:
        return sum(map(self.size, range(len(self.splits))))

    def map(
        self,
        context: Context,
        number: int,
        work: Callable[[RecordBlock], R],
        *,
        unparsed: bool = False,
    ) -> Iterator[R]:
        """Does `work` on each block of a split. One that is much of the corpus, such as a compressed
        file, gets its share of the cores, and as many again to make up for uneven tasks."""

        def checked(block: RecordBlock) -> R:
            with context.task():  # So that a run that is cancelled stops within a long split.
                return work(block)

        reader = Reader(
            self.settings, context.split_size, self.breaks, whole_records=True, unparsed=unparsed
        )
        blocks = read_blocks(reader, self.splits[number])
        share = self.size(number) / max(self.total_size, 1)
        threads = min(math.ceil(2 * share * self.workers), self.workers)
        return map_ahead(checked, blocks, threads) if threads > 1 else map(checked, blocks)

    def write(self, context: Context, block: RecordBlock, judged: Judged, kept: Array) -> Written:
        if not kept.any():
            return Written()
        file = as_file(block, kept, judged.fields(), annotating=self.settings.only_annotates)
        path = f"{RECORDS}/{block_name(block.split, block.number)}.{file.suffix}"
        shard = store_shard(context.tables, path, file.data, int(kept.sum()), 1)
        return Written(shards=[shard], renamed=file.renamed)


@dataclass(frozen=True)
class ScoreRecords(MapStage[int, list[ScoredBlock], Scored]):
    input: Input
    judge: Judge
    title = "score records"
    outcome_type = Scored

    def plan(self) -> Plan[int]:
        return Plan(range(len(self.input.splits)), self.input.total_size, "bytes")

    def work(self, item: int) -> list[ScoredBlock]:
        """This stage is nearly all of the job, so a rerun keeps each split that was finished."""
        marker = self.folder / shard_number(item)
        with suppress(TransientError, InputError):  # Something of it is missing or damaged.
            blocks = Scored.model_validate_json(bytes(scratch.load(marker))).blocks
            for block in blocks:
                scratch.load(self._ranks_file(block.name))
                scratch.load(self._rows_file(block.name))
                for shard in block.written.shards:
                    check_shard(self.context.tables, shard)
            self.advance(self.input.size(item))
            return blocks
        blocks = list(self.input.map(self.context, item, self._score))
        scratch.save(marker, Scored(blocks=blocks).model_dump_json().encode())
        return blocks

    def conclude(self, results: list[list[ScoredBlock]]) -> Scored:
        blocks: list[ScoredBlock] = []
        for of_split in results:
            before = 0
            if blocks and of_split and (last := blocks[-1]).last_file == of_split[0].first_file:
                before = last.lines_before + last.last_line  # Such a split holds only that file.
            blocks += [block.model_copy(update={"lines_before": before}) for block in of_split]
        self._require_few_bad(blocks)
        if not any(any(block.reasons) for block in blocks):
            raise InputError("the input has no records")
        return Scored(blocks=blocks, shards=[s for block in blocks for s in block.written.shards])

    def rows(self, block: ScoredBlock) -> tuple[Judged, dict[str, pa.Array]]:
        """All that was found, and the other columns of the `scores` and `rejected` tables."""
        stored = scratch.load_arrays(self._rows_file(block.name))
        found = (to_numpy(stored[name]) if name in stored else None for name in Judged._fields)
        return Judged._make(found), stored

    def ranks(self, block: ScoredBlock) -> dict[str, pa.Array]:
        """The little that the choice needs: each record's `score`, `rank` and `reason`, and samples."""
        return scratch.load_arrays(self._ranks_file(block.name))

    def _score(self, block: RecordBlock) -> ScoredBlock:
        settings, texts, written = self.input.settings, block.texts(), Written()
        judged, name = self.judge.judge(texts), block_name(block.split, block.number)
        if settings.max_perplexity is not None:
            over = judged.perplexity > np.float32(settings.max_perplexity)
            judged.reason[over] = Reason.OVER_MAX_PERPLEXITY
        if settings.keep is None:
            kept = (judged.reason == Reason.NONE) | settings.only_annotates
            written = self.input.write(self.context, block, judged, kept)

        files, lines = block.origins()
        found = {field: values for field, values in judged._asdict().items() if values is not None}
        rows = found | {"file": files.indices, "paths": files.dictionary, "line": lines}
        if settings.id_field:
            rows["id"] = block.ids()
        bad = _bad_records(block)
        scratch.save_arrays(self._rows_file(name), rows | bad)
        samples = _sample_rows(judged)
        ranks = {
            "score": judged.score,
            "rank": judged.rank,
            "reason": judged.reason,
            "sample_row": samples,
            "sample_file": files.take(samples).cast(pa.string()),
            "sample_line": lines[samples],
            "sample_text": _beginnings(texts.take(samples)),
        }
        scratch.save_arrays(self._ranks_file(name), ranks)
        self.advance(block.consumed)
        last = block.parts[-1]
        return ScoredBlock(
            split=block.split,
            number=block.number,
            reasons=np.bincount(judged.reason, minlength=len(Reason)).tolist(),
            first_file=block.parts[0].path,
            last_file=last.path,
            last_line=last.lines_before + len(last.batch),
            bad_records=len(bad["bad_line"]),
            written=written,
        )

    def _require_few_bad(self, blocks: list[ScoredBlock]) -> None:
        """Each split has counted only its own."""
        left = allowed = self.input.settings.max_bad_records
        for block in blocks:
            if block.bad_records > left:
                _, stored = self.rows(block)
                line = block.lines(stored["bad_file"], stored["bad_line"])[left]
                where = f"{stored['bad_file'][left].as_py()}, line {line}"
                raise too_many_bad(where, stored["bad_reason"][left].as_py(), allowed)
            left -= block.bad_records

    def _rows_file(self, name: str) -> Location:
        return self.folder / f"{name}.rows"

    def _ranks_file(self, name: str) -> Location:
        return self.folder / f"{name}.ranks"


def _bad_records(block: RecordBlock) -> dict[str, pa.Array]:
    found = [(part, record) for part in block.parts for record in part.batch.bad]
    return {
        "bad_file": pa.array([part.path for part, _ in found], pa.string()),
        "bad_line": pa.array([part.lines_before + 1 + bad.row for part, bad in found], pa.int64()),
        "bad_reason": pa.array([bad.reason for _, bad in found], pa.string()),
        "bad_record": pa.array([bad.content for _, bad in found], pa.binary()),
    }


def _sample_rows(judged: Judged) -> Array:
    """Records from the best to the worst, and the first that has each reason."""
    ranked = np.argsort(judged.score, kind="stable")[: np.count_nonzero(~np.isnan(judged.score))]
    spaced = np.linspace(0, len(ranked) - 1, min(len(ranked), _RANKED_SAMPLES)).round().astype(int)
    _, firsts = np.unique(judged.reason, return_index=True)
    return np.union1d(ranked[spaced], firsts)


def _beginnings(texts: pa.Array) -> pa.Array:
    if pa.types.is_list(texts.type):
        texts = pc.binary_join(texts, " ").fill_null("")
    return pc.utf8_slice_codeunits(texts, 0, _SAMPLE_CHARACTERS)
