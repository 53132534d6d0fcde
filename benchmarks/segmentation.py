"""Word F1 of the `auto` tokenizer against a corpus that people have cut into words.

A Chinese corpus is scored again in each kind of Traditional characters, as OpenCC converts it.
"""

import re
from itertools import accumulate, pairwise

import pyarrow as pa
from opencc import OpenCC

from benchmarks import measure as m
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.text.tokenizer import Tokenizer
from gramloom.text.words import normalize

CONVERSIONS = {
    "Traditional": "s2t",
    "Traditional, Taiwan": "s2tw",
    "Traditional, Hong Kong": "s2hk",
}
_NOT_A_LETTER = re.compile(r"[\W_]")


def spans(words: list[str]) -> set[tuple[int, int]]:
    """Where each word starts and ends, counting only letters and digits."""
    lengths = (len(_NOT_A_LETTER.sub("", word)) for word in words)
    return set(pairwise(accumulate(filter(None, lengths), initial=0)))


def word_f1(tokenizer: Tokenizer, lines: list[str]) -> tuple[float, float]:
    """The score, and the MB of text that one thread tokenizes in a second."""
    texts = pa.array(["".join(line.split()) for line in lines])
    tokenizer.encode(texts[:100])  # Loads the dictionaries.
    seconds, tokens = m.timed(tokenizer.encode, texts)
    found = tokens.between(0, len(tokens.ids))
    agreed = total = 0
    gold = normalize(pa.array(lines)).to_pylist()
    for line, (start, stop) in zip(gold, pairwise(tokens.offsets), strict=True):
        expected, ours = spans(line.split()), spans(found[start:stop])
        agreed += len(expected & ours)
        total += len(expected) + len(ours)
    return 2 * agreed / total, texts.nbytes / 1e6 / seconds


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--as-written", action="store_true", help="for other than Simplified text")
    options = parser.parse_args()
    text = options.corpus.read_text(encoding="utf-8")
    versions = {"As written": text}
    if not options.as_written:
        versions |= {name: OpenCC(config).convert(text) for name, config in CONVERSIONS.items()}
    m.heading("Text", "Word F1", "MB/s", "Word F1 under the rules of 0.1")
    for name, version in versions.items():
        score, speed = word_f1(Tokenizer(TokenizerSpec(name="auto")), version.splitlines())
        before, _ = word_f1(Tokenizer(TokenizerSpec(name="auto", rules=1)), version.splitlines())
        m.row(name, f"{score:.3f}", f"{speed:.1f}", f"{before:.3f}")


if __name__ == "__main__":
    main()
