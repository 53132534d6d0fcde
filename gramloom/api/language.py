"""Merging n-gram models into one ARPA file."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from gramloom.schemas.errors import SettingsError, system_errors
from gramloom.schemas.settings.language import MixSettings
from gramloom.schemas.signatures import takes
from gramloom.storage.locations import Location, PathLike
from gramloom.storage.snapshots import one_version

log = logging.getLogger(__name__)


class Mix(NamedTuple):
    """Each model's share, and how many n-grams of each order the merged model has."""

    weights: list[float]
    ngrams: list[int]


@takes(MixSettings)
@system_errors()
@one_version
def mix(models: Sequence[PathLike], out: PathLike, **settings: Any) -> Mix:
    """Writes the weighted sum of some datasets or ARPA files as one normalised ARPA file."""
    from gramloom.formats.arpa import arpa_text
    from gramloom.formats.export import write_files
    from gramloom.language.merging import MergedModel
    from gramloom.language.ngram import NgramModel
    from gramloom.language.opening import open_mix
    from gramloom.language.sources import find_ngrams
    from gramloom.language.tuning import parse_settings
    from gramloom.reading.inputs import find_inputs

    chosen, file = MixSettings.parse(settings), Location.of(out)
    if not isinstance(models, list | tuple) or len(models) < 2:
        raise SettingsError("name at least two models to mix")
    if file in map(Location.of, models):
        raise SettingsError(f"--out {file} is one of the models; choose another")
    if chosen.tune and any(each.location == file for each in find_inputs(chosen.tune, []).sources):
        raise SettingsError(f"--out {file} is among the files of --tune; choose another")
    file.require_vacant(overwrite=chosen.overwrite)
    sources = [find_ngrams(model) for model in models]
    how = chosen.model_dump(exclude_defaults=True, exclude={"overwrite"})
    mixed = open_mix(sources, parse_settings(how | {"mix": models[1:]}))
    parts = cast(list[NgramModel], mixed.parts)
    for part in parts:
        part.check_index()
    merged = MergedModel(mixed, [part.index for part in parts])
    sizes = [len(entries.words) for entries in merged.orders]
    write_files(
        {file: arpa_text(mixed.lexicon.tokens, sizes, merged.lines)}, overwrite=chosen.overwrite
    )
    if not mixed.tokenizer.plain_split:
        log.info(
            "an ARPA file holds no tokenizer, so give --tokenizer when you score raw text with it"
        )
    return Mix(mixed.weights.tolist(), sizes)
