"""The second pass: the `scores` table, and with `--keep`, the records that made the cutoff."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gramloom.pipelines.context import reconcile
from gramloom.pipelines.filtering.blocks import RecordBlock
from gramloom.pipelines.filtering.choosing import Choose
from gramloom.pipelines.filtering.judge import SCRAMBLED_RANK, Judged
from gramloom.pipelines.filtering.ranking import Cutoff
from gramloom.pipelines.filtering.scoring import ScoredBlock, ScoreRecords, Written
from gramloom.pipelines.stages import MapStage, Outcome, Plan
from gramloom.schemas.filtering import REASON_NAMES, SCORES, Reason
from gramloom.schemas.manifest import Shard
from gramloom.schemas.tables import REJECTED
from gramloom.storage.shards import store_shard, write_shard


class _Task(NamedTuple):
    """One split. `first` is its first block's number among all the blocks."""

    first: int
    blocks: list[ScoredBlock]
    cutoff: Cutoff | None


class Kept(Outcome):
    renamed: int


@dataclass(frozen=True)
class KeepRecords(MapStage[_Task, list[Written], Kept]):
    scoring: ScoreRecords
    choosing: Choose
    title = "write records"
    outcome_type = Kept

    def plan(self) -> Plan[_Task]:
        cutoff, tasks, first = self.choosing.outcome().cutoff, [], 0
        for _, of_split in groupby(self.scoring.outcome().blocks, lambda block: block.split):
            tasks.append(_Task(first, list(of_split), cutoff))
            first += len(tasks[-1].blocks)
        return Plan(tasks, first)

    def work(self, item: _Task) -> list[Written]:
        if item.cutoff is None:
            return [self._write(item, number, None) for number in range(len(item.blocks))]
        # Texts are needed only to tell which records are bad, and which files may share a block.
        first = item.blocks[0]
        unparsed = all(
            not block.bad_records and block.last_file == first.first_file for block in item.blocks
        )
        results = list(
            self.scoring.input.map(
                self.context,
                first.split,
                lambda block: self._write(item, block.number, block),
                unparsed=unparsed,
            )
        )
        reconcile("blocks of records", len(item.blocks), len(results))
        return results

    def conclude(self, results: list[list[Written]]) -> Kept:
        every = [written for of_split in results for written in of_split]
        shards = [shard for written in every for shard in written.shards]
        return Kept(shards=shards, renamed=sum(written.renamed for written in every))

    def _write(self, task: _Task, number: int, block: RecordBlock | None) -> Written:
        """The tables of one block of the split, and its kept records if it has been read again."""
        scored, written = task.blocks[number], Written()
        judged, stored = self._chosen(scored, task.first + number, task.cutoff)
        if block:
            kept = judged.reason == Reason.NONE
            written = self.scoring.input.write(self.context, block, judged, kept)
        shards = [*written.shards, *self._write_tables(scored, judged, stored)]
        self.advance()
        return Written(shards=shards, renamed=written.renamed)

    def _chosen(
        self, block: ScoredBlock, number: int, cutoff: Cutoff | None
    ) -> tuple[Judged, dict[str, pa.Array]]:
        """The block's rows, with the last of the reasons filled in."""
        judged, stored = self.scoring.rows(block)
        if self.scoring.input.settings.keep is None:
            return judged, stored
        reason = judged.reason.copy()
        (eligible,) = np.nonzero(reason == Reason.NONE)
        ranks = judged.rank[eligible]
        reason[eligible] = np.where(ranks < SCRAMBLED_RANK, Reason.BEYOND_KEEP, Reason.SCRAMBLED)
        if cutoff:
            reason[eligible[cutoff.admits(number, ranks)]] = Reason.NONE
        return judged._replace(reason=reason), stored

    def _write_tables(
        self, block: ScoredBlock, judged: Judged, stored: dict[str, pa.Array]
    ) -> Sequence[Shard]:
        shards, root = [], self.context.tables
        if len(judged.reason):
            rows, sink = self._scores(block, judged, stored), pa.BufferOutputStream()
            pq.write_table(rows, sink, use_dictionary=["file", "reason"], write_statistics=False)
            path = f"{SCORES}/{block.name}.parquet"
            shards.append(store_shard(root, path, sink.getvalue(), len(rows), 1))
        if block.bad_records:
            files = stored["bad_file"]
            lines = block.lines(files, stored["bad_line"])
            rejected = REJECTED.of(files, lines, stored["bad_reason"], stored["bad_record"])
            shards.append(write_shard(root, REJECTED, block.name, [rejected]))
        return shards

    def _scores(self, block: ScoredBlock, judged: Judged, stored: dict[str, pa.Array]) -> pa.Table:
        files = stored["paths"].cast(pa.large_string()).take(stored["file"])
        columns = {"file": files, "line": block.lines(files, stored["line"])}
        if "id" in stored:
            columns["id"] = stored["id"]
        kept = (judged.reason == Reason.NONE) | self.scoring.input.settings.only_annotates
        counts = {"tokens": judged.tokens, "unknown": judged.unknown}
        verdict = {"kept": kept, "reason": REASON_NAMES.take(judged.reason)}
        return pa.table(columns | judged.fields() | counts | verdict)
