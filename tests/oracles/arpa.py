"""Reading an ARPA file, and scoring with it by the backoff rule."""


def read_arpa(path):
    """{n-gram: (log10 probability, log10 backoff)}, after checking the header's totals."""
    declared, entries = 0, {}
    for line in path.read_text("utf-8").split("\n"):
        if line.startswith("ngram "):
            declared += int(line.partition("=")[2])
        elif "\t" in line:
            probability, words, *backoff = line.split("\t")
            gram = tuple(words.split(" "))
            assert gram not in entries
            entries[gram] = float(probability), float(backoff[0]) if backoff else 0.0
    assert declared == len(entries)
    return entries


def log_probability(entries, context, word):
    if (*context, word) in entries:
        return entries[*context, word][0]
    return entries.get(context, (0, 0))[1] + log_probability(entries, context[1:], word)
