"""Sequences in, triples out: a pure function of (sequences, tables, seed, draw number).

Every choice about a token comes from random bits keyed by its document and position, so it does not
depend on how the corpus was cut into pieces, blocks or shards, or on who does the drawing.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, read_only, to_numpy
from gramloom.jit import kernel, step
from gramloom.sampling.random import alias_table, below, draw_from, random_bits
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.tables import FIRST_WORD, IDS, TRIPLES

# Draws per negative before giving it up. Only a tiny vocabulary ever runs out.
_ATTEMPTS = 16
# Buckets of the filter that clears nearly every negative without a search of the window.
_BUCKETS = 4096


class Sequences(NamedTuple):
    """Rows of the `sequences` table."""

    document: Array
    offset: Array
    before: Ragged
    tokens: Ragged
    after: Ragged

    @classmethod
    def of(cls, rows: pa.Table) -> "Sequences":
        lists = (Ragged.of(rows[name]) for name in ("before", "tokens", "after"))
        return cls(to_numpy(rows["document"]), to_numpy(rows["offset"]), *lists)


class Triples(NamedTuple):
    """Rows of the `triples` table: one for each kept token."""

    document: Array
    center: Array
    context: Ragged
    negatives: Ragged

    @classmethod
    def of(cls, rows: pa.Table) -> "Triples":
        lists = (Ragged.of(rows[name]) for name in ("context", "negatives"))
        return cls(to_numpy(rows["document"]), to_numpy(rows["center"]), *lists)

    def to_arrow(self, draw: int) -> pa.Table:
        lists = self.context.to_arrow(IDS), self.negatives.to_arrow(IDS)
        return TRIPLES.of(self.document, self.center, *lists, np.full(len(self.center), draw, "i4"))


class Sampler:
    """Draws triples by the tables of one vocabulary."""

    def __init__(self, vocabulary: pa.Table, settings: PrepareSettings) -> None:
        noise = to_numpy(vocabulary["noise_probability"])
        keep = to_numpy(vocabulary["keep_probability"])
        end = FIRST_WORD + np.count_nonzero(noise)  # Trained words are the commonest.
        self.settings = settings
        self.noise = alias_table(noise[FIRST_WORD:end])
        # Out of 2**31. The last entry, a 0, stands for every word under the minimum count.
        self.keep = np.append(np.round(keep[:end] * 2.0**31), 0).astype(np.uint32)

    def draw(self, sequences: Sequences, draw: int) -> Triples:
        settings = self.settings
        kept = _subsample(sequences, self.keep, np.uint64(settings.seed), draw)
        columns = _windows(
            sequences.document, *kept, self.noise, settings.window, settings.negatives
        )
        document, center, *lists = map(read_only, columns)
        return Triples(document, center, Ragged(*lists[:2]), Ragged(*lists[2:]))


@kernel
def _subsample(
    sequences: Sequences, keep: Array, seed: np.uint64, draw: int
) -> tuple[Array, Array, Array]:
    """The kept words and the random bits of each.

    `bounds[3 * row : 3 * row + 4]` fence what is kept before, in and after that row.
    """
    rows = len(sequences.document)
    size = len(sequences.before.values) + len(sequences.tokens.values) + len(sequences.after.values)
    words, bits = np.empty(size, np.int32), np.empty(size, np.uint64)
    bounds = np.empty(3 * rows + 1, np.int64)
    bounds[0] = count = 0
    for row in range(rows):
        key = random_bits(random_bits(random_bits(seed, 0), draw), sequences.document[row])
        margin = sequences.before.offsets[row + 1] - sequences.before.offsets[row]
        position = sequences.offset[row] - margin
        for index, part in enumerate((sequences.before, sequences.tokens, sequences.after)):
            for word in part.values[part.offsets[row] : part.offsets[row + 1]]:
                chance = random_bits(key, position)
                words[np.uint64(count)], bits[np.uint64(count)] = word, chance
                # Adding the test's result spares a branch that no processor could predict.
                count += chance >> np.uint64(33) < keep[np.uint64(min(word, len(keep) - 1))]
                position += 1
            bounds[3 * row + index + 1] = count
    return words, bits, bounds


@kernel
def _windows(
    documents: Array, words: Array, bits: Array, bounds: Array, noise: Array, window: int, k: int
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """The context and the `k` negatives of each kept token."""
    most = bounds[-1]
    document, center = np.empty(most, np.int64), np.empty(most, np.int32)
    context_offsets, context = np.empty(most + 1, np.int32), np.empty(most * 2 * window, np.int32)
    negative_offsets, negatives = np.empty(most + 1, np.int32), np.empty(most * k, np.int32)
    last_seen = np.full(_BUCKETS, -1, np.int64)
    context_offsets[0] = negative_offsets[0] = triple = contexts = drawn = entered = 0
    for row in range(len(documents)):
        first, end = bounds[3 * row], bounds[3 * row + 3]
        for place in range(bounds[3 * row + 1], bounds[3 * row + 2]):
            while entered < min(place + window + 1, end):
                last_seen[np.uint64(words[np.uint64(entered)] & (_BUCKETS - 1))] = entered
                entered += 1
            radius = 1 + below(bits[place], window)
            start, stop = max(place - radius, first), min(place + radius + 1, end)
            for index in range(start, stop - 1):
                context[np.uint64(contexts)] = words[np.uint64(index + (index >= place))]
                contexts += 1
            found = 0
            for attempt in range(k * _ATTEMPTS):
                word = FIRST_WORD + draw_from(noise, random_bits(bits[place], attempt))
                suspect = last_seen[np.uint64(word & (_BUCKETS - 1))] >= start
                if not (suspect and _holds(words, start, stop, word)):
                    negatives[np.uint64(drawn + found)] = word
                    found += 1
                    if found == k:
                        break
            drawn += found
            document[triple], center[triple] = documents[row], words[place]
            triple += 1
            context_offsets[triple], negative_offsets[triple] = contexts, drawn
    return (
        document[:triple],
        center[:triple],
        context_offsets[: triple + 1],
        context[:contexts],
        negative_offsets[: triple + 1],
        negatives[:drawn],
    )


@step
def _holds(words: Array, start: int, stop: int, word: int) -> bool:
    while start < stop and words[start] != word:
        start += 1
    return start < stop
