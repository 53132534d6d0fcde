"""Commands that ask a language model."""

import math
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from cyclopts import Parameter

import gramloom
from gramloom.cli.options import Flags, Json, keywords, show
from gramloom.cli.terminal import json_text
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.settings import ReadSettings
from gramloom.schemas.settings.language import GenerateSettings, LanguageSettings, MixSettings

Language = Annotated[LanguageSettings | None, Flags]


def score(
    source: str,
    /,
    *inputs: Annotated[str, Parameter(allow_leading_hyphen=True)],
    language: Language = None,
    ids: bool = False,
    tokens: bool = False,
    summary: bool = False,
    json: Json = False,
) -> None:
    """Give each record's log10 probability, tokens, unknown words and perplexity, then the totals.

    Args:
        source: A dataset, an ARPA file, an nnlm, or the output of `run`.
        inputs: The texts: files, folders, globs, or `-` for standard input.
        ids: Give each record's id too: its file and line, unless there is an `--id-field`.
        tokens: Give each token instead: its line, log10 probability, matched order and unknown flag.
        summary: Give only the totals.
    """
    from gramloom.cli.scores import score_rows
    from gramloom.language.scores import ScoreTotals

    if flags := [name for name in inputs if name.startswith("-") and name != "-"]:
        raise SettingsError(f"there is no option {flags[0]}; write ./{flags[0]} if it is a file")
    if not inputs:
        raise SettingsError("name the texts to score: files, folders, globs, or `-`")
    chosen = keywords(language)
    reading = {name: chosen[name] for name in chosen.keys() & ReadSettings.model_fields.keys()}
    if not chosen.get("tune"):
        chosen = {name: chosen[name] for name in chosen.keys() - reading.keys()}
    model = gramloom.language_model(source, **chosen)
    totals, earlier_pieces = ScoreTotals(), ScoreTotals()
    are_first = True
    with_ids = ids or bool(reading.get("id_field"))
    with _as_paths(inputs) as paths:
        for scores in model.score_pieces(paths, **reading):
            added = scores.totals
            if not summary and (added.tokens if tokens else added.lines):
                rows = score_rows(
                    scores,
                    earlier_pieces,
                    by_token=tokens,
                    with_ids=with_ids,
                    as_json=json,
                    are_first=are_first,
                )
                print(rows, end="" if json else "\n")
                are_first = False
            totals += added
            earlier_pieces = earlier_pieces + added if scores.open_ended else ScoreTotals()
    if not totals.lines:
        raise InputError(f"{', '.join(inputs)} has no lines to score")
    figures = {
        "lines": totals.lines,
        "tokens": totals.tokens,
        "unknown": totals.unknown,
        "zero_probabilities": totals.zero_probabilities,
        "perplexity": totals.perplexity,
        "perplexity_without_unknown": totals.perplexity_without_unknown,
    }
    if json:  # JSON has no infinity.
        text = json_text({name: x if math.isfinite(x) else None for name, x in figures.items()})
        print(text if summary else "], " + text[1:])
    else:
        print(
            "\n".join(f"# {name.replace('_', ' ')}\t{round(x, 4)}" for name, x in figures.items())
        )


def predict(
    source: str,
    /,
    *context: str,
    top: int = 10,
    mid_sentence: bool = False,
    language: Language = None,
    json: Json = False,
) -> None:
    """List the likeliest next words.

    Args:
        source: A dataset, an ARPA file, an nnlm, or the output of `run`.
        context: The sentence so far.
        top: How many words.
        mid_sentence: The context is not the start of its sentence.
    """
    model = gramloom.language_model(source, **keywords(language))
    found = model.predict(" ".join(context), top, mid_sentence=mid_sentence)
    if not found:
        raise InputError("no word has been seen after that context; use another --smoothing")
    show(json, [each._asdict() for each in found], ((token, f"{p:.6g}") for token, p in found))


def generate(
    source: str,
    /,
    *prompt: str,
    sampling: Annotated[GenerateSettings | None, Flags] = None,
    language: Language = None,
    json: Json = False,
) -> None:
    """Sample sentences.

    Args:
        source: A dataset, an ARPA file, an nnlm, or the output of `run`.
        prompt: How each sentence starts.
    """
    model = gramloom.language_model(source, **keywords(language))
    start = " ".join(prompt)
    made = model.generate(start, **keywords(sampling))
    show(json, made, (model.tokenizer.detokenize(tokens, start) for tokens in made))


def mix(
    *models: str,
    out: str,
    settings: Annotated[MixSettings | None, Flags] = None,
    json: Json = False,
) -> None:
    """Merge n-gram models into one normalised ARPA file.

    Args:
        models: Datasets or ARPA files.
        out: The file to write. It is compressed if it ends in .gz, .bz2 or .zst.
    """
    from gramloom.api.language import mix
    from gramloom.storage.locations import Location

    made = mix(models, out, **keywords(settings))
    shares = (
        (f"{weight:.4f}", str(Location.of(model)))
        for weight, model in zip(made.weights, models, strict=True)
    )
    total = f"{Location.of(out)}: {sum(made.ngrams):,} n-grams, to order {len(made.ngrams)}"
    show(json, made._asdict(), [*shares, total])


@contextmanager
def _as_paths(inputs: Sequence[str]) -> Iterator[Sequence[str]]:
    """`inputs`, with a temporary copy of standard input in place of `-`."""
    if "-" not in inputs:
        yield inputs
        return
    if sys.stdin is None:
        raise InputError("standard input is closed; name a file in place of `-`")
    with tempfile.NamedTemporaryFile(prefix="standard-input-") as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.flush()
        yield [copy.name if name == "-" else name for name in inputs]


COMMANDS = (score, predict, generate, mix)
