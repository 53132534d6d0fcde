"""What the path of a language model names, and how the texts for such models are cut."""

from collections.abc import Sequence
from typing import cast

from gramloom.language.compatibility import differing_flag
from gramloom.reading.inputs import Source, find_inputs
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.manifest import DatasetManifest, ModelManifest
from gramloom.schemas.settings import TokenizeSettings
from gramloom.schemas.settings.language import ModelSettings
from gramloom.schemas.tokenizer import BUILT_IN
from gramloom.storage.folders import Dataset, Folder, Model, open_dataset, open_folders
from gramloom.storage.locations import Location, PathLike
from gramloom.text.tokenizer import Tokenizer
from gramloom.text.user_dictionary import tokenizer_spec

NgramSource = Dataset | Source
"""A dataset, or an ARPA file."""

ARPA_TOKENIZING = {"tokenizer", "keep_case", "split_sentences"}
"""The settings that say how texts are cut for an ARPA file, which holds no tokenizer."""

# A file's times are too coarse to tell two writes in quick succession apart. One of this size takes
# longer than that to write and index, and a smaller one is hashed in 10 ms.
_MOST_BYTES_HASHED = 32 << 20


def find_ngrams(path: PathLike) -> NgramSource:
    if not (location := Location.of(path)).is_file():
        return open_dataset(path)
    found = find_inputs([path], [])
    if not location.is_local or found.sources[0].size <= _MOST_BYTES_HASHED:
        found = found.with_checksums()
    return found.sources[0]


def find_model(path: PathLike, *, ngrams_first: bool = False) -> NgramSource | Model:
    """The output of `run` may hold both a dataset and an nnlm."""
    if Location.of(path).is_file():
        return find_ngrams(path)
    folders = open_folders(path)
    if ngrams_first and isinstance(folders[0].manifest, DatasetManifest):
        return open_dataset(path)
    for folder in folders:
        if isinstance(folder.manifest, ModelManifest) and folder.manifest.settings.model == "nnlm":
            return Folder(folder.location, folder.manifest)
    if isinstance(folders[0].manifest, ModelManifest):
        raise InputError("that model has vectors only; name its dataset, or train --model nnlm")
    return open_dataset(path)


def choose_tokenizer(sources: Sequence[NgramSource | Model], settings: ModelSettings) -> Tokenizer:
    """The one tokenizer of some models. ARPA files have none, so they take a folder's if they can."""
    given = settings.model_dump(include=ARPA_TOKENIZING, exclude_defaults=True)
    folders = [source for source in sources if not isinstance(source, Source)]
    if not folders:
        name = settings.tokenizer or "ascii"
        if name in BUILT_IN or not Location.of(name).exists() or Location.of(name).is_file():
            return Tokenizer(tokenizer_spec(TokenizeSettings.parse(given | {"tokenizer": name})))
        folders = [cast(Dataset | Model, find_model(given.pop("tokenizer"), ngrams_first=True))]
    first = min(folders, key=lambda folder: not isinstance(folder.manifest, DatasetManifest))
    if given:
        flag = next(iter(given)).replace("_", "-")
        raise SettingsError(f"--{flag} is for ARPA files; {first.location} has its own tokenizer")
    tokenizers = [Tokenizer.of(first)]
    for other in (folder for folder in folders if folder is not first):
        tokenizers.append(Tokenizer.of(other))
        if differing := differing_flag(tokenizers[0], tokenizers[-1]):
            raise InputError(
                f"{first.location} and {other.location} cut text into different tokens, so they "
                f"cannot be mixed; they differ in {differing}"
            )
    # A corpus with a sentence on each line needed no cutting, but the texts to score may.
    return max(tokenizers, key=lambda tokenizer: tokenizer.spec.split_sentences)
