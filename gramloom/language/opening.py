"""Opening whichever language model a path holds."""

from typing import Any

from gramloom.language.model import LanguageModel
from gramloom.language.neural import MixedModel, NeuralModel
from gramloom.language.ngram import NgramModel
from gramloom.language.tuning import parse_settings
from gramloom.schemas.errors import InputError, SettingsError, system_errors
from gramloom.schemas.manifest import DatasetManifest, ModelManifest
from gramloom.schemas.settings.language import LanguageSettings
from gramloom.schemas.signatures import takes
from gramloom.storage.folders import open_dataset, open_folders, open_model
from gramloom.storage.locations import PathLike
from gramloom.storage.snapshots import one_version


@takes(LanguageSettings)
@system_errors()
@one_version
def language_model(path: PathLike, **settings: Any) -> LanguageModel:
    """A dataset's n-grams, or an NNLM, which `mix` may blend with a dataset's n-grams."""
    manifests = [folder.manifest for folder in open_folders(path)]
    chosen = parse_settings(settings)
    if not any(isinstance(m, ModelManifest) and m.settings.model == "nnlm" for m in manifests):
        if not isinstance(manifests[0], DatasetManifest):
            raise InputError("that model has vectors only; name its dataset, or train --model nnlm")
        return NgramModel.load(path, **settings)
    neural = NeuralModel(open_model(path))
    if not chosen.mix:
        if chosen.model_dump(exclude_defaults=True):
            raise SettingsError("an nnlm takes those options only with --mix DATASET")
        return neural
    mixed = MixedModel(neural, NgramModel(open_dataset(chosen.mix), chosen), chosen.mix_weight)
    if chosen.tune:
        mixed.tune_weight(chosen)
    return mixed
