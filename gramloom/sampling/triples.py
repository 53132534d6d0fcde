"""Sequences in, triples out: a pure function of (sequences, tables, seed, draw number).

Every choice about a token comes from random bits keyed by its document and position, so it does not
depend on how the corpus was cut into pieces, blocks or shards, or on who does the drawing.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, read_only, to_numpy
from gramloom.jit import kernel, step
from gramloom.sampling.baskets import shuffled_rows
from gramloom.sampling.random import alias_table, below, draw_from, random_bits
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.tables import FIRST_WORD, IDS, TRIPLES
from gramloom.storage.unaligned import load, store

# Draws per negative before giving it up. Only a tiny vocabulary ever runs out.
_ATTEMPTS = 16
# Buckets of the filter that clears nearly every negative without a search of the window.
_BUCKETS = 4096
# Words go into the filter at a steady pace, ahead of the windows, whose ends jump about.
_ENTERED_AHEAD = 8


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

    def filter(self, keep: Array) -> "Sequences":
        lists = (part.filter(keep) for part in (self.before, self.tokens, self.after))
        return Sequences(read_only(self.document[keep]), read_only(self.offset[keep]), *lists)


class Triples(NamedTuple):
    """Rows of the `triples` table: one for each kept token."""

    document: Array
    center: Array
    context: Ragged
    negatives: Ragged
    left: Array  # How many of the context words come before the centre.

    @classmethod
    def of(cls, rows: pa.Table) -> "Triples":
        document, center, left = (to_numpy(rows[name]) for name in ("document", "center", "left"))
        return cls(document, center, Ragged.of(rows["context"]), Ragged.of(rows["negatives"]), left)

    def to_arrow(self, draw: int) -> pa.Table:
        lists = self.context.to_arrow(IDS), self.negatives.to_arrow(IDS)
        draws = np.full(len(self.center), draw, np.int32)
        return TRIPLES.of(self.document, self.center, *lists, self.left, draws)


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

    def arranged(self, sequences: Sequences, draw: int, keys: Array | None = None) -> Sequences:
        """The rows in the order that this draw sees: as they are, unless they are baskets."""
        if not self.settings.baskets:
            return sequences
        keys = sequences.document if keys is None else read_only(keys)
        items = shuffled_rows(sequences.tokens, keys, np.uint64(self.settings.seed), draw)
        return sequences._replace(tokens=Ragged(sequences.tokens.offsets, read_only(items)))

    def draw(
        self, sequences: Sequences, draw: int, *, noise: int = 1, keys: Array | None = None
    ) -> Triples:
        """Only every `noise`th triple gets its negatives, and with 0 none does.

        `keys`, one for each row, take the place of the document numbers in the random choices.
        """
        settings, sequences = self.settings, self.arranged(sequences, draw, keys)
        keyed = sequences if keys is None else sequences._replace(document=read_only(keys))
        words, bits, bounds = _subsample(keyed, self.keep, np.uint64(settings.seed), draw)
        document, positions, starts, *context = _windows(
            sequences.document, words, bits, bounds, settings.window
        )
        negatives = _negatives(
            words,
            bits.take(positions[:: noise or 1]),
            starts,
            context[0],
            self.noise,
            settings.negatives * bool(noise),
            noise or 1,
        )
        return Triples(
            read_only(document),
            read_only(words.take(positions)),
            Ragged(*map(read_only, context)),
            Ragged(*map(read_only, negatives)),
            read_only((positions - starts).view(np.int32)),
        )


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
    draw_key = random_bits(random_bits(seed, 0), draw)
    for row in range(rows):
        key, offset = random_bits(draw_key, sequences.document[row]), sequences.offset[row]
        first = offset - (sequences.before.offsets[row + 1] - sequences.before.offsets[row])
        end = offset + (sequences.tokens.offsets[row + 1] - sequences.tokens.offsets[row])
        count = _keep_some(sequences.before, row, key, first, keep, words, bits, count)
        bounds[3 * row + 1] = count
        count = _keep_some(sequences.tokens, row, key, offset, keep, words, bits, count)
        bounds[3 * row + 2] = count
        count = _keep_some(sequences.after, row, key, end, keep, words, bits, count)
        bounds[3 * row + 3] = count
    return words[:count], bits[:count], bounds


@step
def _keep_some(
    part: Ragged,
    row: int,
    key: np.uint64,
    position: int,
    keep: Array,
    words: Array,
    bits: Array,
    count: int,
) -> int:
    for index, word in enumerate(part.values[part.offsets[row] : part.offsets[row + 1]]):
        chance = random_bits(key, position + index)
        words[np.uint64(count)], bits[np.uint64(count)] = word, chance
        # Adding the test's result spares a branch that no processor could predict.
        count += chance >> np.uint64(33) < keep[np.uint64(min(word, len(keep) - 1))]
    return count


@kernel
def _windows(
    documents: Array, words: Array, bits: Array, bounds: Array, window: int
) -> tuple[Array, Array, Array, Array, Array]:
    """For each kept token: its document, its position in `words`, its window's start, its context."""
    most = len(words)
    document, positions = np.empty(most, np.int64), np.empty(most, np.uint32)
    starts, offsets = np.empty(most, np.uint32), np.empty(most + 1, np.int32)
    context = np.empty(most * 2 * window + 1, np.int32)
    offsets[0] = triple = size = 0
    for row in range(len(documents)):
        first, end = bounds[3 * row], bounds[3 * row + 3]
        for position in range(bounds[3 * row + 1], bounds[3 * row + 2]):
            radius = 1 + below(bits[np.uint64(position)], window)
            start, stop = max(position - radius, first), min(position + radius + 1, end)
            # Copying too much, always as much, is faster than a loop of unforeseeable length.
            _copy_words(words, start, context, size, window)
            _copy_words(words, position + 1, context, size + position - start, window)
            size += stop - start - 1
            slot = np.uint64(triple)
            document[slot], positions[slot], starts[slot] = documents[row], position, start
            triple += 1
            offsets[np.uint64(triple)] = size
    return (
        document[:triple],
        positions[:triple],
        starts[:triple],
        offsets[: triple + 1],
        context[:size],
    )


@step
def _copy_words(words: Array, start: int, into: Array, first: int, count: int) -> None:
    """Two at a time. It may copy one more, and stops short at the end of `words`."""
    if start + count < len(words):
        for index in range(0, count, 2):
            store(into, 4 * (first + index), load(words, 4 * (start + index)))
    else:
        for index in range(len(words) - start):
            into[first + index] = words[start + index]


@kernel
def _negatives(
    words: Array,
    bits: Array,
    starts: Array,
    context_offsets: Array,
    noise: Array,
    k: int,
    stride: int,
) -> tuple[Array, Array]:
    """For every `stride`th window, the first `k` draws from its `bits` that are not in it."""
    likely = np.empty((k, len(bits)), np.int32)  # Nearly all of these stand, and this loop is SIMD.
    for attempt in range(k):
        for index in range(len(bits)):
            likely[attempt, index] = _noise_word(noise, bits[index], attempt)
    offsets, negatives = np.zeros(len(starts) + 1, np.int32), np.empty(likely.size, np.int32)
    last_seen = np.full(_BUCKETS, -1, np.int32)
    drawn = entered = 0
    for index in range(len(bits) if k else 0):
        triple = index * stride
        start = int(np.int64(starts[triple]))
        stop = start + 1 + context_offsets[triple + 1] - context_offsets[triple]
        while entered < min(max(stop, triple + _ENTERED_AHEAD), len(words)):
            last_seen[np.uint64(words[np.uint64(entered)] & (_BUCKETS - 1))] = entered
            entered += 1
        full, attempt = drawn + k, 0
        while drawn < full and attempt < k * _ATTEMPTS:
            word = (
                likely[np.uint64(attempt), index]
                if attempt < k
                else _noise_word(noise, bits[index], attempt)
            )
            suspect = last_seen[np.uint64(word & (_BUCKETS - 1))] >= start
            if not (suspect and _holds(words, start, stop, word)):
                negatives[np.uint64(drawn)] = word
                drawn += 1
            attempt += 1
        for later in range(triple + 1, min(triple + stride, len(starts)) + 1):
            offsets[np.uint64(later)] = drawn
    return offsets, negatives[:drawn]


@step
def _noise_word(noise: Array, bits: np.uint64, attempt: int) -> int:
    return FIRST_WORD + draw_from(noise, random_bits(bits, attempt))


@step
def _holds(words: Array, start: int, stop: int, word: int) -> bool:
    while start < stop and words[start] != word:
        start += 1
    return start < stop
