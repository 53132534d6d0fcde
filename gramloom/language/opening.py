"""Opening whichever language model a path holds, alone or in a mix."""

from collections.abc import Sequence
from typing import Any, cast

from gramloom.language.mixture import MixedModel
from gramloom.language.model import LanguageModel
from gramloom.language.neural import NeuralModel
from gramloom.language.ngram import NgramModel
from gramloom.language.sources import NgramSource, choose_tokenizer, find_model
from gramloom.language.tuning import parse_settings
from gramloom.reading.inputs import Source
from gramloom.schemas.errors import SettingsError, system_errors
from gramloom.schemas.manifest import ModelManifest
from gramloom.schemas.settings.language import LanguageSettings
from gramloom.schemas.signatures import takes
from gramloom.storage.folders import Model
from gramloom.storage.locations import PathLike
from gramloom.storage.snapshots import one_version


@takes(LanguageSettings)
@system_errors()
@one_version
def language_model(path: PathLike, **settings: Any) -> LanguageModel:
    """A dataset's n-grams, an ARPA file or an NNLM, which `mix` may blend with others of these."""
    first, chosen = find_model(path), parse_settings(settings)
    if chosen.mix:
        others = [find_model(other, ngrams_first=True) for other in chosen.mix]
        return open_mix([first, *others], chosen)
    if not _is_nnlm(first):
        return NgramModel.load(path, **settings)
    if chosen.model_dump(exclude_defaults=True):
        raise SettingsError("an nnlm takes those options only with --mix DATASET")
    return NeuralModel(cast(Model, first))


def open_mix(sources: Sequence[NgramSource | Model], settings: LanguageSettings) -> MixedModel:
    """`smoothing` applies to each dataset, and `order` to each n-gram model that goes beyond it."""
    weights, tokenizer = settings.weights(len(sources)), choose_tokenizer(sources, settings)
    if settings.needs_counts and all(
        isinstance(each, Source) or _is_nnlm(each) for each in sources
    ):
        raise SettingsError(f"--smoothing {settings.smoothing} needs a dataset among the models")
    parts = [
        NeuralModel(cast(Model, source))
        if _is_nnlm(source)
        else NgramModel(cast(NgramSource, source), tokenizer, settings)
        for source in sources
    ]
    highest = max((part.order for part in parts if isinstance(part, NgramModel)), default=0)
    if settings.order and settings.order > highest:
        raise SettingsError(f"--order {settings.order}: none of the models has n-grams that long")
    mixed = MixedModel(parts, weights, tokenizer)
    if settings.tune:
        mixed.tune_weights(settings)
    return mixed


def _is_nnlm(source: NgramSource | Model) -> bool:
    return not isinstance(source, Source) and isinstance(source.manifest, ModelManifest)
