"""Tiny SentencePiece models and Hugging Face tokenizers."""

import io
import json
import string
from functools import cache

import numpy as np


def prose(lines, seed=0):
    """Zipf-distributed words of 1 to 4 syllables."""
    random = np.random.default_rng(0)
    syllables = [a + b for a in "bdklmnrst" for b in "aeiou"]
    words = ["".join(random.choice(syllables, random.integers(1, 5))) for _ in range(300)]
    weights, random = 1 / np.arange(1, 301), np.random.default_rng(seed)
    drawn = random.choice(words, (lines, 9), p=weights / weights.sum())
    return [" ".join(row[: random.integers(1, 10)]) for row in drawn]


@cache
def sentencepiece_model(**options):
    import sentencepiece

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(prose(300)),
        model_writer=model,
        **{"vocab_size": 80, "minloglevel": 2, "num_threads": 1} | options,
    )
    return model.getvalue()


def tokenizer_json(**parts):
    """BPE over raw characters, so that some pieces hold white space. `parts` replace its own."""
    merges = [[" ", "t"], ["t", "a"], ["\n", "\n"], [" t", "a"]]
    specials = ["<unk>", "<s>", "</s>", "<U+000A>"]
    pieces = [*specials, *string.printable, *map("".join, merges)]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    whole = {
        "version": "1.0",
        "added_tokens": [
            {"id": number, "content": piece, "special": True} | flags
            for number, piece in enumerate(specials)
        ],
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "vocab": {piece: number for number, piece in enumerate(pieces)},
            "merges": merges,
        },
        "decoder": {"type": "Fuse"},
    }
    return json.dumps(whole | parts).encode()
