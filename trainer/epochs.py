"""`--epochs auto`: a small corpus needs more passes than a large one."""

import logging

from gramloom.schemas.manifest import DatasetManifest
from gramloom.schemas.settings import TrainSettings

log = logging.getLogger(__name__)

_USUAL = 5


def with_epochs_chosen(settings: TrainSettings, dataset: DatasetManifest) -> TrainSettings:
    """`settings` with a number of epochs in the place of `auto`."""
    if settings.epochs != "auto":
        return settings
    tokens = dataset.totals.tokens
    # The exact softmax takes so long that more of it should be the user's own choice.
    epochs = _USUAL if settings.loss == "softmax" else epochs_for(tokens)
    log.info("%d epochs, chosen for %s tokens", epochs, f"{tokens:,}")
    return settings.model_copy(update={"epochs": epochs})


def epochs_for(tokens: int) -> int:
    return min(max(round(_USUAL * (30_000_000 / max(tokens, 1)) ** 0.5), _USUAL), 30)
