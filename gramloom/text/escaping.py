"""Escaping millions of strings, with no Python loop over them."""

import json
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

_JSON_CONTROLS = {chr(code): json.dumps(chr(code))[1:-1] for code in range(0x20)}


def escaped(texts: pa.Array, escapes: Mapping[str, str]) -> pa.Array:
    """One pass finds the few texts that need an escape, and only those get a pass for each."""
    characters = "".join(f"\\x{{{ord(character):x}}}" for character in escapes)
    affected = pc.match_substring_regex(texts, f"[{characters}]")
    if not affected.true_count:
        return texts
    replaced = texts.filter(affected)
    for character, escape in escapes.items():
        replaced = pc.replace_substring(replaced, character, escape)
    return pc.replace_with_mask(texts, affected, replaced)


def json_strings(texts: pa.Array, controls: Mapping[str, str] = _JSON_CONTROLS) -> pa.Array:
    """Each text in quotes. By default, only what JSON forbids is escaped."""
    # The backslash comes first, or those of the other escapes would be doubled.
    texts = pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), '"', '\\"')
    return pc.binary_join_element_wise('"', escaped(texts, controls), '"', "")
