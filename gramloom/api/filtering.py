"""Filtering a corpus by perplexity."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from gramloom.api.inputs import Paths, find_files
from gramloom.progress import shown_in_notebooks
from gramloom.reading.inputs import Corpus
from gramloom.reading.memory import is_table
from gramloom.schemas.errors import InputError, system_errors
from gramloom.schemas.manifest import CorpusManifest
from gramloom.schemas.redaction import hide_credentials
from gramloom.schemas.settings.filtering import FilterSettings
from gramloom.schemas.signatures import takes
from gramloom.storage.folders import Folder
from gramloom.storage.locations import Location, PathLike


@takes(FilterSettings)
@system_errors()
@shown_in_notebooks()
def filter(
    model: PathLike,
    inputs: Paths,
    out: PathLike,
    *,
    beam_options: Sequence[str] = (),
    **settings: Any,
) -> Folder[CorpusManifest]:
    """Adds each record's perplexity, and keeps the best records, whole and in their own format.

    They go to `out/records`. The result's `manifest.report` counts what was left out, and why.

    Args:
        model: Whatever `language_model` opens.
        inputs: Files, folders or globs.
        out: The folder to write.
        beam_options: Beam's own options, as in `["--runner=DaskRunner"]`.
    """
    chosen, root = FilterSettings.parse(settings), Location.of(out)
    hide_credentials(*beam_options)
    if is_table(inputs):
        raise InputError("`filter` takes files; for a table in memory, use a model's `score_batch`")
    found = _without_models(find_files(inputs, [root]), [model, chosen.against, *chosen.mix])
    with ThreadPoolExecutor(1) as pool:  # Files are hashed in the second that Beam's import takes.
        hashed = pool.submit(found.with_checksums)
        from gramloom.pipelines.filtering.job import filter_corpus
        from gramloom.pipelines.running.notebooks import as_in_a_script

    with as_in_a_script():
        return filter_corpus(model, hashed.result(), root, chosen, beam_options)


def _without_models(corpus: Corpus, models: Sequence[PathLike | None]) -> Corpus:
    """A model may lie in the folder that is filtered, and an ARPA file would pass for text."""
    theirs = tuple(f"{Location.of(model)}/" for model in models if model)
    sources = [each for each in corpus.sources if not f"{each.location}/".startswith(theirs)]
    if not sources:
        raise InputError("the input holds nothing but the model")
    return replace(corpus, sources=sources)
