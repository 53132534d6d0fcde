"""The command that filters a corpus by perplexity."""

from typing import Annotated

import gramloom
from gramloom.cli.build import Inputs
from gramloom.cli.flags import split_beam_options
from gramloom.cli.options import Flags, Json, keywords, show
from gramloom.schemas.settings.filtering import FilterSettings


def filter(
    model: str,
    /,
    *inputs: Inputs,
    out: str,
    settings: Annotated[FilterSettings | None, Flags] = None,
    json: Json = False,
) -> None:
    """Add each record's perplexity, and keep the best records, whole and in their own format.

    Args:
        model: A dataset, an ARPA file, an nnlm, or the output of `run`.
        out: The folder that gets `records` and `scores`.
    """
    from gramloom.storage.summary import headline, summarize

    paths, options = split_beam_options(inputs)
    folder = gramloom.filter(model, paths, out, beam_options=options, **keywords(settings))
    show(json, {folder.manifest.kind: summarize(folder)}, headline(folder))


COMMANDS = (filter,)
