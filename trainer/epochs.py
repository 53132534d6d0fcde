"""`--epochs auto`: a small corpus needs more passes than a large one."""

import logging

from gramloom.schemas.manifest import DatasetManifest
from gramloom.schemas.settings import TrainSettings

log = logging.getLogger(__name__)

_USUAL, _MOST = 5, 30
_USUAL_AT_TOKENS = 30_000_000
_MOST_WITH_SUBWORDS = 10  # Shared rows learn fast, and more epochs cost analogies of word forms.


def with_epochs_chosen(settings: TrainSettings, dataset: DatasetManifest) -> TrainSettings:
    """`settings` with a number of epochs in the place of `auto`."""
    if settings.epochs != "auto":
        return settings
    tokens = dataset.totals.tokens
    if settings.loss == "softmax":  # It is so slow that more should be the user's own choice.
        epochs, reason = _USUAL, "the exact softmax"
    elif (
        settings.warm_start and settings.loss == "negative" and not settings.model.startswith("pv")
    ):
        # More would only move vectors that are trained already. Documents and trees start cold.
        epochs, reason = _USUAL, "a warm start"
    else:
        most = _MOST_WITH_SUBWORDS if settings.subwords else _MOST
        epochs, reason = min(epochs_for(tokens), most), f"{tokens:,} tokens"
    log.info("%d epochs, chosen for %s", epochs, reason)
    return settings.model_copy(update={"epochs": epochs})


def epochs_for(tokens: int) -> int:
    return max(round(_USUAL * (_USUAL_AT_TOKENS / max(tokens, 1)) ** 0.5), _USUAL)
