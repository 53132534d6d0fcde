"""Whether two models, or a model and a tokenizer, have the same kind of token.

If they do not, every score is still a number, and so nothing else would show the mistake.
"""

import logging

import numpy as np

from gramloom.language.index import Index
from gramloom.schemas.errors import SettingsError
from gramloom.schemas.tables import FIRST_WORD
from gramloom.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

_AT_WHITE_SPACE = ("whitespace", "ascii", "lmplz")  # They differ only on rare kinds of space.
_WORDS_TRIED = 1000
_MOST_FOREIGN, _FOREIGN_WITHOUT_WARNING = 0.5, 0.1  # Shares of the words that are tried.


def differing_flag(first: Tokenizer, second: Tokenizer) -> str | None:
    """A flag of `prepare` that makes the two cut a sentence into different tokens."""
    ours, theirs = _by_flag(first), _by_flag(second)
    return next((flag for flag in ours if ours[flag] != theirs[flag]), None)


def require_fit(index: Index, tokenizer: Tokenizer, shown: object) -> None:
    """An ARPA file does not name its tokenizer, but its likeliest words show a wrong one."""
    words = index.lexicon.tokens[FIRST_WORD : FIRST_WORD + _WORDS_TRIED]
    if tokenizer.spec.name in _AT_WHITE_SPACE or not len(words):
        return
    (foreign,) = np.nonzero(~tokenizer.can_give(words.cast("string")))
    if len(foreign) <= _FOREIGN_WITHOUT_WARNING * len(words):
        return
    examples = ", ".join(map(repr, words.take(foreign[:3]).to_pylist()))
    fault = (
        f"{len(foreign) / len(words):.0%} of the likeliest words of {shown}, such as {examples}, "
        "never come out of the tokenizer in use"
    )
    if len(foreign) > _MOST_FOREIGN * len(words):
        raise SettingsError(f"{fault}; every model must have the --tokenizer that made that file")
    log.warning("%s, so its scores are worse than they need be", fault)


def _by_flag(tokenizer: Tokenizer) -> dict[str, object]:
    spec = tokenizer.spec
    name = "whitespace" if spec.name in _AT_WHITE_SPACE else spec.name
    return {
        "--tokenizer": (name, spec.file and spec.file.checksum),
        "--keep-case": spec.keep_case or name != "auto",
        "--user-dict": {term for term, _ in spec.user_words},
        "--phrases": list(tokenizer.phrases),
    }
