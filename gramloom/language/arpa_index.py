"""Indexing an ARPA file.

Pruning may drop an n-gram and keep a longer one that starts or ends with it. An index must be closed,
so each such n-gram is put back, with the probability that backing off gave it and a backoff of 1.
That changes no probability.
"""

import logging
from functools import partial
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.formats.arpa_reader import MISSING_UNKNOWN, ArpaReader, Ngrams, open_arpa
from gramloom.language.index import Index, index_arrays
from gramloom.language.index_files import Arrays, Parts, Store, open_arrays
from gramloom.language.level import BitLayout, Entries, LevelBuilder
from gramloom.progress import Progress
from gramloom.reading.inputs import Source
from gramloom.schemas.record import digest
from gramloom.schemas.tables import UNKNOWN
from gramloom.threads import map_ahead

log = logging.getLogger(__name__)


class ArpaIndex:
    """A lookup raises `DamagedIndexError` if it meets damage. `thorough` mends all on opening."""

    def __init__(self, source: Source, *, thorough: bool = False) -> None:
        def opened(arrays: Arrays) -> tuple[Index, str]:
            return Index.of(arrays), digest([array.fingerprint() for array in arrays.values()])

        parts = partial(_parts, source)
        self.index, self.fingerprint = open_arrays(
            Store.of_file(source), parts, opened, thorough=thorough
        )
        if self.index.unigrams[UNKNOWN, 0] == MISSING_UNKNOWN:
            log.warning(
                "%s has no <unk>, so an unknown word gets a log10 probability of %g, as in KenLM",
                source,
                MISSING_UNKNOWN,
            )


class _Batch(NamedTuple):
    ngrams: Ngrams  # Its `words` are only those of the n-grams that lack a context.
    entries: Entries
    missing: Array  # The shorter n-grams that these need and the index lacks.


def _parts(source: Source) -> Parts:
    with open_arpa(source) as reader, Progress("index", sum(reader.sizes), "n-grams") as progress:
        index = Index(*reader.unigrams(), [])
        progress.advance(reader.sizes[0])
        while index.order < len(reader.sizes):
            _add_order(index, reader, progress)
    yield from index_arrays(index.lexicon, index.unigrams, index.levels)


def _add_order(index: Index, reader: ArpaReader, progress: Progress) -> None:
    order, batches = index.order + 1, list[_Batch]()
    for batch in map_ahead(partial(_locate, index), reader.ngrams(order, index.lexicon)):
        batches.append(batch)
        progress.advance(len(batch.entries.words))
    if missing := [batch.missing for batch in batches if len(batch.missing)]:
        new_rows = _put_back(index, np.concatenate(missing))
        for ngrams, (contexts, *_), _ in batches:
            is_known = contexts >= 0
            contexts[is_known] = new_rows[contexts[is_known]]
            contexts[~is_known] = index.rows(ngrams.words[:, :-1])
    builder = _builder(
        index, order, [batch.entries for batch in batches], is_top=order == len(reader.sizes)
    )
    for ngrams, entries, _ in batches:
        rows = builder.place(entries)
        if rows.min(initial=0) < 0:
            raise reader.fault(ngrams.lines[int(rows.argmin())], "this n-gram is listed twice")
    index.levels.append(builder.level())


def _locate(index: Index, ngrams: Ngrams) -> _Batch:
    contexts, missing = _contexts(index, ngrams.words)
    entries = Entries(contexts, ngrams.words[:, -1].copy(), ngrams.logs, ngrams.backoffs)
    return _Batch(ngrams._replace(words=ngrams.words[contexts < 0]), entries, missing)


def _contexts(index: Index, ngrams: Array) -> tuple[Array, Array]:
    """The row of each one's context, or -1; and their starts and ends that the index lacks."""
    starts, ends = ngrams[:, :-1], ngrams[:, 1:]
    contexts = index.rows(starts)
    return contexts, np.concatenate([starts[contexts < 0], ends[index.rows(ends) < 0]])


def _put_back(index: Index, ngrams: Array) -> Array:
    """Builds their level again with these n-grams. Returns the new row of each old one."""
    ngrams, order = np.unique(ngrams, axis=0), ngrams.shape[1]
    old = index.entries(order)
    contexts, missing = _contexts(index, ngrams)
    if len(missing):
        old = old._replace(contexts=_put_back(index, missing)[old.contexts])
        contexts = index.rows(ngrams[:, :-1])
    shorter = index.entries(order - 1)
    logs = shorter.backoffs[contexts] + shorter.logs[index.rows(ngrams[:, 1:])]
    new = Entries(contexts, ngrams[:, -1].copy(), logs, np.zeros_like(logs))
    builder = _builder(index, order, [old, new], is_top=False)
    new_rows = builder.place(old)
    builder.place(new)
    index.levels[order - 2] = builder.level()
    return new_rows


def _builder(index: Index, order: int, batches: list[Entries], *, is_top: bool) -> LevelBuilder:
    rows = sum(len(entries.words) for entries in batches)
    builder = LevelBuilder(BitLayout.of(rows, index.size(order - 1), index.size(1), is_top=is_top))
    for entries in batches:
        builder.count(entries.contexts, entries.words)
    return builder
