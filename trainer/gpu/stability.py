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
"""In flight at once, on a GPU with this many multiprocessors or more."""

_SOFTMAX_TILES = 32
_WAVES_PER_EPOCH = 512  # A small corpus still needs many steps.
_TRIPLES_PER_WORD = 2  # In a small vocabulary every row is hot.
# The most that a row's rate, times the scores that it is part of, may come to: for the scores that
# it can expect in one wave, and for those that a single occurrence brings, which saturate together.
_WAVE_BUDGET, _OCCURRENCE_BUDGET = 1.0, 10.0


class Stability(NamedTuple):
    tiles: int
    input_limits: Array
    output_limits: Array


def plan_stability(
    corpus: TrainingCorpus, objective: Objective, settings: TrainSettings, documents: int, most: int
) -> Stability:
    """With at most `most` tiles in flight."""
    drawing, vocabulary = corpus.dataset.manifest.settings, corpus.vocabulary
    kept = to_numpy(vocabulary["count"]) * to_numpy(vocabulary["keep_probability"])
    triples = min(kept.sum() / _WAVES_PER_EPOCH, len(kept) * _TRIPLES_PER_WORD)
    most = min(most, _SOFTMAX_TILES if settings.loss == "softmax" else MOST_TILES)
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
    outputs = _limits((as_target + as_noise) * predictions, (1 + negatives) * predictions)
    words = _limits(centers * context * targets, context * targets)
    # Tiles are shuffled, so a wave seldom has two from one document unless there are few of them.
    visits = np.full(documents, (tiles - 1) * TRIPLES / max(documents, 1))
    return Stability(tiles, np.append(words, _limits(visits * targets, TRIPLES * targets)), outputs)


def _limits(in_a_wave: Array, in_an_occurrence: float) -> Array:
    load = np.maximum(in_a_wave / _WAVE_BUDGET, in_an_occurrence / _OCCURRENCE_BUDGET)
    return (1 / load).astype(np.float32)
