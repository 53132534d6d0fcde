"""Between the passes: one worker reads every score, a block at a time, and finds the cutoff."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, to_numpy
from gramloom.pipelines.filtering.judge import SCRAMBLED_RANK
from gramloom.pipelines.filtering.ranking import Cutoff, as_written, at_positions, find_cutoff
from gramloom.pipelines.filtering.scoring import ScoredBlock, ScoreRecords
from gramloom.pipelines.stages import Outcome, Stage
from gramloom.schemas.filtering import Quantile, Reason, Sample
from gramloom.threads import map_ahead

_SPREAD = (0, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1)
_REQUESTS_AT_A_TIME = 8


class Choice(Outcome):
    """`cutoff` is None if `--keep` was not given, or comes to no record."""

    cutoff: Cutoff | None
    reasons: list[int]  # How many records have each `Reason`.
    last_kept: Quantile | None
    spread: list[Quantile]
    samples: dict[str, Sample]


@dataclass(frozen=True)
class Choose(Stage[Choice]):
    scoring: ScoreRecords
    title = "choose"
    outcome_type = Choice

    def conclude(self, results: list[Any]) -> Choice:
        blocks, keep = self.scoring.outcome().blocks, self.scoring.input.settings.keep
        reasons = np.sum([block.reasons for block in blocks], axis=0).tolist()
        eligible = reasons[Reason.NONE]
        ranked = eligible + reasons[Reason.OVER_MAX_PERPLEXITY]

        def ranked_scores() -> Iterator[Array]:
            every = (to_numpy(ranks["score"]) for ranks in self._read(blocks))
            return (scores[~np.isnan(scores)] for scores in every)

        def eligible_ranks() -> Iterator[Array]:
            for ranks in self._read(blocks):
                yield to_numpy(ranks["rank"])[to_numpy(ranks["reason"]) == Reason.NONE]

        shares, scores, cutoff = [], [], None
        if ranked:
            shares = list(_SPREAD)
            positions = [max(math.ceil(_exactly(share) * ranked) - 1, 0) for share in shares]
            scores = [found.score for found in at_positions(ranked_scores, positions)]
        if keep is not None:
            wanted = min(share_of(keep, sum(reasons)), eligible)
            cutoff = find_cutoff(eligible_ranks, wanted) if wanted else None
            scrambled, passed_over = self._scrambled(blocks, cutoff.score if cutoff else 0)
            reasons[Reason.NONE] = wanted
            reasons[Reason.SCRAMBLED] = min(scrambled, eligible - wanted)
            reasons[Reason.BEYOND_KEEP] = eligible - wanted - reasons[Reason.SCRAMBLED]
            if cutoff and cutoff.score < SCRAMBLED_RANK:  # Among the scrambled, it is no score.
                shares.append((wanted + passed_over) / ranked)
                scores.append(cutoff.score)

        nearest, samples = self._samples(blocks, scores)
        spread = [
            Quantile(share=share, score=score, sample=sample)
            for share, score, sample in zip(shares, scores, nearest, strict=True)
        ]
        last_kept = spread.pop() if len(spread) > len(_SPREAD) else None
        return Choice(
            cutoff=cutoff, reasons=reasons, last_kept=last_kept, spread=spread, samples=samples
        )

    def _read(self, blocks: Sequence[ScoredBlock]) -> Iterator[dict[str, pa.Array]]:
        if self.context.scratch.is_local:
            return map(self.scoring.ranks, blocks)
        return map_ahead(self.scoring.ranks, blocks, _REQUESTS_AT_A_TIME)

    def _scrambled(self, blocks: Sequence[ScoredBlock], score: float) -> tuple[int, int]:
        """How many of the eligible records are scrambled, and how many of those score under `score`."""
        count = lower = 0
        for ranks in self._read(blocks):
            is_eligible = to_numpy(ranks["reason"]) == Reason.NONE
            scores = to_numpy(ranks["score"])[
                is_eligible & (to_numpy(ranks["rank"]) >= SCRAMBLED_RANK)
            ]
            count += len(scores)
            lower += int(np.count_nonzero(scores < np.float32(score)))
        return count, lower

    def _samples(
        self, blocks: Sequence[ScoredBlock], scores: Sequence[float]
    ) -> tuple[list[Sample], dict[str, Sample]]:
        """The stored sample that is nearest each score, and the first of each reason."""
        nearest: dict[int, Sample] = {}
        gaps, by_reason = [math.inf] * len(scores), {}
        for block, ranks in zip(blocks, self._read(blocks), strict=True):
            rows = to_numpy(ranks["sample_row"])
            own = to_numpy(ranks["score"])[rows].astype(np.float64)
            for number, score in enumerate(scores if len(rows) else ()):
                distances = np.nan_to_num(np.abs(own - np.float32(score)), nan=math.inf)
                if distances.min() < gaps[number]:
                    gaps[number] = distances.min()
                    nearest[number] = _sample(block, ranks, int(distances.argmin()))
            reasons, firsts = np.unique(to_numpy(ranks["reason"])[rows], return_index=True)
            for reason, index in zip(reasons.tolist(), firsts.tolist(), strict=True):
                if reason != Reason.NONE and (name := Reason(reason).name.lower()) not in by_reason:
                    by_reason[name] = _sample(block, ranks, index)
        return [nearest[number] for number in range(len(scores))], by_reason


def share_of(share: float, records: int) -> int:
    """To the nearest whole record, with a half rounded up."""
    return math.floor(_exactly(share) * records + Fraction(1, 2))


def _exactly(share: float) -> Fraction:
    """The decimal that was typed, and not the float next to it."""
    return Fraction(str(share))


def _sample(block: ScoredBlock, ranks: dict[str, pa.Array], index: int) -> Sample:
    score = to_numpy(ranks["score"])[ranks["sample_row"][index].as_py()]
    return Sample(
        file=ranks["sample_file"][index].as_py(),
        line=int(block.lines(ranks["sample_file"], ranks["sample_line"])[index]),
        score=None if np.isnan(score) else as_written(score),
        text=ranks["sample_text"][index].as_py(),
    )
