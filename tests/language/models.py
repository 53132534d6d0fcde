"""Seeded ARPA files with every irregularity that the format allows."""

import random

import kenlm

from tests.oracles.arpa import log_probability

WORDS = [*"abcdefg", "0", "-1.5", "é", "\x85", "a\xa0b", "\\end\\", "x" * 40]


def random_entries(order, seed=0, *, words=WORDS, dropped=0.0, unknown=True):
    """{n-gram: (log, backoff)}. A share of the shorter n-grams is dropped, and none is normalised."""
    chance, grams = random.Random(seed), {}
    words = [*words, "<unk>"] if unknown else words
    for line in sentences(40, seed, words):
        line = ["<s>", *line.split(" "), "</s>"]
        for size in range(2, order + 1):
            grams |= dict.fromkeys(zip(*(line[start:] for start in range(size)), strict=False))
    kept = [gram for gram in grams if len(gram) == order or chance.random() >= dropped]
    entries = {}
    for gram in [*((word,) for word in ["<s>", "</s>", *words]), *kept]:
        has_backoff = len(gram) < order and chance.random() < 0.7
        backoff = round(chance.uniform(-1, 0.2), 4) if has_backoff else 0.0
        entries[gram] = round(chance.uniform(-3, -1), 4), backoff
    return entries


def sentences(count, seed, words=WORDS):
    chance, weights = random.Random(seed), [2 ** -(rank / 2) for rank in range(len(words))]
    return [
        " ".join(
            chance.choices(
                words, weights[::-1] if line % 9 == 0 else weights, k=chance.randint(1, 25)
            )
        )
        for line in range(count)
    ]


def arpa_text(entries):
    """The lines of each order are shuffled, and a backoff of 0 is left out."""
    orders = range(1, max(map(len, entries)) + 1)
    grams = random.Random(0).sample(list(entries), len(entries))
    lines = ["\\data\\", *(f"ngram {n}={sum(len(gram) == n for gram in grams)}" for n in orders)]
    for order in orders:
        lines += ["", f"\\{order}-grams:"]
        for gram in (gram for gram in grams if len(gram) == order):
            log, backoff = entries[gram]
            lines.append(f"{log}\t{' '.join(gram)}" + (f"\t{backoff}" if backoff else ""))
    return "\n".join([*lines, "", "\\end\\", ""])


def backed_off(entries, line):
    """The log10 probability of each token, by the definition of the format."""
    known = [word if (word,) in entries else "<unk>" for word in line.split(" ") if word]
    words = ("<s>", *known, "</s>")
    return [log_probability(entries, words[:end], words[end]) for end in range(1, len(words))]


def load_in_kenlm(path):
    config = kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    return kenlm.Model(str(path), config)
