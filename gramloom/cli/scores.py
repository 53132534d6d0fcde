"""Printing millions of scores, with no Python loop over them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, offsets_of
from gramloom.cli.terminal import ESCAPES, JSON_ESCAPES
from gramloom.language.scores import Scores, ScoreTotals
from gramloom.text.escaping import escaped, json_strings


def score_rows(
    scores: Scores,
    earlier: ScoreTotals,
    *,
    by_token: bool,
    with_ids: bool,
    as_json: bool,
    are_first: bool,
) -> str:
    """Tab-separated lines, the first of all under a header; or the next items of a JSON list.

    `earlier` is the sum of the pieces before, if `scores` are of the last piece of a giant text.
    """
    lengths = np.diff(scores.offsets)
    line = np.repeat(np.arange(len(lengths)), lengths if by_token else 1)
    first = {"line": pa.array(scores.numbers).take(line)}
    if with_ids:
        first["id"] = _cells(scores.ids, as_json).take(line)
    if by_token:
        token = contiguous(scores.token)
        first["token"] = _cells(token.dictionary, as_json).take(token.indices)
        logs = scores.log10_probability
        rest = {"order": scores.order, "unknown": scores.unknown}
    else:
        logs = scores.lines + (earlier.log10_known + earlier.log10_unknown)
        unknown = np.diff(offsets_of(scores.unknown)[scores.offsets])
        tokens = lengths + earlier.tokens
        with np.errstate(over="ignore"):
            perplexity = _numbers(np.power(10.0, -logs / tokens).round(4), as_json)
        rest = {"tokens": tokens, "unknown": unknown + earlier.unknown, "perplexity": perplexity}
    columns = first | {"log10_probability": _numbers(logs.round(6), as_json)} | rest
    cells = {
        name: pc.cast(values, pa.string()).fill_null("null") for name, values in columns.items()
    }
    if as_json:
        pairs = (
            pc.binary_join_element_wise(f'"{name}": ', cell, "") for name, cell in cells.items()
        )
        rows = pc.binary_join_element_wise("{", pc.binary_join_element_wise(*pairs, ", "), "}", "")
    else:
        rows = pc.binary_join_element_wise(*cells.values(), "\t")
    if not as_json:
        opening = "\t".join(columns) + "\n" if are_first else ""
    elif are_first:
        opening = '{"token_scores": [' if by_token else '{"line_scores": ['
    else:
        opening = ","
    separator = ",\n" if as_json else "\n"
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), separator)
    return f"{opening}{joined[0].as_py()}"


def _numbers(values: Array, as_json: bool) -> pa.Array:
    """JSON has no infinity."""
    return pa.array(values, mask=np.isinf(values) if as_json else None)


def _cells(texts: pa.Array, as_json: bool) -> pa.Array:
    """Tokens or ids as JSON strings, or as `terminal.visible` would show them."""
    texts = contiguous(texts).cast(pa.string())
    return json_strings(texts, JSON_ESCAPES) if as_json else escaped(texts, ESCAPES)
