"""Keeping thousands of simultaneous updates from diverging.

Updates that are in flight together are computed from the same weights and then add up. For a row
that many of them touch, the sum is one enormous step. So the work in flight is bounded, and each
row's rate is capped so that the steps it can expect from that work add up to a safe size.
"""

from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array, to_numpy
from gramloom.schemas.settings import TrainSettings
from gramloom.trainer.corpus import TrainingCorpus
from gramloom.trainer.gpu.tiles import TRIPLES
from gramloom.trainer.objective import Objective

MOST_TILES = 256
"""In flight at once: about two for each multiprocessor of a large GPU."""

_SOFTMAX_TILES = 32
_WAVES_PER_EPOCH = 512  # A small corpus still needs many steps.
_TRIPLES_PER_WORD = 2  # In a small vocabulary every row is hot.
_BUDGET = 7.5  # A row's rate times the scores that it is part of in one wave.


class Stability(NamedTuple):
    tiles: int
    input_limits: Array
    output_limits: Array


def plan_stability(
    corpus: TrainingCorpus, objective: Objective, settings: TrainSettings, documents: int
) -> Stability:
    drawing, vocabulary = corpus.dataset.manifest.settings, corpus.vocabulary
    kept = to_numpy(vocabulary["count"]) * to_numpy(vocabulary["keep_probability"])
    triples = min(kept.sum() / _WAVES_PER_EPOCH, len(kept) * _TRIPLES_PER_WORD)
    most = _SOFTMAX_TILES if settings.loss == "softmax" else MOST_TILES
    tiles = int(np.clip(triples // TRIPLES, 1, most))

    centers = kept / kept.sum() * tiles * TRIPLES  # How often each word is a centre in a wave.
    depths, context = np.diff(objective.paths.offsets), drawing.window + 1
    negatives = drawing.negatives * objective.noise
    targets = np.average(depths, weights=kept) + negatives + (settings.loss == "softmax")
    predictions = 1 if objective.pooled else context

    as_target = np.bincount(np.abs(objective.paths.values), np.repeat(centers, depths), len(kept))
    as_noise = to_numpy(vocabulary["noise_probability"]) * tiles * TRIPLES * negatives
    if settings.loss == "softmax":
        as_noise = centers
    # The ones stand for the occurrence that is in flight whenever a rare row is touched at all.
    output_scores = (as_target + as_noise + 1 + negatives) * predictions
    word_scores = (centers + 1) * (1 if objective.pooled else context) * targets
    per_document = max(TRIPLES, tiles * TRIPLES / max(documents, 1))
    input_scores = np.append(word_scores, np.full(documents, per_document * targets))
    return Stability(
        tiles, *((_BUDGET / s).astype(np.float32) for s in (input_scores, output_scores))
    )
